//! Virtual threads without a carrier, in `wall`.

use crate::common::Recorded;
use crate::{configurations, is_whole, java, on_jdks, stress_ms};

on_jdks!(waits_have_their_time_their_stack_and_their_label: jdk_21 = 21, jdk_25 = 25, jdk_27 = 27;
    others jdk_22 = 22, jdk_23 = 23, jdk_24 = 24, jdk_26 = 26);
fn waits_have_their_time_their_stack_and_their_label(version: u32) {
    let run = Recorded::new(&["-e", "wall", "-i", "5ms"], &java(version, "Requests virtual 2500"));
    let all = run.stacks(&["--thread", "client-*"]);
    all.assert_most(0.99, is_whole);
    for (method, label) in
        [("fetch", None), ("pay", Some("route=/pay")), ("cart", Some("route=/cart"))]
    {
        let own = all.through(&["Requests.handle", &format!("Requests.{method}")]);
        let ratio = own.weight() as f64 * 5.0 / run.reported(&format!("{method}_ms"));
        assert!((0.75..1.25).contains(&ratio), "{method}: {ratio}\n{}", run.stderr());
        if let Some(label) = label {
            let labelled = run.stacks(&["--label", label]);
            assert_eq!(labelled.through(&[&format!("Requests.{method}")]).weight(), own.weight());
            labelled.assert_most(0.97, |frames| frames.contains(&format!("Requests.{method}")));
        }
    }
    let busy = run.stacks(&["--no-idle"]).through(&["Requests.fetch"]);
    assert_eq!(busy.weight(), all.through(&["Requests.fetch"]).weight());
}

on_jdks!(a_share_of_a_crowd_stands_for_all_while_they_are_moved: jdk_25 = 25; others jdk_21 = 21, jdk_27 = 27);
fn a_share_of_a_crowd_stands_for_all_while_they_are_moved(version: u32) {
    for flags in configurations(version).into_iter().filter(|it| !it.contains("-Xcomp")) {
        let time = stress_ms(1500);
        let run = Recorded::new(
            &["-e", "wall"],
            &java(version, &format!("{flags} -Xmx128m Crowd 10000 {time} churn")),
        );
        let end_ms = run.profile().duration_ns / 1_000_000 - 200;
        let [from, to] = [end_ms - 1000, end_ms].map(|ms| format!("{ms}ms"));
        let second = run.stacks(&["--from", &from, "--to", &to]);
        let (parked, pooled) =
            (second.through(&["Crowd.stay"]), second.through(&["Crowd.pooled", "Crowd.stay"]));
        parked.assert_most(1.0, is_whole);
        let (count, share) = (parked.weight() / 100, pooled.share_of(&parked));
        println!("{flags}: {count} threads, {share:.3} pooled");
        assert!(
            (7500..12500).contains(&count) && (0.68..0.82).contains(&share),
            "{flags}: {count}, {share}"
        );
        assert!(run.profile().samples.len() < 5000 * (time as usize / 1000 + 3));
    }
}

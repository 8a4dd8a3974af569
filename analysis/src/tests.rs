use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use stacktick_profile::query::{CallTree, ProfileBuilder, Selection, Spelling};
use stacktick_profile::{
    Event, FrameKind, Freed, Holding, Id, MemoryReading, Pause, Process, Profile, Thread,
    ThreadRole, ThreadState, Unit,
};

use super::*;
use crate::idle::idle_samples;

/// A name with a dot is Java's, and one that ends in `[]` a class.
fn add(
    builder: &mut ProfileBuilder,
    thread: &str,
    stack: &str,
    weights: &[u64],
    state: ThreadState,
) {
    let kind = |name: &str| match name {
        _ if name.starts_with('[') => FrameKind::Marker,
        _ if name.ends_with("[]") => FrameKind::Class,
        _ if name.contains('.') => FrameKind::C2,
        _ if name.ends_with("_Java") || name.contains("::") => FrameKind::Vm,
        _ => FrameKind::Native,
    };
    let event =
        builder.event(Event { name: "wall".into(), unit: Unit::Nanoseconds, period: 10_000_000 });
    let frames = Vec::from_iter(stack.split(';').map(|name| builder.frame(name, "", kind(name))));
    let (stack, process) = (builder.stack(frames).unwrap(), builder.process(Process::default()));
    let thread = builder.thread(Thread {
        process,
        tid: 0,
        name: thread.into(),
        role: ThreadRole::Application,
    });
    weights.iter().for_each(|&weight| builder.sample(event, thread, stack, weight).state = state);
}

fn running(stacks: &[(&str, u64)]) -> Profile {
    let mut builder = ProfileBuilder::default();
    stacks
        .iter()
        .for_each(|(stack, weight)| add(&mut builder, "", stack, &[*weight], ThreadState::Running));
    // Only an event that is no clock has classes.
    builder.profile.events[Id::from_index(0)].period = 1;
    builder.profile
}

fn blamed(profile: Profile, ownership: &Ownership) -> Vec<String> {
    let activities = Activities::new(&profile, &ownership.roles(&profile), &idle_samples(&profile));
    let profile = ownership.filter.drop_frames(profile);
    let blame = Blame::new(&profile, &ownership.roles(&profile), &activities, false);
    let rows = blame.culprits.iter().chain([&blame.rest]).filter(|row| row.tally.weight > 0);
    rows.map(|row| format!("{} {:?}", row.name, row.doing)).collect()
}

#[test]
fn the_main_way_to_a_shared_helper_is_no_root() {
    let profile = running(&[
        ("main;handle;audit;nap;sleep", 97),
        ("main;handle;fetch;nap;sleep", 2),
        ("[broken];nap;sleep", 1),
    ]);
    let rows = totals(&profile, false);
    let mut roots = Vec::from_iter(rows.iter().filter(|it| it.is_root).map(|it| &*it.name));
    roots.sort_unstable();
    assert_eq!(roots, ["handle", "main", "nap"]);
}

#[test]
fn an_operators_sign_is_no_bracket() {
    for sign in ["<", "<<", ">>", "->", "<=>", "<<=", "()"] {
        assert_eq!(
            short_name(&format!("a::B<int>::operator{sign}(int)")),
            format!("B::operator{sign}")
        );
    }
    assert_eq!(short_name("a::operator-<int>(int)"), "a::operator-");
}

#[test]
fn holders_can_be_studied_in_a_profile_that_has_freed_memory() {
    let mut builder = ProfileBuilder::default();
    let wait = *builder.add(&["main", "waits"], 5);
    let event = builder.event(Event { name: "live".into(), unit: Unit::Bytes, period: 1 });
    let mut profile = builder.profile;
    let (thread, stack, state) = (wait.thread, wait.stack, wait.state);
    profile.holdings.push(Holding { wait, thread, stack, state });
    profile.freed.push(Freed { sample: stacktick_profile::Sample { event, ..wait }, end_ns: 9 });
    profile.timeline.memory.push(MemoryReading::default());
    let study = Study::new(&mut profile, Request { by_owners: true, ..Request::default() });
    assert_eq!(study.unwrap().totals()[0].weight, 5);
}

#[test]
fn the_first_process_gives_no_pauses_or_size_to_a_study_of_another() {
    let mut builder = ProfileBuilder::default();
    for pid in [1, 2] {
        let process = builder.process(Process { pid, ..Process::default() });
        let role = ThreadRole::Application;
        let thread = builder.thread(Thread { process, tid: 0, name: "".into(), role });
        builder.add(&["main"], 1).thread = thread;
        let (timeline, cause) = (&mut builder.profile.timeline, String::new());
        timeline.pauses.push(Pause { pid, end_ns: 5, length_ns: 1, reaching_ns: 0, cause });
        timeline.memory.push(MemoryReading { pid, ..MemoryReading::default() });
    }
    builder.profile.timeline.memory.reverse();
    let selection = Selection { processes: vec!["2".into()], ..Selection::default() };
    let study =
        Study::new(&mut builder.profile, Request { selection, ..Request::default() }).unwrap();
    assert_eq!(Vec::from_iter(study.pauses().map(|it| it.pid)), [2]);
    assert_eq!(study.footprint().unwrap().ends()[0].pid, 2);
}

fn shop() -> Profile {
    running(&[
        (
            "org.apache.tomcat.Pool.run;a.Api.get;a.Cart.add;java.util.HashMap.put;java.util.HashMap.resize;java.util.Arrays.copyOf",
            5,
        ),
        ("org.apache.tomcat.Pool.run;a.Api.get;a.Cart.add", 2),
        ("org.apache.tomcat.Pool.run;a.Api.get;java.util.Arrays.copyOf;byte[]", 4),
        ("org.apache.tomcat.Pool.run;java.lang.String.equals", 3),
    ])
}

#[test]
fn a_sample_is_charged_to_its_innermost_own_function_with_what_that_was_doing() {
    let expected = [
        r#"a.Cart.add [("HashMap.resize", 5), ("itself", 2)]"#,
        r#"a.Api.get [("byte[]", 4)]"#,
        r#"[no own code] [("org.apache.tomcat", 3)]"#,
    ];
    assert_eq!(blamed(shop(), &Ownership::guess(&shop())), expected);
}

#[test]
fn time_that_may_be_an_inlined_methods_is_not_called_the_callers_own() {
    let profile = running(&[("a.Api.get;[a.Api.get or inlined]", 3), ("a.Api.get", 1)]);
    let facts = Summary::new(&profile, &profile.events.rows()[0], &[false; 2]).measurements;
    let doubt = facts.iter().find(|fact| fact.0 == "Doubt").unwrap();
    assert!(
        doubt.1.starts_with("75.0%") && doubt.1.contains("[a.Api.get or inlined]"),
        "{doubt:?}"
    );
    let ownership = Ownership::guess(&profile);
    let expected = [r#"a.Api.get [("itself or inlined", 3), ("itself", 1)]"#];
    assert_eq!(blamed(profile, &ownership), expected);
}

#[test]
fn a_filter_is_not_charged_for_what_follows_it_in_the_chain() {
    let filter = "a.Audit.doFilter;org.apache.catalina.core.ApplicationFilterChain.doFilter";
    let profile = running(&[
        (&format!("{filter};com.fasterxml.Json.write"), 2),
        (&format!("{filter};a.Api.get"), 1),
    ]);
    let ownership = Ownership::guess(&profile);
    let expected = [r#"a.Api.get [("itself", 1)]"#, r#"[no own code] [("com.fasterxml", 2)]"#];
    assert_eq!(blamed(profile, &ownership), expected);
}

#[test]
fn show_and_hide_override_the_guess() {
    let (mut hiding, mut showing) = (Ownership::guess(&shop()), Ownership::guess(&shop()));
    hiding.filter.hide = Some(Box::new(|name| name.contains("Cart") || name.contains("resize")));
    let expected = r#"a.Api.get [("HashMap.put", 5), ("byte[]", 4), ("itself", 2)]"#;
    assert_eq!(blamed(shop(), &hiding)[0], expected);
    showing.filter.show = Some(Box::new(|name| name.contains("Arrays")));
    assert_eq!(
        blamed(shop(), &showing)[0],
        r#"java.util.Arrays.copyOf [("itself", 5), ("byte[]", 4)]"#
    );
}

#[test]
fn a_program_that_is_a_known_library_is_still_its_own() {
    let profile = running(&[("org.apache.kafka.Log.append;java.util.zip.CRC32.update", 1)]);
    let ownership = Ownership::guess(&profile);
    assert_eq!(
        blamed(profile, &ownership),
        [r#"org.apache.kafka.Log.append [("CRC32.update", 1)]"#]
    );
}

#[test]
fn frames_of_one_library_or_package_become_one() {
    let folded = |level| {
        let tree = CallTree::new(&group_frames(shop(), level), Spelling::default());
        let leaves = tree.preorder().into_iter().filter(|(id, _)| tree.nodes[*id].own.weight > 0);
        Vec::from_iter(
            leaves.map(|(id, _)| {
                format!("{} {}", tree.path(id).join(";"), tree.nodes[id].own.weight)
            }),
        )
    };
    let expected =
        ["org.apache.tomcat;JDK 3", "org.apache.tomcat;a 2", "org.apache.tomcat;a;JDK 9"];
    assert_eq!(folded(Level::Library), expected);
    assert_eq!(folded(Level::Package)[1], "org.apache.tomcat;a;java.util 9");
}

#[test]
fn threads_that_differ_in_their_last_number_are_a_pool() {
    let mut builder = ProfileBuilder::default();
    builder.unknown_thread();
    for name in ["http-80-exec-1", "http-80-exec-12", "http-80-Poller", "main"] {
        add(&mut builder, name, "run", &[1], ThreadState::Running);
    }
    let expected = ["unnamed", "http-80-exec-*", "http-80-exec-*", "http-80-Poller", "main"];
    assert_eq!(pool_names(&builder.profile), expected);
}

#[test]
fn a_wait_is_idle_by_what_it_is_for_and_by_whether_the_thread_gets_on() {
    // Whether it is idle if the thread keeps waking, and if it never does.
    for (stack, expected) in [
        ("a.Consumer.run;a.Client.call;sun.nio.ch.NioSocketImpl.read;poll", [false, false]),
        ("com.rabbitmq.MainLoop.run;java.net.SocketInputStream.read", [false, true]),
        ("io.netty.channel.epoll.EpollEventLoop.run;epoll_wait", [true, true]),
        ("org.apache.tomcat.util.net.Acceptor.run;accept", [true, true]),
        ("sun.net.www.http.KeepAliveCache.run;java.lang.Thread.sleep", [true, true]),
        ("a.Api.get;a.Retry.pause;java.lang.Thread.sleep", [false, false]),
        ("java.util.TimerThread.mainLoop;java.lang.Object.wait", [true, true]),
        (
            "java.util.TimerThread.mainLoop;a.Task.run;a.Db.ask;java.net.SocketInputStream.read",
            [false, false],
        ),
        (
            "com.zaxxer.HikariPool.getConnection;java.util.concurrent.locks.LockSupport.park",
            [false, false],
        ),
        (
            "a.Api.get;java.util.concurrent.FutureTask.get;java.util.concurrent.locks.LockSupport.park",
            [false, false],
        ),
        ("_PyEval_EvalFrameDefault;clock_nanosleep", [false, false]),
        ("a.Worker.run;_new_array_Java;MemAllocator::allocate;pthread_cond_wait", [false, false]),
        ("worker;handle;pthread_mutex_lock", [false, false]),
        ("worker;queue_pop;pthread_cond_wait", [true, true]),
        ("worker;pthread_cond_wait", [true, true]),
        ("worker;await_reply;pthread_cond_wait", [false, true]),
        ("worker;populate;__libc_read", [false, true]),
    ] {
        let mut builder = ProfileBuilder::default();
        add(&mut builder, "waking", stack, &[1; 500], ThreadState::Sleeping);
        let mut spans = vec![1];
        while spans.iter().sum::<u64>() < 500 {
            spans.push((spans.iter().sum::<u64>() / 16).max(1));
        }
        add(&mut builder, "stuck", stack, &spans, ThreadState::Sleeping);
        let idle = idle_samples(&builder.profile);
        assert_eq!([idle[0], idle[500]], expected, "{stack}");
    }
}

#[test]
fn only_frames_above_the_first_branch_are_roots_and_ties_go_to_the_deepest() {
    let profile =
        running(&[("start;main;a;b;lock;X", 60), ("start;main;c;lock;X", 39), ("[broken];X", 1)]);
    let rows = Vec::from_iter(
        totals(&profile, false).into_iter().map(|row| (row.name.into_owned(), row.is_root)),
    );
    let expected = [
        ("X", false),
        ("lock", false),
        ("main", true),
        ("start", true),
        ("b", false),
        ("a", false),
    ];
    assert_eq!(rows[..6], expected.map(|(name, is_root)| (name.to_owned(), is_root)));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn totals_are_those_of_the_merged_call_tree(
        stacks in prop::collection::vec(("[a-d](;[a-d]){0,7}", 1..9u64), 1..30),
    ) {
        let profile = running(&Vec::from_iter(stacks.iter().map(|(stack, weight)| (stack.as_str(), *weight))));
        let tree = CallTree::new(&profile, Spelling::default());
        let mut expected = Vec::from_iter(tree.totals().into_iter().map(|row| (tree.labels[row.label].text.clone(), row.own, row.total)));
        let mut found = Vec::from_iter(totals(&profile, false).into_iter().map(|row| (row.name.into_owned(), row.own, row.total)));
        [&mut expected, &mut found].into_iter().for_each(|rows| rows.sort_by(|a, b| a.0.cmp(&b.0)));
        prop_assert_eq!(found, expected);
    }

    #[test]
    fn any_name_can_be_shortened(name in "(operator|::| as |[a<>()é .@/_-]){0,12}", width in 0..30usize) {
        prop_assert!(fit_name(&name, width).chars().count() <= width.max(1));
        prop_assert!(short_name(&name).len() <= name.len());
    }
}

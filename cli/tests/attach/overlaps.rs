//! Commands that overlap, and that are killed, do a JVM no harm.

use std::fs;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use stacktick_testkit::{Jdk, run, text, workload};
use tempfile::TempDir;

use crate::common::stacktick;
use crate::host::{Host, Process, java, program, wait_until};

/// `STACKTICK_STRESS_MS` makes it a soak.
fn storm(version: u32) {
    let (folder, jdk) = (TempDir::new().unwrap(), Jdk::new(8));
    jdk.compile(&[program("Redefining.java"), workload("jvm/Churn.java")], folder.path());
    let manifest = "Premain-Class: Churn\nCan-Redefine-Classes: true\n";
    fs::write(folder.path().join("manifest"), manifest).unwrap();
    run(Command::new(jdk.bin("jar")).args(["cfm", "churn.jar", "manifest"]).current_dir(&folder));
    let mut java = Command::new(Jdk::new(version).bin("java"));
    java.args(["-Xmx64m", "-javaagent:churn.jar", "Redefining"]).current_dir(&folder);
    let host = Host::start(java);
    let length = std::env::var("STACKTICK_STRESS_MS").map_or(4000, |it| it.parse().unwrap());
    let (pid, deadline) = (host.pid.to_string(), Instant::now() + Duration::from_millis(length));
    let command = |random: &mut fastrand::Rng, is_dump: bool| {
        let mut command = stacktick();
        if is_dump {
            command.args(["stacks", &pid]);
        } else {
            let walker = random.choice(["vm", "asgct", "jvmti"]).unwrap();
            let events = ["cpu", "wall", "cpu,lock", "alloc", "cpu,wall,alloc,lock"];
            let events = random.choice(events).unwrap();
            command.args(["record", "--pid", &pid, "--walker", walker, "-e", events, "-i", "2ms"]);
            command.args(["--duration", &format!("{}ms", random.u32(20..400))]);
            command.args((events == "alloc").then_some("--live"));
        }
        command.current_dir(&folder).stdout(Stdio::null()).stderr(Stdio::null());
        Process(command.spawn().unwrap())
    };
    let successes = std::thread::scope(|scope| {
        let client = |seed: u64| {
            let (mut random, mut successes) = (fastrand::Rng::with_seed(seed), 0);
            while Instant::now() < deadline || successes == 0 && seed < 2 {
                let mut process = command(&mut random, seed == 0);
                if random.u8(..4) == 0 {
                    std::thread::sleep(Duration::from_millis(random.u64(..300)));
                    continue;
                }
                wait_until("the command ends", || process.0.try_wait().unwrap().is_some());
                successes += u32::from(process.0.wait().unwrap().success());
                assert!(!host.proc_file("status").contains("zombie"), "the JVM has died");
            }
            successes
        };
        [0, 1, 2].map(|seed| scope.spawn(move || client(seed))).map(|it| it.join().unwrap())
    });
    println!("dumps and recordings that succeeded: {successes:?}");
    assert!(host.text(&["--thread", "main"]).contains("Redefining.main"));
    host.assert_unharmed();
}

#[test]
fn jdk_8_survives_overlapping_commands() {
    storm(8);
}

#[test]
fn jdk_25_survives_overlapping_commands() {
    storm(25);
}

#[test]
fn a_first_attach_that_is_killed_leaves_no_file_behind() {
    let host = Host::start(java(25, "Service"));
    let trigger = format!("/tmp/.attach_pid{}", host.pid);
    // While another holds the file's lock, the attach goes no further.
    let held = fs::File::create(&trigger).unwrap();
    held.lock().unwrap();
    let mut stacks = Process(host.stacks_command(&[]).spawn().unwrap());
    let children = format!("/proc/{0}/task/{0}/children", stacks.0.id());
    wait_until("it is attaching", || !text(&fs::read(&children).unwrap()).is_empty());
    stacks.0.kill().unwrap();
    drop(held);
    wait_until("the file is gone", || !fs::exists(&trigger).unwrap());
    host.assert_unharmed();
}

//! Processes of other users and in other namespaces. These tests need root.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use stacktick_testkit::{Jdk, Libc, run, text};
use tempfile::TempDir;

use crate::common::agent;
use crate::host::{BUILT, Host, Recording, assert_has, frame, open_folder, refusal};
use crate::recording::assert_spins;

const OWNER: u32 = 54_321;
const OTHER: u32 = 54_322;

fn as_user(user: u32, program: &Path) -> Command {
    assert!(nix::unistd::geteuid().is_root(), "this test needs root");
    let mut command = Command::new(program);
    command.uid(user).gid(user).current_dir("/");
    command
}

/// Copies that any user can run.
struct Files {
    folder: TempDir,
    command: PathBuf,
    agent: PathBuf,
    service: PathBuf,
}

impl Files {
    fn new() -> Self {
        let folder = open_folder();
        let originals = [env!("CARGO_BIN_EXE_stacktick").into(), agent(), BUILT.join("service")];
        // By another process, since a child of ours could inherit an open file and make it busy.
        run(Command::new("install").args(&originals).arg(folder.path()));
        let [command, agent, service] =
            originals.map(|it| folder.path().join(it.file_name().unwrap()));
        Self { folder, command, agent, service }
    }

    fn by(&self, user: u32, words: &[&str], host: &Host) -> Command {
        let mut command = as_user(user, &self.command);
        command.args(words).arg(host.pid.to_string()).current_dir(&self.folder);
        command
    }
}

/// A JVM of another user that is process 1, and has its own `/tmp`, which holds all its files.
fn contained_jvm(version: u32) -> Host {
    let script = format!(
        "exec 3<\"$1\" 4<\"$2\" && mount -t tmpfs none /tmp && mkdir /tmp/jdk /tmp/classes && \
         mount --no-canonicalize --bind /proc/self/fd/3 /tmp/jdk && \
         cp /proc/self/fd/4/Service*.class /tmp/classes && chmod -R a+rX /tmp/classes && cd / && \
         exec setpriv --reuid {OWNER} --regid {OWNER} --clear-groups --pdeathsig KILL \
         /tmp/jdk/$3 -cp /tmp/classes Service busy 3<&- 4<&-"
    );
    let prefix = stacktick_testkit::tool(&format!("jdk{version}"));
    let mut command = Command::new("unshare");
    command.args(["--mount", "--pid", "--kill-child", "--mount-proc", "sh", "-c", &script, "sh"]);
    command
        .arg(&prefix)
        .arg(&*BUILT)
        .arg(Jdk::new(version).bin("java").strip_prefix(&prefix).unwrap());
    let mut host = Host::start(command);
    host.pid = host.only_child();
    host
}

fn root_looks_into_a_container(version: u32) {
    let host = contained_jvm(version);
    assert_has(&host.proc_file("status"), &[&format!("NSpid:\t{}\t1\n", host.pid)]);
    assert_spins(&host.record(&[]), "Service.spin");
    let thread = host.thread("sleeper", &[]);
    frame(&thread, "Service.sleep");
    let tid = thread["tid"].to_string();
    assert!(!host.proc_file(&format!("task/{tid}/comm")).is_empty(), "{tid} is not our id for it");
    assert_eq!(host.thread(&tid, &[])["name"], "sleeper");
    host.assert_unharmed();
}

#[test]
fn root_looks_into_another_users_jdk_8_in_a_container() {
    root_looks_into_a_container(8);
}

#[test]
fn root_looks_into_another_users_jdk_25_in_a_container() {
    root_looks_into_a_container(25);
}

#[test]
fn root_looks_into_a_jvm_whose_root_folder_has_glibc_2_17() {
    let mut command = Libc::in_glibc_root(17, &[&BUILT]);
    let java = crate::host::java(21, "Service busy");
    command.arg(java.get_program()).args(java.get_args());
    let mut host = Host::start(command);
    host.pid = host.only_child();
    assert_has(&host.proc_file("maps"), &["libc-2.17.so"]);
    assert_spins(&host.record(&[]), "Service.spin");
    frame(&host.thread("sleeper", &[]), "Service.sleep");
    host.assert_unharmed();
}

/// As under rootless Docker, where the real root has no id at all.
#[test]
fn root_and_the_owner_look_into_a_user_namespace() {
    let files = Files::new();
    let mut unshare = as_user(OWNER, "unshare".as_ref());
    unshare.args(["--map-root-user", "--mount", "--pid", "--kill-child", "--mount-proc", "env"]);
    unshare.arg(format!("LD_PRELOAD={}", files.agent.display())).arg("STACKTICK=start=no");
    unshare.arg(&files.service).arg("busy");
    let mut host = Host::start(unshare);
    host.pid = host.only_child();
    assert_spins(&host.record(&[]), "spin");
    assert_has(&text(&run(&mut files.by(OWNER, &["stacks"], &host)).stdout), &["at spin "]);
    assert_has(&refusal(&mut files.by(OTHER, &["stacks"], &host)), &["permission is denied"]);
    host.assert_unharmed();
}

#[test]
fn an_idle_agent_serves_its_owner_and_root_and_nobody_else() {
    let files = Files::new();
    let mut service = as_user(OWNER, &files.service);
    service.arg("busy").env("LD_PRELOAD", &files.agent).env("STACKTICK", "start=no");
    let host = Host::start(service);
    let by = |user, words: &[&str]| files.by(user, words, &host);
    for words in [&["stacks"][..], &["record", "--pid"]] {
        let cure = format!("belongs to user {OWNER}; run as that user or as root");
        assert_has(&refusal(&mut by(OTHER, words)), &["permission is denied", &cure]);
    }
    assert!(!fs::exists(files.folder.path().join("profile.tick")).unwrap());
    assert_has(&text(&run(&mut by(OWNER, &["stacks"])).stdout), &["at spin "]);
    assert_spins(&Recording::start(by(OWNER, &["record", "--pid"])).interrupt(), "spin");
    assert_spins(&host.record(&[]), "spin");
    host.assert_unharmed();
}

//! HotSpot's attach protocol. A JVM that gets SIGQUIT and finds a certain file begins to listen on
//! a socket in its `/tmp`, where it can be told to load an agent.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::Signal;
use stacktick_protocol::{Options, messages};

use super::PATIENCE;
use super::readiness::{self, INSTEAD};
use super::target::{Folder, Libraries, Target};
use super::user::User;
use crate::agent;

const PAUSE: Duration = Duration::from_millis(10);
const AGENT_FOLDERS: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];
const LONGEST_ANSWER: u64 = 4096;

pub fn load_agent(target: &Target, libraries: &Libraries, options: &Options) -> Result<()> {
    ensure!(
        libraries.find("libj9vm").is_none(),
        "it is OpenJ9, which has its own way to attach; {INSTEAD}"
    );
    let tmp = target.folder("/tmp").context("it has no /tmp, where a JVM listens; mount one")?;
    let mut socket = match connect(target, &tmp)? {
        Some(socket) => socket,
        None => start_listener(target, &tmp)?,
    };
    let library = match libraries.agent() {
        Some(loaded) => loaded.into(),
        None => place_agent(target)?,
    };
    // The agent keeps it for good.
    let options = Options { signal: options.signal, ..Options::default() }.encode();
    // The protocol's version, the command, and its three arguments. `true` is for a whole path.
    let words =
        [b"1", &b"load"[..], library.as_os_str().as_bytes(), b"true", options.as_bytes(), b""];
    let mut answer = Vec::new();
    socket.set_read_timeout(Some(PATIENCE))?;
    socket
        .write_all(&words.join(&0))
        .and_then(|()| socket.take(LONGEST_ANSWER).read_to_end(&mut answer))
        .context("it does not answer; try again when it is less busy, or as root")?;
    check_answer(&String::from_utf8_lossy(&answer))
}

/// The command's status comes first. The agent's follows, bare on JDK 8.
fn check_answer(answer: &str) -> Result<()> {
    let mut lines = answer.lines();
    if lines.next() == Some("0") && matches!(lines.next(), Some("0" | "return code: 0")) {
        return Ok(());
    }
    if answer.contains("EnableDynamicAgentLoading") {
        bail!("it forbids loading agents; give it -XX:+EnableDynamicAgentLoading, or {INSTEAD}");
    }
    bail!(
        "it did not load the agent ({}); it must be a 64-bit JVM for this CPU, and its standard \
         error may say more",
        answer.lines().skip(1).collect::<Vec<_>>().join(" ")
    )
}

fn connect(target: &Target, tmp: &Folder) -> Result<Option<UnixStream>> {
    let path = tmp.join(&format!(".java_pid{}", target.own_pid));
    let socket = target.user.act(|| UnixStream::connect(path))?.ok();
    // A JVM in another pid namespace may have the same id and the same /tmp.
    let is_targets = |socket: &UnixStream| {
        messages::peer(socket).is_some_and(|peer| peer.pid() as u32 == target.pid)
    };
    ensure!(
        socket.as_ref().is_none_or(is_targets),
        "another process has its place in /tmp/.java_pid{}; give it a /tmp of its own, or {INSTEAD}",
        target.own_pid
    );
    Ok(socket)
}

/// Make a JVM listen for tools
#[derive(clap::Args)]
pub struct WakeArgs {
    pid: u32,
}

/// A process of its own does the work, so that the file is removed even if we are killed.
fn start_listener(target: &Target, tmp: &Folder) -> Result<UnixStream> {
    let mut helper = Command::new("/proc/self/exe");
    let outcome =
        helper.args(["wake-listener", &target.pid.to_string()]).process_group(0).output()?;
    let cause = String::from_utf8_lossy(&outcome.stdout);
    ensure!(cause.is_empty(), "{}", cause.trim_end());
    connect(target, tmp)?
        .with_context(|| format!("it does not begin to listen; try again, or {INSTEAD}"))
}

/// Prints the cause of a failure.
pub fn wake_listener(args: WakeArgs) -> Result<ExitCode> {
    let wake = || {
        let target = Target::find(args.pid)?;
        signal_when_ready(&target, &target.libraries()?, &target.folder("/tmp")?)
    };
    if let Err(error) = wake() {
        writeln!(io::stdout(), "{error:#}")?;
    }
    Ok(ExitCode::SUCCESS)
}

fn signal_when_ready(target: &Target, libraries: &Libraries, tmp: &Folder) -> Result<()> {
    let deadline = Instant::now() + PATIENCE;
    let wait = |cause: &str| {
        target.check_running()?;
        ensure!(Instant::now() < deadline, "{cause}; try again, or {INSTEAD}");
        thread::sleep(PAUSE);
        Ok(())
    };
    loop {
        let is_ready = readiness::takes_sigquit(target, libraries, tmp);
        // Under -Xrs a JVM listens by itself once it is up.
        if connect(target, tmp)?.is_some() {
            return Ok(());
        }
        if is_ready? {
            break;
        }
        wait("it is still starting, or does not handle SIGQUIT")?;
    }
    let name = format!(".attach_pid{}", target.own_pid);
    let (path, mut file) = (tmp.join(&name), File::options());
    file.write(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    let trigger = target.user.act(|| file.open(&path))?;
    let trigger = trigger.with_context(|| format!("cannot write its /tmp/{name}; {INSTEAD}"))?;
    ensure!(
        trigger.metadata()?.uid() == target.user.uid,
        "another user owns its /tmp/{name}; delete that"
    );
    // A second signal, from another stacktick, would make it print its threads.
    while trigger.try_lock().is_err() {
        wait("another program is attaching to it")?;
    }
    let signal = || {
        if connect(target, tmp)?.is_none() {
            target.signal(Signal::SIGQUIT)?;
        }
        while connect(target, tmp)?.is_none() {
            wait("it does not begin to listen")?;
        }
        Ok(())
    };
    let outcome = signal();
    // A JVM that comes to the signal late, and finds no file, prints its threads.
    if outcome.is_ok() || target.has_ended() {
        let _ = target.user.act(|| fs::remove_file(&path))?;
    }
    outcome
}

/// Gives the path by which the target can load it.
pub(super) fn place_agent(target: &Target) -> Result<PathBuf> {
    if target.user == User::current()
        && let Some(own) = agent::path().ok().filter(|own| target.shares(own))
    {
        return Ok(own);
    }
    let (name, mut refusals) = (format!("stacktick-{}", target.user.uid), Vec::new());
    for shared in AGENT_FOLDERS {
        let extract = || -> Result<PathBuf> {
            let folder = target.folder(shared)?;
            let path = target.user.act(|| agent::extract_to(&folder.join(&name)))??;
            Ok(Path::new(shared).join(path.strip_prefix(folder.join(""))?))
        };
        match extract() {
            Ok(path) => return Ok(path),
            Err(error) => refusals.push(format!("{shared} ({error})")),
        }
    }
    bail!("the agent cannot go in its {}; {INSTEAD}", refusals.join(", "))
}

//! Whether a JVM would take SIGQUIT as a request to listen. Otherwise it would die of it, or
//! print its threads into its output.

use std::fs::{self, File};
use std::io::Read;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use nix::fcntl::OFlag;
use nix::sys::signal::Signal;

use super::target::{Folder, Libraries, Target};

pub const INSTEAD: &str = "start it with -agentpath:$(stacktick agent-path)=start=no";

const LARGEST_FILE: u64 = 4 << 20;
/// Without its counters, nothing says when a JVM has finished starting.
const USUAL_START: Duration = Duration::from_secs(2);

/// False if it may yet, and an error if it never will.
pub fn takes_sigquit(target: &Target, libraries: &Libraries, tmp: &Folder) -> Result<bool> {
    let (counters, flags) = (Counters::of(target, libraries, tmp), flags(target)?);
    let is_on = |name: &str, alias: &str| {
        let (on, off) = (format!("+{name}"), format!("-{name}"));
        let mut settings = flags.iter().map(|flag| flag.trim_start_matches("-XX:"));
        settings.rfind(|flag| [&*on, &off, alias].contains(flag)).is_some_and(|last| last != off)
    };
    let allows_attach = counters.as_ref().and_then(Counters::allows_attach);
    if !allows_attach.unwrap_or_else(|| !is_on("DisableAttachMechanism", "+")) {
        bail!("attaching is disabled; remove its -XX:+DisableAttachMechanism, or {INSTEAD}");
    }
    let is_up = counters.as_ref().map_or(target.age() > USUAL_START, Counters::is_up);
    if !is_up {
        return Ok(false);
    }
    // A program that creates a JVM itself gives it flags that we cannot see.
    ensure!(
        allows_attach.is_some() || libraries.find("libjli.so").is_some(),
        "it does not say whether it allows attaching; give its JVM -XX:+StartAttachListener, or {INSTEAD}"
    );
    // JDK 8 does not name its threads, and installs its handler last.
    let is_in_cpus_folder =
        |path: &str| ["/lib/amd64/", "/lib/aarch64/"].iter().any(|it| path.contains(it));
    let is_jdk_8 = libraries.jvm().is_some_and(is_in_cpus_folder);
    // A name that is too long for the kernel loses its end, or in later releases its middle.
    let names = ["Signal Dispatch", "Signal ..atcher"];
    let has_dispatcher =
        is_jdk_8 || names.iter().any(|name| !target.threads_named(name).is_empty());
    let is_reduced = is_on("ReduceSignalUsage", "-Xrs");
    ensure!(
        !((is_reduced || is_jdk_8) && has_listened(target)),
        "its /tmp/.java_pid{} was deleted, and it cannot make another; restart it",
        target.own_pid
    );
    Ok(!is_reduced && has_dispatcher && target.catches(Signal::SIGQUIT)?)
}

/// A socket keeps the name that it was bound to.
fn has_listened(target: &Target) -> bool {
    let name = format!("/.java_pid{}.tmp", target.own_pid);
    let sockets = target.read("net/unix").unwrap_or_default();
    let named = sockets.lines().filter(|line| line.ends_with(&name));
    let named: Vec<_> = named.filter_map(|line| line.split_whitespace().nth(6)).collect();
    let files = fs::read_dir(format!("/proc/{}/fd", target.pid)).into_iter().flatten().flatten();
    let mut files = files.filter_map(|file| fs::read_link(file.path()).ok());
    files.any(|file| named.iter().any(|inode| file == Path::new(&format!("socket:[{inode}]"))))
}

fn read(file: File) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    file.metadata().ok().filter(fs::Metadata::is_file)?;
    file.take(LARGEST_FILE).read_to_end(&mut bytes).ok().map(|_| bytes)
}

/// From all the places where the launcher and the VM look, the overriding ones last.
fn flags(target: &Target) -> Result<Vec<String>> {
    let (environment, line) = (target.read("environ")?, target.read("cmdline")?);
    let variable = |name: &str| {
        let mut entries = environment.split('\0');
        entries.find_map(|entry| entry.strip_prefix(name)).unwrap_or_default().split_whitespace()
    };
    let folder = fs::read_link(format!("/proc/{}/cwd", target.pid)).unwrap_or_default();
    let expand = |word: &str| {
        let prefixes = ["@", "-XX:Flags=", "-XX:VMOptionsFile="];
        let path = prefixes.iter().find_map(|prefix| word.strip_prefix(prefix));
        let Some(text) = path.and_then(|path| read_as_user(target, &folder.join(path))) else {
            return vec![word.to_owned()];
        };
        let text = String::from_utf8_lossy(&text);
        let lines = text.lines().filter_map(|line| line.split('#').next());
        lines.flat_map(str::split_whitespace).map(str::to_owned).collect()
    };
    let arguments = before_program(line.split('\0').skip(1).flat_map(expand));
    let words =
        variable("JAVA_TOOL_OPTIONS=").chain(variable("JDK_JAVA_OPTIONS=")).flat_map(expand);
    let words = words.chain(arguments).chain(variable("_JAVA_OPTIONS=").flat_map(expand));
    let words = words.flat_map(|word| expand(&word));
    Ok(words.map(|word| word.trim_matches(['"', '\'']).to_owned()).collect())
}

/// What follows the class, jar or module is the program's own. In doubt a word is the VM's.
fn before_program(words: impl Iterator<Item = String>) -> impl Iterator<Item = String> {
    let (mut may_be_value, mut is_quoted) = (false, false);
    words.take_while(move |word| {
        let is_program =
            !(may_be_value || is_quoted || word.starts_with(['-', '+', '@', '"', '\'']));
        let is_long = word.starts_with("--") && !word.contains('=') && word != "--module";
        may_be_value = is_long || ["-cp", "-classpath", "-p"].contains(&word.as_str());
        is_quoted |= word.contains(['"', '\'', '\\']);
        !is_program
    })
}

/// The process chooses the path, and merely to open a device can set it off.
fn read_as_user(target: &Target, path: &Path) -> Option<Vec<u8>> {
    let place = File::from(target.open(path, OFlag::O_PATH).ok()?);
    place.metadata().ok().filter(fs::Metadata::is_file)?;
    let open = || File::open(format!("/proc/self/fd/{}", place.as_raw_fd()));
    read(target.user.act(open).ok()?.ok()?)
}

/// The `hsperfdata` file, in which a JVM publishes its counters unless it is told not to.
struct Counters(Vec<u8>);

impl Counters {
    const IS_ACCESSIBLE_AT: usize = 7;

    fn of(target: &Target, libraries: &Libraries, tmp: &Folder) -> Option<Self> {
        let path = tmp.join(&libraries.counters(target.own_pid)?);
        let open = || File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path);
        read(target.user.act(open).ok()?.ok()?).map(Self)
    }

    fn is_up(&self) -> bool {
        self.0.get(Self::IS_ACCESSIBLE_AT) == Some(&1)
    }

    /// A counter's value follows its name. This one is a digit for each capability.
    fn allows_attach(&self) -> Option<bool> {
        const NAME: &[u8] = b"sun.rt.jvmCapabilities\0";
        let start = self.0.windows(NAME.len()).position(|bytes| bytes == NAME)? + NAME.len();
        match self.0[start..].iter().take(8).find(|&&byte| byte != 0)? {
            b'0' => Some(false),
            b'1' => Some(true),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_programs_arguments_are_no_flags() {
        for (line, expected) in [
            ("-cp a -Xrs Main -Xrs", "-cp a -Xrs"),
            ("--add-opens a/b=c -Xrs -jar app.jar -Xrs", "--add-opens a/b=c -Xrs -jar"),
            ("-Dname=\"a b\" -Xrs Main", "-Dname=\"a b\" -Xrs Main"),
        ] {
            let flags: Vec<_> = before_program(line.split(' ').map(str::to_owned)).collect();
            assert_eq!(flags.join(" "), expected);
        }
    }
}

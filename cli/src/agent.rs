//! The embedded agent, and `stacktick agent-path`.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, iter};

use anyhow::{Result, bail, ensure};
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::geteuid;

use crate::words::say;

const LIBRARY: &[u8] = include_bytes!(env!("STACKTICK_AGENT"));
pub const FILE_NAME: &str = "libstacktick.so";

/// Print the path of the agent, for LD_PRELOAD and -agentpath
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  java -agentpath:$(stacktick agent-path)=output=app.tick -jar app.jar
  LD_PRELOAD=$(stacktick agent-path) STACKTICK=output=app.tick ./server")]
pub struct Args;

pub fn run(_: Args) -> Result<ExitCode> {
    io::stdout().write_all(&[path()?.as_os_str().as_bytes(), b"\n"].concat())?;
    Ok(ExitCode::SUCCESS)
}

/// Extracts the agent unless it is already there, and says so if the usual folder would not do.
pub fn path() -> Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = cache
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .map(|cache| cache.join("stacktick"));
    let shared = iter::once(env::temp_dir()).chain(["/var/tmp", "/tmp"].map(PathBuf::from));
    let shared = shared.map(|folder| folder.join(format!("stacktick-{}", geteuid().as_raw())));
    let mut refusals = Vec::new();
    for folder in cache.into_iter().chain(shared) {
        match extract_to(&folder) {
            Ok(path) => {
                if let Some(first) = refusals.first() {
                    say(&format!("the agent is in {}, not in {first}", folder.display()));
                }
                return Ok(path);
            }
            Err(error) => refusals.push(format!("{} ({error})", folder.display())),
        }
    }
    bail!("the agent cannot go in {}; set XDG_CACHE_HOME to another folder", refusals.join(", "))
}

/// For the programs that root starts as other users, unless those can read `own`.
pub fn public_copy(own: &Path) -> Option<PathBuf> {
    let is_open = |folder: &Path| fs::metadata(folder).is_ok_and(|it| it.mode() & 0o001 != 0);
    let is_public = |path: &PathBuf| path.ancestors().skip(1).all(is_open);
    (geteuid().is_root() && !is_public(&own.into())).then_some(())?;
    ["/tmp", "/var/tmp"]
        .iter()
        .find_map(|it| extract_to(&Path::new(it).join("stacktick-0")).ok().filter(is_public))
}

pub fn extract_to(folder: &Path) -> Result<PathBuf> {
    // The first three separate the entries of LD_PRELOAD, and the last ends -agentpath's path.
    let is_loadable = !folder.as_os_str().as_bytes().iter().any(|byte| b" \t:=$".contains(byte));
    ensure!(
        is_loadable && folder.is_absolute(),
        "a path with a space, `:`, `=` or `$` cannot be preloaded"
    );
    let version = folder.join(format!("{:08x}-{:x}", crc32fast::hash(LIBRARY), LIBRARY.len()));
    for folder in [folder, &version] {
        DirBuilder::new().recursive(true).mode(0o755).create(folder)?;
        let found = fs::symlink_metadata(folder)?;
        let is_private =
            found.is_dir() && found.uid() == geteuid().as_raw() && found.mode() & 0o022 == 0;
        ensure!(is_private, "it is a link, or others may write to it");
    }
    ensure!(!statvfs(folder)?.flags().contains(FsFlags::ST_NOEXEC), "it is mounted noexec");
    let path = version.join(FILE_NAME);
    if !fs::read(&path).is_ok_and(|found| found == LIBRARY) {
        let (limit, _) = getrlimit(Resource::RLIMIT_FSIZE)?;
        ensure!(limit >= LIBRARY.len() as u64, "`ulimit -f` is too low");
        // Renamed into place, since a running program may have the old file mapped.
        let mut file = tempfile::NamedTempFile::new_in(&version)?;
        file.write_all(LIBRARY)?;
        file.as_file().set_permissions(Permissions::from_mode(0o755))?;
        file.persist(&path)?;
    }
    Ok(path)
}

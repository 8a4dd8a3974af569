//! Writing a result: to standard output, or to a file that appears whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use stacktick_profile::Profile;
use stacktick_profile::query::escape_for_terminal;

use crate::progress::with_progress;

/// As for a recording: a result holds command lines, and may hold source code.
const OWNER_ONLY: u32 = 0o600;

/// `None` and `-` both mean standard output.
pub fn file_path(output: &Option<PathBuf>) -> Option<&Path> {
    output.as_deref().filter(|path| *path != Path::new("-"))
}

pub fn write(
    path: Option<&Path>,
    content: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let Some(path) = path else { return buffered(io::stdout().lock(), content) };
    with_progress(&format!("Writing {}", path.display()), || write_file(path, content))
}

/// Keeps the text's styles only for a terminal, and only without `NO_COLOR`.
pub fn write_text(path: Option<&Path>, styled: &str) -> Result<()> {
    match path {
        Some(_) => write(path, |out| Ok(write!(out, "{}", anstream::adapter::strip_str(styled))?)),
        None => buffered(anstream::stdout().lock(), |out| Ok(out.write_all(styled.as_bytes())?)),
    }
}

/// Tells the user on standard error, where a failure to write is no reason to stop.
pub fn note(text: &str) {
    let _ = writeln!(io::stderr(), "stacktick: {}", escape_for_terminal(text));
}

/// For output that has no place for the profile's warnings.
pub fn note_warnings(profile: &Profile) {
    profile.warnings.iter().for_each(|warning| note(&format!("warning: {warning}")));
    let escapes = profile.audit.escapes.iter();
    for escape in escapes.filter(|it| it.cpu_ns as f64 * 100.0 > profile.audit.charged_ns as f64) {
        let (program, cost) = (&escape.program, crate::words::time(escape.cpu_ns as f64));
        note(&format!("warning: {program} used {cost} and was not sampled, as {}", escape.cause));
    }
}

pub fn refuse_to_replace_input(output: Option<&Path>, inputs: &[PathBuf]) -> Result<()> {
    let identity = |path: &Path| {
        let file = fs::metadata(path).ok().filter(fs::Metadata::is_file);
        file.map(|file| (file.dev(), file.ino()))
    };
    let Some(path) = output else { return Ok(()) };
    if identity(path).is_some() && inputs.iter().any(|input| identity(input) == identity(path)) {
        bail!("{} is also an input, and would be lost; give -o another name", path.display());
    }
    Ok(())
}

fn write_file(path: &Path, content: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let failure = || format!("cannot write {}", path.display());
    let cure = |error| anyhow::anyhow!("{error}; give -o a file in a folder that you can write to");
    // A pipe or a device such as /dev/stdout must be written to, not replaced.
    if fs::metadata(path).is_ok_and(|file| !file.is_file()) || path.starts_with("/dev/stdout") {
        let file = File::options().append(true).open(path).map_err(cure).with_context(failure)?;
        return buffered(file, content).with_context(failure);
    }
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let mut draft = tempfile::Builder::new()
        .prefix(".stacktick-")
        .permissions(Permissions::from_mode(OWNER_ONLY))
        .tempfile_in(target.parent().unwrap_or(Path::new(".")))
        .map_err(|error| cure(error.kind().into()))
        .with_context(failure)?;
    buffered(draft.as_file_mut(), content).with_context(failure)?;
    draft.persist(&target).map_err(|failed| cure(failed.error)).with_context(failure)?;
    Ok(())
}

fn buffered(out: impl Write, content: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, out);
    content(&mut out)?;
    Ok(out.flush()?)
}

//! `stacktick push`: the only part of stacktick that opens a network connection.

mod batches;
mod client;
mod depth;
mod endpoint;
mod folder;
mod follow;
mod ledger;
mod pyroscope;
mod retry;
mod sender;
mod settings;
mod tls;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use self::sender::{Outcome, Sender, Unwatched};
use self::settings::{ServerArgs, Settings};
use crate::input::{DEFAULT_FILE, Loader};
use crate::output::note;
use crate::words::counted;

const EXAMPLES: &str = "\
Examples:
  stacktick push --otlp http://localhost:4318                 profile.tick to an OpenTelemetry Collector
  stacktick push a.tick b.jfr --pyroscope http://localhost:4040 --service-name shop
  stacktick push --follow /var/profiles/app.tick              A rotating recording, to $OTEL_EXPORTER_OTLP_ENDPOINT

There is no default server. The standard OTEL_* variables apply where no option outranks them.";

const DEFAULT_PATIENCE: Duration = Duration::from_secs(60);

/// Send profiles to an OpenTelemetry Collector or to Pyroscope
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Recordings or other profilers' files, each sent by itself; - is standard input
    #[arg(value_name = "FILE", default_value = DEFAULT_FILE)]
    files: Vec<PathBuf>,
    /// Send each file of the rotating recording FILE when it is finished, until stopped
    #[arg(short, long)]
    follow: bool,
    /// With --follow, send what is finished and not yet sent, then end
    #[arg(long, requires = "follow")]
    once: bool,
    /// How long to retry a request [default: 1m, or for ever with --follow alone]
    #[arg(long, value_name = "TIME", value_parser = |text: &str| humantime::parse_duration(text.trim()))]
    retry_for: Option<Duration>,
    #[command(flatten)]
    loader: Loader,
    #[command(flatten)]
    server: ServerArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    if settings::is_disabled() {
        note("OTEL_SDK_DISABLED is true, so nothing is sent");
        return Ok(ExitCode::SUCCESS);
    }
    let mut settings = Settings::new(args.server)?;
    if args.follow {
        settings.add_host_name();
    }
    let patience = args.retry_for.or((!args.follow || args.once).then_some(DEFAULT_PATIENCE));
    let mut sender = Sender::new(settings, patience)?;

    let failed = if args.follow {
        let [live] = &args.files[..] else {
            bail!("--follow takes one FILE: the name that `stacktick record -o` was given");
        };
        follow::follow(live, &args.loader, &mut sender, args.once)?
    } else {
        send_files(&args.files, &args.loader, &mut sender)?
    };
    ensure!(failed == 0, "{} could not be sent in full", counted(failed, "file"));
    Ok(ExitCode::SUCCESS)
}

/// Returns how many files failed. One that does is no reason to hold back the others.
fn send_files(files: &[PathBuf], loader: &Loader, sender: &mut Sender) -> Result<u64> {
    let mut failed = 0;
    for file in files {
        let is_whole = match loader.load(file) {
            Ok(profile) => {
                sender.send(&file.display().to_string(), profile, 0, &mut Unwatched)?
                    == Outcome::Whole
            }
            Err(error) => {
                note(&format!("{error:#}"));
                false
            }
        };
        failed += u64::from(!is_whole);
    }
    Ok(failed)
}

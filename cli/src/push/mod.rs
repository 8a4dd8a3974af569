//! `stacktick push`: the only part of stacktick that opens a network connection.

mod batches;
mod client;
mod endpoint;
mod folder;
mod follow;
mod ledger;
mod pyroscope;
mod retry;
mod settings;
mod tls;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use stacktick_profile::Profile;

use self::batches::Batches;
use self::client::{Client, Failure};
use self::retry::Retry;
use self::settings::{ServerArgs, Settings};
use crate::input::{DEFAULT_FILE, Loader};
use crate::output::note;
use crate::words::{count, counted};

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
    /// Recordings, or pprof, folded or JFR files, each sent by itself; - is standard input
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
    let sender = Sender { client: Client::new(&settings)?, settings, patience };

    let failed = if args.follow {
        let [live] = &args.files[..] else {
            bail!("--follow takes one FILE: the name that `stacktick record -o` was given");
        };
        follow::follow(live, &args.loader, &sender, args.once)?
    } else {
        send_files(&args.files, &args.loader, &sender)?
    };
    ensure!(failed == 0, "{} could not be sent in full", counted(failed, "file"));
    Ok(ExitCode::SUCCESS)
}

/// Returns how many files failed. One that does is no reason to hold back the others.
fn send_files(files: &[PathBuf], loader: &Loader, sender: &Sender) -> Result<u64> {
    let mut failed = 0;
    for file in files {
        let is_whole = match loader.load(file) {
            Ok(profile) => sender.send(&file.display().to_string(), profile, 0, &mut Unwatched)?,
            Err(error) => {
                note(&format!("{error:#}"));
                false
            }
        };
        failed += u64::from(!is_whole);
    }
    Ok(failed)
}

/// What goes on beside the sending of a file.
trait Watcher {
    /// The server has taken or rejected this many samples, from the first on.
    fn progress(&mut self, _samples: usize) {}

    fn wait(&mut self, pause: Duration) {
        std::thread::sleep(pause);
    }
}

struct Unwatched;

impl Watcher for Unwatched {}

struct Sender {
    settings: Settings,
    client: Client,
    patience: Option<Duration>,
}

impl Sender {
    /// Sends all but the first `skipped` samples, and returns whether the server took them all.
    /// An error means that no other file would fare better.
    fn send(
        &self,
        name: &str,
        profile: Profile,
        skipped: usize,
        watcher: &mut dyn Watcher,
    ) -> Result<bool> {
        profile.warnings.iter().for_each(|warning| note(&format!("{name}: warning: {warning}")));
        let mut batches = Batches::new(profile, &self.settings, skipped);
        let (mut accepted, mut rejected) = (0, 0);
        while let Some(batch) = batches.next()? {
            let context = || format!("cannot send {name} to {}", self.settings.endpoint);
            match self.post(&batch.body, watcher).with_context(context)? {
                None => accepted += batch.samples as u64,
                Some(Failure::TooLarge) if batches.shrink(&batch) => continue,
                // The rest would take a request for each sample.
                Some(failure @ Failure::TooLarge) => {
                    note(&format!("{name}: {failure}"));
                    rejected += batches.samples_left() as u64;
                    break;
                }
                Some(failure) => {
                    note(&format!("{name}: {failure}"));
                    rejected += batch.samples as u64;
                }
            }
            watcher.progress(batches.advance(&batch));
        }
        let sent = format!("{name}: sent {}", counted(accepted, "sample"));
        note(&if rejected == 0 { sent } else { format!("{sent}; {} rejected", count(rejected)) });
        Ok(rejected == 0)
    }

    /// A failure that concerns only this body is no error.
    fn post(&self, body: &[u8], watcher: &mut dyn Watcher) -> Result<Option<Failure>> {
        let mut retry = Retry::new(self.patience);
        loop {
            match self.client.post(body) {
                Ok(()) => return Ok(None),
                Err(Failure::Unavailable { cause, retry_after }) => {
                    let Some(pause) = retry.next_pause(retry_after) else {
                        bail!("{cause}; check that the server runs there, or raise --retry-for");
                    };
                    let (server, time) = (&self.settings.endpoint, pause.as_nanos() as f64);
                    note(&format!(
                        "{server}: {cause}; trying again in {}",
                        crate::words::time(time)
                    ));
                    watcher.wait(pause);
                }
                Err(failure @ Failure::Misconfigured(_)) => return Err(failure.into()),
                Err(failure) => return Ok(Some(failure)),
            }
        }
    }
}

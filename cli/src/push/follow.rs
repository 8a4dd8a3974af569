//! Sending the files of a rotating recording, each one once. The recorder alone deletes them.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use stacktick_profile::recording;
use stacktick_symbolizer::Symbolizer;

use super::folder::{Finished, Folder, Listing};
use super::ledger::{ALL, Ledger};
use super::sender::{Outcome, Sender, Watcher};
use crate::input::Loader;
use crate::output::note;

const POLL: Duration = Duration::from_millis(500);

/// Returns the number of files that failed, but only if `once` is set or the time for retries is over.
pub fn follow(live: &Path, loader: &Loader, sender: &mut Sender, once: bool) -> Result<u64> {
    let folder = Folder::of(live)?;
    let server = sender.settings.endpoint.to_string();
    let mut follower = Follower {
        ledger: Ledger::open(&folder.path, &folder.live_name, &server)?,
        folder,
        known_ids: HashMap::new(),
        waiting: BTreeSet::new(),
        postponed: HashMap::new(),
        unreadable: BTreeSet::new(),
        in_hand: None,
        failed: 0,
    };
    let Listing { rotated, last } = follower.folder.list()?;
    if rotated.is_empty() && last.is_empty() {
        anyhow::ensure!(!once, "there is no recording {}; check the name", live.display());
        note(&format!("waiting for {} to appear", live.display()));
    }
    // With `once`, a recorder that keeps rotating must not keep us busy for ever.
    let wanted = once.then(|| follower.unsent()).transpose()?;
    let wanted = wanted.map(|files| BTreeSet::from_iter(files.into_iter().map(|file| file.id)));
    loop {
        let mut unsent = follower.unsent()?;
        unsent.retain(|file| wanted.as_ref().is_none_or(|ids| ids.contains(&file.id)));
        let given_up = if sender.patience.is_some() { follower.postponed.len() } else { 0 };
        unsent.retain(|file| given_up == 0 || !follower.postponed.contains_key(&file.id));
        if unsent.is_empty() && (once || given_up > 0) {
            return Ok(follower.failed + given_up as u64);
        }
        unsent.retain(|file| file.has_settled);
        unsent.sort_by_key(|file| follower.postponed.get(&file.id));
        if unsent.is_empty() {
            sleep(POLL);
        }
        for file in unsent {
            if follower.send(&file, loader, sender)? == Outcome::Postponed {
                // Files that have appeared meanwhile come first.
                follower.postponed.insert(file.id, Instant::now());
                break;
            }
        }
    }
}

struct Follower {
    folder: Folder,
    ledger: Ledger,
    /// Of the rotated files that are done, which then need not be opened again.
    known_ids: HashMap<String, String>,
    /// The rotated files that were unsent at the last look.
    waiting: BTreeSet<String>,
    /// When the server last refused each file, by id.
    postponed: HashMap<String, Instant>,
    /// The names that could not be opened, such as another user's. Each is reported once.
    unreadable: BTreeSet<String>,
    /// The name and id of the file that is in memory, where deleting cannot reach it.
    in_hand: Option<(String, String)>,
    failed: u64,
}

impl Follower {
    /// Oldest first. Also tells of the files that were deleted while they waited.
    fn unsent(&mut self) -> Result<Vec<Finished>> {
        let start = Instant::now();
        let Listing { rotated, last } = self.folder.list()?;
        let rotated_names = BTreeSet::from_iter(&rotated);
        let is_rotated = |name: &String| rotated_names.contains(name);
        let in_hand = self.in_hand.as_ref().map(|(name, _)| name);
        for name in self.waiting.iter().filter(|&name| !is_rotated(name) && Some(name) != in_hand) {
            note(&format!(
                "{name} was deleted before it could be sent; raise the recorder's --keep"
            ));
            self.failed += 1;
        }
        self.known_ids.retain(|name, _| is_rotated(name));
        self.unreadable.retain(|name| is_rotated(name) || last.contains(name));

        let mut unsent = Vec::new();
        for name in rotated.iter().chain(&last) {
            let is_done = self.known_ids.get(name).is_some_and(|id| self.ledger.see(id) == ALL);
            if is_done {
                continue;
            }
            let file = match self.folder.finished(name) {
                Ok(Some(file)) => file,
                Ok(None) => continue,
                Err(error) => {
                    self.pass_over(name, &format!("{error:#}"));
                    continue;
                }
            };
            if self.ledger.see(&file.id) != ALL {
                unsent.push(file);
            } else if file.has_settled && is_rotated(name) {
                self.known_ids.insert(file.name, file.id);
            }
        }
        self.ledger.forget_unseen(start);
        self.postponed.retain(|id, _| unsent.iter().any(|file| file.id == *id));
        self.waiting = unsent.iter().map(|file| file.name.clone()).filter(is_rotated).collect();
        Ok(unsent)
    }

    fn pass_over(&mut self, name: &str, message: &str) {
        if self.unreadable.insert(name.into()) {
            note(message);
            self.failed += 1;
        }
    }

    fn send(&mut self, file: &Finished, loader: &Loader, sender: &mut Sender) -> Result<Outcome> {
        let (name, done) = (&file.name, self.ledger.see(&file.id));
        let Some(reader) = self.folder.reader(file)?.filter(|_| done != ALL) else {
            return Ok(Outcome::Whole);
        };
        self.in_hand = Some((name.clone(), file.id.clone()));
        let outcome = match recording::read(reader) {
            Ok(mut profile) => {
                Symbolizer::new(loader.debug_dirs.clone()).symbolize(&mut profile);
                sender.send(name, profile, done, self)?
            }
            // These files are sound, and must wait for a reader that can send them.
            Err(error @ (recording::Error::Io(_) | recording::Error::TooNew(_))) => {
                anyhow::bail!("cannot read {name}: {error}")
            }
            Err(error) => {
                note(&format!("cannot read {name}: {error}"));
                Outcome::InPart
            }
        };
        if outcome == Outcome::Postponed {
            // It may have been deleted while it was in hand.
            self.waiting.extend(self.folder.is_rotated(name).then(|| name.clone()));
        } else {
            self.failed += u64::from(outcome == Outcome::InPart);
            self.progress(ALL);
            self.waiting.remove(name);
        }
        self.in_hand = None;
        Ok(outcome)
    }
}

impl Watcher for Follower {
    fn progress(&mut self, samples: usize) {
        if let Some((_, id)) = &self.in_hand {
            self.ledger.set(id, samples);
        }
    }

    /// Goes on looking, or a file could come and go unnoticed during an outage.
    fn wait(&mut self, pause: Duration) {
        let start = Instant::now();
        while let Some(left) = pause.checked_sub(start.elapsed()) {
            sleep(left.min(POLL));
            // An error will come again, and be reported, once the server is back.
            _ = self.unsent();
        }
    }
}

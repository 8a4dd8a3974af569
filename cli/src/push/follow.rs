//! Sending the files of a rotating recording, each one once. The recorder alone deletes them.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use stacktick_profile::recording;
use stacktick_symbolizer::Symbolizer;

use super::folder::{Finished, Folder};
use super::ledger::{ALL, Ledger};
use super::{Sender, Watcher};
use crate::input::Loader;
use crate::output::note;

const POLL: Duration = Duration::from_millis(500);

/// Returns only if `once` is set, with the number of files that failed.
pub fn follow(live: &Path, loader: &Loader, sender: &Sender, once: bool) -> Result<u64> {
    let folder = Folder::of(live)?;
    let server = sender.settings.endpoint.to_string();
    let mut follower = Follower {
        ledger: Ledger::open(&folder.path, &folder.live_name, &server)?,
        folder,
        known_ids: HashMap::new(),
        waiting: BTreeSet::new(),
        in_hand: None,
        failed: 0,
    };
    let exists = |name: &String| follower.folder.path.join(name).exists();
    if follower.folder.rotated_names()?.is_empty()
        && !follower.folder.last_names().iter().any(exists)
    {
        anyhow::ensure!(!once, "there is no recording {}; check the name", live.display());
        note(&format!("waiting for {} to appear", live.display()));
    }
    // With `once`, a recorder that keeps rotating must not keep us busy for ever.
    let wanted = once.then(|| follower.unsent()).transpose()?;
    let wanted =
        wanted.map(|files| BTreeSet::from_iter(files.into_iter().map(|(_, file)| file.id)));
    loop {
        let mut unsent = follower.unsent()?;
        unsent.retain(|(_, file)| wanted.as_ref().is_none_or(|ids| ids.contains(&file.id)));
        if once && unsent.is_empty() {
            return Ok(follower.failed);
        }
        unsent.retain(|(_, file)| file.has_settled);
        if unsent.is_empty() {
            sleep(POLL);
        }
        for (name, file) in unsent {
            follower.send(name, &file, loader, sender)?;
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
    /// The name and id of the file that is in memory, where deleting cannot reach it.
    in_hand: Option<(String, String)>,
    failed: u64,
}

impl Follower {
    /// Oldest first. Also tells of the files that were deleted while they waited.
    fn unsent(&mut self) -> Result<Vec<(String, Finished)>> {
        let start = Instant::now();
        let rotated = self.folder.rotated_names()?;
        let is_rotated = |name: &String| rotated.binary_search(name).is_ok();
        let in_hand = self.in_hand.as_ref().map(|(name, _)| name);
        for name in self.waiting.iter().filter(|&name| !is_rotated(name) && Some(name) != in_hand) {
            note(&format!(
                "{name} was deleted before it could be sent; raise the recorder's --keep"
            ));
            self.failed += 1;
        }
        self.known_ids.retain(|name, _| is_rotated(name));

        let mut unsent = Vec::new();
        for name in rotated.iter().cloned().chain(self.folder.last_names()) {
            if self.known_ids.get(&name).is_some_and(|id| self.ledger.see(id) == ALL) {
                continue;
            }
            let Some(file) = self.folder.finished(&name)? else { continue };
            if self.ledger.see(&file.id) != ALL {
                unsent.push((name, file));
            } else if file.has_settled && is_rotated(&name) {
                self.known_ids.insert(name, file.id);
            }
        }
        self.ledger.forget_unseen(start);
        self.waiting = unsent.iter().map(|(name, _)| name.clone()).filter(is_rotated).collect();
        Ok(unsent)
    }

    fn send(
        &mut self,
        name: String,
        file: &Finished,
        loader: &Loader,
        sender: &Sender,
    ) -> Result<()> {
        let done = self.ledger.see(&file.id);
        let Some(reader) = self.folder.reader(file)?.filter(|_| done != ALL) else { return Ok(()) };
        self.in_hand = Some((name.clone(), file.id.clone()));
        let is_whole = match recording::read(reader) {
            Ok(mut profile) => {
                Symbolizer::new(loader.debug_dirs.clone()).symbolize(&mut profile);
                sender.send(&name, profile, done, self)?
            }
            // These files are sound, and must wait for a reader that can send them.
            Err(error @ (recording::Error::Io(_) | recording::Error::TooNew(_))) => {
                anyhow::bail!("cannot read {name}: {error}")
            }
            Err(error) => {
                note(&format!("cannot read {name}: {error}"));
                false
            }
        };
        self.failed += u64::from(!is_whole);
        self.progress(ALL);
        self.waiting.remove(&name);
        self.in_hand = None;
        Ok(())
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

//! Lets a job that starts see the checkpoints that other jobs on this machine have closed, by waiting for their upload.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::location::{has_other_user, is_busy};
use super::manifest::{Manifest, Stamp};
use super::scan::{Scan, is_being_written};
use super::{Mirror, User};

const PAUSE: Duration = Duration::from_millis(250);
/// None of a job's tasks may be running for a moment, before its last upload.
const BETWEEN_TASKS: Duration = Duration::from_secs(3);
/// The other job's uploads may fail for this long, after all their retries.
const PATIENCE: Duration = Duration::from_secs(10);

impl Mirror {
    /// The shared copy, and those that jobs have of their own, whose names differ only in the job's number.
    fn copies(&self) -> Vec<PathBuf> {
        let (Some(shared), Some(own)) = (&self.shared, &self.own.in_use) else { return Vec::new() };
        let ending = |path: &Path| Some(path.file_name()?.to_str()?.split_once('-')?.1.to_owned());
        let outputs = own.parent().and_then(|it| it.read_dir().ok()).into_iter().flatten().flatten();
        let others = outputs.map(|entry| entry.path()).filter(|path| ending(path) == ending(own));
        others.chain([shared.real().to_owned()]).collect()
    }

    fn wait_for_copy(&self, folder: &Path, job: u64) -> io::Result<()> {
        let path = self.path_in(folder);
        let look = || {
            let (manifest, scan) = (Manifest::load(folder)?, Scan::of(&path));
            let local = |name: &str| if name.is_empty() { path.clone() } else { path.join(name) };
            let unsent = scan.files.iter().filter(|(name, it)| !manifest.has(name, &it.stamp));
            let closed = unsent.filter(|it| !is_being_written(&local(it.0))).map(|it| (it.0.clone(), it.1.stamp));
            let closed = Vec::from_iter(closed);
            io::Result::Ok((manifest, scan, closed))
        };
        let (.., mut awaited) = look()?;
        let (mut ran_at, mut worked_at, mut was_running) = (Instant::now(), Instant::now(), false);
        while !awaited.is_empty() {
            if has_other_user(folder, job, User::is_running) {
                if !was_running {
                    println!("waiting for another job to upload the files that it has saved to {}", self.shown());
                }
                (ran_at, was_running) = (Instant::now(), true);
            }
            std::thread::sleep(PAUSE);
            let (manifest, scan, closed) = look()?;
            // A later version will do, or a later file if this one has been deleted.
            let is_stored = |(name, stamp): &(String, Stamp)| match scan.files.get(name) {
                Some(found) => manifest.files.get(name).is_some_and(|it| {
                    it.stamp.matches(&found.stamp) || (it.was_written && it.stamp.modified >= stamp.modified)
                }),
                None => closed.is_empty() || manifest.files.values().any(|it| it.stamp.modified >= stamp.modified),
            };
            awaited.retain(|it| !is_stored(it));
            if manifest.trouble.is_none() {
                worked_at = Instant::now();
            }
            let has_ended = ran_at.elapsed() > BETWEEN_TASKS && !is_busy(folder, Some(job));
            // The shared copy is taken over with all that it has.
            if has_ended && (!was_running || self.shared.as_ref().is_some_and(|it| it.real() == folder)) {
                break;
            } else if !awaited.is_empty() && (has_ended || worked_at.elapsed() > PATIENCE) {
                return Err(io::Error::other(format!(
                    "another job has saved files in {} that are not in {}: {}\n\
                     hint: submit this job again when that one has ended, and see its log",
                    path.display(),
                    self.shown(),
                    manifest.trouble.as_deref().unwrap_or("it did not upload them")
                )));
            }
        }
        Ok(())
    }

    pub(super) fn wait_for_neighbours(&self, user: &User) -> io::Result<()> {
        // SAFETY: no handler is installed. `is_being_written` may cause this signal.
        unsafe { libc::signal(libc::SIGIO, libc::SIG_IGN) };
        let mut used = self.copies().into_iter().filter(|folder| has_other_user(folder, user.job, |_| true));
        used.try_for_each(|folder| self.wait_for_copy(&folder, user.job))
    }
}

//! Where a task's output and outcome go. Output always goes to the cluster's own log.
//!
//! With a store, a task also writes `ATTEMPT.TASK.NUMBER` for each piece of its log, and `ATTEMPT.TASK.outcome`.
//! Piece 0 holds the time of its start instead.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use stoker_model::status::Outcome;

/// The daemon asks a job to stop with a file of this name.
pub const CANCELLED: &str = "cancelled";
/// A task whose upload failed leaves a file of this name. Another attempt would resume at the end, write nothing, and succeed.
const FINAL: &str = "final";
/// Where a pod leaves its outcome.
pub const TERMINATION_LOG: &str = "/dev/termination-log";
const PERIOD: Duration = Duration::from_secs(2);
/// Pieces are this fraction of the task's age apart, so a month makes about a thousand.
const PIECES_AN_AGE: u32 = 100;
const LONGEST_PERIOD: Duration = Duration::from_secs(3600);
/// Output is written sooner when there is this much, and twice as much is kept while the store is down.
const LARGEST_PIECE: usize = 8 << 20;
/// Kubernetes keeps no more of a termination message.
const LARGEST_OUTCOME: usize = 4096;

/// One of the files in a job's folder of the store.
pub struct Entry {
    pub attempt: u32,
    pub task: String,
    /// None for an outcome.
    pub piece: Option<u64>,
    pub file: stoker_storage::File,
}

/// In order.
pub fn entries(folder: &str) -> Result<Vec<Entry>, stoker_storage::Error> {
    let read = |(name, file, _): (String, _, _)| {
        let [attempt, task, kind] = Vec::from_iter(name.split('.'))[..] else { return None };
        let piece = if kind == "outcome" { None } else { Some(kind.parse().ok()?) };
        Some(Entry { attempt: attempt.parse().ok()?, task: task.into(), piece, file })
    };
    let mut entries = Vec::from_iter(stoker_storage::tree(&format!("{folder}/"))?.into_iter().filter_map(read));
    entries.sort_by_key(|entry| (entry.attempt, entry.piece));
    Ok(entries)
}

struct RemoteLog {
    folder: String,
    stem: String,
    pieces: u64,
    pending: Vec<u8>,
    began: Instant,
    flushed: Instant,
    /// When it last looked for a cancellation, if it is the one to look.
    looked: Option<Instant>,
}

pub struct Journal {
    pub attempt: u32,
    records: String,
    store: Option<RemoteLog>,
}

impl RemoteLog {
    fn put(&self, kind: impl std::fmt::Display, bytes: &[u8]) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new()?;
        file.write_all(bytes)?;
        Ok(stoker_storage::upload(file.path(), &format!("{}/{}.{kind}", self.folder, self.stem))?)
    }

    fn flush(&mut self) -> io::Result<()> {
        let result = self.put(self.pieces, &self.pending);
        self.flushed = Instant::now();
        result.map(|()| (self.pieces, self.pending) = (self.pieces + 1, Vec::new()))
    }
}

fn complain(result: io::Result<()>) {
    result.err().into_iter().for_each(|error| drop(writeln!(io::stderr(), "stoker: can't record the task: {error}")));
}

impl Journal {
    /// Where there is a store, the attempt is the one after the last that this task has files of. It fails if that is
    /// past `most`, since YARN starts a container again after failures that it doesn't count.
    pub fn open(records: &str, task: &str, attempt: u32, most: Option<u32>, is_chief: bool) -> io::Result<Self> {
        let mut journal = Self { attempt, records: records.into(), store: None };
        if stoker_model::values::is_remote(records) {
            journal.attempt =
                1 + entries(records)?.iter().filter(|it| it.task == task).map(|it| it.attempt).max().unwrap_or(0);
            if most.is_some_and(|most| journal.attempt > most) {
                return Err(io::Error::other("the job's retries are used up"));
            }
            if journal.attempt > 1 && !stoker_storage::tree(&format!("{records}/{FINAL}"))?.is_empty() {
                return Err(io::Error::other("running the job again would not mend its upload"));
            }
            let (stem, now) = (format!("{}.{task}", journal.attempt), Instant::now());
            let looked = is_chief.then(|| now.checked_sub(PERIOD).unwrap_or(now));
            let store = RemoteLog {
                folder: records.into(),
                stem,
                pieces: 0,
                pending: stoker_model::now().to_string().into(),
                began: now,
                flushed: now,
                looked,
            };
            journal.store.insert(store).flush()?;
        }
        Ok(journal)
    }

    pub fn write(&mut self, bytes: &[u8]) {
        let _ = io::stdout().write_all(bytes).and_then(|()| io::stdout().flush());
        let Some(store) = &mut self.store else { return };
        store.pending.extend(bytes);
        if store.pending.len() > 2 * LARGEST_PIECE {
            let gap = ..store.pending.len() - LARGEST_PIECE;
            store.pending.splice(gap, *b"\n[stoker: output was left out here]\n");
        }
        self.flush_if_due();
    }

    pub fn flush_if_due(&mut self) {
        let Some(store) = self.store.as_mut().filter(|store| !store.pending.is_empty()) else { return };
        let period = (store.began.elapsed() / PIECES_AN_AGE).clamp(PERIOD, LONGEST_PERIOD);
        if store.flushed.elapsed() >= if store.pending.len() >= LARGEST_PIECE { PERIOD } else { period } {
            complain(store.flush());
        }
    }

    pub fn is_cancelled(&mut self) -> bool {
        let is_due = |store: &&mut RemoteLog| store.looked.is_some_and(|looked| looked.elapsed() >= PERIOD);
        let Some(store) = self.store.as_mut().filter(is_due) else { return false };
        let found = stoker_storage::tree(&format!("{}/{CANCELLED}", store.folder));
        store.looked = Some(Instant::now());
        found.is_ok_and(|files| !files.is_empty())
    }

    pub fn forbid_retries(&self) {
        complain(match &self.store {
            Some(store) => tempfile::NamedTempFile::new()
                .and_then(|empty| Ok(stoker_storage::upload(empty.path(), &format!("{}/{FINAL}", store.folder))?)),
            // Kubernetes goes by the exit code.
            None if self.records == TERMINATION_LOG => Ok(()),
            None => std::fs::write(std::path::Path::new(&self.records).with_file_name(FINAL), ""),
        });
    }

    /// After all the output.
    pub fn record(&mut self, outcome: &Outcome) {
        let mut text = serde_json::json!(outcome).to_string();
        if text.len() > LARGEST_OUTCOME {
            text = serde_json::json!(Outcome { report: None, ..outcome.clone() }).to_string();
        }
        complain(match &mut self.store {
            Some(store) if store.pending.is_empty() => store.put("outcome", text.as_bytes()),
            Some(store) => store.flush().and(store.put("outcome", text.as_bytes())),
            None => std::fs::write(&self.records, text),
        });
    }
}

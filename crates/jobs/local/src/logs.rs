//! A task's output, within a size limit that keeps the start and the end.
//!
//! It begins in the file `log`. What follows is in pieces in the folder `tail`, each named by its offset in the whole
//! output. The first half of the limit stays for good, and the oldest piece after it is deleted when the limit is
//! reached. Output that a full disk refuses ends a piece early, and takes nothing from the limit.
//!
//! A reader that meets a gap is told its size: by the next piece's name, or at the end by the task's record.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::Duration;

use super::files::TaskFiles;
use super::files::may_pass;

/// Kept in memory, to explain a failure.
const LAST_BYTES: usize = 16 << 10;
/// The end, which has half of the limit, is cut into this many pieces.
const PIECES: u64 = 4;

/// What becomes of output that the disk refuses.
enum OnRefusal {
    /// A gap, so that the task goes on.
    IsLeftOut,
    /// An error, since it can be fetched again. Nothing is stored after the first.
    IsAnError(Option<io::Error>),
}

/// Adds to one task's log.
pub struct Writer {
    files: TaskFiles,
    limit: u64,
    refused: OnRefusal,
    /// The one that ends at `written`, with the room that it has left.
    file: Option<(File, u64)>,
    offset: u64,
    /// The end of what has reached the disk.
    written: u64,
    /// The bytes on the disk, and how many of them stay for good.
    stored: u64,
    head: u64,
    /// The start and size of each piece that may be deleted.
    pieces: VecDeque<(u64, u64)>,
    last: Vec<u8>,
}

impl Writer {
    fn new(files: &TaskFiles, limit: u64, refused: OnRefusal) -> Self {
        let (file, offset, written, stored, head, pieces, last) = Default::default();
        Self { files: files.clone(), limit, refused, file, offset, written, stored, head, pieces, last }
    }

    /// For a task that is claimed before it writes.
    pub fn create(files: &TaskFiles, limit: u64) -> io::Result<Self> {
        let file = Some((File::create(files.path("log"))?, limit / 2));
        Ok(Self { file, ..Self::new(files, limit, OnRefusal::IsLeftOut) })
    }

    /// Goes on with a copy of a log that is kept elsewhere, or starts it.
    fn reopen(files: &TaskFiles, limit: u64) -> io::Result<Self> {
        let mut log = Self::new(files, limit, OnRefusal::IsAnError(None));
        let paths = pieces(files).into_iter().map(|start| (start, piece_path(files, start)));
        for (start, path) in [(0, files.path("log"))].into_iter().chain(paths) {
            let file = File::options().create(true).append(true).open(path)?;
            let (size, room) = (file.metadata()?.len(), log.begin_piece(start));
            log.count(start, size);
            log.file = Some((file, room.saturating_sub(size)));
        }
        log.offset = log.written;
        Ok(log)
    }

    /// Of `coming` bytes, leaves out those that the limit would not keep anyway, and gives their number.
    pub fn skip_ahead(&mut self, coming: u64) -> u64 {
        if self.offset < self.limit / 2 || coming <= self.limit {
            return 0;
        }
        let skipped = coming - self.limit / 2;
        self.offset += skipped;
        skipped
    }

    /// Never fails or waits for room.
    pub fn write(&mut self, bytes: &[u8]) {
        self.last.extend_from_slice(&bytes[bytes.len().saturating_sub(LAST_BYTES)..]);
        if self.last.len() > 2 * LAST_BYTES {
            self.last.drain(..self.last.len() - LAST_BYTES);
        }
        self.offset += bytes.len() as u64;
        if matches!(self.refused, OnRefusal::IsAnError(Some(_))) {
            return;
        }
        if let Err(error) = self.store(bytes) {
            match &mut self.refused {
                OnRefusal::IsLeftOut => drop(self.files.set_refused_until(self.offset)),
                OnRefusal::IsAnError(first) => *first = Some(error),
            }
        }
    }

    /// Of `bytes`, which end at `offset`, stores those that come after all that is on the disk.
    fn store(&mut self, bytes: &[u8]) -> io::Result<()> {
        let missing = self.offset.saturating_sub(self.written).min(bytes.len() as u64);
        let mut bytes = &bytes[bytes.len() - missing as usize..];
        while !bytes.is_empty() {
            if self.stored >= self.limit
                && let Some((start, size)) = self.pieces.pop_front()
            {
                let _ = fs::remove_file(piece_path(&self.files, start));
                self.stored -= size;
                continue;
            }
            let at = self.offset - bytes.len() as u64;
            let allowed = |room: u64| &bytes[..bytes.len().min(room.min(self.limit - self.stored) as usize)];
            let (file, room, count) = match self.file.take().filter(|&(_, room)| room > 0 && at == self.written) {
                Some((file, room)) => {
                    let count = (&file).write(allowed(room));
                    // It is still the one to go on with, if nothing turns out to be missing after it.
                    (self.file.insert((file, room)), room, count?)
                }
                None => {
                    let room = self.next_room();
                    let (file, count) = create_piece(&self.files, at, allowed(room))?;
                    self.begin_piece(at);
                    (self.file.insert((file, room)), room, count)
                }
            };
            if count == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
            file.1 = room - count as u64;
            self.count(at, count as u64);
            bytes = &bytes[count..];
        }
        Ok(())
    }

    fn next_room(&self) -> u64 {
        if self.head < self.limit / 2 { self.limit / 2 - self.head } else { self.limit / 2 / PIECES }
    }

    /// Gives its room.
    fn begin_piece(&mut self, start: u64) -> u64 {
        self.pieces.extend((self.head >= self.limit / 2).then_some((start, 0)));
        self.next_room()
    }

    /// Takes note of bytes in the latest piece.
    fn count(&mut self, at: u64, bytes: u64) {
        *self.pieces.back_mut().map_or(&mut self.head, |(_, size)| size) += bytes;
        (self.stored, self.written) = (self.stored + bytes, at + bytes);
    }

    /// Tries once more to keep the last lines, and gives them.
    pub fn finish(mut self) -> Vec<u8> {
        let last = std::mem::take(&mut self.last);
        // A file system that copies on write needs room even to mark the gap, as it does for the task's outcome.
        while self.store(&last).is_err() && self.files.set_refused_until(self.offset).is_err_and(|it| may_pass(&it)) {
            std::thread::sleep(Duration::from_secs(1));
        }
        last
    }
}

/// Adds to the copy of a log that is kept elsewhere. `fetch` moves a mark of how far it has read, at first empty.
///
/// The mark is saved only when all before it is on the disk, along with the log's length there. So after an error or a
/// kill the same output is fetched again, and none of it is stored twice.
pub fn extend<T>(files: &TaskFiles, limit: u64, fetch: impl FnOnce(&mut String, &mut Writer) -> T) -> io::Result<T> {
    fs::create_dir_all(files.folder())?;
    let mut log = Writer::reopen(files, limit)?;
    let saved = match fs::read_to_string(files.path("mark")) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => "\n0".into(),
        saved => saved?,
    };
    // A mark of format 1 has no length, and stands at the end.
    let (before, length) = saved.split_once('\n').unwrap_or((&saved, ""));
    log.offset = length.parse().unwrap_or(log.offset);
    let mut mark = before.to_owned();
    let fetched = fetch(&mut mark, &mut log);
    if let OnRefusal::IsAnError(Some(error)) = log.refused {
        return Err(error);
    }
    if mark != before {
        fs::write(files.path("mark.new"), format!("{mark}\n{}", log.offset.min(log.written)))?;
        fs::rename(files.path("mark.new"), files.path("mark"))?;
    }
    Ok(fetched)
}

fn piece_path(files: &TaskFiles, start: u64) -> PathBuf {
    files.path("tail").join(start.to_string())
}

/// Gives how many of the bytes it holds. One that could hold none is not left behind.
fn create_piece(files: &TaskFiles, start: u64, bytes: &[u8]) -> io::Result<(File, usize)> {
    let path = piece_path(files, start);
    fs::create_dir_all(files.path("tail"))?;
    let mut file = File::create(&path)?;
    let count = file.write(bytes).inspect_err(|_| drop(fs::remove_file(&path)))?;
    Ok((file, count))
}

/// The offsets at which the tail's pieces start, in order.
fn pieces(files: &TaskFiles) -> Vec<u64> {
    let entries = fs::read_dir(files.path("tail")).into_iter().flatten().flatten();
    let mut starts: Vec<u64> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    starts.sort_unstable();
    starts
}

fn open_piece(files: &TaskFiles, start: u64) -> io::Result<File> {
    File::open(piece_path(files, start))
}

/// The size of the whole output so far, with its gaps.
pub fn length(files: &TaskFiles) -> u64 {
    let size = |file: io::Result<File>| file.and_then(|file| file.metadata()).map_or(0, |it| it.len());
    let written = match pieces(files).last() {
        Some(&start) => start + size(open_piece(files, start)),
        None => size(File::open(files.path("log"))),
    };
    written.max(files.refused_until())
}

/// Up to `most` bytes from `offset`, and the offset to go on from. There are none at the present end.
pub fn read(files: &TaskFiles, offset: u64, most: u64) -> io::Result<(Vec<u8>, u64)> {
    let from = |file: io::Result<File>, start: u64| match file {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        file => {
            let file = file?;
            let mut bytes = vec![0; file.metadata()?.len().saturating_sub(offset - start).min(most) as usize];
            file.read_exact_at(&mut bytes, offset - start).map(|()| bytes)
        }
    };
    // These come first: what lies before a later piece or a refusal, and is then missing, is a real gap.
    let (refused_until, starts) = (files.refused_until(), pieces(files));
    let mut bytes = from(File::open(files.path("log")), 0)?;
    if bytes.is_empty()
        && let Some(&start) = starts.iter().rfind(|&&start| start <= offset)
    {
        bytes = from(open_piece(files, start), start)?;
    }
    Ok(match starts.into_iter().chain([refused_until]).find(|&start| start > offset).filter(|_| bytes.is_empty()) {
        Some(next) => (format!("\n[stoker: {} bytes of output were left out here]\n", next - offset).into(), next),
        None => {
            let next = offset + bytes.len() as u64;
            (bytes, next)
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::StateFolder;

    #[test]
    fn the_start_and_the_end_are_kept_within_the_limit() {
        for seed in 0..60 {
            let (mut random, folder) = (fastrand::Rng::with_seed(seed), tempfile::tempdir().unwrap());
            let files = StateFolder(folder.path().into()).task(1, 1, "worker-0");
            fs::create_dir_all(files.folder()).unwrap();
            let output: Vec<u8> = (0..random.usize(..12_000)).map(|_| random.u8(128..)).collect();
            let mut writer = Writer::create(&files, 4096).unwrap();
            for chunk in output.chunks(random.usize(1..3000)) {
                if random.bool() {
                    writer = Writer::reopen(&files, 4096).unwrap();
                }
                writer.write(chunk);
            }
            assert!(output.ends_with(&writer.finish()));

            let (mut kept, mut offset) = (Vec::new(), 0);
            while let (bytes, next) = read(&files, offset, random.u64(1..900)).unwrap()
                && !bytes.is_empty()
            {
                let is_note = bytes.is_ascii();
                assert!(is_note || bytes == output[offset as usize..next as usize]);
                kept.extend(bytes.into_iter().filter(|_| !is_note));
                offset = next;
            }
            assert_eq!((offset, length(&files)), (output.len() as u64, output.len() as u64));
            if output.len() <= 4096 {
                assert_eq!(kept, output);
            } else {
                assert!(
                    kept.len() <= 4096
                        && kept.starts_with(&output[..2048])
                        && kept.ends_with(&output[output.len() - 1536..])
                );
            }
        }
    }

    #[test]
    fn a_copy_that_failed_is_fetched_again_and_stored_once() {
        let folder = tempfile::tempdir().unwrap();
        let files = StateFolder(folder.path().into()).task(1, 1, "worker-0");
        let output = Vec::from_iter((0..4000).map(|index| (index % 251) as u8));
        let copy_until = |end: usize| {
            extend(&files, 4096, |mark, log| {
                log.write(&output[mark.parse().unwrap_or(0)..end]);
                *mark = end.to_string();
            })
        };
        // As format 1 left it.
        fs::create_dir_all(files.folder()).unwrap();
        fs::write(files.path("log"), &output[..100]).and(fs::write(files.path("mark"), "100")).unwrap();
        copy_until(1000).unwrap();
        // First the log can't go on, and then the mark can't be saved.
        fs::write(files.path("tail"), "").unwrap();
        assert!(copy_until(3000).is_err() && length(&files) == 2048);
        fs::remove_file(files.path("tail")).and(fs::create_dir(files.path("mark.new"))).unwrap();
        assert!(copy_until(3500).is_err() && length(&files) == 3500);
        fs::remove_dir(files.path("mark.new")).unwrap();
        copy_until(4000).unwrap();

        let mut kept = Vec::new();
        while let (bytes, _) = read(&files, kept.len() as u64, 4096).unwrap()
            && !bytes.is_empty()
        {
            kept.extend(bytes);
        }
        assert_eq!(kept, output);
    }
}

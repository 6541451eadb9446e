//! Decoded pixels in files, shared by every process of a user. The kernel keeps them in memory while it can.
//!
//! An entry is named by a hash of the file that it came from, so a changed file is a different entry. Everything is
//! read and written with system calls, since a mapping would turn a full disk or a truncated file into a signal.
//! Every failure is a miss.
//!
//! What was never a file goes in the [transient](Cache::transient) cache, which ends with the run.

mod backing;
mod blob;
mod entry;
mod index;
mod ledger;
mod seen;
mod unnamed;
mod value;

use std::fs::{DirBuilder, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::time::SystemTime;

use stoker_kernels::image::{Image, Rect};
use twox_hash::{XxHash3_64, XxHash3_128};

use crate::shape::Shape;
use backing::Backing;
pub use entry::Key;
use ledger::{Claimant, Ledger};
use seen::Seen;
use unnamed::Unnamed;
pub use value::{Offer, Value};

/// The folder for this version of the format.
const FOLDER: &str = "pixels-1";
/// Smaller images decode faster than a file opens.
const MIN_PIXELS: usize = 64 * 64;

/// A process's handle on the cache.
pub struct Cache {
    backing: Backing,
    limit: u64,
    /// Stands for the caller's own decoder.
    salt: u64,
    /// Where the processes of a run find their transient cache.
    note: Option<PathBuf>,
    transient: OnceLock<Option<Box<Cache>>>,
    ledger: Ledger,
    seen: Seen,
    /// A write failed, so this process makes no more.
    stopped: AtomicBool,
    /// An index was refused room, so the next pixels that are read make way.
    is_crowded: AtomicBool,
    /// In bytes: how much larger the indexes could be, of the files that this process has read without pixels.
    unused_share: AtomicI64,
}

/// Why a file's pixels get no entry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NoSlot {
    /// It may never be read again.
    FirstUse,
    /// There is no room.
    Full,
}

/// Room for one entry.
pub struct Slot<'a> {
    cache: &'a Cache,
    key: Key,
}

impl Cache {
    /// Opens the cache under `root` for a run of one process, and deletes the entries that have expired. The run adds
    /// at most `limit` bytes. `decoder` names whatever decides the pixels of the files that the caller decodes itself.
    /// Only entries that fell out of use before the run `started` are evicted to make room.
    pub fn open(root: &Path, limit: u64, decoder: &str, started: SystemTime) -> io::Result<Self> {
        stoker_host::expire_cache(root);
        Self::in_folder(root, limit, decoder, started)
    }

    /// Opens it for one of a run's processes. Those that give the same path as `note` share their transient cache.
    pub fn join(root: &Path, limit: u64, decoder: &str, started: SystemTime, note: PathBuf) -> io::Result<Self> {
        Ok(Self { note: Some(note), ..Self::in_folder(root, limit, decoder, started)? })
    }

    fn in_folder(root: &Path, limit: u64, decoder: &str, started: SystemTime) -> io::Result<Self> {
        let folder = root.join(FOLDER);
        let entries = folder.join("entries");
        DirBuilder::new().recursive(true).mode(0o700).create(&entries)?;
        if entries.metadata()?.uid() != rustix::process::geteuid().as_raw() {
            return Err(io::Error::other("it belongs to another user; set STOKER_HOME to a folder of your own"));
        }
        let seen = File::options().read(true).write(true).create(true).truncate(false).open(folder.join("seen"))?;
        let room = limit.saturating_sub(Seen::bytes_for(limit));
        let ledger = Ledger::new(folder.join("ledger-2"), entries.clone(), room, started);
        let salt = XxHash3_64::oneshot(decoder.as_bytes());
        Ok(Self::new(Backing::Folder(entries), limit, salt, ledger, Seen::new(seen, 0, limit)))
    }

    fn new(backing: Backing, limit: u64, salt: u64, ledger: Ledger, seen: Seen) -> Self {
        let (note, transient, stopped, is_crowded, unused_share) = Default::default();
        Self { backing, limit, salt, note, transient, ledger, seen, stopped, is_crowded, unused_share }
    }

    /// The cache for what must not outlive the run, even one that is killed. The run's limit is for both together.
    pub fn transient(&self) -> Option<&Self> {
        let Backing::Folder(entries) = &self.backing else { return Some(self) };
        let open = || {
            let unnamed = Unnamed::open(entries, self.limit, self.note.as_deref()).ok()?;
            let seen = unnamed.seen().ok()?;
            Some(Box::new(Self::new(Backing::Unnamed(unnamed), self.limit, self.salt, self.ledger.transient(), seen)))
        };
        self.transient.get_or_init(open).as_deref()
    }

    /// This cache or its transient one: whichever made the `key`.
    pub(crate) fn holder_of(&self, key: Key) -> Option<&Self> {
        if key.is_transient { self.transient() } else { Some(self) }
    }

    /// The key for a file that is decoded natively, unless it is too small to be worth an entry.
    pub fn key(&self, file: &[u8], shape: Shape) -> Option<Key> {
        self.salted_key(file, shape, XxHash3_64::oneshot(env!("CARGO_PKG_VERSION").as_bytes()))
    }

    /// The key for a file that the caller decodes itself.
    pub fn foreign_key(&self, file: &[u8], shape: Shape) -> Option<Key> {
        self.salted_key(file, shape, self.salt)
    }

    fn salted_key(&self, file: &[u8], shape: Shape, salt: u64) -> Option<Key> {
        let seed = salt ^ ((shape.width << 32 | shape.height << 8 | shape.channels) as u64);
        let is_transient = matches!(self.backing, Backing::Unnamed(_));
        let key = || Key { hash: XxHash3_128::oneshot_with_seed(seed, file), shape, is_transient };
        (shape.bounds().area() >= MIN_PIXELS).then(key)
    }

    /// Whether there is an entry, which may yet prove damaged.
    pub fn contains(&self, key: Key) -> bool {
        self.backing.contains(key.hash)
    }

    /// Reads a region. A damaged entry is removed.
    pub fn read(&self, key: Key, region: Rect) -> Option<Image> {
        let length = entry::length(key.shape);
        let image = self.read_with(key.hash, Some(length), |file, span| entry::read(file, span.start, key, region))?;
        if self.is_crowded.swap(false, Relaxed) && self.ledger.should_make_way() {
            self.release(key.hash, length);
        }
        Some(image)
    }

    fn release(&self, hash: u128, length: u64) {
        if self.backing.remove(hash) {
            self.ledger.release(length);
        }
    }

    /// `length` is what was reserved for the entry, if that is known.
    fn read_with<T>(
        &self,
        hash: u128,
        length: Option<u64>,
        read: impl FnOnce(&File, Range<u64>) -> io::Result<T>,
    ) -> Option<T> {
        let (found, contents) = self.backing.read(hash, |file, span| (span.end - span.start, read(file, span)))?;
        contents.inspect_err(|_| self.release(hash, length.unwrap_or(found))).ok()
    }

    fn reserve(&self, length: u64, claimant: Claimant) -> bool {
        !self.stopped.load(Relaxed) && self.ledger.reserve(length, claimant)
    }

    /// Its `length` has been reserved.
    fn write_with(&self, hash: u128, length: u64, write: impl FnOnce(&mut File) -> io::Result<()>) {
        let added = self.backing.add(hash, length, write);
        self.stopped.fetch_or(added.is_err(), Relaxed);
        if !added.unwrap_or(false) {
            self.ledger.release(length);
        }
    }

    /// Notes a use of a file that has no entry, and makes room if it was used before or is wanted `at_once`.
    pub fn admit(&self, key: Key, at_once: bool) -> Result<Slot<'_>, NoSlot> {
        if !self.stopped.load(Relaxed) && !self.seen.note(key.hash) && !at_once {
            return Err(NoSlot::FirstUse);
        }
        let fits = self.reserve(entry::length(key.shape), Claimant::Other);
        fits.then_some(Slot { cache: self, key }).ok_or(NoSlot::Full)
    }
}

impl Slot<'_> {
    /// Writes the entry.
    pub fn fill(&self, image: &Image) {
        let Self { cache, key } = *self;
        cache.write_with(key.hash, entry::length(key.shape), |file| entry::write(file, key, image));
    }
}

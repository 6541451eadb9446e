//! Keeps all that is read through one [`File`](crate::File) to one version of it.

use std::sync::OnceLock;

use crate::entry::Entry;
use crate::error::Error;

/// A local file's inode and its time of change. A copy that took its name differs in both. `chmod` alters only the
/// second, and a FUSE mount may alter the first.
pub type Marks = [u64; 2];

/// The version that a file had when it was first seen.
#[derive(Default)]
pub struct Pin {
    /// What the listing said, if it said anything.
    pub listed: Entry,
    seen: OnceLock<(Entry, Marks)>,
}

/// It is no fault of one record, so it can't be skipped.
pub fn changed() -> Error {
    let hint = "write new data under a new name, or start again when it is complete";
    Error::unavailable("the file changed while it was being read").hint(hint)
}

impl Pin {
    pub fn new(listed: Entry) -> Self {
        Self { listed, seen: OnceLock::new() }
    }

    pub fn get(&self) -> Option<Entry> {
        self.seen.get().map(|it| it.0)
    }

    /// The error for a file that is not there.
    pub fn missing(&self) -> Error {
        if self.get().is_some() { changed() } else { Error::bad("there is no such file") }
    }

    pub fn check_local(&self, entry: Entry, marks: Marks) -> Result<(), Error> {
        let (first, first_marks) = *self.seen.get_or_init(|| (entry, marks));
        let is_same = first == entry && (first_marks[0] == marks[0] || first_marks[1] == marks[1]);
        if is_same { Ok(()) } else { Err(changed()) }
    }

    pub fn check(&self, entry: Entry) -> Result<(), Error> {
        self.check_local(entry, Marks::default())
    }

    /// Checks an HTTP answer, which may leave out the file's size or its validator. Gives the size, if it is known.
    pub fn check_answer(&self, size: Option<u64>, tag: Option<&str>) -> Result<Option<u64>, Error> {
        let has_tag_of = |known: Entry| {
            known.version == 0 || tag.is_none() || Entry::tagged(known.size, tag).version == known.version
        };
        // A file may change between its listing and its first read. One that is only shorter than listed was cut.
        let has_grown = self.listed.version == 0 && size > Some(self.listed.size);
        let is_listed = self.listed.size > 0 && has_tag_of(self.listed) && !has_grown;
        let first = Entry::tagged(if is_listed { self.listed.size } else { size.unwrap_or(0) }, tag);
        let known = self.seen.get_or_init(|| (first, Marks::default())).0;
        match size {
            _ if !has_tag_of(known) => Err(changed()),
            _ if known.size == 0 => Ok(size),
            Some(size) if size != known.size => Err(Error::unavailable(format!(
                "the file changed while it was being read, or is cut short: it had {} bytes, and now has {size}",
                known.size
            ))),
            _ => Ok(Some(known.size)),
        }
    }
}

//! Opens the files of a source of records.

use stoker_formats::{Format, Position, Records};
use stoker_storage::{Error, File, Listing};

use crate::run::Pass;
use crate::source::{Kind, Source};

/// How many of a shuffled source's files are read in turn.
pub const INTERLEAVED_FILES: usize = 8;

pub fn files_of(source: &Source) -> (&Listing, &dyn Format) {
    let Kind::Records { listing, format, .. } = &source.kind else {
        unreachable!("other sources are indexed or iterable")
    };
    (listing, &**format)
}

pub fn open_file(format: &dyn Format, file: &File, position: Position, pass: &Pass) -> Result<Box<dyn Records>, Error> {
    if pass.is_as_version_1() { format.open_as_version_1(file, position) } else { format.open(file, position) }
}

//! A file's size and version.

use std::time::SystemTime;

/// What a store says of a file.
#[derive(Debug, Clone, Copy, Default)]
pub struct Entry {
    /// In bytes; 0 if it is not known.
    pub size: u64,
    /// Changes when the contents do; 0 if it is not known.
    pub version: u64,
    /// When it was written, if [`Root::list`](crate::Root::list) found it in a folder.
    pub modified: Option<SystemTime>,
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        (self.size, self.version) == (other.size, other.version)
    }
}

impl Entry {
    /// `stamp` is an entity tag or a time of change.
    pub(crate) fn new(size: u64, stamp: Option<&[u8]>) -> Self {
        // FNV-1a.
        let hash = |stamp: &[u8]| {
            let bytes = stamp.iter().copied().chain(size.to_le_bytes());
            bytes.fold(0xCBF2_9CE4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01B3)) | 1
        };
        Self { size, version: stamp.map_or(0, hash), modified: None }
    }

    /// From HTTP's validator, which some servers quote in a header and not in a listing.
    pub(crate) fn tagged(size: u64, tag: Option<&str>) -> Self {
        let quoted = tag.map(|tag| if tag.contains(['"', ' ']) { tag.into() } else { format!("\"{tag}\"") });
        Self::new(size, quoted.as_deref().map(str::as_bytes))
    }
}

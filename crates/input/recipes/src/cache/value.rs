//! Entries for any value: a small *head* that describes it, and a *body* of its buffers.

use std::time::Duration;

use super::Cache;

/// What is known of a result that might be kept.
#[derive(Debug, Clone, Copy)]
pub struct Offer {
    /// Its bytes.
    pub length: u64,
    /// The CPU time that making it takes.
    pub saves: Duration,
    /// The work that keeping it adds, apart from writing it.
    pub extra: Duration,
    /// It has been wanted before, or is known to be wanted again.
    pub repeats: bool,
    /// Nobody is waiting, so the time that filling takes doesn't count.
    pub is_free: bool,
}

/// An entry whose head has been read.
pub struct Value {
    bytes: Vec<u8>,
    body: usize,
    saves: Duration,
}

impl Value {
    /// As it was written.
    pub fn head(&self) -> &[u8] {
        &self.bytes[16..self.body]
    }

    /// Of the body.
    pub fn length(&self) -> u64 {
        (self.bytes.len() - self.body) as u64
    }

    /// The CPU time that making it took.
    pub fn saves(&self) -> Duration {
        self.saves
    }
}

impl Cache {
    /// Whether there is an entry, which may yet prove damaged.
    pub fn has(&self, hash: u128) -> bool {
        self.backing.contains(hash)
    }

    /// Removes an entry.
    pub fn remove(&self, hash: u128) {
        if let Some(length) = self.backing.read(hash, |_, span| span.end - span.start) {
            self.release(hash, length);
        }
    }

    /// Whether a result should be written.
    pub fn wants(&self, offer: &Offer) -> bool {
        (offer.repeats || offer.is_free) && self.has_room(offer.length)
    }

    /// Reads an entry's head.
    pub fn find_value(&self, hash: u128) -> Option<Value> {
        let mut bytes = Vec::new();
        self.read_blob(hash, &mut bytes).then_some(())?;
        let [head, saves] = bytes.as_chunks().0.first_chunk()?.map(u64::from_le_bytes);
        Some(Value { bytes, body: 16 + head as usize, saves: Duration::from_nanos(saves) })
    }

    /// Fills `parts` in turn with the body from `start` on, and says whether it could.
    pub fn read_value(&self, value: &Value, start: u64, parts: &mut [&mut [u8]]) -> bool {
        let mut rest = value.bytes[value.body..].get(start as usize..).unwrap_or_default();
        parts.iter_mut().all(|part| rest.split_off(..part.len()).map(|bytes| part.copy_from_slice(bytes)).is_some())
    }

    /// Writes an entry whose body is the `parts`, and says whether there was room.
    pub fn write_value(&self, hash: u128, head: &[u8], parts: &[&[u8]], saves: Duration) -> bool {
        let numbers = [head.len() as u64, saves.as_nanos() as u64].map(u64::to_le_bytes);
        self.write_blob(hash, &[&[numbers.as_flattened(), head], parts].concat().concat());
        self.has(hash)
    }
}

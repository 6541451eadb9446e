//! Looks up rows of a table.

/// Fills `out` with the rows of `width` bytes that `ids` name.
pub fn rows(table: &[u8], width: usize, ids: &[usize], out: &mut [u8]) {
    for (&id, out) in ids.iter().zip(out.chunks_exact_mut(width)) {
        out.copy_from_slice(&table[id * width..][..width]);
    }
}

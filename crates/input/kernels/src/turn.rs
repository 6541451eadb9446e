//! Transposes and mirrors planes of bytes.

use crate::image::Image;
use crate::multiversion;

const TILE: usize = 16;
type Tile = [[u8; TILE]; TILE];

/// Swaps rows and columns.
pub fn transpose(image: &Image) -> Image {
    let (width, height) = (image.width(), image.height());
    let mut out = Image::new(height, width, image.channels());
    // The last tile overlaps the one before it.
    let starts = |length: usize| (0..length).step_by(TILE).map(move |start| start.min(length - TILE));
    for (from, to) in image.planes().zip(out.planes_mut()) {
        if width.min(height) < TILE {
            to.iter_mut().enumerate().for_each(|(index, out)| *out = from[index % height * width + index / height]);
            continue;
        }
        for x in starts(width) {
            for y in starts(height) {
                let mut tile = [[0; TILE]; TILE];
                for (index, row) in tile.iter_mut().enumerate() {
                    row.copy_from_slice(&from[(y + index) * width + x..][..TILE]);
                }
                for (index, row) in transposed(tile).iter().enumerate() {
                    to[(x + index) * height + y..][..TILE].copy_from_slice(row);
                }
            }
        }
    }
    out
}

/// Four perfect shuffles of its bytes.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn transposed(tile: Tile) -> Tile {
    use std::arch::x86_64::{__m128i, _mm_unpackhi_epi8, _mm_unpacklo_epi8};
    // SAFETY: a vector is any 16 bytes, and every x86-64 has SSE2.
    unsafe {
        let mut rows = std::mem::transmute::<Tile, [__m128i; TILE]>(tile);
        for _ in 0..4 {
            let before = rows;
            for index in 0..TILE / 2 {
                rows[2 * index] = _mm_unpacklo_epi8(before[index], before[index + TILE / 2]);
                rows[2 * index + 1] = _mm_unpackhi_epi8(before[index], before[index + TILE / 2]);
            }
        }
        std::mem::transmute::<[__m128i; TILE], Tile>(rows)
    }
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
fn transposed(tile: Tile) -> Tile {
    std::array::from_fn(|x| std::array::from_fn(|y| tile[y][x]))
}

multiversion! {
    /// Reverses the bytes of each row.
    pub fn mirror(image: &mut Image) {
        const WORD: usize = 32;
        let width = image.width();
        for mut row in image.samples_mut().chunks_exact_mut(width) {
            // The ends swap a word at a time. Once they overlap, both write the same bytes there.
            while let (Some(&left), Some(&right)) = (row.first_chunk::<WORD>(), row.last_chunk::<WORD>()) {
                let length = row.len();
                row[..WORD].iter_mut().zip(right.iter().rev()).for_each(|(out, &value)| *out = value);
                row[length - WORD..].iter_mut().zip(left.iter().rev()).for_each(|(out, &value)| *out = value);
                row = row.get_mut(WORD..length - WORD).unwrap_or_default();
            }
            row.reverse();
        }
    }
}

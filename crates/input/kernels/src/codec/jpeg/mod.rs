//! Baseline JPEG, decoding only the blocks that a region needs, with the bits of libjpeg-turbo's default settings.
//!
//! Written here because no crate both decodes a region and steps quickly over the blocks outside it, which is most
//! of the cost; `docs/benchmarks.md` has the comparison.

mod color;
mod entropy;
mod exif;
mod header;
mod huffman;
mod idct;
mod index;

use std::ops::Range;

use super::{Unusual, require};
use crate::image::{Image, Rect};
use color::Strip;
use entropy::{Scan, Stream, coders, sampling};
pub use exif::{orientation, undisputed_orientation};
use header::DAMAGED;
pub use header::Header;
use huffman::Tables;
use idct::BlockRow;
pub use index::Index;

/// The MCUs that cover `pixels` along one axis. Subsampled chroma is interpolated, so it needs a neighbour each side.
fn covering(pixels: Range<usize>, sampling: usize, length: usize) -> Range<usize> {
    let margin = sampling - 1;
    let mcu = 8 * sampling;
    pixels.start.saturating_sub(margin) / mcu..(pixels.end + margin).min(length).div_ceil(mcu)
}

/// Decodes `region` of the file that `header` was parsed from, and `index` built from.
///
/// Fails if the data up to the region's end is such that libjpeg-turbo would have to guess or would overflow.
///
/// # Panics
/// If `region` is empty or reaches outside the image.
pub fn decode(bytes: &[u8], header: &Header, region: Rect, index: Option<&Index>) -> Result<Image, Unusual> {
    assert!(region.area() > 0 && Rect::of_size(header.width, header.height).contains(region));
    let (across, down) = header.sampling;
    let columns = covering(region.x..region.right(), across, header.width);
    let rows = covering(region.y..region.bottom(), down, header.height);
    let mcus_across = header.width.div_ceil(8 * across);

    let tables = Tables::shared(bytes, header);
    let coders = coders(header, &tables);
    // Only an index can find the next row before this one has been read.
    let at_once = if index.is_some() { 2 } else { 1 };
    let mut block_rows = [0, 1].map(|set| {
        let firsts = coders.iter().filter(|coder| coder.offset == 0 && set < at_once);
        Vec::from_iter(firsts.map(|coder| BlockRow::new(columns.len() * coder.across)))
    });
    let mut strips = Vec::from_iter((0..header.channels()).map(|component| {
        let (across, down) = sampling(header, component);
        let stride = (columns.len() * across).next_multiple_of(2) * 8;
        Strip { samples: vec![0; stride * 16 * down], stride, rows: 16 * down }
    }));

    let stream = Stream::new(bytes, header);
    let mut scans = [stream.scan(); 2];
    let mut image = Image::new(region.width, region.height, header.channels());
    let mut painter = color::Painter::new(header, region, columns.start * 8 * across);
    let mut next_y = region.y;
    for first in rows.clone().step_by(at_once) {
        let group = first..rows.end.min(first + at_once);
        for (mcu_y, scan) in group.clone().zip(&mut scans) {
            let mcu = mcu_y * mcus_across + columns.start;
            scan.seek(&coders, mcu, index.and_then(|index| index.before(mcu)))?;
        }
        match group.len() {
            1 => scans[0].read(&coders, columns.len(), &mut block_rows[0])?,
            _ => Scan::read_both(&mut scans, &coders, columns.len(), &mut block_rows)?,
        }
        for (mcu_y, block_rows) in group.zip(&mut block_rows) {
            for (row, blocks) in block_rows.iter_mut().enumerate() {
                let (component, y) = if row < down { (0, mcu_y * down + row) } else { (row + 1 - down, mcu_y) };
                let Some(strip) = strips.get_mut(component) else { continue };
                let stride = strip.stride;
                let in_range = blocks.inverse(&header.components[component].quantizer, strip.rows_from(y * 8), stride);
                require(in_range, DAMAGED)?;
            }
            // The last line of a subsampled row blends with the next row's chroma, so it waits for that row.
            let ready = if mcu_y + 1 == rows.end { usize::MAX } else { (mcu_y + 1) * 8 * down - (down - 1) };
            while next_y < ready.min(region.bottom()) {
                painter.paint(&strips, next_y, &mut image);
                next_y += 1;
            }
        }
    }
    Ok(image)
}

//! Baseline and progressive JPEG, decoding only the blocks that a region needs, with the bits of libjpeg-turbo's default
//! settings.
//!
//! Written here because no crate both decodes a region and steps quickly over the blocks outside it, which is most
//! of the cost; `docs/benchmarks.md` has the comparison.

mod bits;
mod color;
mod entropy;
mod exif;
mod header;
mod huffman;
mod idct;
mod index;
mod progressive;

use std::ops::Range;

use super::{Unusual, require};
use crate::image::{Image, Rect};
use bits::Stream;
pub use color::Canvas;
use color::{Painter, Strip};
use entropy::{Scan, coders};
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
    let mut image = Image::new(region.width, region.height, header.channels());
    decode_onto(bytes, header, region, index, Canvas::Planar(&mut image))?;
    Ok(image)
}

/// Like [`decode`], but each line goes straight to the `canvas`.
pub fn decode_onto(
    bytes: &[u8],
    header: &Header,
    region: Rect,
    index: Option<&Index>,
    canvas: Canvas,
) -> Result<(), Unusual> {
    assert!(region.area() > 0 && Rect::of_size(header.width, header.height).contains(region));
    let (across, down) = header.sampling;
    let columns = covering(region.x..region.right(), across, header.width);
    let rows = covering(region.y..region.bottom(), down, header.height);
    let mcus = Rect { x: columns.start, y: rows.start, width: columns.len(), height: rows.len() };
    let mut output = Output::new(header, region, mcus, canvas);

    if header.is_progressive() {
        let mut planes = progressive::read(bytes, header, mcus)?;
        return rows.enumerate().try_for_each(|(number, mcu_y)| {
            let block_rows = planes.iter_mut().enumerate().flat_map(|(component, plane)| {
                plane.rows.chunks_mut(header.sampling_of(component).1).nth(number).expect("each row is there")
            });
            output.add(mcu_y, block_rows)
        });
    }
    let (tables, stream) = (Tables::shared(bytes, header), Stream::new(bytes, &header.scans[0]));
    let (coders, mut scan) = (coders(header, &tables), Scan::new(&stream));
    let firsts = coders.iter().filter(|coder| coder.offset == 0);
    let mut block_rows = Vec::from_iter(firsts.map(|coder| BlockRow::new(mcus.width * coder.across)));
    for mcu_y in rows {
        let mcu = mcu_y * header.width.div_ceil(8 * across) + mcus.x;
        scan.seek(&coders, mcu, index.and_then(|index| index.before(mcu)))?;
        scan.read(&coders, mcus.width, &mut block_rows)?;
        output.add(mcu_y, block_rows.iter_mut())?;
    }
    Ok(())
}

/// Turns rows of MCUs into lines of pixels.
struct Output<'a> {
    header: &'a Header,
    mcus: Rect,
    strips: Vec<Strip>,
    painter: Painter<'a>,
    /// The image's lines that are still to be painted.
    lines: Range<usize>,
}

impl<'a> Output<'a> {
    fn new(header: &'a Header, region: Rect, mcus: Rect, canvas: Canvas<'a>) -> Self {
        let strips = (0..header.channels()).map(|component| {
            let (across, down) = header.sampling_of(component);
            let shown = header.width.div_ceil(header.sampling.0 / across) - mcus.x * 8 * across;
            Strip::new(BlockRow::width(mcus.width * across), shown, 16 * down)
        });
        let painter = Painter::new(header, region, mcus.x * 8 * header.sampling.0, canvas);
        Self { header, mcus, strips: strips.collect(), painter, lines: region.y..region.bottom() }
    }

    /// Takes the rows of blocks in one row of MCUs: luma's, and then each chroma's.
    fn add<'b>(&mut self, mcu_y: usize, block_rows: impl Iterator<Item = &'b mut BlockRow>) -> Result<(), Unusual> {
        let down = self.header.sampling.1;
        for (row, blocks) in block_rows.enumerate() {
            let (component, y) = if row < down { (0, mcu_y * down + row) } else { (row + 1 - down, mcu_y) };
            let Some(strip) = self.strips.get_mut(component) else { break };
            let (quantizer, stride) = (&self.header.components[component].quantizer, strip.stride);
            require(blocks.inverse(quantizer, strip.rows_from(y * 8), stride), DAMAGED)?;
            if component > 0 && self.header.sampling.0 == 2 {
                strip.repeat_edges(y * 8);
            }
        }
        // The last line of a subsampled row blends with the next row's chroma, so it waits for that row.
        let ready = if mcu_y + 1 == self.mcus.bottom() { usize::MAX } else { (mcu_y + 1) * 8 * down - (down - 1) };
        while self.lines.start < ready
            && let Some(y) = self.lines.next()
        {
            self.painter.paint(&self.strips, y);
        }
        Ok(())
    }
}

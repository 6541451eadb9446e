//! `cv2.warpAffine`, `warpPerspective` and `remap`, nearest or linear.

use std::ops::Range;

use stoker_kernels::image::geometry::Border;
use stoker_kernels::image::{Color, Image, Rect};
use stoker_kernels::multiversion;
use stoker_kernels::opencv::warp::{Patch, Positions, SPAN, Sampling, round, round_double};

use crate::arguments::{Argument, FromArgument, parse};
use crate::operator::{Call, Gray, Op, Operator, Properties};
use crate::shape::Shape;

/// OpenCV holds a position in 16 bits.
const FARTHEST: f64 = 30_000.0;
/// The columns of one turn of OpenCV 5's vector loop. It adds in another order for those that are left over.
const VECTOR: usize = 16;

/// Where each output reads.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mapping {
    /// Two rows of a matrix.
    Affine([f64; 6]),
    /// Three.
    Perspective([f64; 9]),
    /// Two more inputs say: they are the bytes of the columns and of the rows, as floats. These are the least column
    /// and row there, and then the greatest.
    Maps([f64; 4]),
}

/// It reads its first input, which is gray or RGB.
#[derive(Debug, Clone, Copy, PartialEq)]
#[allow(missing_docs)]
pub struct OpencvWarp {
    pub size: [usize; 2],
    pub mapping: Mapping,
    pub is_linear: bool,
    /// Whether positions are OpenCV 4's, in fixed point.
    pub is_fixed: bool,
    pub border: Border,
}

/// Takes the size, the mapping's numbers, whether it is linear and whether fixed, the border, its colour, and any maps.
pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    let (size, numbers, is_linear, is_fixed): (_, Vec<f64>, _, _) = parse(arguments.get(..4)?)?;
    let ([name, color] | [name, color, Argument::Input, Argument::Input]) = &arguments[4..] else { return None };
    let mapping = match numbers.len() {
        4 => Mapping::Maps(numbers.try_into().ok()?),
        6 => Mapping::Affine(numbers.try_into().ok()?),
        _ => Mapping::Perspective(numbers.try_into().ok()?),
    };
    let border = super::pad::border(FromArgument::from_argument(name)?, Color::from_argument(color)?)?;
    Some(OpencvWarp { size, mapping, is_linear, is_fixed, border }.into())
}

impl OpencvWarp {
    /// The least and the greatest position in each direction. `None` if they are too far to be sure of.
    fn extent(&self, region: Rect) -> Option<[(f64, f64); 2]> {
        let matrix = match self.mapping {
            Mapping::Maps(ends) => {
                return ends.iter().all(|end| end.abs() < FARTHEST).then_some([(ends[0], ends[2]), (ends[1], ends[3])]);
            }
            Mapping::Affine([a, b, c, d, e, f]) => [a, b, c, d, e, f, 0.0, 0.0, 1.0],
            Mapping::Perspective(matrix) => matrix,
        };
        let mut extent = [(f64::MAX, f64::MIN); 2];
        for (x, y) in [region.x, region.right() - 1].into_iter().flat_map(|x| [(x, region.y), (x, region.bottom() - 1)])
        {
            let terms = |row: usize| [matrix[3 * row] * x as f64, matrix[3 * row + 1] * y as f64, matrix[3 * row + 2]];
            let sum = |row| terms(row).iter().sum::<f64>();
            // Sums that cancel would leave more than the rounding that `spans` allows for.
            let is_sound = |row, most: f64| terms(row).iter().all(|term| term.abs() < most * sum(2));
            if !(is_sound(0, FARTHEST) && is_sound(1, FARTHEST) && is_sound(2, 16.0) && sum(2) > 1e-6 && sum(2) < 1e6) {
                return None;
            }
            for (axis, (least, most)) in extent.iter_mut().enumerate() {
                (*least, *most) = (least.min(sum(axis) / sum(2)), most.max(sum(axis) / sum(2)));
            }
        }
        extent.iter().all(|(least, most)| -FARTHEST < *least && *most < FARTHEST).then_some(extent)
    }

    /// The columns and rows that `region` reads. Two of a border that does not mirror stand for all beyond them.
    fn spans(&self, region: Rect, input: Shape) -> Option<[Range<isize>; 2]> {
        let extent = self.extent(region)?;
        Some([(extent[0], input.width as isize), (extent[1], input.height as isize)].map(|((least, most), length)| {
            let (start, end) = ((least - 0.5).floor() as isize, (most + 0.5).floor() as isize + 2);
            if self.mirrors() { start..end } else { start.clamp(-2, length)..end.clamp(0, length + 2) }
        }))
    }

    /// The `spans` of a region of an output that was accepted.
    fn read_by(&self, region: Rect, input: Shape) -> [Range<isize>; 2] {
        let whole = || self.spans(Rect::of_size(self.size[0], self.size[1]), input);
        self.spans(region, input).or_else(whole).expect("it accepted this input")
    }

    fn mirrors(&self) -> bool {
        matches!(self.border, Border::Reflect | Border::Symmetric)
    }
}

impl Operator for OpencvWarp {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        let (&input, maps) = inputs.split_first().filter(|(input, _)| input.is_gray_or_rgb())?;
        let [width, height] = self.size;
        let fits = match self.mapping {
            Mapping::Maps([left, top, right, bottom]) => {
                maps == [Shape::pixels(4 * width, height, 1); 2] && left <= right && top <= bottom
            }
            _ => maps.is_empty(),
        };
        let output = Some(input.sized(width, height)).filter(|output| fits && output.is_valid())?;
        // A patch of many reflections would cost more than it saves.
        let [columns, rows] = self.spans(output.bounds(), input)?;
        let most = (8 * (input.bounds().area() + output.bounds().area() + 256)).min(1 << 28);
        (columns.len() * rows.len() <= most).then_some(output)
    }

    fn properties(&self) -> Properties {
        match &self.border {
            Border::Constant(color) => Properties::EXACT.gray_if_alike(color),
            _ => Properties { gray: Gray::Kept, ..Properties::EXACT },
        }
    }

    fn needs(&self, region: Rect, inputs: &[Shape], index: usize) -> Rect {
        if index > 0 {
            return Rect { x: 4 * region.x, width: 4 * region.width, ..region };
        }
        let [columns, rows] = self.read_by(region, inputs[0]);
        let [(x, width), (y, height)] = [(columns, inputs[0].width), (rows, inputs[0].height)].map(|(span, length)| {
            let border = if self.mirrors() { self.border } else { Border::Edge };
            let shown = span.filter_map(|index| border.source(index, length));
            let (first, last) = shown.fold((length, 0), |(first, last), index| (first.min(index), last.max(index)));
            (first, last + 1 - first)
        });
        Rect { x, y, width, height }
    }

    fn compute(&self, image: Image, call: &Call) -> Image {
        let (region, input) = (call.region, call.inputs[0]);
        let (given, spans) = (self.needs(region, call.inputs, 0), self.read_by(region, input));
        let patch = Patch::new(&image, given, [input.width, input.height], spans, self.border);
        let sampling = match (self.is_linear, self.is_fixed) {
            (false, _) => Sampling::Nearest,
            (true, false) => Sampling::Linear,
            (true, true) => Sampling::FixedLinear,
        };
        // The parts of a pixel that fixed point tells apart.
        let parts = if self.is_linear { 32.0 } else { 1.0 };
        patch.read((region.width, region.height), sampling, &mut |x, y, out| {
            let at = [(region.x + x) as i32, (region.y + y) as i32];
            match (&self.mapping, self.is_fixed) {
                (Mapping::Affine(matrix), true) => fixed_affine(matrix, at, self.is_linear, out),
                (Mapping::Perspective(matrix), true) => fixed_perspective(matrix, at, self.size, parts, out),
                (Mapping::Affine(matrix), false) => float(matrix, at, self.size[0], out),
                (Mapping::Perspective(matrix), false) => float(matrix, at, self.size[0], out),
                (Mapping::Maps(_), is_fixed) => mapped(call.others, x, y, is_fixed.then_some(parts), out),
            }
        })
    }
}

multiversion! {
    /// The column's and the row's terms are each rounded to 1024ths.
    avx512 fn fixed_affine(matrix: &[f64; 6], at: [i32; 2], is_linear: bool, out: &mut Positions) {
        let shift = if is_linear { 5 } else { 10 };
        let unit = 1.0 / (1 << (10 - shift)) as f32;
        for (out, &[across, down, offset]) in out.iter_mut().zip(matrix.as_chunks().0) {
            let row = round_double((down * f64::from(at[1]) + offset) * 1024.0) + (1 << (shift - 1));
            for (out, x) in out.iter_mut().zip(at[0]..) {
                *out = (round_double(across * f64::from(x) * 1024.0).wrapping_add(row) >> shift) as f32 * unit;
            }
        }
    }
}

multiversion! {
    /// OpenCV works in blocks of 1024 pixels, and counts columns from a block's left edge.
    avx512 fn fixed_perspective(matrix: &[f64; 9], at: [i32; 2], size: [usize; 2], parts: f32, out: &mut Positions) {
        let block = (1024 / size[1].min(16)).min(size[0]) as i32;
        let mut done = 0;
        while done < SPAN {
            let x = at[0] + done as i32;
            let (left, end) = (x / block * block, SPAN.min(done + (block - x % block) as usize));
            let starts = [0, 3, 6].map(|row| {
                matrix[row] * f64::from(left) + matrix[row + 1] * f64::from(at[1]) + matrix[row + 2]
            });
            let [columns, rows] = out;
            for ((column, row), x) in columns[done..end].iter_mut().zip(&mut rows[done..end]).zip(x - left..) {
                let sum = |row: usize| starts[row] + matrix[3 * row] * f64::from(x);
                let scale = f64::from(parts) / sum(2);
                (*column, *row) = (round_double(sum(0) * scale) as f32 / parts, round_double(sum(1) * scale) as f32 / parts);
            }
            done = end;
        }
    }
}

multiversion! {
    avx512 fn float(matrix: &[f64], at: [i32; 2], width: usize, out: &mut Positions) {
        let sums = |row: usize, out: &mut [f32; SPAN]| {
            let [across, down, offset] = [0, 1, 2].map(|index| matrix[3 * row + index] as f32);
            let (down, left_over) = (at[1] as f32 * down, (width / VECTOR * VECTOR) as i32);
            for (out, x) in out.iter_mut().zip(at[0]..) {
                let (inner, outer) = if x < left_over { (down + offset, 0.0) } else { (down, offset) };
                *out = across.mul_add(x as f32, inner) + outer;
            }
        };
        sums(0, &mut out[0]);
        sums(1, &mut out[1]);
        if matrix.len() > 6 {
            let mut divisors = [0.0; SPAN];
            sums(2, &mut divisors);
            out.iter_mut().for_each(|out| out.iter_mut().zip(divisors).for_each(|(out, divisor)| *out /= divisor));
        }
    }
}

multiversion! {
    avx512 fn mapped(maps: &[Image], x: usize, y: usize, parts: Option<f32>, out: &mut Positions) {
        for (map, out) in maps.iter().zip(out) {
            let row = map.row(0, y)[4 * x..].as_chunks().0;
            out.iter_mut().zip(row).for_each(|(out, &bytes)| *out = f32::from_ne_bytes(bytes));
            if let Some(parts) = parts {
                out.iter_mut().for_each(|out| *out = round(*out * parts) as f32 * (1.0 / parts));
            }
        }
    }
}

//! Crops, pads and resizes.

use stoker_diagnostic::Diagnostic;
use stoker_kernels::image::MAX_SIDE;
use stoker_kernels::image::Rect;
use stoker_kernels::image::geometry::Border;
use stoker_kernels::image::resize::Filter;

use super::canvas::{on_canvas, pixels};
use crate::arguments::POSITIVE;
use crate::{Arguments, Operator, Outcome, Random};

/// As Python's `round`.
pub fn round(number: f64) -> usize {
    number.round_ties_even() as usize
}

fn filter(arguments: &Arguments) -> Outcome<Option<Filter>> {
    if !arguments.flag("antialias")? {
        return Err(arguments.wrong("antialias", "True, since images are resized as Pillow does"));
    }
    let filters = [
        ("nearest", None),
        ("nearest-exact", None),
        ("bilinear", Some(Filter::Bilinear)),
        ("bicubic", Some(Filter::Bicubic)),
        ("box", Some(Filter::Box)),
        ("hamming", Some(Filter::Hamming)),
        ("lanczos", Some(Filter::Lanczos)),
    ];
    arguments.choice("interpolation", &filters)
}

fn padding(arguments: &Arguments) -> Outcome<[usize; 4]> {
    arguments.pixels("padding", &[1, 2, 4], 0).map(|sides| [0, 1, 2, 3].map(|side| sides[side % sides.len()]))
}

fn border(arguments: &Arguments) -> Outcome<Border> {
    let constant = ("constant", Border::Constant(arguments.fill()?));
    arguments.choice(
        "padding_mode",
        &[constant, ("edge", Border::Edge), ("reflect", Border::Reflect), ("symmetric", Border::Symmetric)],
    )
}

pub fn resize(arguments: &Arguments) -> Outcome<Operator> {
    let (sides, filter) = (arguments.pixels("size", &[1, 2], 1)?, filter(arguments)?);
    let longest = arguments.optional("max_size", |name| arguments.count(name, sides[0] + 1..=MAX_SIDE))?;
    if longest.is_some() && sides.len() == 2 {
        return Err(arguments.wrong("max_size", "None when size has both sides"));
    }
    on_canvas(pixels(0.3).resizing(), move |canvas, _| {
        let (width, height) = canvas.size();
        let size = match sides[..] {
            [height, width] => (width, height),
            _ => {
                let (short, long) = (sides[0], sides[0] * width.max(height) / width.min(height));
                let (short, long) =
                    longest.filter(|&most| long > most).map_or((short, long), |most| (most * short / long, most));
                if width <= height { (short, long) } else { (long, short) }
            }
        };
        canvas.resize(size, filter)
    })
}

pub fn pad(arguments: &Arguments) -> Outcome<Operator> {
    let (sides, border) = (padding(arguments)?, border(arguments)?);
    on_canvas(pixels(0.05).resizing(), move |canvas, _| canvas.pad(sides, border))
}

pub fn center_crop(arguments: &Arguments) -> Outcome<Operator> {
    let (width, height) = arguments.size("size")?;
    on_canvas(pixels(0.02).resizing(), move |canvas, _| {
        let (across, down) = (width.saturating_sub(canvas.size().0), height.saturating_sub(canvas.size().1));
        canvas.pad([across / 2, down / 2, across.div_ceil(2), down.div_ceil(2)], Border::Constant([0; 3]))?;
        let (x, y) = (round((canvas.size().0 - width) as f64 / 2.0), round((canvas.size().1 - height) as f64 / 2.0));
        canvas.crop(Rect { x, y, width, height })
    })
}

/// A rectangle of this size, anywhere `within` a larger one.
pub fn place((width, height): (usize, usize), within: (usize, usize), random: &mut Random) -> Rect {
    let y = random.below(within.1 - height + 1);
    Rect { x: random.below(within.0 - width + 1), y, width, height }
}

pub fn random_crop(arguments: &Arguments) -> Outcome<Operator> {
    let (size, border, may_pad) = (arguments.size("size")?, border(arguments)?, arguments.flag("pad_if_needed")?);
    let sides = arguments.optional("padding", |_| padding(arguments))?.unwrap_or_default();
    on_canvas(pixels(0.02).resizing().random(), move |canvas, random| {
        let (width, height) = (canvas.size().0 + sides[0] + sides[2], canvas.size().1 + sides[1] + sides[3]);
        let lacking = [size.0.saturating_sub(width), size.1.saturating_sub(height)];
        if lacking != [0; 2] && !may_pad {
            let (across, down) = size;
            let message = format!("the image of {width}×{height} is smaller than the crop of {across}×{down}");
            return Err(Diagnostic::new(message).hint("give pad_if_needed=True"));
        }
        canvas.pad([0, 1, 2, 3].map(|side| sides[side] + lacking[side % 2]), border)?;
        canvas.crop(place(size, canvas.size(), random))
    })
}

pub fn random_resized_crop(arguments: &Arguments) -> Outcome<Operator> {
    let (size, filter) = (arguments.size("size")?, filter(arguments)?);
    let (scale, ratio) = (arguments.range("scale", 0.0..=1e5)?, arguments.range("ratio", POSITIVE)?);
    on_canvas(pixels(0.2).resizing().random(), move |canvas, random| {
        let (width, height) = canvas.size();
        let attempt = |_| {
            let (area, aspect) = ((width * height) as f64 * random.uniform(scale), random.log_uniform(ratio));
            let crop = (round((area * aspect).sqrt()), round((area / aspect).sqrt()));
            ((1..=width).contains(&crop.0) && (1..=height).contains(&crop.1))
                .then(|| place(crop, (width, height), random))
        };
        let centred = || {
            let across = round(height as f64 * ratio.1).clamp(1, width);
            let down = round(width as f64 / ratio.0).clamp(1, height);
            Rect { x: (width - across) / 2, y: (height - down) / 2, width: across, height: down }
        };
        canvas.crop((0..10).find_map(attempt).unwrap_or_else(centred))?;
        canvas.resize(size, filter)
    })
}

//! Rotations and other affine transforms.

use libm::{cos, sin, tan};
use stoker_kernels::image::Color;
use stoker_recipes::operators::affine::{Affine, Interpolation};

use super::canvas::{Canvas, on_canvas, pixels};
use crate::arguments::{ANY, POSITIVE, UNIT};
use crate::{Arguments, Operator, Outcome};

/// How pixels are read, and what shows where there are none.
#[derive(Clone, Copy)]
pub struct Sampling(Interpolation, Color);

/// Angles are in degrees.
#[derive(Clone, Copy)]
pub struct Motion {
    pub angle: f64,
    pub shift: [f64; 2],
    pub scale: f64,
    pub shear: [f64; 2],
    /// The image's own by default.
    pub centre: Option<[f64; 2]>,
}

impl Motion {
    pub const NONE: Self = Self { angle: 0.0, shift: [0.0; 2], scale: 1.0, shear: [0.0; 2], centre: None };
}

fn middle(canvas: &Canvas) -> [f64; 2] {
    [canvas.size().0 as f64 / 2.0, canvas.size().1 as f64 / 2.0]
}

impl Sampling {
    pub fn new(arguments: &Arguments) -> Outcome<Self> {
        let kinds = [
            ("nearest", Interpolation::Nearest),
            ("bilinear", Interpolation::Bilinear),
            ("bicubic", Interpolation::Bicubic),
        ];
        Ok(Self(arguments.choice("interpolation", &kinds)?, arguments.fill()?))
    }

    fn apply(self, canvas: &mut Canvas, size: (usize, usize), matrix: [f64; 6]) -> Outcome {
        canvas.affine(Affine { size, matrix, interpolation: self.0, fill: self.1 })
    }

    /// torchvision's `affine`. The matrix takes a new pixel back to the old.
    pub fn transform(self, canvas: &mut Canvas, motion: Motion) -> Outcome {
        let [turn, across, down] = [motion.angle, motion.shear[0], motion.shear[1]].map(f64::to_radians);
        // In torchvision's order, since the last bit decides between two nearest pixels.
        let (along, aside) = (cos(turn - down), sin(turn - down));
        let sheared = |entry: f64| entry * tan(across) / cos(down);
        let inverse = [cos(turn) - sheared(aside), sheared(along) + sin(turn), -aside / cos(down), along / cos(down)];
        let [a, b, d, e] = inverse.map(|entry| entry / motion.scale);
        let [x, y] = motion.centre.unwrap_or(middle(canvas));
        let (to_x, to_y) = (x + motion.shift[0], y + motion.shift[1]);
        self.apply(canvas, canvas.size(), [a, b, x - (a * to_x + b * to_y), d, e, y - (d * to_x + e * to_y)])
    }

    /// Pillow's `rotate`, anticlockwise. With `expand`, the image grows to hold its corners.
    pub fn rotate(self, canvas: &mut Canvas, degrees: f64, centre: Option<[f64; 2]>, expand: bool) -> Outcome {
        let turn = -degrees.rem_euclid(360.0).to_radians();
        // Rounding makes quarter turns exact.
        let [cos, sin] = [cos(turn), sin(turn)].map(|entry| format!("{entry:.15}").parse::<f64>().expect("a number"));
        let turned = |x: f64, y: f64, [c, f]: [f64; 2]| [cos * x + sin * y + c, -sin * x + cos * y + f];
        let [x, y] = centre.unwrap_or(middle(canvas));
        let [c, f] = turned(-x, -y, [0.0; 2]);
        let (mut offset, mut size) = ([c + x, f + y], canvas.size());
        if expand {
            let (width, height) = (size.0 as f64, size.1 as f64);
            let corners = [(0.0, 0.0), (width, 0.0), (0.0, height), (width, height)].map(|(x, y)| turned(x, y, offset));
            let extent = |axis: usize| {
                let along = corners.map(|corner| corner[axis]);
                along.into_iter().fold(f64::MIN, f64::max).ceil() - along.into_iter().fold(f64::MAX, f64::min).floor()
            };
            let is_quarter = cos == 0.0 && centre.is_none();
            let (across, down) = if is_quarter { (height, width) } else { (extent(0), extent(1)) };
            (offset, size) =
                (turned(-(across - width) / 2.0, -(down - height) / 2.0, offset), (across as usize, down as usize));
        }
        self.apply(canvas, size, [cos, sin, offset[0], -sin, cos, offset[1]])
    }
}

fn pair(arguments: &Arguments, name: &str, bounds: std::ops::RangeInclusive<f64>) -> Outcome<Option<[f64; 2]>> {
    arguments.optional(name, |name| arguments.numbers(name, &[2], bounds).map(|pair| [pair[0], pair[1]]))
}

pub fn random_rotation(arguments: &Arguments) -> Outcome<Operator> {
    let (degrees, sampling) = (arguments.spread("degrees", 0.0, ANY)?, Sampling::new(arguments)?);
    let (centre, expand) = (pair(arguments, "center", ANY)?, arguments.flag("expand")?);
    let traits = if expand { pixels(1.5).resizing() } else { pixels(1.5) };
    on_canvas(traits.random(), move |canvas, random| sampling.rotate(canvas, random.uniform(degrees), centre, expand))
}

pub fn random_affine(arguments: &Arguments) -> Outcome<Operator> {
    let (degrees, sampling) = (arguments.spread("degrees", 0.0, ANY)?, Sampling::new(arguments)?);
    let (centre, shares) = (pair(arguments, "center", ANY)?, pair(arguments, "translate", UNIT)?.unwrap_or_default());
    let scale = arguments.optional("scale", |name| arguments.range(name, POSITIVE))?.unwrap_or((1.0, 1.0));
    let shear = match arguments.optional("shear", |name| arguments.numbers(name, &[1, 2, 4], ANY))?.as_deref() {
        Some(&[most]) => [(-most, most), (0.0, 0.0)],
        Some(&[least, most]) => [(least, most), (0.0, 0.0)],
        Some(&[a, b, c, d]) => [(a, b), (c, d)],
        _ => [(0.0, 0.0); 2],
    };
    on_canvas(pixels(1.5).random(), move |canvas, random| {
        let angle = random.uniform(degrees);
        let reach = [shares[0] * canvas.size().0 as f64, shares[1] * canvas.size().1 as f64];
        let shift = reach.map(|most| random.uniform((-most, most)).round_ties_even());
        let motion = Motion {
            angle,
            shift,
            scale: random.uniform(scale),
            shear: shear.map(|range| random.uniform(range)),
            centre,
        };
        sampling.transform(canvas, motion)
    })
}

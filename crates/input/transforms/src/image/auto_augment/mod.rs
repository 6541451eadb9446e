//! RandAugment, TrivialAugment and AutoAugment, which choose among one set of changes.

mod policies;

use stoker_recipes::operators::{autocontrast, brightness, contrast, equalize, saturation, sharpness};

use super::affine::{Motion, Sampling};
use super::canvas::{Canvas, on_canvas, pixels};
use super::color::{invert, posterize, solarize};
use crate::{Arguments, Operator, Outcome, Random};
use Change::*;

#[derive(Debug, Clone, Copy)]
enum Change {
    Identity,
    ShearX,
    ShearY,
    TranslateX,
    TranslateY,
    Rotate,
    Brightness,
    Color,
    Contrast,
    Sharpness,
    Posterize,
    Solarize,
    AutoContrast,
    Equalize,
    Invert,
}

/// Those that are chosen at random. Only AutoAugment's policies invert.
const CHOICES: [Change; 14] = [
    Identity,
    ShearX,
    ShearY,
    TranslateX,
    TranslateY,
    Rotate,
    Brightness,
    Color,
    Contrast,
    Sharpness,
    Posterize,
    Solarize,
    AutoContrast,
    Equalize,
];

/// How far each change goes at the highest magnitude.
struct Strongest {
    shear: f64,
    /// In pixels; by default a share of the side.
    shift: Option<f64>,
    degrees: f64,
    enhancement: f64,
    lost_bits: f32,
}

const USUAL: Strongest = Strongest { shear: 0.3, shift: None, degrees: 30.0, enhancement: 0.9, lost_bits: 4.0 };
const WIDE: Strongest = Strongest { shear: 0.99, shift: Some(32.0), degrees: 135.0, enhancement: 0.99, lost_bits: 6.0 };

struct Augmenter {
    strongest: Strongest,
    bins: usize,
    sampling: Sampling,
}

impl Augmenter {
    fn new(arguments: &Arguments, strongest: Strongest, bins: usize) -> Outcome<Self> {
        Ok(Self { strongest, bins, sampling: Sampling::new(arguments)? })
    }

    /// The `bin`th point from `start` to `end`, as `torch.linspace` rounds it.
    fn level(&self, start: f32, end: f32, bin: usize) -> f64 {
        let step = (end - start) / (self.bins - 1) as f32;
        f64::from(if bin < self.bins / 2 {
            step.mul_add(bin as f32, start)
        } else {
            (-step).mul_add((self.bins - 1 - bin) as f32, end)
        })
    }

    fn apply(&self, canvas: &mut Canvas, change: Change, bin: usize, random: &mut Random) -> Outcome {
        let Strongest { shear, shift, degrees, enhancement, lost_bits } = self.strongest;
        let sign = if random.chance(0.5) { -1.0 } else { 1.0 };
        let signed = |most: f64| sign * self.level(0.0, most as f32, bin);
        let moved = |side: usize| signed(shift.unwrap_or(150.0 / 331.0 * side as f64)).trunc();
        let (slant, factor) = (libm::atan(signed(shear)).to_degrees(), (1.0 + signed(enhancement)) as f32);
        let sheared = |shear| Motion { shear, centre: Some([0.0; 2]), ..Motion::NONE };
        let op = match change {
            Identity => return Ok(()),
            ShearX => return self.sampling.transform(canvas, sheared([slant, 0.0])),
            ShearY => return self.sampling.transform(canvas, sheared([0.0, slant])),
            TranslateX => {
                return self
                    .sampling
                    .transform(canvas, Motion { shift: [moved(canvas.size().0), 0.0], ..Motion::NONE });
            }
            TranslateY => {
                return self
                    .sampling
                    .transform(canvas, Motion { shift: [0.0, moved(canvas.size().1)], ..Motion::NONE });
            }
            Rotate => return self.sampling.rotate(canvas, signed(degrees), None, false),
            Brightness => brightness::Brightness(factor).into(),
            Color => saturation::Saturation(factor).into(),
            Contrast => contrast::Contrast(factor).into(),
            Sharpness => sharpness::Sharpness(factor).into(),
            Posterize => {
                posterize((8.0 - bin as f32 / ((self.bins - 1) as f32 / lost_bits)).round_ties_even() as usize)
            }
            Solarize => solarize(self.level(255.0, 0.0, bin)),
            AutoContrast => autocontrast::Autocontrast.into(),
            Equalize => equalize::Equalize.into(),
            Invert => invert(),
        };
        canvas.then(op)
    }
}

fn augment(draw: impl Fn(&mut Canvas, &mut Random) -> Outcome + Send + Sync + 'static) -> Outcome<Operator> {
    on_canvas(pixels(1.5).random(), draw)
}

fn bins(arguments: &Arguments) -> Outcome<usize> {
    arguments.count("num_magnitude_bins", 2..=1000)
}

pub fn rand_augment(arguments: &Arguments) -> Outcome<Operator> {
    let augmenter = Augmenter::new(arguments, USUAL, bins(arguments)?)?;
    let (count, bin) = (arguments.count("num_ops", 0..=100)?, arguments.count("magnitude", 0..=augmenter.bins - 1)?);
    augment(move |canvas, random| {
        (0..count).try_for_each(|_| augmenter.apply(canvas, CHOICES[random.below(CHOICES.len())], bin, random))
    })
}

pub fn trivial_augment(arguments: &Arguments) -> Outcome<Operator> {
    let augmenter = Augmenter::new(arguments, WIDE, bins(arguments)?)?;
    augment(move |canvas, random| {
        let change = CHOICES[random.below(CHOICES.len())];
        augmenter.apply(canvas, change, random.below(augmenter.bins), random)
    })
}

pub fn auto_augment(arguments: &Arguments) -> Outcome<Operator> {
    let augmenter = Augmenter::new(arguments, USUAL, 10)?;
    let policy = arguments.choice(
        "policy",
        &[("imagenet", &policies::IMAGENET), ("cifar10", &policies::CIFAR10), ("svhn", &policies::SVHN)],
    )?;
    augment(move |canvas, random| {
        for (change, tenths, bin) in policy[random.below(policy.len())] {
            if random.below(10) < tenths {
                augmenter.apply(canvas, change, bin, random)?;
            }
        }
        Ok(())
    })
}

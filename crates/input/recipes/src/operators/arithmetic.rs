//! `+ - * /` of floats and a constant, where no table can stand for them.

use stoker_kernels::image::Image;
use stoker_kernels::multiversion;

use crate::arguments::{Argument, parse};
use crate::operator::{Call, Op, Operator, Properties};
use crate::sample::{Float, Sample, floats};
use crate::shape::Shape;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Add,
    Subtract,
    Multiply,
    Divide,
}

/// With one finite constant, or one for each channel.
#[derive(Debug, Clone, PartialEq)]
pub struct Arithmetic(Kind, Vec<f32>);

/// Takes the name that torch gives it, and the constants.
pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    let (name, constants): (_, Vec<f32>) = parse(arguments)?;
    let kind = match name {
        "add" => Kind::Add,
        "sub" => Kind::Subtract,
        "mul" => Kind::Multiply,
        "div" if !constants.contains(&0.0) => Kind::Divide,
        _ => return None,
    };
    constants.iter().all(|constant| constant.is_finite()).then(|| Arithmetic(kind, constants).into())
}

impl Operator for Arithmetic {
    fn output(&self, inputs: &[Shape]) -> Option<Shape> {
        floats(inputs).filter(|input| [1, input.channels].contains(&self.1.len()))
    }

    fn properties(&self) -> Properties {
        Properties::EXACT
    }

    fn compute(&self, mut image: Image, _: &Call) -> Image {
        image.planes_mut().zip(self.1.iter().cycle()).for_each(|(plane, &constant)| apply(plane, self.0, constant));
        image
    }
}

multiversion! {
    fn apply(plane: &mut [u8], kind: Kind, constant: f32) {
        let values = Float::all_mut(plane).iter_mut();
        match kind {
            Kind::Add => values.for_each(|value| *value = Float::store(value.load() + constant)),
            Kind::Subtract => values.for_each(|value| *value = Float::store(value.load() - constant)),
            Kind::Multiply => values.for_each(|value| *value = Float::store(value.load() * constant)),
            Kind::Divide => values.for_each(|value| *value = Float::store(value.load() / constant)),
        }
    }
}

//! From pixels to normalized tensors.
//!
//! A step that treats each value alone is run on a table of all 256, so that a picture stays a recipe. Since a cache
//! or a Python step may compute a picture at any point, a step decides everything from its input's type and shape.

use std::sync::{Arc, Mutex};

use stoker_kernels::image::Rect;
use stoker_kernels::image::tensor::{Elements, Layout};
use stoker_recipes::operators::erase::Erase;
use stoker_values::{Array, Dtype, Value};

use super::crop::{place, round};
use super::picture::{Form, Picture};
use crate::arguments::{ANY, POSITIVE, UNIT};
use crate::{Arguments, Operator, Outcome, Random, Traits, expected};

const MOST_TABLES: usize = 8;
const TENSOR: Traits = Traits::of("tensor", 0.1);

/// An image's axes. Channels come first, unless only the last axis is short enough to be them.
#[derive(Clone, Copy)]
struct Axes {
    layout: Layout,
    channels: usize,
    height: usize,
    width: usize,
}

impl Axes {
    fn of(value: &Value) -> Outcome<(Dtype, Self)> {
        match value.layout().as_ref().map(|(dtype, shape)| (*dtype, &shape[..])) {
            Some((dtype, &[height, width, channels @ 1..=4])) if height > 4 => {
                Ok((dtype, Self { layout: Layout::Interleaved, channels, height, width }))
            }
            Some((dtype, &[channels, height, width])) => {
                Ok((dtype, Self { layout: Layout::Planar, channels, height, width }))
            }
            _ => Err(expected("an image with three axes", value)),
        }
    }

    /// The picture that `value` is, if it has these axes.
    fn picture(self, value: &Value) -> Option<(Picture, Form)> {
        Picture::within(value)
            .map(|picture| (picture.clone(), picture.form()))
            .filter(|(_, form)| form.layout == self.layout)
    }

    fn channel(self, index: usize) -> usize {
        if self.layout == Layout::Planar { index / (self.height * self.width) } else { index % self.channels }
    }
}

/// A function of each value and its channel, and the tables that it has made from others.
struct Pointwise<F> {
    function: F,
    tables: Mutex<Vec<[Arc<Elements>; 2]>>,
}

impl<F: Fn(f32, usize) -> f32> Pointwise<F> {
    fn new(function: F) -> Self {
        Self { function, tables: Mutex::default() }
    }

    fn on_array(&self, array: &Array, axes: Axes, dtype: Dtype) -> Outcome<Array> {
        let mut out = Array::new(dtype, array.shape().to_vec())?;
        if let (Some(input), Dtype::F32) = (array.elements::<f32>(), dtype) {
            let run = if axes.layout == Layout::Planar { (axes.height * axes.width).max(1) } else { 1 };
            let runs = out.elements_mut::<f32>().chunks_mut(run).zip(input.chunks(run));
            for ((out, input), channel) in runs.zip((0..axes.channels).cycle()) {
                out.iter_mut().zip(input).for_each(|(out, &value)| *out = (self.function)(value, channel));
            }
            return Ok(out);
        }
        for (index, (out, value)) in out.bytes_mut().chunks_exact_mut(dtype.size()).zip(array.numbers()).enumerate() {
            dtype.encode_into((self.function)(value as f32, axes.channel(index)).into(), out);
        }
        Ok(out)
    }

    fn on_picture(&self, mut picture: Picture, form: Form, dtype: Dtype) -> Outcome<Value> {
        // Never waited for, since a fork may have copied it while it was held.
        let known = self
            .tables
            .try_lock()
            .ok()
            .and_then(|all| all.iter().find(|it| Arc::ptr_eq(&it[0], &form.elements)).cloned());
        let elements = match known {
            Some([_, elements]) => elements,
            None => {
                let axes = Axes { layout: Layout::Planar, channels: form.elements.channels(), height: 1, width: 256 };
                let table = Array::from_bytes(form.dtype, vec![axes.channels, 1, 256], form.elements.bytes())?;
                let elements = Elements::new(dtype.size(), self.on_array(&table, axes, dtype)?.bytes().to_vec());
                let elements = Arc::new(elements.expect("a table of floats"));
                if let Some(mut all) = self.tables.try_lock().ok().filter(|all| all.len() < MOST_TABLES) {
                    all.push([Arc::clone(&form.elements), Arc::clone(&elements)]);
                }
                elements
            }
        };
        picture.form = Some(Form { dtype, elements, ..form });
        Ok(picture.into())
    }

    fn apply(&self, value: &Value, axes: Axes, dtype: Dtype) -> Outcome<Value> {
        match axes.picture(value).filter(|(_, form)| form.erasures.is_empty()) {
            Some((picture, form)) => self.on_picture(picture, form, dtype),
            None => self.on_array(&value.to_array()?, axes, dtype).map(Value::Array),
        }
    }
}

pub fn to_tensor(arguments: &Arguments) -> Outcome<Operator> {
    let layout = if arguments.flag("channels_last")? { Layout::Interleaved } else { Layout::Planar };
    let scale = Pointwise::new(|value, _| value / 255.0);
    Operator::on_field(Traits::FIXED, move |value, _| {
        let picture = Picture::of(&value)?;
        let form = Form { layout, ..picture.form() };
        scale.on_picture(picture, form, Dtype::F32)
    })
}

pub fn pil_to_tensor() -> Outcome<Operator> {
    Operator::on_field(Traits::FIXED, |value, _| {
        let mut picture = Picture::of(&value)?;
        picture.form = Some(Form { layout: Layout::Planar, ..picture.form() });
        Ok(picture.into())
    })
}

pub fn to_dtype(arguments: &Arguments) -> Outcome<Operator> {
    let dtype = arguments.choice("dtype", &[("float16", Dtype::F16), ("float32", Dtype::F32)])?;
    let scales = arguments.flag("scale")?;
    let (scaled, same) = (Pointwise::new(|value, _| value * (1.0 / 255.0)), Pointwise::new(|value, _| value));
    Operator::on_field(Traits::FIXED, move |value, _| match Axes::of(&value)? {
        (Dtype::U8, axes) if scales => scaled.apply(&value, axes, dtype),
        (Dtype::U8 | Dtype::F16 | Dtype::F32 | Dtype::F64, axes) => same.apply(&value, axes, dtype),
        _ => Err(expected("an image of uint8 or floats", &value)),
    })
}

/// Fails unless there is one of `values`, or one for each channel.
fn check_channels(values: &[f64], name: &str, axes: Axes) -> Outcome {
    if values.len() != 1 && values.len() != axes.channels {
        return Err(format!("{name} has {} numbers, and the image has {} channels", values.len(), axes.channels).into());
    }
    Ok(())
}

pub fn normalize(arguments: &Arguments) -> Outcome<Operator> {
    let (mean, deviation) = (arguments.numbers("mean", &[], ANY)?, arguments.numbers("std", &[], POSITIVE)?);
    let of = |values: &[f64], channel: usize| values[channel.min(values.len() - 1)] as f32;
    let (means, deviations) = (mean.clone(), deviation.clone());
    let step = Pointwise::new(move |value, channel| (value - of(&means, channel)) / of(&deviations, channel));
    Operator::on_field(TENSOR, move |value, _| {
        let (dtype @ (Dtype::F16 | Dtype::F32), axes) = Axes::of(&value)? else {
            return Err(
                expected("an image of float32 or float16", &value).hint("put ToTensor() or ToDtype() before this step")
            );
        };
        check_channels(&mean, "mean", axes).and(check_channels(&deviation, "std", axes))?;
        step.apply(&value, axes, dtype)
    })
}

fn erased(axes: Axes, scale: (f64, f64), ratio: (f64, f64), random: &mut Random) -> Option<Rect> {
    let attempt = |_| {
        let (area, aspect) = ((axes.width * axes.height) as f64 * random.uniform(scale), random.log_uniform(ratio));
        let size = (round((area / aspect).sqrt()), round((area * aspect).sqrt()));
        (size.0 < axes.width && size.1 < axes.height).then(|| place(size, (axes.width, axes.height), random))
    };
    (0..10).find_map(attempt).filter(|rect| rect.area() > 0)
}

pub fn random_erasing(arguments: &Arguments) -> Outcome<Operator> {
    let (scale, ratio) = (arguments.range("scale", UNIT)?, arguments.range("ratio", POSITIVE)?);
    let probability = arguments.probability()?;
    let fill = (arguments.raw("value") != "random").then(|| arguments.numbers("value", &[], ANY)).transpose()?;
    Operator::on_field(TENSOR.random(), move |value, context| {
        let ((dtype, axes), random) = (Axes::of(&value)?, &mut context.random);
        fill.iter().try_for_each(|fill| check_channels(fill, "value", axes))?;
        let Some(rect) = random.chance(probability).then(|| erased(axes, scale, ratio, random)).flatten() else {
            return Ok(value);
        };
        let count = if fill.is_some() { axes.channels } else { axes.channels * rect.area() };
        let mut erase = Erase { rect, values: vec![0; count * dtype.size()] };
        for (index, out) in erase.values.chunks_exact_mut(dtype.size()).enumerate() {
            dtype.encode_into(fill.as_ref().map_or_else(|| random.normal(), |fill| fill[index % fill.len()]), out);
        }
        if let Some((mut picture, mut form)) = axes.picture(&value).filter(|(_, form)| form.has_room()) {
            form.erasures.push(erase.into());
            picture.form = Some(form);
            return Ok(picture.into());
        }
        let mut array = value.to_array()?;
        drop(value);
        erase.overwrite(
            Rect::of_size(axes.width, axes.height),
            axes.channels,
            dtype.size(),
            axes.layout,
            array.bytes_mut(),
        );
        Ok(Value::Array(array))
    })
}

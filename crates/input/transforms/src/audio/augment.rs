//! SpecAugment: stretching and masks.

use stoker_kernels::audio::stretch::Stretch;
use stoker_values::{Dtype, Value};

use super::{each_part, floats, last};
use crate::{Arguments, Operator, Outcome, Traits};

pub fn time_stretch(arguments: &Arguments) -> Outcome<Operator> {
    let rate = arguments.number("fixed_rate", 0.01..=100.0)?;
    Operator::on_field(Traits::of("spectrogram", 0.3), move |value, _| {
        let input = floats(value, 2, "a spectrogram")?;
        let stretch = Stretch::new(last(&input, 1), rate);
        match input.dtype() {
            Dtype::C64 => each_part(&input, 1, &[stretch.frames()], |from, to| stretch.complex(from, to)),
            _ => each_part(&input, 1, &[stretch.frames()], |from, to| stretch.magnitudes(from, to)),
        }
        .map(Value::Array)
    })
}

/// Zeroes a band of the `nth` axis from the end.
pub fn masking(arguments: &Arguments, name: &str, nth: usize) -> Outcome<Operator> {
    let (widest, each_own) = (arguments.count(name, 0..=1 << 30)?, arguments.flag("iid_masks")?);
    let share = arguments.optional("p", |_| arguments.probability())?.unwrap_or(1.0);
    Operator::on_field(Traits::of("spectrogram", 0.02).random(), move |value, context| {
        let mut array = floats(value, 2, "a spectrogram")?;
        let (length, size) = (last(&array, nth), array.dtype().size());
        let widest = if share == 1.0 { widest } else { widest.min((length as f64 * share) as usize) };
        let (row, plane) = (last(&array, 1) * size, last(&array, 1) * last(&array, 2) * size);
        let mut draw = || {
            let width = context.random.unit() * widest as f64;
            let start = (context.random.unit() * (length as f64 - width)) as i64;
            [start, start + width as i64].map(|end| end.clamp(0, length as i64) as usize)
        };
        let shared = draw();
        for plane in array.bytes_mut().chunks_exact_mut(plane) {
            let [start, end] = if each_own { draw() } else { shared };
            match nth {
                1 => plane.chunks_exact_mut(row).for_each(|row| row[start * size..end * size].fill(0)),
                _ => plane[start * row..end * row].fill(0),
            }
        }
        Ok(Value::Array(array))
    })
}

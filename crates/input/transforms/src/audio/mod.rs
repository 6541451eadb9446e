//! Sound, as torchaudio has it: waveforms are `[channel, time]`, and spectrograms `[channel, frequency, time]`.

mod augment;
mod spectrum;
mod waveform;

use stoker_diagnostic::Diagnostic;
use stoker_values::{Array, Dtype, Element, Flavor, Value};

use crate::{Arguments, Operator, Outcome, expected};

/// Stands for the rate of an array that joins sounds of different rates.
pub const SEVERAL_RATES: u32 = 0;

/// The rate of a sound, or of the sound that a spectrogram was made of, if it is known.
pub fn rate_of(value: &Value) -> Option<u32> {
    match value {
        Value::Array(Array { flavor: Flavor::Waveform(rate) | Flavor::TorchWaveform(rate), .. }) => Some(*rate),
        _ => None,
    }
}

/// What the known ones among `rates` have in common.
pub fn common_rate(rates: impl IntoIterator<Item = Option<u32>>) -> Option<u32> {
    rates.into_iter().flatten().reduce(|one, other| if one == other { one } else { SEVERAL_RATES })
}

pub fn build(name: &str, arguments: &Arguments) -> Option<Outcome<Operator>> {
    Some(match name {
        "Decode" => waveform::decode(arguments),
        "Resample" => waveform::resample(arguments),
        "Spectrogram" => spectrum::spectrogram(arguments),
        "MelScale" => spectrum::mel_scale(arguments),
        "MelSpectrogram" => spectrum::mel_spectrogram(arguments),
        "Magnitude" => spectrum::magnitude(arguments),
        "AmplitudeToDB" => spectrum::amplitude_to_db(arguments),
        "TimeStretch" => augment::time_stretch(arguments),
        "TimeMasking" => augment::masking(arguments, "time_mask_param", 1),
        "FrequencyMasking" => augment::masking(arguments, "freq_mask_param", 2),
        _ => return None,
    })
}

/// An array of 32-bit floats, or complex ones, with at least this many `axes` and none empty. Doubles are narrowed.
fn floats(value: Value, axes: usize, what: &str) -> Outcome<Array> {
    let fits =
        |array: &Array| array.shape().len() >= axes && matches!(array.dtype(), Dtype::F32 | Dtype::F64 | Dtype::C64);
    let array = value.to_array().ok().filter(fits).ok_or_else(|| expected(what, &value))?;
    match array.dtype() {
        _ if array.size() == 0 => Err("the sound is empty".into()),
        Dtype::F64 => {
            let numbers: Vec<f32> = array.numbers().map(|it| it as f32).collect();
            let mut narrow = Array::from_elements(array.shape().to_vec(), &numbers)?;
            narrow.flavor = flavor_after(&array);
            Ok(narrow)
        }
        _ => Ok(array),
    }
}

/// What is made of a sound keeps its rate.
fn flavor_after(input: &Array) -> Flavor {
    match input.flavor {
        Flavor::Waveform(rate) | Flavor::TorchWaveform(rate) => Flavor::Waveform(rate),
        _ => Flavor::Plain,
    }
}

/// The length of the `nth` axis from the end.
fn last(array: &Array, nth: usize) -> usize {
    array.shape()[array.shape().len() - nth]
}

/// Replaces the last `axes` of `input` by `shape`, through `function` on each part.
fn each_part<A: Element, B: Element>(
    input: &Array,
    axes: usize,
    shape: &[usize],
    mut function: impl FnMut(&[A], &mut [B]),
) -> Outcome<Array> {
    let elements = input.elements().ok_or_else(|| {
        Diagnostic::new(format!("expected {}, and got {input:?}", A::DTYPE.name()))
            .hint("Magnitude() makes a complex spectrogram real")
    })?;
    let (outer, inner) = input.shape().split_at(input.shape().len() - axes);
    let mut out = Array::new(B::DTYPE, [outer, shape].concat())?;
    out.flavor = flavor_after(input);
    let parts = out.elements_mut().chunks_exact_mut(shape.iter().product());
    elements.chunks_exact(inner.iter().product()).zip(parts).for_each(|(from, to)| function(from, to));
    Ok(out)
}

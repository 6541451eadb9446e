//! Spectrograms and their scales.

use std::iter::repeat_n;

use stoker_kernels::audio::mel::{self, Filters, Scale};
use stoker_kernels::audio::spectrogram::Stft;
use stoker_values::{Array, Value};

use super::waveform::{RATES, check_rate};
use super::{each_part, floats, last};
use crate::arguments::{NOT_NEGATIVE, POSITIVE};
use crate::{Arguments, Operator, Outcome, Traits};

const LARGEST_FFT: usize = 1 << 16;

#[inline(always)]
fn raised(re: f32, im: f32, power: f32) -> f32 {
    let square = re * re + im * im;
    match power {
        2.0 => square,
        1.0 => square.sqrt(),
        _ => square.powf(power / 2.0),
    }
}

struct Spectrogram {
    stft: Stft,
    /// Zeros at each end, and then what centres the frames.
    zeros: usize,
    margin: usize,
    reflect: bool,
    power: Option<f32>,
}

impl Spectrogram {
    fn new(arguments: &Arguments) -> Outcome<Self> {
        let size = arguments.count("n_fft", 2..=LARGEST_FFT)?;
        let window = arguments.optional("win_length", |name| arguments.count(name, 2..=size))?.unwrap_or(size);
        let hop = arguments.optional("hop_length", |name| arguments.count(name, 1..=1 << 24))?.unwrap_or(window / 2);
        Ok(Self {
            stft: Stft::new(size, window, hop, arguments.flag("normalized")?),
            zeros: arguments.count("pad", 0..=1 << 24)?,
            margin: if arguments.flag("center")? { size / 2 } else { 0 },
            reflect: arguments.choice("pad_mode", &[("reflect", true), ("constant", false)])?,
            power: arguments.optional("power", |name| arguments.number(name, POSITIVE))?.map(|power| power as f32),
        })
    }

    fn padded(&self, samples: &[f32]) -> Vec<f32> {
        let mut padded = Vec::with_capacity(samples.len() + 2 * (self.margin + self.zeros));
        padded.extend(repeat_n(0.0, self.margin + self.zeros));
        padded.extend_from_slice(samples);
        padded.extend(repeat_n(0.0, self.margin + self.zeros));
        let (first, last) = (self.margin, padded.len() - 1 - self.margin);
        for distance in (1..=self.margin).filter(|_| self.reflect) {
            (padded[first - distance], padded[last + distance]) = (padded[first + distance], padded[last - distance]);
        }
        padded
    }

    fn run(&self, sound: &Array) -> Outcome<Array> {
        let length = last(sound, 1) + 2 * self.zeros;
        let frames = self.stft.frames(length + 2 * self.margin).filter(|_| !self.reflect || length > self.margin);
        let shape =
            [self.stft.bins(), frames.ok_or_else(|| format!("a sound of {length} frames is too short for n_fft"))?];
        match self.power {
            None => each_part(sound, 1, &shape, |from, to| self.stft.run(&self.padded(from), to, |re, im| [re, im])),
            Some(power) => each_part(sound, 1, &shape, |from, to| {
                self.stft.run(&self.padded(from), to, |re, im| raised(re, im, power))
            }),
        }
    }
}

struct MelScale {
    filters: Filters,
    count: usize,
    bins: usize,
    rate: u32,
}

impl MelScale {
    fn new(arguments: &Arguments, bins: usize) -> Outcome<Self> {
        let (count, rate) = (arguments.count("n_mels", 1..=4096)?, arguments.count("sample_rate", RATES)?);
        let (low, highest) = (arguments.number("f_min", NOT_NEGATIVE)?, (rate / 2) as f64);
        let high = arguments.optional("f_max", |name| arguments.number(name, 0.0..=1e6))?.unwrap_or(highest);
        if low >= high {
            return Err(arguments.wrong("f_min", &format!("below {high}")));
        }
        let scale = arguments.choice("mel_scale", &[("htk", Scale::Htk), ("slaney", Scale::Slaney)])?;
        let equal_area = arguments.optional("norm", |name| arguments.choice(name, &[("slaney", ())]))?.is_some();
        Ok(Self {
            filters: Filters::new(count, (low, high), bins, highest, scale, equal_area),
            count,
            bins,
            rate: rate as u32,
        })
    }

    fn run(&self, spectrogram: &Array) -> Outcome<Value> {
        let (bins, frames) = (last(spectrogram, 2), last(spectrogram, 1));
        if bins != self.bins {
            return Err(format!("the spectrogram has {bins} frequencies, and n_stft is {}", self.bins).into());
        }
        each_part(spectrogram, 2, &[self.count, frames], |from, to| mel::apply(&self.filters, from, frames, to))
            .map(Value::Array)
    }
}

pub fn spectrogram(arguments: &Arguments) -> Outcome<Operator> {
    let spectrogram = Spectrogram::new(arguments)?;
    Operator::on_field(Traits::FIXED, move |value, _| {
        spectrogram.run(&floats(value, 1, "a waveform of floats")?).map(Value::Array)
    })
}

pub fn mel_scale(arguments: &Arguments) -> Outcome<Operator> {
    let scale = MelScale::new(arguments, arguments.count("n_stft", 1..=LARGEST_FFT)?)?;
    Operator::on_field(Traits::of("spectrogram", 0.1).resizing(), move |value, _| {
        let spectrogram = floats(value, 2, "a spectrogram")?;
        check_rate(&spectrogram, scale.rate, "sample_rate")?;
        scale.run(&spectrogram)
    })
}

pub fn mel_spectrogram(arguments: &Arguments) -> Outcome<Operator> {
    arguments.number("power", POSITIVE)?;
    let spectrogram = Spectrogram::new(arguments)?;
    let scale = MelScale::new(arguments, spectrogram.stft.bins())?;
    Operator::on_field(Traits::FIXED, move |value, _| {
        let sound = floats(value, 1, "a waveform of floats")?;
        check_rate(&sound, scale.rate, "sample_rate")?;
        scale.run(&spectrogram.run(&sound)?)
    })
}

pub fn magnitude(arguments: &Arguments) -> Outcome<Operator> {
    let power = arguments.number("power", POSITIVE)? as f32;
    Operator::on_field(Traits::FIXED, move |value, _| {
        let input = floats(value, 1, "a complex spectrogram")?;
        let raise = |from: &[[f32; 2]], to: &mut [f32]| {
            to.iter_mut().zip(from).for_each(|(to, &[re, im])| *to = raised(re, im, power))
        };
        each_part(&input, 1, &[last(&input, 1)], raise).map(Value::Array)
    })
}

pub fn amplitude_to_db(arguments: &Arguments) -> Outcome<Operator> {
    let multiplier = arguments.choice("stype", &[("power", 10.0), ("magnitude", 20.0)])?;
    let range = arguments.optional("top_db", |name| arguments.number(name, NOT_NEGATIVE))?;
    Operator::on_field(Traits::FIXED, move |value, _| {
        let input = floats(value, 1, "a spectrogram")?;
        // All the channels of a sound share one peak.
        let axes = input.shape().len().min(3);
        let convert = |from: &[f32], to: &mut [f32]| {
            to.iter_mut().zip(from).for_each(|(to, from)| *to = multiplier * from.max(1e-10).log10());
            if let Some(range) = range {
                let floor = to.iter().copied().fold(f32::MIN, f32::max) - range as f32;
                to.iter_mut().for_each(|to| *to = to.max(floor));
            }
        };
        each_part(&input, axes, &input.shape()[input.shape().len() - axes..], convert).map(Value::Array)
    })
}

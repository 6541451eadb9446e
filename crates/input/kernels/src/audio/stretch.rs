//! The phase vocoder: changes a spectrogram's speed and keeps its pitch.

use realfft::num_complex::Complex64;

/// For each new frame, the old frame before it and how far past that it lies.
pub struct Stretch(Vec<(usize, f32)>);

impl Stretch {
    /// Plays `frames` at `rate` times their speed.
    pub fn new(frames: usize, rate: f64) -> Self {
        let times = (0..(frames as f64 / rate).ceil() as usize).map(|frame| (frame as f64 * rate) as f32);
        Self(times.map(|time| (time as usize, time.fract())).collect())
    }

    /// How many frames it makes.
    pub fn frames(&self) -> usize {
        self.0.len()
    }

    /// One bin's magnitudes.
    pub fn magnitudes(&self, row: &[f32], out: &mut [f32]) {
        let at = |frame: usize| row.get(frame).map_or(0.0, |value| value.abs());
        for (out, &(frame, past)) in out.iter_mut().zip(&self.0) {
            *out = past * at(frame + 1) + (1.0 - past) * at(frame);
        }
    }

    /// One bin's complex values. Adding up angles is multiplying unit numbers, which needs no trigonometry.
    pub fn complex(&self, row: &[[f32; 2]], out: &mut [[f32; 2]]) {
        let polar = |&[re, im]: &[f32; 2]| {
            let value = Complex64::new(re.into(), im.into());
            let length = value.norm_sqr().sqrt();
            (length, if length > 0.0 { value / length } else { Complex64::ONE })
        };
        let row: Vec<_> = row.iter().chain(&[[0.0; 2]; 2]).map(polar).collect();
        let mut phase = row[0].1;
        for (out, &(frame, past)) in out.iter_mut().zip(&self.0) {
            let (before, after, past) = (row[frame], row[frame + 1], f64::from(past));
            let value = phase * (past * after.0 + (1.0 - past) * before.0);
            *out = [value.re as f32, value.im as f32];
            phase *= after.1 * before.1.conj();
        }
    }
}

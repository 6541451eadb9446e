//! Decoding and operators for sound, in 32-bit floats. They follow torchaudio to within rounding.

mod container;
pub mod decode;
pub mod mel;
pub mod resample;
pub mod spectrogram;
pub mod stretch;

/// The most samples, over all channels, that a sound may have.
pub const MAX_SAMPLES: usize = 1 << 28;

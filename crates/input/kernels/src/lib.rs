//! Decoders and operators over plain buffers. All of Stoker's SIMD lives here.
//!
//! Every image function gives the same bits as the Pillow or torchvision function that it stands in for, so number types
//! and the order of floating-point operations are part of each one's contract.

pub mod audio;
pub mod codec;
pub mod cpu;
pub mod gather;
pub mod image;

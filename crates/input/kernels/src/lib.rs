//! Decoders, and the loops that several operators share, over plain buffers. All of Stoker's intrinsics are here.
//!
//! # Terms
//! - A *kernel* is a function from buffers to buffers. It starts no thread, and knows nothing of files or Python.
//! - An [`Image`](image::Image) is *planes* of bytes, one after another: usually one for each channel.
//! - A *region* is a [`Rect`](image::Rect) of an image.
//! - An [`Unusual`](codec::Unusual) file is one that a decoder refuses, and leaves to the library that it stands for.
//!
//! # Flow
//! [`codec`] turns a file into an image, and for a JPEG decodes only the region that is asked for. The operators of
//! `stoker-recipes` change it, with their own loops and those of [`image`], and [`image::tensor`] writes it as a
//! tensor. [`audio`] does the same for sound. Each kernel chooses AVX-512, AVX2, NEON or portable code as it runs: see [`cpu`].
//!
//! Every image function gives the same bits as the Pillow or torchvision function that it stands in for, so number types
//! and the order of floating-point operations are part of each one's contract.
//!
//! # Example
//! ```
//! use stoker_kernels::image::resize::{Axis, Filter, Resampling};
//! use stoker_kernels::image::{Image, color::to_gray};
//!
//! let red_and_white = Image::from_interleaved(&[255, 0, 0, 255, 255, 255], 2, 1, 3, 3);
//! let gray = to_gray(&red_and_white);
//! assert_eq!(gray.samples(), [76, 255]);
//!
//! let to_one_pixel = |length| Axis::new(Filter::Box, length, (0.0, length as f32), 1).unwrap();
//! let halve = Resampling { across: to_one_pixel(2), down: to_one_pixel(1), down_first: false };
//! assert_eq!(halve.apply(&gray).samples(), [166]);
//! ```

pub mod audio;
pub mod codec;
pub mod cpu;
pub mod gather;
pub mod image;
pub mod opencv;
pub mod strided;
pub mod turn;

//! The two types that torchvision's kernels compute on: bytes, which they widen to floats and narrow again, and floats.

use stoker_kernels::cpu::truncate;
use stoker_kernels::image::Image;
use stoker_kernels::image::tensor::Layout;

use crate::operator::single;
use crate::shape::{Element, Shape};

/// A `uint8`, as it lies in a plane.
pub type Byte = [u8; 1];
/// A `float32`, as it lies in a plane.
pub type Float = [u8; 4];

/// One value of one channel.
pub trait Sample: Copy + Default {
    /// Whether it is a [`Byte`].
    const IS_BYTE: bool;

    /// Its value.
    fn load(self) -> f32;

    /// A float as it is, or a byte that is clamped and then truncated.
    fn store(value: f32) -> Self;

    /// Reads bytes as samples.
    fn all(bytes: &[u8]) -> &[Self];

    /// Reads bytes as samples.
    fn all_mut(bytes: &mut [u8]) -> &mut [Self];

    /// Like [`store`](Self::store), but a float is clamped too, to 0..=1.
    #[inline(always)]
    fn clamped(value: f32) -> Self {
        Self::store(if Self::IS_BYTE { value } else { unit(value) })
    }

    /// Like [`store`](Self::store), but a byte is rounded, with ties to even.
    #[inline(always)]
    fn rounded(value: f32) -> Self {
        Self::store(if Self::IS_BYTE { value.round_ties_even() } else { value })
    }

    /// The first three planes.
    #[inline(always)]
    fn rgb(image: &mut Image) -> [&mut [Self]; 3] {
        image.rgb_mut().map(Self::all_mut)
    }
}

macro_rules! sample {
    ($type:ty, $is_byte:literal, $load:expr, $store:expr) => {
        impl Sample for $type {
            const IS_BYTE: bool = $is_byte;

            #[inline(always)]
            fn load(self) -> f32 {
                $load(self)
            }

            #[inline(always)]
            fn store(value: f32) -> Self {
                $store(value)
            }

            #[inline(always)]
            fn all(bytes: &[u8]) -> &[Self] {
                bytes.as_chunks().0
            }

            #[inline(always)]
            fn all_mut(bytes: &mut [u8]) -> &mut [Self] {
                bytes.as_chunks_mut().0
            }
        }
    };
}

sample!(Byte, true, |[byte]: Byte| f32::from(byte), |value| [truncate(value)]);
sample!(Float, false, f32::from_ne_bytes, f32::to_ne_bytes);

/// Clamps to 0..=1.
#[inline(always)]
pub fn unit(value: f32) -> f32 {
    let value = if value < 0.0 { 0.0 } else { value };
    if value > 1.0 { 1.0 } else { value }
}

/// The one input, if it is planar bytes or floats.
pub fn samples(inputs: &[Shape]) -> Option<Shape> {
    single(inputs).filter(|input| input.layout == Layout::Planar && matches!(input.element, Element::U8 | Element::F32))
}

/// The one input, if it is planar floats.
pub fn floats(inputs: &[Shape]) -> Option<Shape> {
    samples(inputs).filter(|input| input.element == Element::F32)
}

/// Defines a function that takes an [`Element`] and then these arguments. Its body is compiled for each set of
/// instructions, and with `S` as each [`Sample`].
macro_rules! for_samples {
    ($(#[$meta:meta])* $vis:vis fn $name:ident<S>($($arg:ident: $type:ty),*) $(-> $result:ty)? $body:block) => {
        $(#[$meta])*
        $vis fn $name(element: $crate::shape::Element, $($arg: $type),*) $(-> $result)? {
            #[inline(always)]
            fn generic<S: $crate::sample::Sample>($($arg: $type),*) $(-> $result)? $body
            stoker_kernels::multiversion! {
                avx512 fn bytes($($arg: $type),*) $(-> $result)? { generic::<$crate::sample::Byte>($($arg),*) }
            }
            stoker_kernels::multiversion! {
                fn floats($($arg: $type),*) $(-> $result)? { generic::<$crate::sample::Float>($($arg),*) }
            }
            if element == $crate::shape::Element::U8 { bytes($($arg),*) } else { floats($($arg),*) }
        }
    };
}
pub(crate) use for_samples;

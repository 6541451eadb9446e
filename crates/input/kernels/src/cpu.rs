//! The run-time choice between AVX2 and portable code.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static PORTABLE: AtomicBool = AtomicBool::new(false);

/// Makes every kernel in this process take its portable path, or lets each choose again.
pub fn force_portable(portable: bool) {
    PORTABLE.store(portable, Relaxed);
}

/// Whether kernels use AVX2, and the FMA and BMI instructions that come with it.
#[inline]
pub fn avx2() -> bool {
    #[cfg(target_arch = "x86_64")]
    let present = is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("fma")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2");
    #[cfg(not(target_arch = "x86_64"))]
    let present = false;
    present && !PORTABLE.load(Relaxed)
}

/// Compiles one body twice, with and without AVX2, and picks at run time. Rust never reorders or fuses
/// floating-point operations, so both give the same bits.
#[macro_export]
macro_rules! multiversion {
    ($(#[$meta:meta])* $vis:vis fn $name:ident($($arg:ident: $type:ty),* $(,)?) $(-> $result:ty)? $body:block) => {
        $(#[$meta])*
        $vis fn $name($($arg: $type),*) $(-> $result)? {
            #[cfg(target_arch = "x86_64")]
            if $crate::cpu::avx2() {
                #[target_feature(enable = "avx2,fma,bmi1,bmi2")]
                fn wide($($arg: $type),*) $(-> $result)? $body
                // SAFETY: `avx2` found these features.
                return unsafe { wide($($arg),*) };
            }
            $body
        }
    };
}

/// Calls `run` on spans that cover `0..length`. All are 32 long, so that they compile to whole vectors with no scalar
/// remainder; the last overlaps the one before it.
#[inline(always)]
pub(crate) fn in_spans(length: usize, mut run: impl FnMut(usize, usize)) {
    const SPAN: usize = 32;
    if length < SPAN {
        return run(0, length);
    }
    for index in 0..length.div_ceil(SPAN) {
        run((index * SPAN).min(length - SPAN), SPAN);
    }
}

/// Clamps to 0..=255 and truncates. Unlike `as`, this vectorizes.
#[inline(always)]
pub fn truncate(value: f32) -> u8 {
    let value = if value > 0.0 { value } else { 0.0 };
    let value = if value < 255.0 { value } else { 255.0 };
    // SAFETY: the comparisons leave a number in 0..=255, and turn NaN into 0.
    unsafe { value.to_int_unchecked::<i32>() as u8 }
}

/// [`truncate`] for doubles.
#[inline(always)]
pub fn truncate_double(value: f64) -> u8 {
    let value = if value > 0.0 { value } else { 0.0 };
    let value = if value < 255.0 { value } else { 255.0 };
    // SAFETY: the comparisons leave a number in 0..=255, and turn NaN into 0.
    unsafe { value.to_int_unchecked::<i32>() as u8 }
}

//! The run-time choice between vector instructions and portable code.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// Which instructions kernels use. Every level gives the same bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Only what the compiler makes of plain loops.
    Portable = 1,
    /// AVX2, with the FMA and BMI instructions that come with it; or NEON.
    Vector,
    /// AVX-512 with VBMI2 and VNNI, as in Ice Lake, Zen 4 and later.
    Wide,
}

/// The level in use, or 0 until it is first needed.
static LEVEL: AtomicU8 = AtomicU8::new(0);

fn detect() -> Level {
    #[cfg(target_arch = "x86_64")]
    {
        macro_rules! has {
            ($($feature:tt),*) => { $(is_x86_feature_detected!($feature))&&* };
        }
        let is_wide = has!("avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512vbmi", "avx512vbmi2", "avx512vnni");
        match (has!("avx2", "fma", "bmi1", "bmi2", "popcnt"), is_wide) {
            (true, true) => Level::Wide,
            (true, false) => Level::Vector,
            _ => Level::Portable,
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    if cfg!(target_arch = "aarch64") { Level::Vector } else { Level::Portable }
}

/// Makes every kernel in this process use the best that the processor has, up to `most`. Gives that level.
#[cold]
pub fn limit(most: Level) -> Level {
    let level = detect().min(most);
    LEVEL.store(level as u8, Relaxed);
    level
}

/// Makes every kernel in this process take its portable path, or lets each choose again.
pub fn force_portable(portable: bool) {
    limit(if portable { Level::Portable } else { Level::Wide });
}

#[inline]
fn reaches(level: Level) -> bool {
    match LEVEL.load(Relaxed) {
        0 => limit(Level::Wide) >= level,
        chosen => chosen >= level as u8,
    }
}

/// Whether kernels use AVX2, and the FMA and BMI instructions that come with it.
#[inline]
pub fn avx2() -> bool {
    cfg!(target_arch = "x86_64") && reaches(Level::Vector)
}

/// Whether kernels use AVX-512: its F, BW, DQ, VL, VBMI, VBMI2 and VNNI parts. They then use [`avx2`] too.
#[inline]
pub fn avx512() -> bool {
    cfg!(target_arch = "x86_64") && reaches(Level::Wide)
}

/// Whether kernels use their own NEON code.
#[inline]
pub fn neon() -> bool {
    cfg!(target_arch = "aarch64") && reaches(Level::Vector)
}

/// Compiles one body twice, with and without AVX2, and picks at run time. `avx512` before the function's signature adds a
/// third copy. Rust never reorders or fuses floating-point operations, so all give the same bits.
#[macro_export]
macro_rules! multiversion {
    ($(#[$meta:meta])* avx512 $vis:vis fn $name:ident($($arg:ident: $type:ty),* $(,)?) $(-> $result:ty)? $body:block) => {
        $crate::multiversion!(@levels $(#[$meta])* $vis fn $name($($arg: $type),*) $(-> $result)? $body {
            #[cfg(target_arch = "x86_64")]
            if $crate::cpu::avx512() {
                #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi,avx512vbmi2,avx512vnni")]
                #[target_feature(enable = "bmi1,bmi2,popcnt")]
                fn widest($($arg: $type),*) $(-> $result)? $body
                // SAFETY: `avx512` found these features.
                return unsafe { widest($($arg),*) };
            }
        });
    };
    (@levels $(#[$meta:meta])* $vis:vis fn $name:ident($($arg:ident: $type:ty),*) $(-> $result:ty)? $body:block $first:block) => {
        $(#[$meta])*
        $vis fn $name($($arg: $type),*) $(-> $result)? {
            $first
            #[cfg(target_arch = "x86_64")]
            if $crate::cpu::avx2() {
                #[target_feature(enable = "avx2,fma,bmi1,bmi2,popcnt")]
                fn wide($($arg: $type),*) $(-> $result)? $body
                // SAFETY: `avx2` found these features.
                return unsafe { wide($($arg),*) };
            }
            $body
        }
    };
    ($(#[$meta:meta])* $vis:vis fn $name:ident($($arg:ident: $type:ty),* $(,)?) $(-> $result:ty)? $body:block) => {
        $crate::multiversion!(@levels $(#[$meta])* $vis fn $name($($arg: $type),*) $(-> $result)? $body {});
    };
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

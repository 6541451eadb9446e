//! Pillow's `GaussianBlur`, which is three box blurs.

use super::box_blur::BoxBlur;
use crate::arguments::{Argument, parse};
use crate::operator::Op;

pub(super) fn read(arguments: &[Argument]) -> Option<Op> {
    let (sigmas,): ([f32; 2],) = parse(arguments)?;
    Some(BoxBlur { radii: sigmas.map(radius_for_gaussian), passes: 3 }.into())
}

/// The radius of the box whose three passes have the variance of a Gaussian (Gwosdek et al., 2011).
fn radius_for_gaussian(sigma: f32) -> f32 {
    let variance = sigma * sigma / 3.0;
    let length = (12.0 * f64::from(variance) + 1.0).sqrt() as f32;
    let whole = ((f64::from(length) - 1.0) / 2.0).floor() as f32;
    let excess = (2.0 * whole + 1.0) * (whole * (whole + 1.0) - 3.0 * variance);
    whole + excess / (6.0 * (variance - (whole + 1.0) * (whole + 1.0)))
}

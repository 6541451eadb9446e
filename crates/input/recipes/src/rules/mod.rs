//! Rules that make a plan cheaper without changing a bit of its result. Each says whether it changed anything.

mod crop_before_pad;
mod crop_during_decode;
mod crop_early;
mod fuse_tables;
mod merge_crops;
mod narrow_resize;
mod stay_gray;

pub use crop_before_pad::crop_before_pad;
pub use crop_during_decode::crop_during_decode;
pub use crop_early::crop_early;
pub use fuse_tables::fuse_tables;
pub use merge_crops::merge_crops;
pub use narrow_resize::narrow_resize;
pub use stay_gray::stay_gray;

use crate::plan::Plan;

/// A rewrite of a plan.
pub type Rule = fn(&mut Plan) -> bool;

/// Every rule. Each removes a step, or moves a crop earlier or a widening later, so repeating them ends.
pub const RULES: [Rule; 7] =
    [crop_during_decode, merge_crops, crop_early, crop_before_pad, narrow_resize, stay_gray, fuse_tables];

/// Applies the rules until none has anything to do.
pub fn simplify(mut plan: Plan) -> Plan {
    while RULES.iter().any(|rule| rule(&mut plan)) {}
    plan
}

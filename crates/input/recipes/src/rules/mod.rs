//! Rules that make a schedule cheaper without changing a bit of its result.

mod fuse_tables;
mod stay_gray;

use crate::operator::Op;
use crate::shape::Shape;
use crate::task::{Rewrite, Task};

/// Given the tasks so far, an operator, the index of its one input and its output's shape: a better way, if any.
type Rule = fn(&[Task], &Op, usize, Shape) -> Option<Rewrite>;

/// Each rule bypasses the operator's input, so repeating them ends.
pub const RULES: [Rule; 2] = [stay_gray::stay_gray, fuse_tables::fuse_tables];

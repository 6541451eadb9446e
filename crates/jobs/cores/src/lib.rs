//! Decides how jobs share a machine's cores. Only [`limit`] and [`topology`] touch the machine, and nothing reads a clock.

pub mod arbiter;
pub mod curve;
pub mod limit;
pub mod placement;
pub mod policy;
pub mod split;
pub mod topology;
mod tracker;
pub mod view;
pub mod wire;

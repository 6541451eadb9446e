//! Decides how jobs share a machine's cores, and holds each task to its share.
//!
//! | Term | Meaning |
//! |---|---|
//! | Elastic | Of a task that has a range of cores, such as `2..8` |
//! | Claim | What the policy knows of a task: its range, its priority and its measured speed-up |
//! | Grant | The number of cores that the policy gives it |
//! | Order | A grant with its CPUs. It expires unless the daemon renews it, so jobs resume if the daemon dies. |
//!
//! 1. A [`governor`] runs beside each task, and reports the task's progress to the daemon in the messages of [`wire`].
//! 2. In the daemon, the [`arbiter`] sums the reports up as claims, and learns each job's speed-up as a [`curve`].
//! 3. The [`policy`] turns the claims into grants, and [`placement`] chooses their CPUs from the [`topology`].
//! 4. The governor has the task's agents resize their thread pools, and then narrows or pauses the task.
//!
//! Only the governor and the topology touch the machine. The rest is told the time, so that tests and the simulator drive
//! the same code as the daemon.

pub mod arbiter;
pub mod curve;
pub mod governor;
pub mod placement;
pub mod policy;
pub mod split;
pub mod topology;
mod tracker;
pub mod view;
pub mod wire;

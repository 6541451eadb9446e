//! How the cores are shared, as the API gives it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::policy::{Allocation, Policy};

/// The machine's cores, and the tasks that are running on them.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[allow(missing_docs)]
pub struct Sharing {
    pub cores: u32,
    pub policy: Policy,
    /// Absent under `learn`, which has its own.
    pub allocation: Option<Allocation>,
    pub tasks: Vec<Share>,
}

/// One running task.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[allow(missing_docs)]
pub struct Share {
    /// A job's id, or `run-PID` for a `stoker run`.
    pub job: String,
    pub task: String,
    pub name: String,
    /// Its range, as a job file gives one; absent for a job that names no `cpus`.
    pub cpus: Option<String>,
    /// What it has been granted; 0 while it is paused.
    pub granted: Option<u32>,
    /// What it has taken up. It is more than the grant until the task has acknowledged a cut.
    pub cores: Option<u32>,
    /// The threads that compute in each process of an elastic task. Its other cores are for input.
    pub threads: Option<u32>,
    /// The CPUs that are set aside for it; none if it may run anywhere.
    pub placement: Vec<u32>,
    /// Its speed at its most cores against that on one, once that has been measured.
    pub speed_up: Option<f64>,
    /// Why its grant last changed.
    pub reason: String,
    /// When, in seconds since 1970.
    pub changed_at: f64,
    /// About a minute, a second at a time.
    pub history: Vec<Moment>,
}

/// A second or so of a task's life.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Moment {
    /// Its end, in seconds since 1970.
    pub time: f64,
    /// The cores that it had then.
    pub cores: Option<u32>,
    /// The cores that it kept busy.
    pub busy: f64,
    /// Absent for a task whose steps aren't counted.
    pub steps_per_second: Option<f64>,
    /// From 0 to 1.
    pub input_wait: Option<f64>,
}

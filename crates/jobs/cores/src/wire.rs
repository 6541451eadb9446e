//! What a task and the daemon say to each other, as lines of JSON. A task sends a [`Hello`] and then [`Report`]s.

use serde::{Deserialize, Serialize};

use crate::policy::Kind;

/// The daemon hangs up on any other. Fields may be added within a version.
pub const VERSION: u32 = 1;
/// In the state folder.
pub const SOCKET: &str = "cores.sock";
/// The daemon repeats each order after this many seconds.
pub const HEARTBEAT: f64 = 1.0;
/// A task that has heard nothing for this many takes the daemon for dead.
pub const LEASE: f64 = 5.0;

/// The least and the most cores.
pub type Range = (u32, u32);

/// Who a task is. It also carries what one daemon has to hand on to the next.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Hello {
    /// [`VERSION`].
    pub version: u32,
    /// A job's id, or `run-PID` for a terminal's.
    pub job: String,
    /// Its name within the job.
    pub task: String,
    /// The job's name.
    pub name: String,
    /// What may be done to it.
    pub kind: Kind,
    /// As it was started.
    pub range: Range,
    /// As `stoker resize` has set it.
    pub by_hand: Option<Range>,
    /// The highest goes first.
    pub priority: i64,
    /// In seconds since 1970.
    pub started_at: f64,
    /// The seconds of cores that it has had.
    pub served: f64,
}

impl Hello {
    /// Whether its threads may be changed.
    pub fn is_elastic(&self) -> bool {
        self.range.0 < self.range.1
    }
}

/// What a task has done since its last report.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// The cores that it kept busy, unless the stretch was too short to say.
    pub busy: Option<f64>,
    /// Whole steps.
    pub steps: u64,
    /// The time that they took.
    pub step_seconds: f64,
    /// The share of the time that its loaders kept it waiting.
    pub input_wait: Option<f64>,
    /// The cores that its threads need now; 0 while it is paused.
    pub cores: u32,
    /// The threads that compute, in each of its processes.
    pub threads: u32,
    /// The cores that it has kept, though it was asked a while ago to give some up.
    pub held: Option<u32>,
    /// It is importing its libraries, on one thread.
    pub is_loading: bool,
    /// Something was found in it that a pause would harm.
    pub refuses_pause: bool,
}

/// What the daemon grants.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Order {
    /// 0 pauses the task.
    pub cores: u32,
    /// Where to run; anywhere, if there are none.
    pub cpus: Vec<u32>,
    /// Why its cores last changed.
    pub reason: String,
    /// For its next [`Hello`].
    pub by_hand: Option<Range>,
}

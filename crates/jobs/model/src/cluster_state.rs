//! What a job's record keeps of its dealings with a cluster.

use serde::{Deserialize, Serialize};

use crate::spec::Variables;
use crate::status::{Outcome, Replica};

/// A task's cause has these words, and then the reason, if its results did not reach their store.
pub const UPLOAD_FAILED: &str = "could not upload its files";

/// What is kept of a job's dealings with its cluster.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClusterState {
    /// What the cluster calls it. It is stored before anything is sent, so sending twice makes one job.
    pub name: String,
    /// Whether the cluster is known to have taken it.
    pub is_sent: bool,
    /// Stored before the job is removed from the cluster, after which it could not be learnt again.
    pub ending: Option<Ending>,
    /// Why it can't be followed just now.
    pub trouble: Option<String>,
    /// A service's.
    pub replicas: Vec<Replica>,
    /// To its TensorBoard or its service.
    pub links: Variables,
    /// By which its launchers know each other.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// Of the scripts that it was sent with. From 1, a pod's output starts with a known line, and Slurm's steps are
    /// grouped by their tasks' kinds.
    pub version: u32,
}

/// How a job left its cluster.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ending {
    /// By running its course. This is what the cluster says, for tasks that left no outcome of their own.
    Finished(Outcome),
    /// By someone's request.
    Removed(String),
    /// The cluster never took it.
    Refused(String),
}

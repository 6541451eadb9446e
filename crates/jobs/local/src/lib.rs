//! Runs each task on this machine, as a process or a container, under a supervisor that outlives whoever started it.

pub(crate) mod cause;
pub(crate) mod docker;
pub mod errands;
pub mod files;
pub mod gpus;
pub mod launch;
pub mod locks;
pub mod logs;
pub(crate) mod mirror;
pub mod model_copy;
pub mod planner;
pub mod private_port;
pub mod remote_gpu;
pub mod snapshot;
pub mod spawner;
mod supervisor;
pub mod task;
pub mod usage;

pub use docker::PACKAGE_IN_CONTAINERS;

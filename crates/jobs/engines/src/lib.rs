//! What runs jobs.

pub mod abilities;
pub mod cluster;
pub mod connector;
pub mod local;
mod shell;
mod tensorboard;

//! Starts one command with the agent attached to every Python process below it, and hears from the agent.

pub mod agent;
pub mod channel;
pub mod environment;
pub mod governor;
pub mod process;
pub mod processes;
pub mod region;
pub mod report;
pub mod signals;
pub mod witness;

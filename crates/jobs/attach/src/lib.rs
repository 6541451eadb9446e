//! Starts one command with the agent attached to every Python process below it, and hears from the agent.
//!
//! | Term | Meaning |
//! |---|---|
//! | Agent | The Python code that a script loads through `sitecustomize` |
//! | Attachment | A run's private folder, with the agent's settings and the channel |
//! | Channel | The Unix socket on which agents send JSON datagrams |
//! | Report | The sum of those messages, as text and as JSON |
//! | Witness | An idle process that tells whether a signal reached the whole process group |
//!
//! A caller makes an [`agent::Attachment`] and applies it to a command. While the command runs, it adds each
//! [`channel::Message`] to a [`report::Report`]. `stoker run` starts the command through [`process::Running`], which
//! forwards signals and ends as the command did. A queued task's supervisor starts it itself, and finds what is left of
//! it with [`processes`].

pub mod agent;
pub mod call_site;
pub mod channel;
pub mod environment;
mod loader;
pub mod process;
pub mod processes;
pub mod region;
pub mod report;
pub mod signals;
pub mod witness;

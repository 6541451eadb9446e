//! The daemon that keeps one user's queue on one host, with its REST API, its dashboard and its client.
//!
//! | Term | Meaning |
//! |---|---|
//! | Queue | The one thread that owns the jobs |
//! | Turn | One round of that thread's work |
//! | Engine | What runs a job: this machine or a cluster. [`abilities`] says what each can do. |
//! | Key | A client's random name for a submission, so that a repeated request makes one job |
//!
//! 1. A [`client::Client`] sends a request to the daemon's socket. If no daemon listens, it starts the [`process`].
//! 2. The route checks the request, and hands it to the queue.
//! 3. In a turn, the queue takes the waiting events, decides what starts, and writes all changes in one transaction.
//! 4. Only then does it answer, start local tasks, and give other jobs to their clusters' pollers.
//!
//! What should be running follows from the records alone, so a new daemon needs no recovery. Beside the queue, the daemon
//! runs the arbiter that shares out the cores.

pub mod abilities;
mod api;
pub mod client;
mod code;
mod cores;
pub mod process;
mod queue;

pub use api::NEXT_OFFSET;

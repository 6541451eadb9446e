//! One module for each subcommand.

pub mod clean;
pub mod doctor;
pub mod run;

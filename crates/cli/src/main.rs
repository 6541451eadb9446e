//! The `stoker` command.

// Rust's usual start-up ignores SIGPIPE and reopens closed streams, and the command would inherit both changes.
#![cfg_attr(not(test), no_main)]

mod cache;
mod commands;
mod environment;
mod failure;
mod report;

use clap::{Parser, Subcommand};

/// Runs unmodified machine-learning jobs and keeps their hardware busy.
#[derive(Parser)]
#[command(name = "stoker", version, after_help = "Example: stoker run python train.py")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a command, computing the same PyTorch input batches natively
    Run(commands::run::Arguments),
    /// Say what is installed, and what would be sped up
    Doctor(commands::doctor::Arguments),
    /// Delete the cache of decoded pixels
    Clean,
}

#[cfg_attr(not(test), unsafe(no_mangle))]
#[cfg_attr(test, allow(dead_code))]
extern "C" fn main() -> std::ffi::c_int {
    stoker_task::witness::serve_if_asked();
    let result = match Cli::parse().command {
        Command::Run(arguments) => commands::run::run(arguments).map(|never| match never {}),
        Command::Doctor(arguments) => commands::doctor::doctor(arguments),
        Command::Clean => commands::clean::clean(),
    };
    result.map_or_else(|failure| failure.print(), |()| 0)
}

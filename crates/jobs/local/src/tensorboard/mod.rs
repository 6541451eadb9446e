//! Starts a job's TensorBoard so that it answers only to a link with the job's secret.
//!
//! The check runs in TensorBoard's own process, since a proxy would leave a second port open behind it. Its code is on
//! the command line, so it needs no file of Stoker's in an image or on a node.

use stoker_diagnostic::Diagnostic;
use stoker_model::roles::TENSORBOARD;
use stoker_model::spec::JobSpec;
use stoker_model::values::Command;

use crate::shell;

/// Holds the secret, which other users could read on a command line.
pub const SECRET_VARIABLE: &str = "STOKER_SECRET";
const WRAPPER: [&str; 4] = ["/bin/sh", "-c", include_str!("interpreter.sh"), include_str!("guard.py")];

/// `command` starts with the `tensorboard` program.
pub fn guarded(command: Command) -> Command {
    match command {
        Command::Arguments(arguments) => Command::Arguments([WRAPPER.map(String::from).into(), arguments].concat()),
        Command::Shell(line) => Command::Shell(format!("{} {}", shell::words(&WRAPPER), line.trim_start())),
    }
}

/// Refuses a command that [`guarded`] could not guard.
pub fn check(spec: &JobSpec) -> Result<(), Diagnostic> {
    let program = match spec.roles.get(TENSORBOARD).and_then(|role| role.command.as_ref()) {
        None => return Ok(()),
        Some(Command::Arguments(arguments)) => arguments.first().map(String::as_str),
        Some(Command::Shell(line)) => line.split_whitespace().next(),
    };
    if program.and_then(|path| path.rsplit('/').next()) == Some(TENSORBOARD) {
        return Ok(());
    }
    Err(Diagnostic::at(
        "roles.tensorboard.command",
        "this could answer anyone, without the secret of TensorBoard's link",
    )
    .hint("start the command with `tensorboard`, and put what comes before that in the role's `setup`"))
}

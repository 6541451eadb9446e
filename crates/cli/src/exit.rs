//! Errors, as a person sees them.

use std::error::Error;
use std::io::Write;

use stoker_model::{Problem, Trouble};

pub struct Failure {
    message: String,
    hint: Option<String>,
    code: i32,
}

/// Writes to stderr, and carries on if that is closed.
pub fn tell(text: &str) {
    let _ = std::io::stderr().write_all(format!("{text}\n").as_bytes());
}

/// An error followed by its causes.
pub fn explain(error: &dyn Error) -> String {
    std::iter::successors(Some(error), |&error| error.source()).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self {
            message: problem.error,
            hint: problem.hint,
            code: if problem.trouble == Trouble::Unavailable { 1 } else { 2 },
        }
    }
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), hint: None, code: 1 }
    }

    /// Only an exit code, for when all has been said.
    pub fn silent(code: i32) -> Self {
        Self::new("").code(code)
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn code(self, code: i32) -> Self {
        Self { code, ..self }
    }

    /// Prints it, and gives the exit code.
    pub fn print(self) -> i32 {
        if !self.message.is_empty() {
            tell(&format!("error: {}", self.message));
        }
        self.hint.inspect(|hint| tell(&format!("hint: {hint}")));
        self.code
    }
}

//! The error that a person reads.
//!
//! A [`Diagnostic`] has a *message*, which says what is wrong; a *hint*, which says what to do about it; and a
//! *source*, the error that caused it. Its [`Kind`] says whose fault it is, and its *key* names the setting at fault.
//!
//! Code that finds a fault makes one, and its callers add [context](Diagnostic::context). The parts stay apart until
//! they are shown: the command line prints `error:` and `hint:` lines, the REST API sends JSON, and a log takes
//! [one line](Diagnostic::one_line).
//!
//! ```
//! use stoker_diagnostic::Diagnostic;
//!
//! let cause = std::io::Error::other("the disk is full");
//! let error = Diagnostic::unavailable("could not save").source(cause).hint("free some space").context("job 7");
//! assert_eq!(error.to_string(), "job 7: could not save: the disk is full");
//! assert_eq!(format!("{error:#}"), "job 7: could not save: the disk is full\nhint: free some space");
//! assert_eq!(error.one_line(), "job 7: could not save: the disk is full; free some space");
//! ```

use std::error::Error;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::{fmt, io, iter};

/// A result whose error is for a person.
pub type Result<T, E = Diagnostic> = std::result::Result<T, E>;

/// Whose fault it is, which decides the HTTP status, the exit code and whether to try again.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Kind {
    /// The request or the data is wrong.
    #[default]
    Invalid,
    /// It names something that isn't there.
    Missing,
    /// The machine or a service failed, and the same request may work later.
    Unavailable,
}

/// What went wrong. `{}` shows the message and its causes, and `{:#}` adds a line with the hint.
///
/// It is one pointer wide, since it is in the result of every sample. Its [`Parts`] read and write as its own fields.
#[derive(Debug, Clone, Default)]
pub struct Diagnostic(Box<Parts>);

/// The fields of a [`Diagnostic`].
#[derive(Debug, Clone, Default)]
pub struct Parts {
    /// What is wrong.
    pub message: String,
    /// What to do about it.
    pub hint: Option<String>,
    /// The error that caused it.
    pub source: Option<Arc<dyn Error + Send + Sync>>,
    /// The setting that it is about, such as `roles.worker.cpus`.
    pub key: Option<String>,
    /// Whose fault it is.
    pub kind: Kind,
}

impl Diagnostic {
    /// The request or the data is wrong.
    pub fn new(message: impl Into<String>) -> Self {
        Self(Box::new(Parts { message: message.into(), ..Parts::default() }))
    }

    /// The setting `key` is wrong.
    pub fn at(key: impl Into<String>, message: impl Into<String>) -> Self {
        Self::new(message).key(key)
    }

    /// There is no such thing.
    pub fn missing(message: impl Into<String>) -> Self {
        Self::new(message).kind(Kind::Missing)
    }

    /// The machine or a service failed.
    pub fn unavailable(message: impl ToString) -> Self {
        Self::new(message.to_string()).kind(Kind::Unavailable)
    }

    /// Says what to do about it.
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// Keeps the error that caused it, which is shown after the message.
    pub fn source(mut self, source: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        self.source = Some(source.into().into());
        self
    }

    /// Names the setting that it is about.
    pub fn key(mut self, key: impl Into<String>) -> Self {
        self.key = Some(key.into());
        self
    }

    /// Says whose fault it is.
    pub fn kind(mut self, kind: Kind) -> Self {
        self.kind = kind;
        self
    }

    /// Puts a file, a flag or an action before the message.
    pub fn context(mut self, context: impl fmt::Display) -> Self {
        self.message = format!("{context}: {}", self.message);
        self
    }

    /// With its hint, for a log or a job's reason.
    pub fn one_line(&self) -> String {
        self.hint.as_ref().map_or_else(|| self.to_string(), |hint| format!("{self}; {hint}"))
    }
}

impl Deref for Diagnostic {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

impl DerefMut for Diagnostic {
    fn deref_mut(&mut self) -> &mut Parts {
        &mut self.0
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)?;
        let source = self.source.as_deref().map(|source| source as &dyn Error);
        for cause in iter::successors(source, |&cause| cause.source()) {
            write!(formatter, ": {cause}")?;
        }
        match &self.hint {
            Some(hint) if formatter.alternate() => write!(formatter, "\nhint: {hint}"),
            _ => Ok(()),
        }
    }
}

/// It gives no `source()`, since its text has the causes already.
impl Error for Diagnostic {}

/// Two are equal when they say the same.
impl PartialEq for Diagnostic {
    fn eq(&self, other: &Self) -> bool {
        (self.kind, &self.key, &self.hint) == (other.kind, &other.key, &other.hint)
            && self.to_string() == other.to_string()
    }
}

impl Eq for Diagnostic {}

impl From<String> for Diagnostic {
    fn from(message: String) -> Self {
        Self::new(message)
    }
}

impl From<&str> for Diagnostic {
    fn from(message: &str) -> Self {
        Self::new(message)
    }
}

/// Gives back a diagnostic that passed through `io::Error`. Any other error is the machine's.
impl From<io::Error> for Diagnostic {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(Self::unavailable)
    }
}

impl From<Diagnostic> for io::Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::other(diagnostic)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_passes_through_an_io_error_whole() {
        let diagnostic = Diagnostic::at("cpus", "too many").hint("ask for 2");
        assert_eq!(Diagnostic::from(io::Error::from(diagnostic.clone())), diagnostic);
        assert_eq!(Diagnostic::from(io::Error::other("broken")), Diagnostic::unavailable("broken"));
    }
}

//! Why bytes could not be had.

use std::io;

/// The caller adds the file's name.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// This file is missing or damaged. Others may be sound.
    #[error("{0}")]
    Bad(String),
    /// The store can't be used, which says nothing about the file. Skipping it would lose good data.
    #[error("{0}")]
    Unavailable(String),
}

impl Error {
    /// Puts a file's name before the message.
    pub fn context(self, context: impl std::fmt::Display) -> Self {
        match self {
            Self::Bad(reason) => Self::Bad(format!("{context}: {reason}")),
            Self::Unavailable(reason) => Self::Unavailable(format!("{context}: {reason}")),
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::*;
        match error.downcast::<Self>() {
            Ok(error) => error,
            Err(error) if error.kind() == UnexpectedEof => Self::Bad("the file is cut short".into()),
            Err(error) if error.kind() == NotFound => Self::Bad("there is no such file".into()),
            Err(error) if error.raw_os_error().is_none() => Self::Bad(error.to_string()),
            Err(error) if matches!(error.kind(), PermissionDenied | IsADirectory | NotADirectory) => {
                Self::Bad(error.to_string())
            }
            Err(error) => Self::Unavailable(error.to_string()),
        }
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

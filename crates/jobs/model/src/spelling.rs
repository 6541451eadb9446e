//! Why a request was refused, as a person should hear it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Whose fault it is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Trouble {
    /// The request's.
    #[default]
    Invalid,
    /// It names something that isn't there.
    Missing,
    /// The machine's: the same request may work later.
    Unavailable,
}

/// Why a request was refused.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[error("{error}")]
pub struct Problem {
    /// What is wrong.
    pub error: String,
    /// What to do about it.
    pub hint: Option<String>,
    /// The part of the job that it is about, such as `roles.worker.cpus`.
    pub key: Option<String>,
    /// Travels as the HTTP status.
    #[serde(skip)]
    pub trouble: Trouble,
}

impl Problem {
    /// On one line, for a log or a job's reason.
    pub fn with_hint(&self) -> String {
        self.hint.as_ref().map_or(self.error.clone(), |hint| format!("{self}; {hint}"))
    }

    /// The request is wrong.
    pub fn new(error: impl Into<String>) -> Self {
        Self { error: error.into(), hint: None, key: None, trouble: Trouble::Invalid }
    }

    /// A key of the job is wrong.
    pub fn at(key: impl Into<String>, error: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..Self::new(error) }
    }

    /// There is no such thing.
    pub fn missing(error: impl Into<String>) -> Self {
        Self { trouble: Trouble::Missing, ..Self::new(error) }
    }

    /// The machine failed.
    pub fn unavailable(error: impl ToString) -> Self {
        Self { trouble: Trouble::Unavailable, ..Self::new(error.to_string()) }
    }

    /// Adds advice.
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

/// A parser's message, less the line and column at its end.
pub(crate) fn without_position(text: &str) -> &str {
    text.rsplit_once(" at line ").map_or(text, |(message, _)| message)
}

/// Refuses a key that is none of `known`.
pub(crate) fn unknown_key(key: &str, known: &[&str]) -> Problem {
    // The flag has both names.
    let meant = if key == "partition" { "queue" } else { key };
    Problem::new(format!("unknown key {key:?}")).hint(suggestion(meant, known))
}

/// Advice for a word that is none of `known`.
fn suggestion(word: &str, known: &[&str]) -> String {
    let likeness = |known: &str| strsim::jaro_winkler(&word.to_lowercase(), known);
    match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).filter(|best| likeness(best) > 0.8) {
        Some(best) => format!("did you mean `{best}`?"),
        None => format!("expected one of {}", known.join(", ")),
    }
}

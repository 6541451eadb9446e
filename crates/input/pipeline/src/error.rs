//! What goes wrong, as the user is told of it.

use std::fmt;

use stoker_diagnostic::Diagnostic;

/// A diagnostic in words, with the record and step that it is about. Python raises it as a `DataError`.
#[derive(Debug, Clone, Default, PartialEq, Eq, thiserror::Error, serde::Serialize)]
pub struct Error {
    /// The file, or the name of a source that has none.
    pub file: Option<String>,
    /// The line, row or record in the file, from 1; or the index in a sequence or iterable, from 0.
    pub record: Option<u64>,
    /// What `record` counts.
    #[serde(skip)]
    pub unit: &'static str,
    /// The step that failed.
    pub step: Option<String>,
    /// Why, with any traceback and hint.
    pub message: String,
}

impl Error {
    /// The file, record and step.
    pub(crate) fn location(&self) -> String {
        let record = self.record.map(|record| format!("{} {record}", self.unit));
        let parts = [self.file.clone(), record, self.step.as_ref().map(|step| format!("step {step}"))];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

impl From<Diagnostic> for Error {
    fn from(reason: Diagnostic) -> Self {
        Self { message: format!("{reason:#}"), ..Self::default() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.location().as_str() {
            "" => formatter.write_str(&self.message),
            location => write!(formatter, "{location}: {}", self.message),
        }
    }
}

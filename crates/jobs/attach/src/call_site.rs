//! Lines of the user's script, and how the report lists what happened at them.

use std::path::Path;

use serde::{Deserialize, Serialize};

/// The text is a few lines; the JSON has the rest.
const REMARKS_SHOWN: usize = 3;

/// A line of a script.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct CallSite {
    pub file: String,
    pub line: u32,
}

/// `FILE:LINE`, from the current folder if the file is below that.
pub(crate) fn short(site: &CallSite) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let file = Path::new(&site.file);
    format!("{}:{}", file.strip_prefix(here).unwrap_or(file).display(), site.line)
}

/// Adds a line for each of the first few.
pub(crate) fn listed<T>(lines: &mut Vec<String>, items: &[T], line: impl Fn(&T) -> String) {
    lines.extend(items.iter().take(REMARKS_SHOWN).map(line));
    if items.len() > REMARKS_SHOWN {
        lines.push(format!("  and {} more, which --report lists", items.len() - REMARKS_SHOWN));
    }
}

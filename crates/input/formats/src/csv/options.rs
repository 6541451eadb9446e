//! The arguments of `csv()`.

use serde::Deserialize;

use super::cell::Kind;

/// What the user said of the files. The rest is found out from each.
#[derive(Debug, Default, Deserialize)]
#[allow(missing_docs)]
pub struct Options {
    pub delimiter: Option<char>,
    /// The lines above the header.
    pub skip: Option<u64>,
    /// For files with no header.
    pub names: Option<Vec<String>>,
    /// The columns that are not text.
    pub types: Vec<(String, Kind)>,
    pub decimal: Option<char>,
    /// Whether quotes enclose cells, or are ordinary text.
    pub quotes: Option<bool>,
    pub encoding: Option<String>,
}

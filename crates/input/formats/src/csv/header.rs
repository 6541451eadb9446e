//! Compares a table's first row with those below it, to tell a header from a row of data.

use std::collections::HashSet;

use super::cell::is_missing;

/// A sentence has at least this many words.
const LEAST_WORDS: usize = 4;
/// In a table of up to this many rows, no column shows whether its values repeat.
const FEW_ROWS: usize = 20;

/// A column's first cell, and the cells below it that have a value.
pub struct Column<'a> {
    first: &'a str,
    below: Vec<&'a str>,
}

fn has_digit(cell: &str) -> bool {
    cell.bytes().any(|byte| byte.is_ascii_digit())
}

fn is_number(cell: &str) -> bool {
    has_digit(cell) && cell.replace(',', ".").parse::<f64>().is_ok()
}

/// Its spaces and punctuation, with `x` for each run of letters and digits.
fn outline(cell: &str) -> Vec<char> {
    let mut outline: Vec<char> = cell.chars().map(|it| if it.is_alphanumeric() { 'x' } else { it }).collect();
    outline.dedup();
    outline
}

fn without_digits(cell: &str) -> impl Iterator<Item = char> {
    cell.chars().filter(|it| !it.is_ascii_digit())
}

fn extension(cell: &str) -> Option<&str> {
    let is_extension = |it: &&str| (2..=7).contains(&it.len()) && it.bytes().all(|byte| byte.is_ascii_alphanumeric());
    cell.rsplit_once('.').map(|(_, extension)| extension).filter(is_extension)
}

impl<'a> Column<'a> {
    /// `rows` start with the first. Those that repeat it are left out, since they may be the header again.
    pub fn all(rows: &[&'a [Vec<u8>]]) -> Vec<Self> {
        let text = |cell: &'a Vec<u8>| str::from_utf8(cell).unwrap_or_default().trim_matches('"');
        let differs = |row: &&&'a [Vec<u8>]| !row.iter().map(text).eq(rows[0].iter().map(text));
        let mut below: Vec<_> = rows.iter().filter(differs).collect();
        // One column of labels repeats whole rows.
        if rows[0].len() == 1
            && rows.len() - below.len() > 2
            && !below.iter().flat_map(|row| row.iter()).map(text).all(has_digit)
        {
            below = rows[1..].iter().collect();
        }
        let column = |(index, first)| {
            let cells = below.iter().filter_map(|row| row.get(index)).map(text);
            Self { first: text(first), below: cells.filter(|cell| !is_missing(cell)).collect() }
        };
        rows[0].iter().enumerate().map(column).collect()
    }

    fn most(&self, test: impl Fn(&str) -> bool) -> bool {
        2 * self.below.iter().filter(|cell| test(cell)).count() > self.below.len()
    }

    /// Whether its first cell can only be a name: a word above numbers, dates or numbered things.
    pub fn is_named(&self) -> bool {
        let is_word = self.first.chars().any(char::is_alphabetic) && !is_missing(self.first);
        let all = |test: fn(&str) -> bool| !self.below.is_empty() && self.below.iter().all(|cell| test(cell));
        let is_numeric = |cell: &str| is_number(cell) || cell.parse::<f64>().is_ok();
        is_word
            && !is_numeric(self.first)
            && (all(is_number) || (!has_digit(self.first) && all(has_digit) && self.likeness().is_none()))
    }

    /// How its first cell is like the values below it, if it is.
    pub fn likeness(&self) -> Option<String> {
        let first = self.first;
        let is_sentence = |cell: &str| cell.split_whitespace().count() >= LEAST_WORDS;
        let is_flag = |cell: &str| ["true", "false"].iter().any(|flag| cell.eq_ignore_ascii_case(flag));
        let is_marked = first.contains(['/', '@']) || (has_digit(first) && first.contains(['-', ':', '.']));
        let repeats = || 2 * self.below.iter().collect::<HashSet<_>>().len() <= self.below.len();
        let how = if self.below.contains(&first) && (self.below.len() <= FEW_ROWS || repeats()) {
            "comes again further down"
        } else if (is_number(first) && self.most(is_number))
            || (is_flag(first) && self.most(is_flag))
            || (extension(first).is_some() && self.most(|cell| extension(cell) == extension(first)))
            || (has_digit(first) && self.most(|cell| without_digits(cell).eq(without_digits(first))))
            || (is_marked && self.most(|cell| outline(cell) == outline(first)))
            || (first.contains("://") && self.most(|cell| cell.contains("://")))
            || (is_sentence(first) && !first.ends_with([':', ')']) && self.most(is_sentence))
        {
            "is like the values below it"
        } else {
            return None;
        };
        Some(format!("{:?} {how}", String::from_iter(first.chars().take(80))))
    }
}

//! The wording of errors about keys that a person has typed.

use stoker_diagnostic::Diagnostic;

/// A parser's message, less the line and column at its end.
pub(crate) fn without_position(text: &str) -> &str {
    text.rsplit_once(" at line ").map_or(text, |(message, _)| message)
}

/// Refuses a key that is none of `known`.
pub(crate) fn unknown_key(key: &str, known: &[&str]) -> Diagnostic {
    // The flag has both names.
    let meant = if key == "partition" { "queue" } else { key };
    Diagnostic::new(format!("unknown key {key:?}")).hint(suggestion(meant, known))
}

/// Advice for a word that is none of `known`.
fn suggestion(word: &str, known: &[&str]) -> String {
    let likeness = |known: &str| strsim::jaro_winkler(&word.to_lowercase(), known);
    match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).filter(|best| likeness(best) > 0.8) {
        Some(best) => format!("did you mean `{best}`?"),
        None => format!("expected one of {}", known.join(", ")),
    }
}

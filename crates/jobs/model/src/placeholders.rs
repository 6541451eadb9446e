//! Replaces `%name%` with a path, a port, the job's id or a sweep's value.

use crate::spec::{JobSpec, PATH_KEYS, Variables};
use crate::status::Summary;
use crate::values::{Command, is_plain};

/// The placeholder for the job's own id.
pub const JOB_ID: &str = "job_id";

/// The variable in which tasks also find a placeholder's value.
pub fn variable(name: &str) -> String {
    let word = name.to_uppercase().replace(['-', '.'], "_");
    if PATH_KEYS.contains(&name) || name == JOB_ID { format!("STOKER_{word}") } else { format!("STOKER_SWEEP_{word}") }
}

/// `write` is given the text so far, the name and its value. What it writes is not searched again.
fn replace(mut text: &str, values: &Variables, write: impl Fn(&str, &str, &str) -> String) -> String {
    let mut done = String::new();
    while let Some((before, after)) = text.split_once('%') {
        done += before;
        match after.split_once('%').and_then(|(name, rest)| Some((name, values.get(name)?, rest))) {
            Some((name, value, rest)) => {
                let written = write(&done, name, value);
                (done, text) = (done + &written, rest);
            }
            None => (done, text) = (done + "%", after),
        }
    }
    done + text
}

/// For an argument, a path or a variable's value.
pub fn fill(text: &str, values: &Variables) -> String {
    replace(text, values, |_, _, value| value.into())
}

/// A value that the shell could take for code is written as its [`variable`], so that it stays text.
pub fn fill_script(script: &str, values: &Variables) -> String {
    replace(script, values, |before, name, value| match open_quote(before) {
        _ if is_plain(value) => value.into(),
        Some('"') => format!("${{{}}}", variable(name)),
        Some(_) => format!("'\"${{{}}}\"'", variable(name)),
        None => format!("\"${{{}}}\"", variable(name)),
    })
}

fn open_quote(script: &str) -> Option<char> {
    let (mut characters, mut open, mut previous) = (script.chars(), None, ' ');
    while let Some(character) = characters.next() {
        match (open, character) {
            (None | Some('"'), '\\') => drop(characters.next()),
            (None, '#') if previous.is_whitespace() => drop(characters.find(|&it| it == '\n')),
            (None, '"' | '\'') => open = Some(character),
            (Some(quote), _) if quote == character => open = None,
            _ => {}
        }
        previous = character;
    }
    open
}

impl Command {
    /// With its placeholders replaced.
    pub fn filled(&self, values: &Variables) -> Self {
        match self {
            Self::Arguments(arguments) => Self::Arguments(arguments.iter().map(|it| fill(it, values)).collect()),
            Self::Shell(script) => Self::Shell(fill_script(script, values)),
        }
    }
}

impl Summary {
    /// What replaces the placeholders that are known from its submission: its sweep's values, and its id.
    pub fn placeholders(&self) -> Variables {
        [(JOB_ID.into(), self.id.to_string())].into_iter().chain(self.parameters.clone()).collect()
    }
}

impl JobSpec {
    /// The sweep's parameters that appear in no placeholder.
    pub fn unused_parameters(&self) -> impl Iterator<Item = &String> {
        let text = serde_json::Value::from(self.given()).to_string();
        self.sweep.keys().filter(move |name| !text.contains(&format!("%{name}%")) && !text.contains(&variable(name)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_names_are_replaced_and_only_once() {
        let values = Variables::from([("a".into(), "%b%".into()), ("b".into(), "2".into())]);
        assert_eq!(fill("100% %a%%b% %c% %", &values), "100% %b%2 %c% %");
    }

    #[test]
    fn a_value_stays_text_in_any_quoting() {
        let value = "a b'\"; $(echo no) `echo no` \\ *";
        let script = "# it's\nprintf '%s\\n' %v% \"%v%\" '%v%' \\\"%v%";
        let script = fill_script(script, &[("v".into(), value.into())].into());
        let output = std::process::Command::new("sh").args(["-c", &script]).env(variable("v"), value).output().unwrap();
        assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("{value}\n{value}\n{value}\n\"{value}\n"));
    }
}

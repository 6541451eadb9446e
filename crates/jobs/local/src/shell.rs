//! Writes POSIX shell, in which a user's text stays text.

use stoker_model::placeholders::fill_script;
use stoker_model::spec::Variables;
use stoker_model::values::is_plain;

/// Encloses the parts of a text that are for the shell to work out. No job can hold this character.
const MARK: char = '\0';

/// Text that stands for what the shell makes of `expression`, such as `$HOME`. It can be joined to other text.
pub fn live(expression: impl std::fmt::Display) -> String {
    format!("{MARK}{expression}{MARK}")
}

/// Whether it has no [`live`] part.
pub fn is_fixed(text: &str) -> bool {
    !text.contains(MARK)
}

/// As one word.
pub fn word(text: &str) -> String {
    let quote = |(index, part): (usize, &str)| match part {
        _ if index % 2 == 1 => format!("\"{part}\""),
        _ if part.is_empty() || is_plain(part) => part.into(),
        // `sbatch` refuses a script that seems to have DOS line ends.
        _ => format!("'{}'", part.replace('\'', r"'\''").replace('\r', r#"'"$(printf '\r')"'"#)),
    };
    if text.is_empty() { "''".into() } else { text.split(MARK).enumerate().map(quote).collect() }
}

/// As a word each.
pub fn words(texts: &[impl AsRef<str>]) -> String {
    Vec::from_iter(texts.iter().map(|text| word(text.as_ref()))).join(" ")
}

/// A line for each.
pub fn exports<'a>(variables: impl IntoIterator<Item = (&'a String, &'a String)>) -> String {
    variables.into_iter().map(|(name, value)| format!("export {name}={}\n", word(value))).collect()
}

/// Runs a job's `setup`, and exits if that fails.
pub fn setup(script: &str, values: &Variables) -> String {
    // Unlike `set -e`, this leaves alone the scripts that it sources, which often go on after a failure.
    let fail = r#"{ echo "error: the setup failed" >&2; exit $status; }"#;
    let watch = format!(r#"[ -z "$BASH" ] || trap 'status=$?; [ -n "${{BASH_SOURCE-}}" ] || {fail}' ERR"#);
    let unwatch = r#"[ -z "${BASH-}" ] || trap - ERR"#;
    format!("{watch}; {}\nstatus=$?; [ $status = 0 ] || {fail}; {unwatch}\n", fill_script(script, values))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_comes_back_from_the_shell() {
        let (mut random, letters) = (fastrand::Rng::with_seed(1), Vec::from_iter("a '\"\\$`(){}*~#!;&\r\né".chars()));
        let mut text = || String::from_iter((0..random.usize(..8)).map(|_| letters[random.usize(..letters.len())]));
        let pairs = Vec::from_iter((0..300).map(|_| (text(), text())));
        let given = Vec::from_iter(pairs.iter().map(|(before, after)| format!("{before}{}{after}", live("$X"))));
        let script = format!(r"printf '%s\0' {}", words(&given));
        let output = std::process::Command::new("sh").args(["-c", &script]).env("X", "* x").output().unwrap();
        let expected: String = pairs.iter().map(|(before, after)| format!("{before}* x{after}\0")).collect();
        assert_eq!(String::from_utf8(output.stdout).unwrap(), expected);
        assert!(!script.contains('\r'));
    }
}

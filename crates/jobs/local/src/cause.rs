//! Says why a command ended.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use stoker_attach::process::exit_code;
use stoker_model::status::End;
use stoker_model::values::Signal;

const LINES_SEARCHED: usize = 60;
const LAST_LINES: usize = 10;
const LONGEST_LINE: usize = 400;
const ERROR_WORDS: [&str; 7] = ["error", "exception", "fatal", "not found", "no such file", "denied", "out of memory"];
const MEMORY_WORDS: [&str; 4] = ["out of memory", "memoryerror", "can't allocate memory", "cannot allocate memory"];

/// Without colours, or anything else that would drive a terminal.
fn plain(line: &str) -> String {
    let mut parts = line.split("\x1b[");
    let first = parts.next().unwrap_or_default();
    let rest = parts.map(|part| part.split_once(|it: char| it.is_ascii_alphabetic()).map_or("", |(_, rest)| rest));
    std::iter::once(first).chain(rest).flat_map(str::chars).filter(|it| !it.is_control()).take(LONGEST_LINE).collect()
}

/// The line of Python's last exception, or else the last line that speaks of an error.
fn error_line(output: &[u8]) -> Option<String> {
    let output = String::from_utf8_lossy(output);
    let lines: Vec<_> =
        output.rsplit(['\n', '\r']).filter(|it| !it.is_empty()).take(LINES_SEARCHED).map(plain).collect();
    // PyTorch starts each line with `[rank0]: `.
    let unranked = |line: &'_ String| {
        line.strip_prefix("[rank").and_then(|it| it.split_once("]: ")).map_or(&**line, |it| it.1).to_owned()
    };
    let exception = lines.iter().position(|line| line.ends_with("Traceback (most recent call last):"));
    let exception = exception.and_then(|start| {
        let mut after = lines[..start].iter().rev().map(unranked).filter(|line| !line.starts_with(' '));
        // If much more was printed, the program had handled it.
        after.next().filter(|_| after.count() <= LAST_LINES)
    });
    let speaks_of_error = |line: &String| ERROR_WORDS.iter().any(|word| line.to_lowercase().contains(word));
    let last_error = || {
        let index = lines.iter().take(LAST_LINES).position(speaks_of_error)?;
        let hint = lines[..index].last().and_then(|line| line.strip_prefix("hint: "));
        Some(unranked(&lines[index]) + &hint.map(|hint| format!("; {hint}")).unwrap_or_default())
    };
    let line = exception.or_else(last_error)?;
    Some(line.trim().trim_start_matches("error: ").chars().take(LONGEST_LINE).collect())
}

/// Of a command that ended by itself, given its last output and whether the kernel has killed anything meanwhile.
pub fn explain(status: ExitStatus, output: &[u8], kernel_killed: impl FnOnce() -> bool) -> (End, String) {
    if status.success() {
        return (End::Exited, "exited with code 0".into());
    }
    let line = error_line(output);
    let says = |words: &str| line.as_ref().is_some_and(|line| line.to_lowercase().contains(words));
    let detail = line.as_ref().map(|line| format!(": {line}")).unwrap_or_default();
    // A loader's worker is often the one that the kernel picks.
    if (exit_code(status) == 128 + libc::SIGKILL || says("killed")) && kernel_killed() {
        return (End::OutOfMemory, "ran out of memory, and the kernel killed it".into());
    }
    if MEMORY_WORDS.into_iter().any(says) {
        return (End::OutOfMemory, format!("ran out of memory{detail}"));
    }
    match status.signal() {
        Some(signal) => (End::Exited, format!("was killed by {}{detail}", Signal(signal))),
        None => (End::Exited, format!("exited with code {}{detail}", exit_code(status))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_exception_is_preferred_to_what_follows_it() {
        let output = b"\xff50%\r[rank1]: Traceback (most recent call last):\n[rank1]:   File \"a.py\"\n\
            [rank1]: \x1b[1;35mKeyError\x1b[0m: 'x'\nerror while shutting down\n";
        assert_eq!(explain(ExitStatus::from_raw(1 << 8), output, || true).1, "exited with code 1: KeyError: 'x'");
        assert_eq!(explain(ExitStatus::from_raw(3 << 8), b"epoch 2\n", || true).1, "exited with code 3");
        let handled = [&output[..], &b"epoch\n".repeat(20)].concat();
        assert_eq!(explain(ExitStatus::from_raw(1 << 8), &handled, || true).1, "exited with code 1");
    }

    #[test]
    fn a_kill_is_put_down_to_memory_only_if_the_kernel_made_one() {
        assert_eq!(explain(ExitStatus::from_raw(9), b"", || false), (End::Exited, "was killed by SIGKILL".into()));
        assert_eq!(explain(ExitStatus::from_raw(9), b"", || true).0, End::OutOfMemory);
        let output = b"torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB\n";
        assert_eq!(explain(ExitStatus::from_raw(1 << 8), output, || false).0, End::OutOfMemory);
    }
}

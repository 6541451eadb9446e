//! Keeps a library's panic over a damaged file from being anything more than that record's error.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use stoker_diagnostic::Diagnostic;

thread_local!(static GUARDED: Cell<bool> = const { Cell::new(false) });

/// Runs `work`, and turns a panic in it into a diagnostic, with nothing printed.
pub fn guard<T>(work: impl FnOnce() -> T) -> Result<T, Diagnostic> {
    static QUIETEN: Once = Once::new();
    QUIETEN.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !GUARDED.get() {
                usual(panic);
            }
        }));
    });
    let outer = GUARDED.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    GUARDED.set(outer);
    result.map_err(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
        format!("it could not be processed: {}", message.unwrap_or("no reason was given")).into()
    })
}

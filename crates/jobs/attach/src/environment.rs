//! The variables that change how a command is started.

use std::env;

fn switch(name: &str) -> bool {
    env::var_os(name).is_some_and(|value| !value.is_empty() && value != "0")
}

/// `STOKER_DISABLE`: `run` is a plain `exec`. The agent reads it too.
pub fn disabled() -> bool {
    switch("STOKER_DISABLE")
}

/// `STOKER_PORTABLE`: the kernels leave AVX2 unused.
pub fn portable() -> bool {
    switch("STOKER_PORTABLE")
}

//! Every environment variable that a user can set.

use std::env;
use std::path::{PathBuf, absolute};

fn path(name: &str) -> Option<PathBuf> {
    absolute(env::var_os(name)?).ok()
}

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

/// Under `STOKER_HOME`, or else the XDG cache folder.
pub fn cache_folder() -> Option<PathBuf> {
    let default = || Some(path("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")))?.join("stoker"));
    path("STOKER_HOME").map(|home| home.join("cache")).or_else(default)
}

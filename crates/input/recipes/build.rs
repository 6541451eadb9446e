//! Lists the files of `src/operators`, so that an operator is registered by being there.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=src/operators");
    let mut rows = Vec::new();
    for entry in fs::read_dir(fs::canonicalize("src/operators")?)? {
        let path = entry?.path();
        let name = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".rs"));
        // An editor's own files start with a dot.
        if let Some(name) = name.filter(|name| *name != "mod" && !name.starts_with('.')) {
            rows.push(format!("{name}: {path:?},"));
        }
    }
    rows.sort();
    let folder = env::var_os("OUT_DIR").expect("cargo sets it");
    fs::write(Path::new(&folder).join("operators.rs"), format!("operators! {{\n{}\n}}\n", rows.join("\n")))
}

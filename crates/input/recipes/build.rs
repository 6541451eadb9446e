//! Lists the files of `src/operators`, so that an operator is registered by being there; and hashes the
//! code that decides pixels, so that another build of it shares no entry of the cache.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{env, fs, io};

fn hash_sources(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if !path.is_dir() {
        return fs::read(path).map(|text| text.hash(hasher));
    }
    let mut paths = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b".")));
    paths.sort();
    paths.iter().try_for_each(|path| hash_sources(path, hasher))
}

fn main() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    (env!("CARGO_PKG_VERSION"), env::var_os("TARGET")).hash(&mut hasher);
    for sources in ["src", "../kernels/src"] {
        println!("cargo::rerun-if-changed={sources}");
        hash_sources(Path::new(sources), &mut hasher)?;
    }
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
    fs::write(Path::new(&folder).join("build.rs"), hasher.finish().to_string())?;
    fs::write(Path::new(&folder).join("operators.rs"), format!("operators! {{\n{}\n}}\n", rows.join("\n")))
}

//! A service's own copy of its model, so that a replica which starts later loads what the others did.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use tempfile::TempDir;

use super::planner::Brief;

/// How an ONNX file starts the name of a file of weights: a protobuf entry with the key `location`, then its value's tag.
const LOCATION: &[u8] = b"\x0a\x08location\x12";
/// Links can make a loop.
const DEEPEST: u32 = 16;

/// Is deleted when it is dropped.
pub struct ModelCopy {
    _folder: TempDir,
    original: String,
    copy: String,
}

/// Holds all of a service's copies.
pub fn folder(brief: &Brief) -> PathBuf {
    brief.home.job(brief.record.summary.id).join("models")
}

fn copy_tree(source: &Path, target: &Path, depth: u32) -> io::Result<()> {
    let found = source.metadata()?;
    if found.is_file() {
        fs::create_dir_all(target.parent().unwrap_or(target))?;
        return fs::copy(source, target).map(drop);
    }
    if !found.is_dir() || depth > DEEPEST {
        return Err(io::Error::other(format!("{} is not a plain file or folder", source.display())));
    }
    fs::create_dir_all(target)?;
    fs::read_dir(source)?.try_for_each(|entry| {
        let name = entry?.file_name();
        copy_tree(&source.join(&name), &target.join(name), depth + 1)
    })
}

/// The files beside an ONNX model that hold its weights.
fn external_data(model: &[u8]) -> BTreeSet<&Path> {
    let name = |at: usize| {
        let (length, rest) = match model.get(at + LOCATION.len()..)? {
            [low @ ..128, rest @ ..] => (usize::from(*low), rest),
            [low, high, rest @ ..] => (usize::from(low & 127) | usize::from(*high) << 7, rest),
            _ => return None,
        };
        let path = Path::new(str::from_utf8(rest.get(..length)?).ok()?);
        path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)).then_some(path)
    };
    memchr::memmem::find_iter(model, LOCATION).filter_map(name).collect()
}

/// Copies only what the model server would load.
fn copy_model(source: &Path, target: &Path) -> io::Result<()> {
    let is_saved_model =
        |folder: &Path| ["saved_model.pb", "saved_model.pbtxt"].iter().any(|it| folder.join(it).is_file());
    if source.is_dir() && !is_saved_model(source) {
        let names = fs::read_dir(source)?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
        let versions = names.filter(|name| is_saved_model(&source.join(name)));
        let latest = versions.filter_map(|name| Some((name.parse::<u64>().ok()?, name))).max();
        let (_, name) = latest.ok_or_else(|| io::Error::other("it holds no SavedModel"))?;
        return copy_tree(&source.join(&name), &target.join(name), 0);
    }
    copy_tree(source, target, 0)?;
    if source.is_file() && source.extension().is_none_or(|extension| extension != "pt2") {
        for name in external_data(&fs::read(target)?).into_iter().filter(|name| source.with_file_name(name).is_file()) {
            copy_tree(&source.with_file_name(name), &target.with_file_name(name), 0)?;
        }
    }
    Ok(())
}

impl ModelCopy {
    /// Points the brief at a copy, if it serves a model.
    pub fn take(brief: &mut Brief) -> io::Result<Option<Self>> {
        let Some(source) = brief.record.spec.model_server().and(brief.planner().input_on_disk()) else {
            return Ok(None);
        };
        fs::create_dir_all(folder(brief))?;
        let folder = tempfile::Builder::new().prefix("").tempdir_in(folder(brief))?;
        let target = folder.path().join(source.file_name().unwrap_or("model".as_ref()));
        copy_model(&source, &target)?;
        let copy = target.display().to_string();
        let mut spec = stoker_jobs::spec::JobSpec::clone(&brief.record.spec);
        let original = spec.input_path.replace(copy.clone()).unwrap_or_default();
        brief.record.spec = spec.into();
        Ok(Some(Self { _folder: folder, original, copy }))
    }

    /// A message with the path that the user gave in place of the copy's.
    pub fn reword(&self, message: &str) -> String {
        message.replace(&self.copy, &self.original)
    }
}

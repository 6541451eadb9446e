//! Sees that a saved model's URL holds the job's model, and no other that a loader could take in its place.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;

use super::OpenCopy;
use super::scan::Scan;

/// For a file of weights, the model that loaders take it to be of, and the form: whole, one of so many shards, or an index.
fn model_and_form(name: &str) -> Option<(String, String)> {
    let (folder, last) = name.rsplit_once('/').unwrap_or(("", name));
    let (last, index) = last.strip_suffix(".index.json").map_or((last, ""), |rest| (rest, "index"));
    let (stem, extension) = last.rsplit_once('.')?;
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit());
    let shard = stem.rsplit_once("-of-").and_then(|(rest, count)| {
        rest.rsplit_once('-').filter(|it| is_number(it.1) && is_number(count)).map(|it| (it.0, count))
    });
    let (stem, count) = shard.unwrap_or((stem, ""));
    let model = match (stem, extension) {
        ("pytorch_model", "bin") => format!("{folder}/model.safetensors"),
        ("adapter_model" | "diffusion_pytorch_model", "bin") => format!("{folder}/{stem}.safetensors"),
        _ => format!("{folder}/{stem}.{extension}"),
    };
    Some((model, format!("{extension} {index}{count}")))
}

impl OpenCopy<'_> {
    /// Lets the model replace what the job has among its checkpoints. Gives whether it wrote any at the model's URL.
    pub(super) fn take_over_from(&mut self, checkpoints: &Self) -> bool {
        let root = self.remote.file("").name();
        let within = checkpoints.manifest.files.iter().filter_map(|(name, known)| {
            let url = checkpoints.remote.file(name).name();
            let rest = url.strip_prefix(root.trim_end_matches('/'))?;
            Some((if rest.is_empty() { rest } else { rest.strip_prefix('/')? }.to_owned(), known))
        });
        let within = BTreeMap::from_iter(within);
        if let Some(versions) = &mut self.manifest.replaceable {
            versions.extend(within.iter().map(|(name, known)| (name.clone(), known.version)));
        }
        within.values().any(|known| known.was_written)
    }

    /// Fails if the job saved nothing, here or straight in the store. A task can't tell that of its peers.
    pub(super) fn require_model(&self) -> io::Result<()> {
        let Some(before) = self.manifest.replaceable.as_ref().filter(|_| !self.has_peers()) else { return Ok(()) };
        if !Scan::of(&self.mirror.mount()).files.is_empty()
            || self.list()?.iter().any(|(name, (_, entry))| before.get(name) != Some(&entry.version))
        {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "the job saved nothing for {}\n\
             hint: save the model at %saved_model_path% or $STOKER_SAVED_MODEL_PATH, or give no saved_model_path",
            self.mirror.shown()
        )))
    }

    /// Moves the weights of an earlier model aside, where the job has saved its own in another form.
    pub(super) fn set_earlier_model_aside(&self) -> io::Result<()> {
        let is_chief = self.mirror.node.as_ref().is_none_or(|node| node.is_chief);
        let forms = BTreeSet::from_iter(self.manifest.files.keys().filter_map(|name| model_and_form(name)));
        let models = BTreeSet::from_iter(forms.iter().map(|it| &it.0));
        let is_rival =
            |name: &str| model_and_form(name).is_some_and(|it| models.contains(&it.0) && !forms.contains(&it));
        let (folder, url) = self.new_aside();
        for (name, version) in self.manifest.replaceable.iter().flatten().filter(|it| is_chief && is_rival(it.0)) {
            let (file, kept) = (self.remote.file(name), folder.join(name));
            let is_there = || io::Result::Ok(file.look_up()?.is_some_and(|found| found.version == *version));
            if name.split('/').any(|part| part == ".." || part.is_empty()) || !is_there()? {
                continue;
            }
            let moved = || {
                fs::create_dir_all(kept.parent().unwrap_or(&folder))?;
                io::copy(&mut file.open(0)?, &mut File::create(&kept)?)?;
                self.upload_aside()?;
                if is_there()? {
                    file.remove()?;
                }
                io::Result::Ok(())
            };
            moved().map_err(|error| {
                let _ = fs::remove_file(&kept);
                io::Error::other(format!("{} is of an earlier model, and can't be moved away: {error}", file.name()))
            })?;
            println!("{} was of an earlier model, and went to {url}", file.name());
        }
        Ok(())
    }
}

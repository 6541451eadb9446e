//! Files that a job wrote beside its path and not in it, as ONNX does with `model.onnx.data`.

use std::fs::File;
use std::io;

use stoker_diagnostic::Diagnostic;
use stoker_storage::Root;

use super::manifest::Stamp;
use super::scan::Scan;
use super::{Direction, OpenCopy};

impl OpenCopy<'_> {
    /// Those that the store lacks, by their paths from the copy's parent. An empty one is a lock or a marker.
    pub(super) fn unsent_beside(&self) -> Vec<(String, Stamp)> {
        let mut unsent = Vec::new();
        let entries = self.folder.join("copy").read_dir().into_iter().flatten().flatten();
        for entry in entries.filter(|entry| entry.path() != self.path) {
            for (name, found) in Scan::of(&entry.path()).files {
                let name = format!("{}/{name}", entry.file_name().display()).trim_end_matches('/').to_owned();
                let is_sent = self.manifest.beside.get(&name).is_some_and(|sent| sent.matches(&found.stamp));
                unsent.extend((!is_sent && found.stamp.size > 0).then_some((name, found.stamp)));
            }
        }
        unsent
    }

    /// The parts of a model, which are named after it, go beside it. The rest is kept aside, so that it replaces nothing.
    /// Gives a complaint about any part of a checkpoint, since no later job would get that.
    pub(super) fn upload_beside(&mut self, has_its_name: bool) -> io::Result<Option<Diagnostic>> {
        let (stem, aside) = (self.path.file_stem().unwrap_or_default().display().to_string(), self.new_aside().1);
        let (parent, _) = self.mirror.url.trim_end_matches('/').rsplit_once('/').unwrap_or_default();
        let may_join = has_its_name && self.mirror.direction == Direction::Model && !parent.ends_with('/');
        let mut complaint = None;
        for (name, stamp) in self.unsent_beside() {
            let is_part = name.strip_prefix(&stem).is_some_and(|rest| rest.starts_with(['.', '-', '_']));
            let url = if is_part && may_join { parent } else { &aside };
            Root::new(url)?.file(&name).replace_if(&File::open(self.folder.join("copy").join(&name))?, &|_| true)?;
            println!("{name} was written beside {}, and went to {url}", self.mirror.shown());
            if is_part && self.mirror.direction == Direction::Checkpoints {
                let error =
                    format!("no job could resume from {name}, which is beside the checkpoint path, and went to {url}");
                complaint = Some(Diagnostic::new(error).hint("give a folder, and save in it"));
            }
            self.manifest.beside.insert(name, stamp);
            let _ = self.save();
        }
        Ok(complaint)
    }
}

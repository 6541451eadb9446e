//! The jobs that a sweep stands for, and the paths that keep their results apart.

use std::collections::BTreeSet;
use std::path::Path;

use crate::context::Context;
use crate::placeholders::{JOB_ID, fill};
use crate::spec::{JobSpec, Variables};
use crate::values::is_remote;

/// Leaves room below the usual limit of 255 bytes on a file's name.
const LONGEST_FOLDER_NAME: usize = 200;

fn are_distinct(template: &str, jobs: &[Variables]) -> bool {
    let filled = BTreeSet::from_iter(jobs.iter().map(|parameters| fill(template, parameters)));
    template.contains(&format!("%{JOB_ID}%")) || filled.len() == jobs.len()
}

impl JobSpec {
    /// The values for each job of the sweep.
    pub fn combinations(&self) -> Vec<Variables> {
        self.sweep.iter().fold(vec![Variables::new()], |earlier, (name, values)| {
            let with = |mut set: Variables, value: &String| {
                set.insert(name.clone(), value.clone());
                set
            };
            earlier.iter().flat_map(|set| values.iter().map(|value| with(set.clone(), value))).collect()
        })
    }

    /// What each of a sweep's jobs has as its own spec.
    pub fn of_each_job(&self) -> Self {
        Self { sweep: Default::default(), ..self.clone() }
    }

    /// Gives each job of a sweep a folder of its own in any output path that two of them would share.
    pub fn separate_outputs(&mut self, context: &Context) {
        let jobs = self.combinations();
        let separate = |path: &str| {
            if are_distinct(path, &jobs) {
                return path.to_owned();
            }
            let own = self.own_folder(path, &jobs);
            let here = Path::new(&context.folder).join(context.expand(path));
            let has_extension = here.extension().is_some() && !path.ends_with('/');
            let is_file =
                if is_remote(path) { has_extension } else { here.is_file() || (has_extension && !here.is_dir()) };
            match path.rsplit_once('/') {
                Some((folder, name)) if is_file && !folder.ends_with(":/") => format!("{folder}/{own}/{name}"),
                None if is_file => format!("{own}/{path}"),
                _ => format!("{}/{own}/", path.trim_end_matches('/')),
            }
        };
        let paths = [&self.checkpoint_path, &self.saved_model_path].map(|path| path.as_deref().map(separate));
        [self.checkpoint_path, self.saved_model_path] = paths;
    }

    /// Named by the job's values, so that a rerun finds its checkpoints; or by its id, where they make no good name.
    fn own_folder(&self, path: &str, jobs: &[Variables]) -> String {
        let absent = Vec::from_iter(self.sweep.keys().filter(|name| !path.contains(&format!("%{name}%"))));
        let name = Vec::from_iter(absent.iter().map(|name| format!("{name}=%{name}%"))).join(",");
        let is_plain = |value: &String| value.bytes().all(|it| it.is_ascii_alphanumeric() || b"+-._".contains(&it));
        let is_good = |job: &Variables| {
            let is_secret = crate::secrets::mask_variables(job) != *job;
            absent.iter().all(|name| is_plain(&job[*name]))
                && fill(&name, job).len() <= LONGEST_FOLDER_NAME
                && !is_secret
        };
        if jobs.iter().all(is_good) && are_distinct(&format!("{path}/{name}"), jobs) {
            name
        } else {
            format!("%{JOB_ID}%")
        }
    }

    /// The local folders that hold its outputs and whose names have placeholders. They are made before it starts.
    pub fn output_folders(&self) -> impl Iterator<Item = &str> {
        let outputs = [&self.checkpoint_path, &self.saved_model_path].into_iter().flatten();
        let folders = outputs.filter(|path| !is_remote(path)).filter_map(|path| Some(path.rsplit_once('/')?.0));
        folders.filter(|folder| folder.matches('%').count() >= 2)
    }
}

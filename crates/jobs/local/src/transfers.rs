//! Decides what is downloaded before a job's command, and uploaded beside and after it. The local planner and a
//! cluster's launcher differ only in where they keep the copies.

use std::path::PathBuf;

use stoker_model::values::Seconds;

use crate::actions::{self, Action};
use crate::files::TaskFiles;
use crate::launch::TaskConfig;
use crate::mirror::{Direction, Mirror, User};

const LONGEST_UPLOAD: Seconds = Seconds(3600.0);

/// A file of the spec's `localize`.
pub struct Localized {
    /// If it is remote.
    pub mirror: Option<Mirror>,
    /// The source and the target of a link to make.
    pub link: Option<(PathBuf, PathBuf)>,
}

/// The files that one attempt moves.
pub struct Transfers {
    /// The remote paths that are copied, by their keys in the spec.
    pub paths: Vec<(&'static str, Mirror)>,
    /// What has to be at a given path.
    pub localized: Vec<Localized>,
    /// The attempt, where other jobs may share its copies.
    pub user: Option<User>,
}

impl Transfers {
    fn outputs(&self) -> impl Iterator<Item = &Mirror> {
        self.paths.iter().map(|(_, mirror)| mirror).filter(|mirror| mirror.direction != Direction::Input)
    }

    /// What has to be done before the command starts.
    pub fn downloads(&self) -> Vec<Action> {
        let paths = self.paths.iter().map(|(_, mirror)| Action::Prepare(mirror.clone(), self.user.clone()));
        let localized = self.localized.iter().flat_map(|Localized { mirror, link }| {
            let link = link.clone().map(|(source, target)| Action::Link { source, target });
            mirror.clone().map(|mirror| Action::Prepare(mirror, None)).into_iter().chain(link)
        });
        paths.chain(localized).collect()
    }

    pub(crate) fn checkpoints(&self) -> Option<&Mirror> {
        self.outputs().find(|mirror| mirror.direction == Direction::Checkpoints)
    }

    /// Makes `config` the task that uploads checkpoints while `writers` run, if there are any to upload. When it is
    /// stopped, it may finish a file.
    pub fn uploader(&self, config: TaskConfig, writers: Vec<TaskFiles>) -> Option<TaskConfig> {
        let follow = [Action::Follow(self.checkpoints()?.clone(), writers)];
        Some(TaskConfig { grace: LONGEST_UPLOAD, is_shielded: true, ..config.internal(actions::COMMAND, &follow) })
    }

    /// What has to be done after the command has ended.
    pub fn uploads(&self, succeeded: bool) -> Vec<Action> {
        let outputs = Vec::from_iter(self.outputs().cloned());
        Vec::from_iter((!outputs.is_empty()).then(|| Action::Upload { outputs, user: self.user.clone(), succeeded }))
    }

    /// What has to be done in place of that, if the command never started.
    pub(crate) fn releases(&self) -> Vec<Action> {
        self.outputs().map(|mirror| Action::Release(mirror.clone(), self.user.clone())).collect()
    }
}

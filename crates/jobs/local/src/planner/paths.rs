//! Where a job's files are, and what has to be copied, linked or mounted for that.

use std::path::{Path, PathBuf};

use stoker_model::placeholders::fill;
use stoker_model::spec::Variables;
use stoker_model::store::digest;
use stoker_model::values::is_remote;

use super::Planner;
use crate::local::errands::Errand;
use crate::local::launch::Mount;
use crate::local::mirror::{Location, Mirror, Role, User};
use crate::local::snapshot;

/// Where a path of the spec leads.
enum Place {
    /// As it was typed, and from the root.
    Local(String, PathBuf),
    Copied(Box<Mirror>),
    /// A URL that the command opens itself.
    Remote(String),
}

impl Place {
    fn on_disk(&self) -> Option<PathBuf> {
        match self {
            Self::Local(_, path) => Some(path.clone()),
            Self::Copied(mirror) => Some(mirror.path()),
            Self::Remote(_) => None,
        }
    }
}

/// The folder that a container needs in order to write to a path. A name with an extension is taken for a file.
fn output_folder(typed: &str, path: PathBuf) -> PathBuf {
    let is_file = path.is_file() || (path.extension().is_some() && !typed.ends_with('/') && !path.is_dir());
    path.parent().filter(|parent| is_file && parent.parent().is_some()).map_or(path.clone(), Into::into)
}

impl Planner<'_> {
    fn place(&self, key: &str, path: &str) -> Place {
        let path = fill(path, &self.record.summary.placeholders());
        if !is_remote(&path) {
            let typed = self.context.expand(&path);
            let full = Path::new(&self.context.folder).join(&typed).components().collect();
            return Place::Local(typed, full);
        }
        if self.record.spec.keep_urls && key != "localize" {
            return Place::Remote(path);
        }
        Place::Copied(self.mirror(key, path).into())
    }

    fn mirror(&self, key: &str, url: String) -> Mirror {
        let (role, id) = (Role::of(key), self.record.summary.id);
        let name = digest(format!("{} {}", role != Role::Input, url.trim_end_matches('/')).as_bytes());
        let (folder, outputs) = (self.home.0.join("mirrors").join(&name), self.home.0.join("outputs"));
        let own_output = || {
            let in_use = Some(outputs.join(format!("{id}-{key}-{}", &name[..8])));
            Location { folder: self.home.job(id).join(key), in_use }
        };
        let (shared, own) = match role {
            Role::Checkpoints => (Some(Location { folder, in_use: Some(outputs.join(&name)) }), own_output()),
            Role::Model => (None, own_output()),
            // Its link stays in the job's folder, so it can lead to only one place.
            Role::Input if key == "localize" => (None, Location::fixed(folder)),
            Role::Input => {
                (Some(Location::fixed(folder.clone())), Location::fixed(folder.join("jobs").join(id.to_string())))
            }
        };
        Mirror { url, role, shared, own, node: None }
    }

    fn outputs(&self) -> impl Iterator<Item = Mirror> {
        self.places().filter_map(|(_, place)| match place {
            Place::Copied(mirror) if mirror.role != Role::Input => Some(*mirror),
            _ => None,
        })
    }

    pub(super) fn checkpoints(&self) -> Option<Mirror> {
        self.outputs().find(|mirror| mirror.role == Role::Checkpoints)
    }

    fn user(&self) -> Option<User> {
        Some(User { job: self.record.summary.id, tasks: self.task_files(|_| true) })
    }

    fn places(&self) -> impl Iterator<Item = (&'static str, Place)> {
        self.record.spec.paths().map(|(key, path)| (key, self.place(key, path)))
    }

    /// The source and target of each file to localize, and whether it may be written to.
    fn localized(&self) -> impl Iterator<Item = (Place, PathBuf, bool)> {
        let target = |target| PathBuf::from(fill(target, &self.record.summary.placeholders()));
        self.record
            .spec
            .localize
            .iter()
            .map(move |it| (self.place("localize", &it.source), target(&it.target), it.writable))
    }

    /// Where `input_path` is, once it has been fetched.
    pub(crate) fn input_on_disk(&self) -> Option<PathBuf> {
        self.place("input_path", self.record.spec.input_path.as_ref()?).on_disk()
    }

    /// What replaces each placeholder.
    pub(super) fn values(&self) -> Variables {
        let value = |place| match place {
            // The task of a snapshot runs in another folder.
            Place::Local(_, path) if self.record.spec.snapshot => path.display().to_string(),
            Place::Local(text, _) | Place::Remote(text) => text,
            Place::Copied(mirror) => mirror.path().display().to_string(),
        };
        self.record
            .summary
            .placeholders()
            .into_iter()
            .chain(self.places().map(|(key, it)| (key.into(), value(it))))
            .collect()
    }

    /// The original of a snapshot, and its copy.
    pub(super) fn snapshot_roots(&self) -> Option<(&Path, &Path)> {
        snapshot::roots(self.home, self.context.folder.as_ref(), self.record.folder.as_ref())
    }

    /// Containers of one job find each other by name on a network of their own.
    pub(super) fn network(&self) -> Option<String> {
        let spec = &self.record.spec;
        let tasks = spec.members().iter().filter(|member| member.is_ranked()).count();
        (self.has_image() && tasks > 1 && spec.serve.is_none()).then(|| self.docker_name())
    }

    fn is_in_folder(&self, path: &Path) -> bool {
        path.strip_prefix(&self.context.folder).is_ok_and(|rest| rest.iter().all(|part| part != ".."))
    }

    pub(super) fn mounts(&self) -> Vec<Mount> {
        let mut mounts = Vec::new();
        for mount in &self.record.spec.mounts {
            let target = Path::new(&self.record.folder).join(fill(&mount.target, &self.record.summary.placeholders()));
            mounts.extend(self.place("mounts", &mount.source).on_disk().map(|source| Mount {
                source,
                target,
                writable: mount.writable,
            }));
        }
        // What a snapshot did not copy is linked to the original.
        let folders =
            self.snapshot_roots().map_or(vec![Path::new(&self.record.folder)], |(original, copy)| vec![original, copy]);
        mounts.extend(
            folders.into_iter().filter(|folder| folder.parent().is_some()).map(|folder| Mount::in_place(folder, true)),
        );
        for (key, place) in self.places() {
            let path = match place {
                // The copy of a model may have files of weights beside it.
                Place::Local(_, mut path) if path.starts_with(self.home.job(self.record.summary.id)) => {
                    path.pop();
                    path
                }
                Place::Local(_, path) if self.is_in_folder(&path) => continue,
                Place::Local(_, path) if key == "input_path" => path,
                Place::Local(typed, path) => output_folder(&typed, path),
                Place::Copied(mirror) => mirror.mount(),
                Place::Remote(_) => continue,
            };
            mounts.push(Mount::in_place(path, key != "input_path"));
        }
        for (place, target, writable) in self.localized() {
            // A relative target is a link to the source.
            let mount = |source: PathBuf| Mount {
                target: if target.is_absolute() { target } else { source.clone() },
                source,
                writable,
            };
            mounts.extend(place.on_disk().map(mount));
        }
        mounts
    }

    pub(super) fn preparations(&self) -> Vec<Errand> {
        let images: std::collections::BTreeSet<_> =
            self.record.spec.full_roles().into_iter().filter_map(|it| it.1.image).collect();
        let fetch = |image: String| Errand::FetchImage {
            docker: self.docker(),
            image: fill(&image, &self.record.summary.placeholders()),
        };
        let mut errands: Vec<_> = images.into_iter().map(fetch).collect();
        let has_containers = !errands.is_empty();
        errands.extend(self.network().map(|name| Errand::CreateNetwork { docker: self.docker(), name }));
        let folders = self.record.spec.output_folders().filter_map(|path| self.place("", path).on_disk());
        errands.extend(folders.map(Errand::CreateFolder));
        errands.extend(self.places().filter_map(|(key, place)| match place {
            Place::Copied(mirror) => Some(Errand::Prepare(*mirror, self.user())),
            Place::Local(typed, path) if has_containers && key != "input_path" && !self.is_in_folder(&path) => {
                Some(Errand::CreateFolder(output_folder(&typed, path)))
            }
            _ => None,
        }));
        for (place, target, _) in self.localized() {
            let source = place.on_disk().filter(|_| target.is_relative());
            if let Place::Copied(mirror) = place {
                errands.push(Errand::Prepare(*mirror, None));
            }
            errands.extend(
                source.map(|source| Errand::Link { source, target: Path::new(&self.record.folder).join(target) }),
            );
        }
        errands
    }

    pub(super) fn conclusions(&self, succeeded: bool) -> Vec<Errand> {
        let network = self.network().map(|name| Errand::RemoveNetwork { docker: self.docker(), name });
        let prepared = self.record.tasks().first().filter(|task| task.duty == stoker_model::status::Duty::Prepare);
        let has_run = succeeded || prepared.and_then(|task| task.outcome.as_ref()).is_some_and(|it| it.is_success());
        let mut errands = Vec::from_iter(network);
        if !has_run {
            errands.extend(self.outputs().map(|mirror| Errand::Release(mirror, self.user())));
        } else if self.outputs().next().is_some() {
            errands.push(Errand::Upload { outputs: self.outputs().collect(), user: self.user(), succeeded });
        }
        errands
    }
}

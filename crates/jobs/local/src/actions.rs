//! What is done before, beside and after a job's own tasks. Errands run as tasks too, so they have logs and can be cancelled.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::docker;
use super::files::TaskFiles;
use super::mirror::{self, Mirror, User};

#[derive(Serialize, Deserialize)]
pub(crate) enum Errand {
    FetchImage {
        docker: PathBuf,
        image: String,
    },
    CreateNetwork {
        docker: PathBuf,
        name: String,
    },
    RemoveNetwork {
        docker: PathBuf,
        name: String,
    },
    CreateFolder(PathBuf),
    /// Downloads a remote path, or makes room for one that is only written.
    Prepare(Mirror, Option<User>),
    /// Uploads checkpoints while these tasks run.
    Follow(Mirror, Vec<TaskFiles>),
    Upload {
        outputs: Vec<Mirror>,
        user: Option<User>,
        succeeded: bool,
    },
    /// For an output that no task has had.
    Release(Mirror, Option<User>),
    Link {
        source: PathBuf,
        target: PathBuf,
    },
}

/// Does the errands that standard input lists.
pub fn run() -> io::Result<()> {
    let errands: Vec<Errand> = serde_json::from_reader(io::stdin().lock())?;
    // A job waits the whole time even for a store that has not answered yet.
    let (name, default) = stoker_storage::RETRY_SECONDS;
    let given = std::env::vars_os().filter_map(|(name, it)| Some((name.into_string().ok()?, it.into_string().ok()?)));
    let given = given.filter(|(_, value)| !value.is_empty());
    stoker_storage::use_variables([(name.into(), default.to_string())].into_iter().chain(given).collect());
    for errand in errands {
        match errand {
            Errand::FetchImage { docker, image } => drop(docker::fetch_image(&docker, &image, Stdio::inherit())?),
            Errand::CreateNetwork { docker, name } => docker::create_network(&docker, &name)?,
            Errand::RemoveNetwork { docker, name } => docker::remove_network(&docker, &name),
            Errand::CreateFolder(path) if path.exists() => {}
            Errand::CreateFolder(path) => fs::create_dir_all(&path).map_err(|error| about(&path, &error))?,
            Errand::Prepare(mirror, user) => mirror.prepare(user.as_ref())?,
            Errand::Follow(mirror, tasks) => mirror.follow(&tasks)?,
            Errand::Upload { outputs, user, succeeded } => mirror::finish(&outputs, user.as_ref(), succeeded)?,
            Errand::Release(mirror, user) => mirror.release(user.as_ref()),
            Errand::Link { source, target } => link(&source, &target)?,
        }
    }
    Ok(())
}

fn about(path: &Path, error: &io::Error) -> io::Error {
    io::Error::other(format!("{}: {error}", path.display()))
}

fn link(source: &Path, target: &Path) -> io::Result<()> {
    let real = source.canonicalize().map_err(|error| about(source, &error))?;
    fs::create_dir_all(target.parent().unwrap_or(target)).map_err(|error| about(target, &error))?;
    match std::os::unix::fs::symlink(source, target) {
        Err(_) if target.canonicalize().is_ok_and(|found| found == real) => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Err(io::Error::other(format!(
            "{} is something else already; remove it, or choose another target",
            target.display()
        ))),
        result => result.map_err(|error| about(target, &error)),
    }
}

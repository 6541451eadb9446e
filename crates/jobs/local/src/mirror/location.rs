//! Which folder holds a job's copy.
//!
//! An output's folder is in `outputs` from the start of a job until all that it holds has been uploaded, and a link
//! stands in its usual place. So the folders that a user may delete never hold the only copy of a file.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Mirror, about, lock};
use crate::files::{Progress, TaskFiles};

/// Has a file for each job that may be using the copy.
const USERS: &str = "users-1";

/// The folder of a copy.
#[derive(Clone, Serialize, Deserialize)]
pub struct Location {
    /// What commands are given. It stays the same from job to job, since checkpoints may hold full paths.
    pub folder: PathBuf,
    /// Where that is while it may hold files that the store lacks.
    pub in_use: Option<PathBuf>,
}

/// An attempt, which uses a copy until all its tasks have ended.
#[derive(Clone, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct User {
    pub job: u64,
    pub tasks: Vec<TaskFiles>,
}

impl User {
    pub(super) fn is_running(&self) -> bool {
        self.tasks.iter().any(|task| task.folder().exists() && !matches!(task.progress(), Ok(Progress::Ended(_))))
    }

    pub(super) fn register(&self, folder: &Path) -> io::Result<()> {
        fs::create_dir_all(folder.join(USERS))?;
        fs::write(folder.join("partial-user"), serde_json::to_vec(self)?)?;
        fs::rename(folder.join("partial-user"), folder.join(USERS).join(self.job.to_string()))
    }
}

/// Whether a job other than `job` is using the copy in `folder`. It forgets those that have ended.
pub(super) fn is_busy(folder: &Path, job: Option<u64>) -> bool {
    let is_other = |path: PathBuf| {
        let user = fs::read(&path).ok().and_then(|it| serde_json::from_slice::<User>(&it).ok());
        let user = user.filter(User::is_running);
        if user.is_none() {
            let _ = fs::remove_file(path);
        }
        user.is_some_and(|user| Some(user.job) != job)
    };
    fs::read_dir(folder.join(USERS)).into_iter().flatten().flatten().map(|entry| entry.path()).any(is_other)
}

/// Whether a job other than `job` is noted as a user of the copy in `folder`, and passes `test`.
pub(super) fn has_other_user(folder: &Path, job: u64, test: impl Fn(&User) -> bool) -> bool {
    let notes = fs::read_dir(folder.join(USERS)).into_iter().flatten().flatten();
    let mut users = notes.filter_map(|entry| serde_json::from_slice::<User>(&fs::read(entry.path()).ok()?).ok());
    users.any(|user| user.job != job && test(&user))
}

impl Location {
    /// One that never moves.
    pub fn fixed(folder: PathBuf) -> Self {
        Self { folder, in_use: None }
    }

    pub(super) fn exists(&self) -> bool {
        self.real().exists()
    }

    pub(super) fn real(&self) -> &Path {
        self.in_use.as_deref().filter(|folder| folder.exists()).unwrap_or(&self.folder)
    }

    /// Jobs take turns to move folders.
    fn lock_outputs(&self) -> io::Result<Option<fs::File>> {
        self.in_use.as_deref().and_then(Path::parent).map(lock).transpose()
    }

    fn take_out(&self) -> io::Result<()> {
        let Some(in_use) = &self.in_use else { return Ok(()) };
        match self.folder.symlink_metadata() {
            Ok(found) if found.is_dir() => match fs::rename(&self.folder, in_use) {
                // The user has put it on another disk.
                Err(error) if error.kind() == ErrorKind::CrossesDevices => return Ok(()),
                Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => {
                    let (one, other) = (self.folder.display(), in_use.display());
                    return Err(io::Error::other(format!("{one} and {other} are copies of one URL; move one away")));
                }
                result => result?,
            },
            Ok(_) if self.folder.read_link().is_ok_and(|target| target == *in_use && target.exists()) => return Ok(()),
            Ok(_) => fs::remove_file(&self.folder)?,
            Err(_) => {}
        }
        fs::create_dir_all(in_use)?;
        fs::create_dir_all(self.folder.parent().unwrap_or(&self.folder))?;
        std::os::unix::fs::symlink(in_use, &self.folder)
    }

    /// Whether it is among the outputs, and no job but `job` is using it.
    pub(super) fn is_out(&self, job: Option<u64>) -> bool {
        self.in_use.as_ref().is_some_and(|folder| folder.exists() && !is_busy(folder, job))
    }

    /// For a copy of which the store has every file.
    pub(super) fn put_back(&self, job: Option<u64>) -> io::Result<()> {
        let _turn = self.lock_outputs()?;
        let Some(in_use) = self.in_use.as_ref().filter(|_| self.is_out(job)) else { return Ok(()) };
        let _ = fs::remove_dir_all(in_use.join(USERS));
        let _ = fs::remove_file(&self.folder);
        fs::rename(in_use, &self.folder).or_else(|_| fs::remove_dir_all(in_use))
    }
}

impl Mirror {
    /// Gives a job a folder to write in: the shared one, unless another job is writing there.
    pub(super) fn claim(&self, user: Option<&User>) -> io::Result<()> {
        let (_turn, usual) = (self.own.lock_outputs()?, self.location());
        let location = if is_busy(usual.real(), user.map(|user| user.job)) { &self.own } else { usual };
        location.take_out().map_err(|error| about(&location.folder, error))?;
        user.map_or(Ok(()), |user| user.register(location.real()))
    }

    /// Puts the folder that a job wrote in among the outputs, if it is not there.
    pub(super) fn reclaim(&self) -> io::Result<()> {
        let (_turn, location) = (self.own.lock_outputs()?, self.location());
        location.take_out().map_err(|error| about(&location.folder, error))
    }
}

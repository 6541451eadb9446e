//! Finds the agent, and sets up a command's environment so that Python loads it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{SystemTime, UNIX_EPOCH};
use std::{env, fs, io};

use serde::Serialize;
use stoker_diagnostic::Diagnostic;
use tempfile::TempDir;

use crate::channel::{Channel, VERSION};
use crate::environment;

/// Names the run's folder, which holds the settings, the channel and the budget.
pub const RUN_VARIABLE: &str = "STOKER_RUN";
/// Holds the arguments of a `stoker.attach()` for the processes below it.
const ATTACH_VARIABLE: &str = "STOKER_ATTACHED";
/// The agent makes this file in the run's folder when a result differs under `--verify`. A message could be lost.
const FAILED_FILE: &str = "verify-failed";
/// The folder with nothing in it but `sitecustomize`, from a `site-packages`.
const BOOT_FOLDER: &str = "stoker/_agent/boot";

/// What the agent is asked to do.
#[derive(Debug, Serialize)]
pub struct Settings {
    /// Holds decoded pixels and the results of self-checks.
    pub cache_folder: Option<PathBuf>,
    /// In bytes; 0 turns the cache of pixels off.
    pub cache_limit: u64,
    /// How many images of each loader are also computed the stock way.
    pub verify: u64,
    /// Leave AVX2 unused.
    pub portable: bool,
    /// In milliseconds since 1970.
    pub started: u64,
}

impl Settings {
    /// The agent's settings, and a note if the cache is off without being asked to be.
    pub fn new(cache: Option<u64>, verify: u64) -> (Self, Option<String>) {
        // The settings are JSON, which can only hold Unicode.
        let cache_folder = stoker_host::cache_folder().filter(|folder| folder.to_str().is_some());
        let limit = match (cache, &cache_folder) {
            (Some(0), _) => Ok(0),
            (_, None) => Err(Diagnostic::new("it has no folder").hint("set STOKER_HOME")),
            (Some(limit), _) => Ok(limit),
            (None, Some(folder)) => stoker_host::default_cache_limit(folder),
        };
        let note = limit.as_ref().err().map(|reason| format!("the cache is off: {}", reason.one_line()));
        let started = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
        let portable = environment::portable();
        (Self { cache_folder, cache_limit: limit.unwrap_or(0), verify, portable, started }, note)
    }
}

/// The agent's folder in the package that was installed with this binary.
pub fn find() -> Result<PathBuf, Diagnostic> {
    let binary = env::current_exe().unwrap_or_default();
    let prefix = binary.ancestors().nth(2).unwrap_or(Path::new("/"));
    let pythons = ["lib", "lib64"].into_iter().flat_map(|lib| fs::read_dir(prefix.join(lib))).flatten().flatten();
    let sites = pythons
        .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"python"))
        .flat_map(|python| ["site-packages", "dist-packages"].map(|site| python.path().join(site)));
    // `pip install --target` puts the package beside `bin`. A prefix that several Pythons share, as `~/.local` is,
    // has one binary, and it came with the latest install.
    let folders = sites.chain([prefix.to_owned()]).map(|site| site.join(BOOT_FOLDER));
    let installed =
        folders.filter_map(|folder| Some((folder.join("sitecustomize.py").metadata().ok()?.modified().ok()?, folder)));
    let missing = || Diagnostic::unavailable(format!("found no stoker package beside {}", binary.display()));
    installed.max().map(|(_, folder)| folder).ok_or_else(missing)
}

/// The `stoker` package that was installed with this binary.
pub fn package() -> Result<PathBuf, Diagnostic> {
    find().map(|boot| boot.ancestors().nth(2).unwrap_or(&boot).to_owned())
}

/// A run's private folder. The agent works for as long as it exists.
pub struct Attachment {
    folder: TempDir,
    python_path: OsString,
}

impl Attachment {
    /// Makes the folder, and opens the channel in it. It also deletes what has expired in the cache.
    pub fn new(settings: &Settings) -> Result<(Self, Channel), Diagnostic> {
        settings.cache_folder.as_deref().inspect(|folder| stoker_host::expire_cache(folder));
        let boot = find()?;
        let mut python_path = env::join_paths([&boot]).map_err(|_| {
            Diagnostic::unavailable(format!("the agent's folder has a colon in its path: {}", boot.display()))
        })?;
        // An empty entry would add the current folder.
        if let Some(inherited) = env::var_os("PYTHONPATH").filter(|path| !path.is_empty()) {
            python_path.push(":");
            python_path.push(inherited);
        }
        // A socket's path is limited to about 100 bytes, which a job's own temporary folder can exceed.
        let (folder, channel) =
            prepare(&env::temp_dir(), settings)
                .or_else(|_| prepare(Path::new("/tmp"), settings))
                .map_err(|error| Diagnostic::unavailable("could not make a temporary folder").source(error))?;
        Ok((Self { folder, python_path }, channel))
    }

    /// The run's folder.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Makes the Python processes that `command` starts load the agent.
    pub fn apply(&self, command: &mut Command) {
        command.env("PYTHONPATH", &self.python_path).env(RUN_VARIABLE, self.folder.path()).env_remove(ATTACH_VARIABLE);
    }

    /// Whether a native result differed from stock under `--verify`.
    pub fn has_failed_verification(&self) -> bool {
        self.folder().join(FAILED_FILE).exists()
    }
}

fn prepare(parent: &Path, settings: &Settings) -> io::Result<(TempDir, Channel)> {
    use std::os::unix::fs::PermissionsExt;
    let private = fs::Permissions::from_mode(0o700);
    let folder = tempfile::Builder::new().prefix("stoker-").permissions(private).tempdir_in(parent)?;
    let mut document = serde_json::to_value(settings)?;
    document["version"] = VERSION.into();
    fs::write(folder.path().join("settings.json"), document.to_string())?;
    let channel = Channel::bind(&folder.path().join("channel"))?;
    Ok((folder, channel))
}

//! Slurm: a batch job with a step for each kind of role. Logs and exit codes are files in a shared folder, since many sites
//! keep no accounts.

mod batch;
mod commands;
mod reading;
mod steps;

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use stoker_diagnostic::Diagnostic;
use stoker_model::context::Context;
use stoker_model::observation::Observation;
use stoker_model::roles::TENSORBOARD;
use stoker_model::spec::{JobSpec, Variables};

use self::commands::{Commands, Row};
use super::bundle::Bundle;
use super::{Cluster, Job, Preview, script};

const STORE_VARIABLE: &str = "STOKER_SLURM_STORE";

pub struct Slurm(Commands);

fn store(job: &Job) -> &Path {
    job.spec().store.as_deref().unwrap_or_default().as_ref()
}

/// Of a job, or of its whole sweep.
fn batch_folder(job: &Job) -> PathBuf {
    store(job).join(job.name())
}

fn folder(job: &Job) -> PathBuf {
    batch_folder(job).join(job.record.summary.id.to_string())
}

fn array_index(job: &Job) -> Option<u64> {
    job.record.summary.sweep.map(|sweep| job.record.summary.id - sweep - 1)
}

fn default_store(context: &Context) -> String {
    let under = |name, rest| context.variable(name).filter(|it| !it.is_empty()).map(|folder| format!("{folder}{rest}"));
    let own = under(STORE_VARIABLE, "").or_else(|| under("STOKER_HOME", "/slurm"));
    let shared = || under("XDG_DATA_HOME", "/stoker/slurm").or_else(|| under("HOME", "/.local/share/stoker/slurm"));
    own.or_else(shared).unwrap_or(".stoker".into())
}

fn about(path: &Path) -> impl Fn(io::Error) -> Diagnostic {
    move |error| Diagnostic::unavailable(format!("{}: {error}", path.display()))
}

fn make_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Appears whole or not at all.
fn install(bundle: &Bundle, store: &Path) -> io::Result<()> {
    let target = store.join(bundle.name());
    if target.exists() {
        return Ok(());
    }
    let partial = tempfile::TempDir::with_prefix_in(".partial-", store)?;
    bundle.install(partial.path())?;
    fs::rename(partial.path(), &target).or_else(|error| if target.exists() { Ok(()) } else { Err(error) })
}

impl Cluster for Slurm {
    const ABILITIES: &[&str] = &["account", "max_parallel", "mounts", "pass_env", "queue", "store"];
    const SELECTORS: &[&str] = &["SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SBATCH_CLUSTERS"];
    const PERIOD: (f64, f64) = (2.0, 30.0);
    const HAS_ARRAYS: bool = true;
    type Row = Row;

    fn settle(spec: &mut JobSpec, context: &Context, _: bool) -> Result<(), Diagnostic> {
        let given = spec.store.take().unwrap_or_else(|| default_store(context));
        if stoker_model::values::is_remote(&given) {
            return Err(Diagnostic::at("store", "on Slurm the store is a folder that the nodes share"));
        }
        let store = Path::new(&context.folder)
            .join(context.expand(&given))
            .components()
            .collect::<PathBuf>()
            .display()
            .to_string();
        if store.contains(|it: char| it.is_control() || "\"'\\%#".contains(it)) {
            return Err(Diagnostic::at("store", format!("Slurm would misread the path {store:?}"))
                .hint("choose a shared folder with no quote, backslash, % or # in its path"));
        }
        if spec.full_roles()[0].1.image.is_some() {
            let lasts = |path: &str| {
                let path = Path::new(&context.folder).join(context.expand(path));
                let is_within = |folder: &Path| path.starts_with(folder) && path.iter().all(|part| part != "..");
                let targets = spec.mounts.iter().filter(|it| it.writable).map(|it| context.expand(&it.target));
                targets.chain([String::new()]).any(|it| is_within(&Path::new(&context.folder).join(it)))
            };
            script::check_outputs(spec, lasts, "give a URL, or a path within the job's folder or one of `mounts`")?;
        }
        spec.store = Some(store);
        if !spec.sweep.is_empty() && steps::of(spec).len() > 1 {
            return Err(Diagnostic::at(
                "sweep",
                "Slurm can't sweep a job whose roles differ in their needs, or include servers: an array can't be heterogeneous",
            ));
        }
        if spec
            .roles
            .get(TENSORBOARD)
            .is_some_and(|role| role.cpus.is_some() || role.memory.is_some() || role.gpus.is_some())
        {
            return Err(Diagnostic::at(
                "roles.tensorboard",
                "on Slurm, TensorBoard shares the chief's cores and memory",
            ));
        }
        Ok(())
    }

    fn preview(jobs: &[&Job]) -> Result<Preview, Diagnostic> {
        Ok(Preview { text: batch::script(jobs, Bundle::find().ok().as_ref())?, files: Vec::new() })
    }

    fn connect(_: &JobSpec, context: &Arc<Context>) -> Result<Self, Diagnostic> {
        Commands::new(context).map(Self)
    }

    fn probe(&self) -> Result<(), Diagnostic> {
        self.0.queue(Some("stoker-probe")).map(drop)
    }

    fn send(&self, jobs: &[&Job]) -> Result<Variables, Diagnostic> {
        let (job, bundle, folder) = (jobs[0], Bundle::find().ok(), batch_folder(jobs[0]));
        let prepare =
            || make_folder(&folder).and_then(|()| bundle.iter().try_for_each(|bundle| install(bundle, store(job))));
        prepare()
            .map_err(|error| Diagnostic::new(format!("can't write to the store {}: {error}", store(job).display())))?;

        // `sbatch` inherits the lock with its input, so one that has outlived a daemon is waited for.
        let local = job.home.job(job.record.summary.sweep.unwrap_or(job.record.summary.id));
        let (text, path) = (batch::script(jobs, bundle.as_ref())?, local.join("batch.sh"));
        let open = || {
            fs::create_dir_all(&local)?;
            let was_tried = path.exists();
            let mut script = File::options().read(true).write(true).create(true).truncate(false).open(&path)?;
            script.lock().and_then(|()| script.set_len(0)).and_then(|()| script.write_all(text.as_bytes()))?;
            script.sync_all().and_then(|()| File::open(&local)?.sync_all())?;
            script.rewind().map(|()| (script, was_tried))
        };
        let (script, was_tried) = open().map_err(about(&path))?;
        // Slurm forgets a job soon after its end, so the folder is looked at last.
        let has_run = || fs::read_dir(&folder).is_ok_and(|mut entries| entries.next().is_some());
        if !(was_tried && (!self.0.queue(Some(job.name()))?.is_empty() || has_run())) {
            self.0.submit(&job.context, script, &batch::flags(jobs).concat())?;
        }
        Ok(Variables::new())
    }

    fn survey(&self, _: &[&Job]) -> Result<HashMap<String, Row>, Diagnostic> {
        self.0.queue(None)
    }

    fn key(job: &Job) -> String {
        commands::key(job.name(), array_index(job))
    }

    fn examine(&self, job: &Job, row: Option<&Row>) -> Result<Observation, Diagnostic> {
        reading::observation(job, row).map_err(about(&folder(job)))
    }

    fn copy_log(&self, job: &Job, _: Option<&Row>, attempt: u32, task: &str) -> Result<(), Diagnostic> {
        let version = job.record.cluster_state.as_ref().map_or(0, |cluster_state| cluster_state.version);
        let path = folder(job).join(format!("{attempt}.{}.log", steps::log_of(job.spec(), version, task)));
        let mut file = match File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            file => file.map_err(about(&path))?,
        };
        job.extend_log((attempt, task), |mark, log| {
            let (mut offset, end) = (mark.parse().unwrap_or(0), file.metadata().map_err(about(&path))?.len());
            while offset < end {
                offset += log.skip_ahead(end - offset);
                let mut piece = Vec::new();
                let read =
                    file.seek(SeekFrom::Start(offset)).and_then(|_| (&file).take(1 << 20).read_to_end(&mut piece));
                offset = if read.map_err(about(&path))? == 0 { end } else { offset + piece.len() as u64 };
                log.write(&piece);
                *mark = offset.to_string();
            }
            Ok(())
        })
    }

    /// Plain `scancel` would allow the site's `KillWait`, and not the job's grace.
    fn stop(&self, job: &Job, row: Option<&Row>) -> Result<(), Diagnostic> {
        let path = folder(job).join("cancelled");
        make_folder(&folder(job)).and_then(|()| fs::write(&path, "")).map_err(about(&path))?;
        row.map_or(Ok(()), |row| self.0.cancel(row, Some(job.spec().signal())))
    }

    fn remove(&self, _: &Job, row: Option<&Row>) -> Result<(), Diagnostic> {
        row.filter(|row| !row.has_ended()).map_or(Ok(()), |row| self.0.cancel(row, None))
    }
}

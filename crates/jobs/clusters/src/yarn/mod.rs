//! YARN: a service with a component for each role. Its API gives no logs, so tasks write theirs to a store on HDFS.

mod api;
mod service;

use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;
use stoker_diagnostic::Diagnostic;
use stoker_model::cluster_state::Ending;
use stoker_model::context::Context;
use stoker_model::observation::{Observation, ObservedTask, Stage};
use stoker_model::roles::TENSORBOARD;
use stoker_model::spec::{JobSpec, Variables};
use stoker_model::status::{Outcome, Replica, ReplicaState};

use self::api::{Api, Application};
use self::service::{OWN_FILES, Service, bundle_url, folder, home};
use super::bundle::Bundle;
use super::launcher::{CANCELLED, entries};
use super::{Cluster, Job, Preview, abridged, script};

const URL_VARIABLE: &str = "STOKER_YARN_CLUSTER";
const STORE_VARIABLE: &str = "STOKER_YARN_STORE";
const LARGEST_PIECE: u64 = 64 << 20;
const LARGEST_OUTCOME: u64 = 1 << 20;

pub struct Yarn(Api);

fn user(context: &Context) -> Option<&str> {
    ["HADOOP_USER_NAME", "USER"].into_iter().find_map(|name| context.variable(name).filter(|user| !user.is_empty()))
}

fn store_fault(error: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::unavailable(format!("can't use the store: {}", abridged(&error.to_string())))
}

fn put(url: &str, write: impl FnOnce(&mut std::fs::File) -> std::io::Result<()>) -> Result<(), Diagnostic> {
    let mut file = tempfile::NamedTempFile::new().map_err(Diagnostic::unavailable)?;
    write(file.as_file_mut()).map_err(Diagnostic::unavailable)?;
    stoker_storage::upload(file.path(), url).map_err(|error| Diagnostic::new(store_fault(error).to_string()))
}

fn upload_tree(source: &Path, url: &str) -> Result<(), Diagnostic> {
    let files = stoker_storage::tree(&source.to_string_lossy()).map_err(|error| Diagnostic::new(error.to_string()))?;
    for (name, ..) in files {
        let (source, url) =
            if name.is_empty() { (source.into(), url.into()) } else { (source.join(&name), format!("{url}/{name}")) };
        stoker_storage::upload(&source, &url).map_err(|error| Diagnostic::new(store_fault(error).to_string()))?;
    }
    Ok(())
}

fn ending(job: &Job, application: Option<&Application>, has_chief_ended: bool) -> Ending {
    let Some(Application { id, state, final_status, diagnostics, .. }) = application else {
        return match has_chief_ended {
            true => Ending::Finished(Outcome::lost("it left no exit code, and YARN no longer has the job")),
            false => Ending::Removed("YARN no longer has it, and it left no exit code".into()),
        };
    };
    let said = if diagnostics.is_empty() { String::new() } else { format!(" ({})", abridged(diagnostics)) };
    match final_status.as_str() {
        "SUCCEEDED" => Ending::Finished(Outcome::exited(0)),
        "KILLED" if diagnostics.contains("lifetime") => Ending::Finished(Outcome::timed_out(job.spec().time_limit)),
        status if status == "FAILED" || state == "FAILED" => Ending::Finished(Outcome::lost(format!(
            "YARN failed it{said}; `yarn logs -applicationId {id}` may say more"
        ))),
        _ => Ending::Removed("someone else stopped it in YARN".into()),
    }
}

/// Those of a service's definition, as YARN gives it back.
fn replicas(definition: &Value) -> Vec<Replica> {
    let replica = |container: &Value| {
        let index = container["component_instance_name"].as_str()?.rsplit('-').next()?.parse::<u32>().ok()?;
        let state = if container["state"] == "READY" { ReplicaState::Ready } else { ReplicaState::Starting };
        Some(Replica { name: format!("replica-{index}"), revision: 1, state, cause: None })
    };
    definition["components"][0]["containers"].as_array().into_iter().flatten().filter_map(replica).collect()
}

/// YARN no longer lists its containers, but they have left their records.
fn ended_service(ending: Ending, runs: &[ObservedTask]) -> Observation {
    let replica = |run: &ObservedTask| {
        let (name, cause) =
            (run.task.replacen("worker", "replica", 1), run.outcome.as_ref().map(|it| it.cause.clone()));
        (name.clone(), Replica { name, revision: 1, state: ReplicaState::Ended, cause })
    };
    let replicas = BTreeMap::from_iter(runs.iter().map(replica)).into_values().collect();
    let ending = match (ending, runs.iter().rev().find_map(|run| run.outcome.clone().filter(|it| !it.is_success()))) {
        (Ending::Finished(_), Some(failure)) => Ending::Finished(failure),
        (ending, _) => ending,
    };
    Observation { replicas, ..Observation::new(Stage::Over(ending), Vec::new()) }
}

impl Cluster for Yarn {
    const ABILITIES: &[&str] = &["cluster", "localize", "mounts", "queue", "serve", "store"];
    const SELECTORS: &[&str] = &["HADOOP_USER_NAME", "USER"];
    const PERIOD: (f64, f64) = (1.0, 15.0);
    type Row = Application;

    fn settle(spec: &mut JobSpec, context: &Context, is_dry: bool) -> Result<(), Diagnostic> {
        let default = |name| context.variable(name).filter(|it| !it.is_empty()).map(String::from);
        let trimmed = |url: String| url.trim_end_matches('/').to_owned();
        spec.cluster = spec.cluster.take().or_else(|| default(URL_VARIABLE)).map(trimmed);
        let example = || is_dry.then(|| format!("hdfs://NAMENODE/user/{}/.stoker", user(context).unwrap_or("USER")));
        spec.store = spec.store.take().or_else(|| default(STORE_VARIABLE)).or_else(example).map(trimmed);
        let has_scheme = |url: &Option<String>, schemes: &[&str]| {
            url.as_ref().and_then(|it| it.split_once("://")).is_some_and(|it| schemes.contains(&it.0))
        };
        if !(has_scheme(&spec.cluster, &["http", "https"]) || (is_dry && spec.cluster.is_none())) {
            return Err(Diagnostic::at("cluster", "YARN needs the URL of its resource manager")
                .hint(format!("give one such as http://HOST:8088, or set {URL_VARIABLE}")));
        }
        let is_safe = |url: &String| url.bytes().all(|it| it.is_ascii_alphanumeric() || b"/:._-=@[]".contains(&it));
        if !has_scheme(&spec.store, &["hdfs", "webhdfs", "swebhdfs"]) || !spec.store.iter().all(is_safe) {
            return Err(Diagnostic::at(
                "store",
                "YARN needs a folder on HDFS, with a plain name, for scripts, logs and exit codes",
            )
            .hint(format!("give one such as hdfs://HOST/user/NAME/.stoker, or set {STORE_VARIABLE}")));
        }
        if !is_dry && user(context).is_none() {
            return Err(Diagnostic::new("YARN needs a user's name").hint("set HADOOP_USER_NAME"));
        }
        let is_mountable = |path: &String| path.starts_with('/') && !path.contains([',', ':', '$', '"', '`', '\\']);
        if !spec.mounts.iter().all(|it| is_mountable(&it.source) && is_mountable(&it.target)) {
            return Err(Diagnostic::at(
                "mounts",
                "on YARN a mount has two full paths, with no comma, colon, quote or $",
            ));
        }
        match spec.full_roles()[0].1.image {
            Some(_) => {
                let is_mounted = |path: &str| script::is_mounted(spec, path.as_ref());
                script::check_outputs(spec, is_mounted, "give a URL, or a full path within one of `mounts`")?;
            }
            None => script::check_outputs(
                spec,
                |it| it.starts_with('/'),
                "give a URL, or a full path that the nodes share",
            )?,
        }
        let is_taken =
            |target: &str| OWN_FILES.iter().any(|it| Path::new(".").join(target).starts_with(format!("./{it}")));
        if let Some(taken) = spec.localize.iter().find(|it| is_taken(&it.target)) {
            return Err(Diagnostic::at(
                "localize",
                format!("on YARN, Stoker's own files have the name {}", taken.target),
            ));
        }
        let mut local = spec
            .localize
            .iter()
            .map(|it| &it.source)
            .filter(|it| !stoker_model::values::is_remote(it) && !it.contains('%'));
        match local.find(|source| !Path::new(&context.folder).join(context.expand(source)).exists()) {
            Some(source) => Err(Diagnostic::at("localize", format!("{source}: there is no such file or folder"))),
            None => Ok(()),
        }
    }

    fn preview(jobs: &[&Job]) -> Result<Preview, Diagnostic> {
        let (bundle, mut preview) = (Bundle::find().ok(), Preview { text: String::new(), files: Vec::new() });
        for job in jobs {
            let service = Service::of(job, bundle.as_ref())?;
            preview.text += &format!("{:#}\n", service.definition);
            preview.files.extend(service.scripts);
        }
        Ok(preview)
    }

    fn connect(spec: &JobSpec, context: &Arc<Context>) -> Result<Self, Diagnostic> {
        Ok(Self(Api::new(spec.cluster.clone().unwrap_or_default(), user(context).unwrap_or_default())))
    }

    fn probe(&self) -> Result<(), Diagnostic> {
        self.0.probe()
    }

    fn send(&self, jobs: &[&Job]) -> Result<Variables, Diagnostic> {
        let (job, bundle) = (jobs[0], Bundle::find().ok());
        let service = Service::of(job, bundle.as_ref())?;
        // An earlier try may have got through, and a failed upload must not pass for a refusal of that job.
        if self.0.definition(job.name())?.is_some() {
            return Ok(Variables::new());
        }
        self.use_store_as_user();
        if let Some((bundle, url)) = bundle.as_ref().map(|bundle| (bundle, bundle_url(job, bundle)))
            && !stoker_storage::tree(&url).is_ok_and(|found| !found.is_empty())
        {
            put(&url, |file| bundle.pack(file))?;
        }
        stoker_storage::make_private_folder(&home(job))
            .map_err(|error| Diagnostic::new(store_fault(error).to_string()))?;
        service.scripts.iter().try_for_each(|(url, text)| put(url, |file| file.write_all(text.as_bytes())))?;
        service.uploads.iter().try_for_each(|(source, url)| upload_tree(source, url))?;
        self.0.create(&service.definition).map(|()| Variables::new())
    }

    fn survey(&self, jobs: &[&Job]) -> Result<HashMap<String, Application>, Diagnostic> {
        let oldest = jobs.iter().map(|job| job.record.summary.submitted_at).fold(f64::MAX, f64::min);
        Ok(self.0.applications(oldest)?.into_iter().map(|it| (it.name.clone(), it)).collect())
    }

    fn examine(&self, job: &Job, application: Option<&Application>) -> Result<Observation, Diagnostic> {
        let (spec, live) = (job.spec(), application.filter(|it| it.final_status == "UNDEFINED"));
        if let Some(waiting) = live.filter(|it| it.state != "RUNNING" && job.record.attempts.is_empty()) {
            // The diagnostics start with their time, in brackets.
            let why = abridged(waiting.diagnostics.split_once("] ").map_or(&waiting.diagnostics, |it| it.1));
            let reason = format!("{} in YARN: {why}", waiting.state.to_lowercase());
            return Ok(Observation::new(Stage::Waiting(reason.trim_end_matches([':', ' ']).into()), Vec::new()));
        }
        self.use_store_as_user();
        let mut tasks = Vec::<ObservedTask>::new();
        for entry in if spec.serve.is_some() && live.is_some() {
            Vec::new()
        } else {
            entries(&folder(job)).map_err(store_fault)?
        } {
            match entry.piece {
                None => {
                    let outcome = serde_json::from_slice(&entry.file.read(LARGEST_OUTCOME).map_err(store_fault)?).ok();
                    tasks.push(ObservedTask { attempt: entry.attempt, task: entry.task, started_at: None, outcome });
                }
                Some(0) => {
                    let is_new = entry.attempt > job.record.summary.attempt;
                    let text = is_new.then(|| entry.file.read(LARGEST_OUTCOME)).transpose().map_err(store_fault)?;
                    let started_at = text.and_then(|text| serde_json::from_slice(&text).ok());
                    match tasks.iter_mut().find(|it| it.attempt == entry.attempt && it.task == entry.task) {
                        Some(ended) => ended.started_at = started_at,
                        None => tasks.push(ObservedTask {
                            attempt: entry.attempt,
                            task: entry.task,
                            started_at,
                            outcome: None,
                        }),
                    }
                }
                Some(_) => {}
            }
        }
        if spec.serve.is_some() && live.is_none() {
            return Ok(ended_service(ending(job, application, false), &tasks));
        }
        let (latest, chief) = (tasks.last().map_or(0, |it| it.attempt), spec.tasks().swap_remove(0).name);
        let current = || tasks.iter().filter(|it| it.attempt == latest && !it.task.starts_with(TENSORBOARD));
        let has_chief_ended = current().any(|it| it.task == chief && it.outcome.is_some());
        let wanted = spec.members().iter().filter(|member| member.is_ranked()).count() as i64;
        let stage = match live {
            None => Stage::Over(ending(job, application, has_chief_ended)),
            Some(_) if job.record.cancel.is_some() && current().all(|it| it.outcome.is_some()) => {
                Stage::Over(Ending::Removed(String::new()))
            }
            // One of the containers is the application master.
            Some(it) if it.running_containers > wanted || current().count() as i64 == wanted => Stage::Running(None),
            Some(it) => Stage::Waiting(format!(
                "YARN has given it {} of {wanted} containers",
                (it.running_containers - 1).max(0)
            )),
        };
        let mut observation = Observation::new(stage, tasks);
        let has_link = job.record.cluster_state.as_ref().is_some_and(|cluster_state| !cluster_state.links.is_empty());
        if live.is_some() && (spec.serve.is_some() || (spec.tensorboard && !has_link)) {
            let definition = self.0.definition(job.name())?.unwrap_or_default();
            let link = |label: &str| {
                let link = definition["quicklinks"][label].as_str().filter(|it| !it.contains("${"))?;
                Some((label.into(), if label == TENSORBOARD { job.tensorboard_link(link) } else { link.into() }))
            };
            observation.links = [TENSORBOARD, "service"].into_iter().filter_map(link).collect();
            observation.replicas = if spec.serve.is_some() { replicas(&definition) } else { Vec::new() };
        }
        Ok(observation)
    }

    /// The mark is the attempt and the number of the last piece. A replica's restarts all go in one log.
    fn copy_log(&self, job: &Job, _: Option<&Application>, attempt: u32, task: &str) -> Result<(), Diagnostic> {
        self.use_store_as_user();
        let replica =
            task.strip_prefix("replica-").filter(|_| job.spec().serve.is_some()).map(|index| format!("worker-{index}"));
        let mut pieces = entries(&folder(job)).map_err(store_fault)?;
        pieces.retain(|it| replica.as_ref().map_or(it.task == task && it.attempt == attempt, |name| it.task == *name));
        job.extend_log((attempt, task), |mark, log| {
            for (entry, piece) in
                pieces.iter().filter_map(|entry| Some((entry, entry.piece.filter(|&piece| piece > 0)?)))
            {
                let position = format!("{:010}.{piece:010}", entry.attempt);
                if position > *mark {
                    log.write(&entry.file.read(LARGEST_PIECE).map_err(store_fault)?);
                    *mark = position;
                }
            }
            Ok(())
        })
    }

    /// YARN itself would allow a quarter of a second between TERM and KILL.
    fn stop(&self, job: &Job, _: Option<&Application>) -> Result<(), Diagnostic> {
        self.use_store_as_user();
        put(&format!("{}/{CANCELLED}", folder(job)), |_| Ok(()))
    }

    fn remove(&self, job: &Job, _: Option<&Application>) -> Result<(), Diagnostic> {
        self.0.destroy(job.name())
    }
}

impl Yarn {
    /// The daemon's own environment is that of whoever happened to start it.
    fn use_store_as_user(&self) {
        let variables = [("HADOOP_USER_NAME", self.0.user.as_str()), ("STOKER_RETRY_SECONDS", "2")];
        stoker_storage::use_variables(variables.map(|(name, value)| (name.into(), value.into())).into());
    }
}

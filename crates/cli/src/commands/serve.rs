use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use stoker_daemon::abilities;
use stoker_daemon::client::{Client, Method, job_path};
use stoker_diagnostic::Diagnostic;
use stoker_local::PACKAGE_IN_CONTAINERS;
use stoker_model::roles::MODEL_SERVER;
use stoker_model::spec::{JobSpec, Service};
use stoker_model::status::{Job, ReplicaState, State};
use stoker_model::values::{Command, JobName, is_remote};

use crate::exit::{Exit, tell};
use crate::submission::{self, JobFlags};
use crate::{output, python};

const MODEL_HEALTH: &str = "/v2/health/ready";
const SLOW_START: Duration = Duration::from_secs(2);
const EXAMPLES: &str = "Examples:
  stoker serve model.onnx --replicas 2 --listen 8000
  stoker serve --update model better.onnx
  stoker serve --name app -- uvicorn app:app --port %port%";
/// Flags of `submit` that mean nothing for a service.
const HIDDEN: [&str; 8] = [
    "retries",
    "sweep",
    "max_parallel",
    "framework",
    "tensorboard",
    "checkpoint_path",
    "saved_model_path",
    "keep_urls",
];

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// A SavedModel folder, an exported torch model or an ONNX file; a path or a URL
    model: Option<String>,
    /// Or a command that serves HTTP on $PORT, which also replaces %port%, or on the Unix socket %socket%
    #[arg(value_name = "COMMAND", last = true, conflicts_with = "model")]
    command: Vec<String>,
    /// Replace this service's replicas one at a time; a model is read again, and flags that are left out stay as they were
    #[arg(long, value_name = "JOB")]
    update: Option<JobName>,
    /// Update even though the new model would refuse requests that the old one takes
    #[arg(long, requires = "update")]
    force: bool,
    /// Print the job's id and return, without waiting for healthy replicas
    #[arg(long, conflicts_with = "update")]
    no_wait: bool,
    /// Join concurrent requests, up to this many rows, for a model whose rows don't affect each other [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_batch: Option<u32>,
    /// The interpreter for a model [default: the first with its framework, on the PATH or beside stoker]
    #[arg(long, value_name = "PATH")]
    python: Option<PathBuf>,
    #[command(flatten)]
    service: Service,
    #[command(flatten)]
    job: JobFlags,
}

pub fn hide_job_flag(flag: clap::Arg) -> clap::Arg {
    let is_hidden = HIDDEN.contains(&flag.get_id().as_str());
    flag.hide(is_hidden)
}

fn interpreter(model: &Path) -> Result<PathBuf, Diagnostic> {
    let module = match model.extension().and_then(|it| it.to_str()).filter(|_| !model.is_dir()) {
        Some("onnx" | "ort") => "onnxruntime",
        Some("pt2" | "pt" | "pth" | "ts") => "torch",
        None => "tensorflow",
        // The server tells the kind from the contents.
        Some(_) => "numpy",
    };
    python::with_module(module).ok_or_else(|| {
        Diagnostic::new(format!("{} needs {module}, and no Python on the PATH has it", model.display()))
            .hint("install it, or name an interpreter with --python")
    })
}

/// Less a URL's query, which may be a secret.
fn file_of(model: &str) -> &Path {
    Path::new(model.split_once('?').filter(|_| is_remote(model)).map_or(model, |(url, _)| url))
}

/// Makes `spec` run the model server.
fn serve_model(
    spec: &mut JobSpec,
    model: &str,
    python: Option<PathBuf>,
    max_batch: Option<u32>,
) -> Result<(), Diagnostic> {
    let mut path = PathBuf::from(model);
    if !is_remote(model) && !spec.is_on_cluster() {
        path = path.metadata().and_then(|_| std::path::absolute(&path)).map_err(|error| {
            Diagnostic::new(format!("{model}: {error}")).hint("give a model's path, or a command after `--`")
        })?;
    }
    let path = path.display().to_string();
    let file = file_of(&path);
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    let name = spec.name.get_or_insert_with(|| {
        if stem.parse::<u64>().is_ok() || stem.is_empty() { "model".into() } else { stem.into() }
    });
    let name = name.clone();
    // An update keeps the interpreter for a model of the same kind.
    let is_same = spec.input_path.as_ref().is_some_and(|it| file.extension() == file_of(it).extension());
    let (package, python) = match python.or(spec.model_server().filter(|_| is_same).map(|parts| (&parts[0]).into())) {
        python if spec.image.is_some() || spec.is_on_cluster() => {
            (PACKAGE_IN_CONTAINERS.into(), python.unwrap_or("python3".into()))
        }
        python => {
            let package = stoker_attach::agent::package()?;
            // A setup line may be what puts the right interpreter on the PATH.
            (package, python.or(spec.setup.as_ref().map(|_| "python3".into())).map_or_else(|| interpreter(file), Ok)?)
        }
    };
    let mut arguments = [python, package.join(MODEL_SERVER)].map(|path| path.display().to_string()).to_vec();
    arguments.extend(["%input_path%".into(), format!("--name={name}")]);
    let earlier = spec.model_server().and_then(|parts| parts.iter().find(|it| it.starts_with("--max-batch=")).cloned());
    arguments.extend(max_batch.map(|rows| format!("--max-batch={rows}")).or(earlier));
    (spec.command, spec.input_path) = (Some(Command::Arguments(arguments)), Some(path));
    let service = spec.serve.get_or_insert_default();
    service.health.get_or_insert(MODEL_HEALTH.into());
    service.idempotent = true;
    Ok(())
}

/// What an update starts from.
fn earlier(job: Job, new: &JobSpec) -> JobSpec {
    let mut spec = JobSpec { name: Some(job.summary.name), after: Vec::new(), ..job.spec };
    if spec.model_server().is_some() && new.command.is_some() {
        spec.serve = spec.serve.map(|service| Service { health: None, idempotent: false, ..service });
        spec.input_path = None;
    }
    spec
}

fn until_ready(client: &Client, mut job: Job) -> Result<Job, Exit> {
    let (id, wanted, mut told) = (job.summary.id, job.spec.members().len(), None);
    let mut slow_at = Some(Instant::now() + SLOW_START);
    while job.replicas.iter().filter(|replica| replica.state == ReplicaState::Ready).count() < wanted {
        if job.summary.state.is_final() {
            let reason = job.summary.reason.unwrap_or("it was cancelled".into());
            return Err(Exit::new(
                1,
                Diagnostic::new(format!("service {id} did not start: {}", output::plain(&reason)))
                    .hint(format!("`stoker logs {id}` has its output")),
            ));
        }
        if job.summary.state == State::Queued && job.summary.reason != told {
            told = job.summary.reason;
            told.iter().for_each(|reason| tell(&output::plain(&format!("stoker: service {id}: {reason}"))));
        }
        if slow_at.take_if(|time| *time < Instant::now()).is_some() {
            tell(&format!("stoker: waiting for the replicas of service {id}; Ctrl-C leaves it to start"));
        }
        job = client.get(&format!("{}/wait?timeout=0.05", job_path(id)))?;
    }
    Ok(job)
}

pub fn serve(
    Arguments { model, command, update, force, no_wait, max_batch, python, service, job }: Arguments,
) -> Result<(), Exit> {
    let is_dry = job.dry_run;
    let (mut spec, origin) = job.serving(service).read(command)?;
    let (mut method, mut path) = (Method::POST, "/v1/jobs".to_owned());
    if let Some(name) = &update {
        let job: Job = Client::new()?.get(&job_path(&name.0))?;
        (method, path) = (Method::PUT, format!("{}/service?force={force}", job_path(job.summary.id)));
        spec = earlier(job, &spec).overridden_by(&spec);
    }
    let has_model_flag = max_batch.is_some() || python.is_some();
    match model.or_else(|| spec.model_server().filter(|_| has_model_flag).and(spec.input_path.clone())) {
        Some(model) => serve_model(&mut spec, &model, python, max_batch)?,
        None if spec.command.is_none() => {
            return Err(Diagnostic::new("there is nothing to serve")
                .hint("give a model's path, or a command after `--`")
                .into());
        }
        None if has_model_flag => return Err(Diagnostic::new("--max-batch and --python are for a model").into()),
        None => {}
    }
    abilities::check(&spec).map_err(|diagnostic| origin.locate(diagnostic))?;
    if is_dry {
        return submission::preview(&spec, |diagnostic| origin.locate(diagnostic));
    }
    let client = Client::new()?;
    let job = submission::send(&client, method, &path, spec).map_err(|diagnostic| origin.locate(diagnostic))?;
    if no_wait {
        return submission::announce(&job);
    }
    let job = until_ready(&client, job)?;
    let (id, name) = (job.summary.id, &job.summary.name);
    match job.replicas.iter().map(|replica| replica.revision).max().filter(|_| update.is_some()) {
        Some(revision) => tell(&format!("stoker: {name} is now at revision {revision}")),
        None => tell(&format!("stoker: {name} is being served as job {id}; `stoker cancel {id}` stops it")),
    }
    if let Some(token) = job.on_cluster.as_ref().and_then(|it| it.token.as_ref()) {
        tell(&format!("token: {token}"));
    }
    output::line(job.links.get("service").map_or("", String::as_str))
}

//! A job as a YARN service. YARN rewrites `${…}` and `{{…}}` in commands and variables, so the user's text is all in
//! scripts that it localizes.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use stoker_diagnostic::Diagnostic;
use stoker_local::shell::{exports, live, word};
use stoker_model::digest;
use stoker_model::placeholders::fill;
use stoker_model::roles::TENSORBOARD;
use stoker_model::spec::{Role, Variables};
use stoker_model::status::TaskKind;
use stoker_model::values::is_remote;

use crate::Job;
use crate::bundle::Bundle;
use crate::launcher;
use crate::script::{self, Layout, PORTS, WEB_PORT};

/// YARN fills it in. Each container's DNS name is its own, a dot, and this.
const DOMAIN: &str = "${SERVICE_NAME}.${USER}.${DOMAIN}";
/// The names of the script and the launcher's folder, which YARN puts in a container's own folder.
pub const OWN_FILES: [&str; 2] = ["stoker-task.sh", "stoker-launcher"];
/// YARN insists on an amount.
const DEFAULT_MEMORY: u64 = 2 << 30;
/// Seconds of an attempt's lifetime beyond its limit and grace, which the launcher enforces.
const LIFETIME_MARGIN: f64 = 600.0;

pub struct Service {
    pub definition: Value,
    /// With their URLs.
    pub scripts: Vec<(String, String)>,
    /// Local files and folders, with their URLs.
    pub uploads: Vec<(PathBuf, String)>,
}

fn store(job: &Job) -> &str {
    job.spec().store.as_deref().unwrap_or_default()
}

/// The job's own folder, which only its user may open.
pub fn home(job: &Job) -> String {
    format!("{}/{}", store(job), job.name())
}

/// Where its tasks keep their records.
pub fn folder(job: &Job) -> String {
    format!("{}/tasks", home(job))
}

/// Users may share a store, and can't read each other's files in it.
pub fn bundle_url(job: &Job, bundle: &Bundle) -> String {
    let user = digest(super::user(&job.context).unwrap_or_default().as_bytes());
    format!("{}/{}-{}.tar", store(job), bundle.name(), &user[..8])
}

/// YARN takes a bare path to be on its default file system.
fn localized(kind: &str, url: &str, name: &str) -> Value {
    let path = url.split_once("://").and_then(|(_, rest)| rest.find('/').map(|start| &rest[start..]));
    json!({"type": kind, "src_file": path, "dest_file": name})
}

/// Containers may share their nodes' networks.
fn port(job: &Job, index: usize) -> usize {
    20_000 + usize::from_str_radix(&digest(job.name().as_bytes())[..6], 16).unwrap_or(0) % 360 * PORTS + index
}

fn component(job: &Job, (name, role): &(&str, Role), is_chief: bool, files: Vec<Value>) -> Value {
    let (spec, parameters, retries) = (job.spec(), &job.record.summary.placeholders(), job.spec().retries.unwrap_or(0));
    let mut variables = json!({"STOKER_INDEX": "${COMPONENT_ID}", "STOKER_DOMAIN": DOMAIN});
    let mut properties = json!({"yarn.service.container-state-report-as-service-state": is_chief.to_string()});
    let megabytes = role.memory.map_or(DEFAULT_MEMORY, |memory| memory.0).div_ceil(1 << 20);
    let mut component = json!({
        "name": name,
        "number_of_containers": role.count(),
        "launch_command": format!("sh {}", OWN_FILES[0]),
        "restart_policy": if spec.serve.is_some() { "ALWAYS" } else if retries > 0 { "ON_FAILURE" } else { "NEVER" },
        "resource": {"cpus": role.cpus.map_or(1, |cpus| cpus.least), "memory": megabytes.to_string()},
    });
    if spec.serve.is_none() {
        // Each failed attempt fails all of a component's containers, and the service ends with the first one too many.
        properties["yarn.service.container-failure-per-component.threshold"] =
            (if retries > 0 { retries } else { 1 } * role.count()).to_string().into();
        properties["yarn.service.container-failure.retry.max"] = "0".into();
    }
    if let Some(gpus) = role.gpus.filter(|gpus| gpus.0 > 0) {
        component["resource"]["additional"] = json!({"yarn.io/gpu": {"value": gpus.devices(), "unit": ""}});
    }
    if let Some(image) = role.image.clone().or_else(|| spec.full_roles().swap_remove(0).1.image) {
        component["artifact"] = json!({"id": fill(&image, parameters), "type": "DOCKER"});
        variables["YARN_CONTAINER_RUNTIME_DOCKER_RUN_OVERRIDE_DISABLE"] = "false".into();
    }
    if !spec.mounts.is_empty() {
        let mounts = spec
            .mounts
            .iter()
            .map(|it| format!("{}:{}:{}", it.source, it.target, if it.writable { "rw" } else { "ro" }));
        variables["YARN_CONTAINER_RUNTIME_DOCKER_MOUNTS"] = fill(&Vec::from_iter(mounts).join(","), parameters).into();
    }
    if spec.serve.is_some() {
        // A request would need the token. A replica listens only once it is healthy.
        component["readiness_check"] = json!({"type": "PORT", "properties": {"port": port(job, WEB_PORT).to_string()}});
    }
    component["configuration"] = json!({"env": variables, "properties": properties, "files": files});
    component
}

/// YARN shows them to all its users, so TensorBoard's lacks its secret.
fn links(job: &Job) -> Variables {
    let (spec, port) = (job.spec(), port(job, WEB_PORT));
    let own = spec.links.iter().map(|(label, url)| (label.clone(), fill(url, &job.record.summary.placeholders())));
    let board = spec.tensorboard.then(|| (TENSORBOARD.into(), format!("http://{TENSORBOARD}-0.{DOMAIN}:{port}/")));
    own.chain(board)
        .chain(spec.serve.as_ref().map(|_| ("service".into(), format!("http://worker.{DOMAIN}:{port}"))))
        .collect()
}

impl Service {
    pub fn of(job: &Job, bundle: Option<&Bundle>) -> Result<Self, Diagnostic> {
        let (summary, home) = (&job.record.summary, home(job));
        let (mut spec, mut uploads, mut scripts, mut components) =
            (job.spec().clone(), Vec::new(), Vec::new(), Vec::new());
        for (index, local) in spec.localize.iter_mut().enumerate().filter(|(_, it)| !is_remote(&it.source)) {
            let source =
                Path::new(&job.context.folder).join(job.context.expand(&fill(&local.source, &summary.placeholders())));
            local.source = format!("{home}/files/{index}");
            uploads.push((source, local.source.clone()));
        }
        let user = word(super::user(&job.context).unwrap_or_default());
        // YARN ends the service with the chief's role, and only launchers would wait for the other workers.
        let (tasks, members) = (spec.tasks(), spec.members());
        let has_other_workers = tasks
            .iter()
            .zip(&members)
            .any(|(task, member)| task.kind == TaskKind::Peer && member.role != members[0].role);
        let layout = Layout {
            can_resize: false,
            preamble: &format!("export STOKER_ATTEMPT=1 HADOOP_USER_NAME={user}\n"),
            id: summary.id.to_string(),
            parameters: summary.placeholders(),
            host: &|_, task| format!("{task}.{}", live("$STOKER_DOMAIN")),
            port: &|index| port(job, index).to_string(),
            bundle: bundle.map(|_| format!("{}/{}", live("$PWD"), OWN_FILES[1])),
            needs_launcher: script::needs_launcher(&spec).or(has_other_workers.then_some("roles")),
            unsent: members[0].settings.image.is_none().then(|| "/var/tmp".into()),
            records: folder(job),
        };
        for (index, role) in spec.full_roles().iter().enumerate() {
            let url = format!("{home}/{}.sh", role.0);
            let files = bundle.map(|bundle| localized("ARCHIVE", &bundle_url(job, bundle), OWN_FILES[1]));
            components.push(component(
                job,
                role,
                index == 0,
                files.into_iter().chain([localized("STATIC", &url, OWN_FILES[0])]).collect(),
            ));
            scripts.push((url, exports(&job.secrets(Some(role.0))) + &layout.script(job, &spec, role)?.whole()));
        }
        let mut definition = json!({
            "name": job.name(),
            "version": "1",
            // A command may hold secrets.
            "description": summary.name,
            "quicklinks": links(job),
            "components": components,
        });
        if let Some(queue) = &spec.queue {
            definition["queue"] = queue.as_str().into();
        }
        if let Some(limit) = spec.time_limit {
            let attempts = f64::from(spec.retries.unwrap_or(0) + 1);
            let longest = limit.0 + spec.grace() + launcher::upload_time(&spec) + LIFETIME_MARGIN;
            definition["lifetime"] = ((attempts * longest).ceil() as u64).into();
        }
        Ok(Self { definition, scripts, uploads })
    }
}

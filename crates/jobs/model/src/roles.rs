//! The tasks that a spec stands for.

use std::sync::Arc;

use crate::spec::{Framework, GRAPHS_VARIABLE, JobSpec, Role, Variables};
use crate::status::{Task, TaskKind};
use crate::values::Command;

/// The role of the task that `tensorboard: true` adds.
pub const TENSORBOARD: &str = "tensorboard";
/// The one task of a service, which stands for all its replicas.
pub const SERVER: &str = "server";
/// The model server's script, in Stoker's Python package.
pub const MODEL_SERVER: &str = "_serving/__main__.py";

/// One task of a job.
#[derive(Debug, Clone, PartialEq)]
pub struct Member {
    /// Its role's name.
    pub role: String,
    /// Within the role.
    pub index: u32,
    /// The role's, with the job's where it has none.
    pub settings: Arc<Role>,
}

impl Member {
    /// Such as `worker-0`. It is also its container's DNS name.
    pub fn name(&self) -> String {
        format!("{}-{}", self.role, self.index)
    }

    /// Whether it takes part in training, and so has a rank.
    pub fn is_ranked(&self) -> bool {
        self.role != TENSORBOARD
    }
}

impl Role {
    /// How many tasks it has.
    pub fn count(&self) -> u32 {
        self.replicas.or(self.workers).unwrap_or(1)
    }
}

impl JobSpec {
    /// Whether any role has a range of cores.
    pub fn is_elastic(&self) -> bool {
        self.full_roles().iter().any(|(_, role)| role.cpus.is_some_and(|cpus| cpus.is_range()))
    }

    /// Whether it is elastic, and nothing else is kept waiting by a pause: a GPU, a client, another rank or a deadline.
    pub fn can_pause(&self) -> bool {
        let has_gpus = || self.full_roles().iter().any(|(_, role)| role.gpus.is_some_and(|gpus| gpus.0 > 0));
        let is_alone = || self.members().iter().filter(|member| member.is_ranked()).count() == 1;
        self.is_elastic()
            && !has_gpus()
            && self.gpu_server.is_none()
            && self.serve.is_none()
            && self.time_limit.is_none()
            && is_alone()
    }

    /// The roles with all their settings, the chief's first and TensorBoard last.
    pub fn full_roles(&self) -> Vec<(&str, Role)> {
        let workers = Role { replicas: self.workers, ..Role::default() };
        let mut given: Vec<(&str, &Role)> =
            self.roles.iter().map(|(name, role)| (name.as_str(), role)).filter(|it| it.0 != TENSORBOARD).collect();
        if given.is_empty() {
            given.push(("worker", &workers));
        }
        given.sort_by_key(|(name, _)| match *name {
            "chief" | "master" => 0,
            "worker" => 1,
            "ps" | "evaluator" => 3,
            _ => 2,
        });
        let graphs = self.graphs.then(|| (GRAPHS_VARIABLE.0.into(), GRAPHS_VARIABLE.1.into()));
        let fill = |role: &Role| Role {
            replicas: Some(role.count()),
            workers: None,
            command: role.command.clone().or_else(|| self.command.clone()),
            setup: role.setup.clone().or_else(|| self.setup.clone()),
            env: graphs.clone().into_iter().chain(self.env.clone()).chain(role.env.clone()).collect(),
            cpus: role.cpus.or(self.cpus),
            memory: role.memory.or(self.memory),
            gpus: role.gpus.or(self.gpus),
            image: role.image.clone().or_else(|| self.image.clone()),
        };
        let mut roles: Vec<_> = given.into_iter().map(|(name, role)| (name, fill(role))).collect();
        roles.retain(|(_, role)| role.count() > 0);
        // It takes none of the job's settings: it needs neither a GPU nor the job's image.
        roles.extend(self.tensorboard.then(|| (TENSORBOARD, self.roles.get(TENSORBOARD).cloned().unwrap_or_default())));
        roles
    }

    /// The tasks in order of rank. The first is the chief.
    pub fn members(&self) -> Vec<Member> {
        let tasks = |(name, role): (&str, Role)| {
            let (name, role) = (name.to_owned(), Arc::new(role));
            (0..role.count()).map(move |index| Member { role: name.clone(), index, settings: Arc::clone(&role) })
        };
        self.full_roles().into_iter().flat_map(tasks).collect()
    }

    /// Those of a new attempt, in order of rank.
    pub fn tasks(&self) -> Vec<Task> {
        let task = |name, kind| Task { name, kind, gpus: Vec::new(), outcome: None };
        if self.serve.is_some() {
            return vec![task(SERVER.into(), TaskKind::Chief)];
        }
        let members = self.members();
        // Under TensorFlow's coordinator, workers serve it until they are stopped.
        let is_coordinated =
            self.framework == Some(Framework::Tensorflow) && members.iter().any(|member| member.role == "ps");
        let kind = |rank, member: &Member| match member.role.as_str() {
            _ if rank == 0 => TaskKind::Chief,
            _ if !member.is_ranked() => TaskKind::Helper,
            "ps" => TaskKind::Server,
            "worker" if is_coordinated => TaskKind::Server,
            _ => TaskKind::Peer,
        };
        members.iter().enumerate().map(|(rank, member)| task(member.name(), kind(rank, member))).collect()
    }

    /// Whose variables the tasks get, if any.
    pub fn rendezvous(&self) -> Option<Framework> {
        let tasks: u32 = self.full_roles().iter().filter(|it| it.0 != TENSORBOARD).map(|it| it.1.count()).sum();
        self.framework.or((tasks > 1).then_some(Framework::Pytorch)).filter(|_| self.serve.is_none())
    }

    /// What its TensorBoard runs, unless that role has a command.
    pub fn tensorboard_command(&self, program: &str) -> Command {
        let logs = if self.checkpoint_path.is_some() { "--logdir=%checkpoint_path%" } else { "--logdir=." };
        Command::Arguments([program, logs, "--host=%host%", "--port=%port%"].map(String::from).into())
    }

    /// Where `key` of a role was written.
    pub fn key_of(&self, role: &str, key: &str) -> String {
        let given = self.given();
        let own = given.get("roles").and_then(|roles| roles.get(role)?.get(key));
        if own.is_some() { format!("roles.{role}.{key}") } else { key.into() }
    }

    /// The arguments of a job that runs Stoker's own model server.
    pub fn model_server(&self) -> Option<&[String]> {
        self.command
            .as_ref()
            .map(|it| it.parts())
            .filter(|parts| parts.get(1).is_some_and(|it| it.ends_with(MODEL_SERVER)))
    }

    /// What it runs, for a list.
    pub(crate) fn headline(&self, parameters: &Variables) -> String {
        let model = self.model_server().and(self.input_path.as_ref()).map(|path| format!("the model {path}"));
        let command = || Some(self.full_roles().into_iter().next()?.1.command?.filled(parameters).to_string());
        model.or_else(command).unwrap_or_default().chars().take(200).collect()
    }

    /// Its name, or else that of the script or program that it runs.
    pub fn title(&self) -> String {
        self.name.clone().unwrap_or_else(|| {
            let command = self.full_roles().into_iter().next().and_then(|(_, role)| role.command);
            let words: Vec<&str> =
                command.iter().flat_map(|it| it.parts()).flat_map(|it| it.split_whitespace()).collect();
            let script = words.iter().find_map(|word| word.strip_suffix(".py").or(word.strip_suffix(".sh")));
            let module = || words.windows(2).find(|pair| pair[0] == "-m").map(|pair| pair[1]);
            let path =
                script.or_else(module).or(words.iter().copied().find(|word| !word.contains('='))).unwrap_or_default();
            let name: String = path.rsplit('/').next().unwrap_or(path).chars().take(64).collect();
            if crate::values::name_problem(&name).is_none() { name } else { "job".into() }
        })
    }
}

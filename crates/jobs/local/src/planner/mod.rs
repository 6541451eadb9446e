//! Turns a job's record into the launches of its tasks.

mod commands;
mod places;

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use stoker_model::admission::Placement;
use stoker_model::context::Context;
use stoker_model::lifecycle::Record;
use stoker_model::spec::Framework;
use stoker_model::status::{Duty, Task};
use stoker_model::values::Seconds;

use super::files::{Home, TaskFiles};
use super::launch::{Launch, Plan, inherited};

/// How long requests in progress have when a replica is taken out.
pub const DRAIN: Seconds = Seconds(30.0);

/// The task that uploads checkpoints while the others run.
const UPLOADER: &str = "upload";

/// A job, and what it inherited.
#[derive(Clone, Copy, Serialize)]
#[allow(missing_docs)]
pub struct Planner<'a> {
    pub home: &'a Home,
    pub record: &'a Record,
    pub context: &'a Context,
}

/// A [`Planner`] as a service's server gets it.
#[derive(Clone, Deserialize)]
#[allow(missing_docs)]
pub struct Brief {
    pub home: Home,
    pub record: Record,
    pub context: Context,
}

impl Brief {
    /// For its replicas.
    pub fn planner(&self) -> Planner<'_> {
        Planner { home: &self.home, record: &self.record, context: &self.context }
    }
}

impl Planner<'_> {
    /// The tasks of a new attempt.
    pub fn tasks(&self, placement: &Placement) -> Vec<Task> {
        let task = |name: &str, duty| Task { name: name.into(), duty, gpus: Vec::new(), outcome: None };
        let mut tasks = Vec::from_iter(self.has_preparations().then(|| task("prepare", Duty::Prepare)));
        let gpus = |rank: usize| match self.record.spec.serve {
            Some(_) => BTreeSet::from_iter(placement.concat()).into_iter().collect(),
            None => placement.get(rank).cloned().unwrap_or_default(),
        };
        let own = self.record.spec.tasks().into_iter().enumerate();
        tasks.extend(own.map(|(rank, task)| Task { gpus: gpus(rank), ..task }));
        tasks.extend(self.checkpoints().map(|_| task(UPLOADER, Duty::Helper)));
        tasks.extend((!self.conclusions(true).is_empty()).then(|| task("finish", Duty::Finish)));
        tasks
    }

    /// How many ports of this machine its tasks need, to find each other.
    pub fn ports_needed(&self) -> usize {
        match self.record.spec.rendezvous().filter(|_| !self.has_image()) {
            Some(Framework::Tensorflow) => self.record.spec.members().len(),
            framework => framework.iter().len(),
        }
    }

    /// One of [`Record::tasks`].
    pub fn launch(&self, index: usize) -> Launch {
        let (tasks, spec) = (self.record.tasks(), &self.record.spec);
        let task = &tasks[index];
        match task.duty {
            Duty::Prepare => self.internal(&task.name, "errands", &self.preparations()),
            Duty::Finish => self.internal(&task.name, "errands", &self.conclusions(self.record.is_succeeding())),
            Duty::Helper if task.name == UPLOADER => {
                let mirror = self.checkpoints().expect("the task was made for them");
                let writers = self.task_files(|duty| matches!(duty, Duty::Chief | Duty::Peer));
                self.own_launch(self.plan(&task.name, Vec::new()).uploading(mirror, writers))
            }
            _ if spec.serve.is_some() => {
                let mut launch = self.internal(&task.name, "serve", self);
                launch.plan.grace = Seconds(DRAIN.0 + spec.grace() + 5.0);
                (launch.plan.time_limit, launch.plan.gpus) = (spec.time_limit, task.gpus.clone());
                launch
            }
            _ => {
                let mut launch = self.member(index - usize::from(tasks[0].duty == Duty::Prepare), &task.name, None);
                launch.plan.time_limit = spec.time_limit.filter(|_| task.duty != Duty::Helper);
                launch
            }
        }
    }

    /// A replica of a service, with the resources of member `slot`. It stops if this process goes.
    pub fn replica(&self, slot: usize, name: &str, port: u16) -> Launch {
        let mut launch = self.member(slot, name, Some(port));
        launch.plan.is_replica = true;
        launch
    }

    /// Whether anything has to be fetched or made before its tasks start.
    pub fn has_preparations(&self) -> bool {
        !self.preparations().is_empty()
    }

    /// Makes those preparations for an updated service. They stop if this process goes.
    pub fn refresh(&self, name: &str) -> Launch {
        let mut launch = self.internal(name, "errands", &self.preparations());
        launch.plan.is_replica = true;
        launch
    }

    fn has_image(&self) -> bool {
        self.record.spec.full_roles()[0].1.image.is_some()
    }

    fn docker(&self) -> PathBuf {
        self.context.find_program("docker").unwrap_or("docker".into())
    }

    /// Docker's names are the whole machine's.
    fn docker_name(&self) -> String {
        let job = &self.record.summary;
        format!("stoker-{:08x}-{}-{:x}", self.home.owner(), job.id, (job.submitted_at * 1e3) as u64 & 0xffff)
    }

    fn plan(&self, name: &str, command: Vec<String>) -> Plan {
        let Record { summary, spec, folder, .. } = self.record;
        Plan {
            folder: folder.into(),
            umask: self.context.umask.unwrap_or(0o022),
            limits: self.context.limits.clone(),
            owner: self.home.owner(),
            ..Plan::new(self.home.task(summary.id, summary.attempt, name), command, spec)
        }
    }

    fn internal(&self, name: &str, subcommand: &str, input: &impl Serialize) -> Launch {
        self.own_launch(self.plan(name, Vec::new()).internal(subcommand, input))
    }

    /// Of those of the attempt's tasks whose duties are `chosen`.
    fn task_files(&self, chosen: impl Fn(Duty) -> bool) -> Vec<TaskFiles> {
        let (job, tasks) = (&self.record.summary, self.record.tasks().iter().filter(|task| chosen(task.duty)));
        tasks.map(|task| self.home.task(job.id, job.attempt, &task.name)).collect()
    }

    /// For a task that this program carries out itself.
    fn own_launch(&self, plan: Plan) -> Launch {
        // The job's own variables may hold the keys of a store. Those for a container's insides would mislead here.
        let is_meant =
            |name: &str| !self.has_image() || ["AWS_", "HADOOP_", "STOKER_"].iter().any(|it| name.starts_with(it));
        let own = self.record.spec.env.iter().filter(|(name, _)| is_meant(name));
        Launch {
            environment: inherited(self.context)
                .into_iter()
                .chain(own.map(|(name, it)| (name.clone(), it.into())))
                .collect(),
            plan,
        }
    }
}

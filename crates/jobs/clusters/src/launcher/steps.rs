//! What a task on a cluster runs: its downloads, its command and its uploads.

use std::cell::{Cell, OnceCell};
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use rustix::fs::Mode;
use rustix::process::umask;
use stoker_cores::policy::Kind;
use stoker_cores::wire::Hello;
use stoker_model::context::Environment;
use stoker_model::placeholders::{fill, variable};
use stoker_model::roles::Member;
use stoker_model::spec::{JobSpec, Variables};
use stoker_model::values::Signal;
use tempfile::TempDir;

use crate::local::errands::Errand;
use crate::local::files::{Home, TaskFiles};
use crate::local::launch::{Launch, Plan};
use crate::local::logs;
use crate::local::mirror::{Location, Mirror, Node, Role};
use crate::local::task::{History, Task};

pub struct Steps {
    spec: JobSpec,
    member: Member,
    /// The supervisor needs pipes and locks, which a shared file system may lack.
    scratch: TempDir,
    umask: u32,
    environment: Environment,
    /// By their keys.
    paths: Vec<(&'static str, Mirror)>,
    /// With their targets.
    localized: Vec<(Mirror, PathBuf)>,
    /// Uploads checkpoints beside the command.
    uploader: OnceCell<Task>,
    /// How much of its log has been passed on.
    noted: Cell<u64>,
}

impl Steps {
    pub fn new(spec: &JobSpec, member: &Member, parameters: &[String], attempt: u32) -> io::Result<Self> {
        // A pod's root may be read-only, and the launcher's own folder there is not.
        let beside = std::env::current_exe()?.ancestors().nth(2).map(PathBuf::from).unwrap_or_default();
        let mut private = tempfile::Builder::new();
        private.prefix("stoker-").permissions(Permissions::from_mode(0o700));
        let scratch = private.tempdir().or_else(|_| private.tempdir_in(beside))?;
        let ranked = Vec::from_iter(spec.members().into_iter().filter(Member::is_ranked));
        let is_chief = ranked.first().is_some_and(|chief| chief.name() == member.name());
        let node = Node { is_chief, has_peers: ranked.len() > 1, unsent: None };
        let values = Variables::from_iter(
            parameters.iter().map(|it| (it.clone(), std::env::var(variable(it)).unwrap_or_default())),
        );
        let mirror = |name: String, url: &str, role| Mirror {
            url: fill(url, &values),
            role,
            shared: None,
            own: Location::fixed(scratch.path().join(name)),
            node: Some(node.clone()),
        };
        let paths = spec.paths().map(|(key, url)| (key, mirror(key.into(), url, Role::of(key))));
        let folder = std::env::current_dir()?;
        let localized = spec.localize.iter().enumerate().map(|(place, it)| {
            (mirror(format!("localized-{place}"), &it.source, Role::Input), folder.join(fill(&it.target, &values)))
        });
        let (paths, localized) = (paths.filter(|_| member.is_ranked()).collect(), localized.collect());
        let mut environment = Environment::from_iter(
            std::env::vars_os().filter_map(|(name, it)| Some((name.into_string().ok()?, it.into()))),
        );
        environment.insert("STOKER_ATTEMPT".into(), attempt.to_string().into());
        let mask = umask(Mode::empty());
        umask(mask);
        Ok(Self {
            spec: spec.clone(),
            member: member.clone(),
            scratch,
            umask: mask.bits(),
            environment,
            paths,
            localized,
            uploader: OnceCell::new(),
            noted: Cell::new(0),
        })
    }

    /// `folder` outlasts the task. With none, the task stays until its files have been uploaded.
    pub fn keeping_unsent_in(mut self, folder: Option<PathBuf>) -> Self {
        let nodes = self.paths.iter_mut().filter_map(|(_, mirror)| mirror.node.as_mut());
        nodes.for_each(|node| node.unsent.clone_from(&folder));
        self
    }

    fn files(&self, name: &str) -> TaskFiles {
        Home(self.scratch.path().into()).task(0, 0, name)
    }

    fn plan(&self, name: &str, command: Vec<String>) -> Plan {
        Plan { umask: self.umask, ..Plan::new(self.files(name), command, &self.spec) }
    }

    fn errands(&self, name: &str, errands: &[Errand]) -> Option<Launch> {
        let plan = self.plan(name, Vec::new()).internal("errands", &errands);
        (!errands.is_empty()).then(|| Launch { environment: self.environment.clone(), plan })
    }

    pub fn prepare(&self) -> Option<Launch> {
        let paths = self.paths.iter().map(|(_, mirror)| Errand::Prepare(mirror.clone(), None));
        let localized = self.localized.iter().flat_map(|(mirror, target)| {
            [Errand::Prepare(mirror.clone(), None), Errand::Link { source: mirror.path(), target: target.clone() }]
        });
        self.errands("prepare", &Vec::from_iter(paths.chain(localized)))
    }

    fn start_uploader(&self) {
        let Some((_, mirror)) = self.paths.iter().find(|it| it.1.role == Role::Checkpoints) else { return };
        let plan = self.plan("upload", Vec::new()).uploading(mirror.clone(), vec![self.files("command")]);
        let launch = Launch { environment: self.environment.clone(), plan };
        // Without it, all is uploaded at the end.
        let _ = Task::follow(launch, History::ThisBoot, None, drop).map(|task| self.uploader.set(task));
    }

    /// What the uploader has said since the last call.
    pub fn notes(&self) -> Vec<u8> {
        let read = self.uploader.get().and_then(|_| logs::read(&self.files("upload"), self.noted.get(), 1 << 20).ok());
        read.inspect(|(_, next)| self.noted.set(*next)).map_or(Vec::new(), |(bytes, _)| bytes)
    }

    /// Checkpoints are uploaded from this call until [`Self::finish`].
    pub fn command(&self, arguments: &[String]) -> Launch {
        self.start_uploader();
        let copies =
            Variables::from_iter(self.paths.iter().map(|(key, it)| ((*key).into(), it.path().display().to_string())));
        let mut environment = self.environment.clone();
        for value in environment.values_mut() {
            value
                .as_os_str()
                .to_str()
                .map(|text| fill(text, &copies))
                .into_iter()
                .for_each(|text| *value = text.into());
        }
        environment.extend(copies.iter().map(|(key, path)| (variable(key), path.into())));
        let mut plan = self.plan("command", arguments.iter().map(|argument| fill(argument, &copies)).collect());
        if self.member.is_ranked() {
            (plan.has_agent, plan.signal, plan.time_limit) = (true, self.spec.signal(), self.spec.time_limit);
            // No daemon listens there, so the task follows its cgroup's limit.
            plan.cores = self.member.settings.cpus.map(|cpus| {
                let hello = Hello { kind: Kind::Steady, range: (cpus.least, cpus.most), ..Hello::default() };
                (Home(self.scratch.path().into()).cores_socket(), hello)
            });
        }
        Launch { environment, plan }
    }

    pub fn finish(&self, succeeded: bool) -> Option<Launch> {
        // The last upload waits for it to let go of the copy.
        self.uploader.get().inspect(|uploader| uploader.stop(Signal::TERM));
        let outputs = Vec::from_iter(self.paths.iter().map(|it| it.1.clone()).filter(|it| it.role != Role::Input));
        let upload = (!outputs.is_empty()).then_some(Errand::Upload { outputs, user: None, succeeded });
        let mut launch = self.errands("finish", upload.as_slice())?;
        launch.plan.is_shielded = true;
        Some(launch)
    }
}

//! Shares out the cores: hears from each running task on `cores.sock`, and sends it the arbiter's orders.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use stoker_cores::arbiter::{Arbiter, Key, ResizeError, Settings};
use stoker_cores::topology;
use stoker_cores::view::Sharing;
use stoker_cores::wire::{HEARTBEAT, Hello, Order, Range, VERSION};
use stoker_diagnostic::Diagnostic;
use stoker_model::api::Limits;
use stoker_model::{Time, counted};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{Notify, watch};

/// Between decisions, when nothing has happened.
const PERIOD: Duration = Duration::from_millis(200);
/// Between looks at the machine, whose cgroup may change.
const SURVEY_PERIOD: Duration = Duration::from_secs(1);

struct State {
    arbiter: Arbiter,
    tasks: HashMap<Key, watch::Sender<Order>>,
    limits: Limits,
    surveyed: Option<(Instant, Vec<u32>)>,
}

struct Inner {
    state: Mutex<State>,
    stirred: Notify,
    /// Gives the time since 1970, but never jumps.
    epoch: (Time, Instant),
}

#[derive(Clone)]
pub struct Cores(Arc<Inner>);

impl State {
    fn survey(&mut self) {
        if self.surveyed.as_ref().is_some_and(|(time, _)| time.elapsed() < SURVEY_PERIOD) {
            return;
        }
        let (mut ids, usable) = (stoker_host::allowed_cpus(None), stoker_host::usable_cores().len() as u32);
        // Under a quota, the CPUs are shared with programs that can't be seen from here.
        if (usable as usize) < ids.len() {
            ids.clear();
        }
        let is_same = self.surveyed.as_ref().is_some_and(|(_, known)| *known == ids);
        self.arbiter.settings = Settings {
            cores: self.limits.cpus.unwrap_or(usable),
            cpus: if is_same { std::mem::take(&mut self.arbiter.settings.cpus) } else { topology::of_machine(&ids) },
            policy: self.limits.policy.unwrap_or_default(),
            allocation: self.limits.allocation.unwrap_or_default(),
        };
        self.surveyed = Some((Instant::now(), ids));
    }
}

pub fn not_elastic(job: &str) -> Diagnostic {
    Diagnostic::new(format!("job {job} has no range of cores, so it keeps its threads"))
        .hint("start it with a range, such as --cpus 1..8")
}

impl Cores {
    pub fn new() -> Self {
        let state =
            State { arbiter: Arbiter::default(), tasks: HashMap::new(), limits: Limits::default(), surveyed: None };
        let epoch = (stoker_model::now(), Instant::now());
        Self(Arc::new(Inner { state: Mutex::new(state), stirred: Notify::new(), epoch }))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap()
    }

    fn now(&self) -> Time {
        self.0.epoch.0 + self.0.epoch.1.elapsed().as_secs_f64()
    }

    pub fn set_limits(&self, limits: &Limits) {
        let mut state = self.state();
        (state.limits, state.surveyed) = (limits.clone(), None);
        self.0.stirred.notify_one();
    }

    pub fn view(&self) -> Sharing {
        let mut state = self.state();
        state.survey();
        state.arbiter.view()
    }

    pub fn why_paused(&self, job: u64) -> Option<String> {
        self.state().arbiter.why_paused(&job.to_string())
    }

    pub fn resize(&self, job: &str, range: Option<Range>) -> Result<(), Diagnostic> {
        let refusal = |refusal| match refusal {
            ResizeError::NotRunning => Diagnostic::missing(format!("job {job} has no task running"))
                .hint("`stoker top` shows those that are running"),
            ResizeError::NotElastic => not_elastic(job),
            ResizeError::AboveMost(most) => {
                Diagnostic::at("cpus", format!("job {job} was started with at most {most} cores"))
                    .hint("its pools were sized for that; start it with a larger range")
            }
            ResizeError::NoRoom(room) => {
                Diagnostic::at("cpus", format!("job {job} can be promised at most {} now", counted(room, "core")))
                    .hint("the machine has no more, or jobs that can't be paused hold the rest; see `stoker top`")
            }
        };
        self.state().arbiter.resize(job, range).map_err(refusal)?;
        self.turn();
        Ok(())
    }

    /// Gives whether time alone can change anything.
    fn turn(&self) -> bool {
        let mut state = self.state();
        if !state.tasks.is_empty() {
            state.survey();
            for (key, order) in state.arbiter.turn(self.now()) {
                state.tasks[&key].send_replace(order);
            }
        }
        state.arbiter.has_elastic_tasks()
    }

    pub async fn serve(self, listener: UnixListener) {
        let mut next = None;
        loop {
            tokio::select! {
                connection = listener.accept() => {
                    match connection {
                        Ok((stream, _)) => drop(tokio::spawn(self.clone().attend(stream))),
                        Err(_) => tokio::time::sleep(PERIOD).await,
                    }
                    continue;
                }
                () = self.0.stirred.notified() => {}
                () = tokio::time::sleep_until(next.unwrap_or_else(tokio::time::Instant::now)), if next.is_some() => {}
            }
            next = self.turn().then(|| tokio::time::Instant::now() + PERIOD);
        }
    }

    async fn attend(self, mut stream: UnixStream) {
        let (reader, mut writer) = stream.split();
        let mut lines = BufReader::with_capacity(1024, reader).lines();
        let hello = lines.next_line().await.ok().flatten().and_then(|line| serde_json::from_str::<Hello>(&line).ok());
        let Some(hello) = hello.filter(|hello| hello.version == VERSION) else { return };
        let (sender, mut orders) = watch::channel(Order::default());
        let key = self.state().arbiter.join(hello, self.now());
        self.state().tasks.insert(key, sender);
        self.0.stirred.notify_one();

        let listen = async {
            while let Ok(Some(line)) = lines.next_line().await {
                let Ok(report) = serde_json::from_str(&line) else { continue };
                if self.state().arbiter.hear(key, report, self.now()) {
                    self.0.stirred.notify_one();
                }
            }
        };
        let speak = async {
            let _ = orders.changed().await;
            loop {
                let line = serde_json::to_string(&*orders.borrow_and_update()).unwrap_or_default() + "\n";
                if writer.write_all(line.as_bytes()).await.is_err() {
                    return;
                }
                let _ = tokio::time::timeout(Duration::from_secs_f64(HEARTBEAT), orders.changed()).await;
            }
        };
        tokio::select! { () = listen => {}, () = speak => {} }
        let mut state = self.state();
        state.arbiter.leave(key);
        state.tasks.remove(&key);
        self.0.stirred.notify_one();
    }
}

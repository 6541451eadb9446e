//! Starts a task at most once, and learns how it ended, whoever started it.
//!
//! A task has a named pipe, which carries requests to stop. Its lock is sent along with the request for a supervisor, so
//! at no moment is a task about to run while the lock is free. Whoever gets the lock can trust the task's record.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::fs::{CWD, Mode, mkfifoat};
use stoker_attach::processes::kill_marked;
use stoker_model::status::{End, Outcome};
use stoker_model::values::Signal;

use super::files::{Progress, TaskFiles, may_pass};
use super::launch::Launch;
use super::spawner::run_supervisor;

const PAUSE: Duration = Duration::from_millis(500);
/// Supervisors that may die before they have claimed the task.
const MOST_FALSE_STARTS: u32 = 3;

#[derive(Default)]
struct Control {
    pipe: Option<File>,
    stop: Option<Signal>,
}

impl Control {
    fn send(&mut self) {
        if let (Some(pipe), Some(signal)) = (&mut self.pipe, self.stop) {
            let _ = pipe.write(&[signal.0 as u8]);
        }
    }
}

/// A task that a thread is following. Dropping this leaves it running.
pub struct Task(Arc<Mutex<Control>>);

/// What the caller knows of an earlier start.
#[derive(Clone, Copy, PartialEq)]
pub enum History {
    /// Any supervisor's record can be trusted.
    ThisBoot,
    /// Its record may not have reached the disk, so a task that has none is lost too.
    EarlierBoot,
}

impl Task {
    /// Starts it unless it has been started, or is to `stop` already. `ended` is called on another thread.
    pub fn follow(
        launch: Launch,
        history: History,
        stop: Option<Signal>,
        ended: impl FnOnce(Outcome) + Send + 'static,
    ) -> io::Result<Self> {
        let control = Arc::new(Mutex::new(Control { pipe: None, stop }));
        let shared = Arc::clone(&control);
        let follow = move || {
            let outcome = loop {
                match see_through(&launch, history, &shared) {
                    Ok(outcome) => break outcome,
                    Err(error) if !may_pass(&error) => {
                        break Outcome::new(End::NotStarted, Outcome::FAULT, format!("could not start: {error}"));
                    }
                    Err(_)
                        if shared.lock().unwrap().stop.is_some()
                            && matches!(launch.config.files.progress(), Ok(Progress::Unclaimed)) =>
                    {
                        break Outcome::skipped();
                    }
                    Err(_) => std::thread::sleep(PAUSE),
                }
            };
            // Other jobs learn from the record that this one has done with its remote files.
            if !matches!(launch.config.files.progress(), Ok(Progress::Ended(_))) {
                let _ = launch.config.files.claim().and_then(|claim| claim.end(&outcome));
            }
            let _ = fs::remove_file(launch.config.files.path("control"));
            ended(outcome);
        };
        std::thread::Builder::new().name("task".into()).stack_size(256 << 10).spawn(follow)?;
        Ok(Self(control))
    }

    /// The outcome of a task that has ended with nobody following it.
    pub fn collect(files: &TaskFiles) -> Option<Outcome> {
        let Ok(Progress::Ended(outcome)) = files.progress() else { return None };
        let _ = fs::remove_file(files.path("control"));
        Some(outcome)
    }

    /// Sends the signal, and kills the task when its grace has run out.
    pub fn stop(&self, signal: Signal) {
        let mut control = self.0.lock().unwrap();
        if control.stop.replace(signal) != Some(signal) {
            control.send();
        }
    }
}

fn see_through(launch: &Launch, history: History, control: &Mutex<Control>) -> io::Result<Outcome> {
    let (config, path) = (&launch.config, launch.config.files.path("control"));
    fs::create_dir_all(config.files.folder())?;
    match mkfifoat(CWD, &path, Mode::RUSR | Mode::WUSR).map_err(io::Error::from) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
        _ => {}
    }
    let open = || File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(&path);
    let (lock, pipe) = (open()?, open()?);
    {
        let mut control = control.lock().unwrap();
        control.pipe = Some(pipe);
        control.send();
    }
    rustix::io::retry_on_intr(|| rustix::fs::flock(&lock, rustix::fs::FlockOperation::LockExclusive))?;
    for _ in 0..=MOST_FALSE_STARTS {
        let cause = match (config.files.progress()?, history) {
            (Progress::Ended(outcome), _) => return Ok(outcome),
            (_, History::EarlierBoot) => "was lost when the machine restarted",
            (Progress::Started, _) => "was lost: its supervisor was killed",
            (Progress::Unclaimed, _) if control.lock().unwrap().stop.is_some() => return Ok(Outcome::skipped()),
            (Progress::Unclaimed, _) => {
                run_supervisor(launch, &lock)?;
                // The job's folder may have been deleted meanwhile, with the record of a run in it.
                if path.exists() { continue } else { "was lost: its folder was deleted" }
            }
        };
        let outcome = Outcome::new(End::Lost, Outcome::FAULT, cause);
        kill_marked(&config.files.mark());
        config.container.iter().for_each(|container| container.remove_as(&launch.environment));
        return Ok(outcome);
    }
    Err(io::Error::other("its supervisor died as it started"))
}

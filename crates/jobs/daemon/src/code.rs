//! Asks git what state a job's code is in: when the job is submitted, and when each of its attempts starts.

use std::collections::HashMap;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use stoker_local::snapshot;
use stoker_model::context::Context;
use stoker_model::database::Code;
use tokio::io::AsyncReadExt;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout, timeout_at};

const LARGEST_DIFF: usize = 1 << 20;
const GIT_TIMEOUT: Duration = Duration::from_secs(5);
/// After this long, a question about a job is answered without git's latest word.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);
/// Git rests for this many times as long as it worked, so that a sweep of short jobs doesn't keep it running.
const REST: u32 = 4;

/// Gives nothing if it takes too long.
async fn ask(git: Option<Command>, arguments: &[&str]) -> Option<Vec<u8>> {
    let mut git =
        tokio::process::Command::from(git?).args(arguments).stdout(Stdio::piped()).kill_on_drop(true).spawn().ok()?;
    let (mut bytes, mut output) = (Vec::new(), git.stdout.take()?.take(LARGEST_DIFF as u64 + 1));
    timeout(GIT_TIMEOUT, output.read_to_end(&mut bytes)).await.ok()?.ok().map(|_| bytes)
}

/// Gives nothing outside a checkout.
pub async fn examine(context: &Context) -> Option<Code> {
    let commit = ask(snapshot::git(context), &["rev-parse", "--verify", "--quiet", "HEAD"]).await?;
    let commit = String::from_utf8(commit.trim_ascii().into()).ok().filter(|commit| !commit.is_empty())?;
    let differences = ["diff", "--no-ext-diff", "--no-textconv", "--no-color", "--submodule=diff", &commit, "--"];
    // A folder with no tracked file is not entered, since it may hold a data set.
    let others = ["ls-files", "-z", "--others", "--exclude-standard", "--directory", "--full-name", ":/"];
    let (changes, others) =
        tokio::join!(ask(snapshot::git(context), &differences), ask(snapshot::git(context), &others));
    let mut diff = Vec::new();
    for path in others.iter().flat_map(|all| all.split(|&byte| byte == 0)) {
        if path.ends_with(b".py") || path.ends_with(b".sh") {
            diff.extend([b"[stoker: git does not track ", path, b"]\n"].concat());
        }
    }
    diff.extend(changes.unwrap_or_else(|| b"[stoker: git took over 5 seconds, so the diff is not known]\n".into()));
    if diff.len() > LARGEST_DIFF {
        diff.extend(b"\n[stoker: only the first 1 MiB of the diff was kept]\n");
    }
    Some(Code { commit, diff })
}

/// A job's id, and an attempt's number or 0 for its submission.
pub type Moment = (u64, u32);

pub enum Request {
    Examine(Vec<(Moment, Arc<Context>)>),
    Flush(oneshot::Sender<()>),
}

/// Reaches the task that [`keep_records`] runs.
#[derive(Clone)]
pub struct Recorder(mpsc::UnboundedSender<Request>);

impl Recorder {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<Request>) {
        let (sender, requests) = mpsc::unbounded_channel();
        (Self(sender), requests)
    }

    pub fn examine(&self, moments: Vec<(Moment, Arc<Context>)>) {
        if !moments.is_empty() {
            let _ = self.0.send(Request::Examine(moments));
        }
    }

    /// Waits until what has been asked for so far is on disk.
    pub async fn flush(&self) {
        let (sender, flushed) = oneshot::channel();
        let _ = self.0.send(Request::Flush(sender));
        let _ = timeout(FLUSH_TIMEOUT, flushed).await;
    }
}

/// Asks git once for all the moments of a folder that have come since it last did.
pub async fn keep_records<Saved: Future<Output = ()>>(
    mut requests: mpsc::UnboundedReceiver<Request>,
    save: impl Fn(Vec<Moment>, Option<Code>) -> Saved,
) {
    let (mut batch, mut rested) = (Vec::new(), Instant::now());
    while requests.recv_many(&mut batch, usize::MAX).await > 0 {
        while !batch.iter().any(|request| matches!(request, Request::Flush(_)))
            && timeout_at(rested, requests.recv_many(&mut batch, usize::MAX)).await.is_ok_and(|count| count > 0)
        {
        }
        // Those who wait are told by the end of this round, which closes their channels.
        let (start, mut folders, mut waiting) = (Instant::now(), HashMap::new(), Vec::new());
        for request in batch.drain(..) {
            match request {
                Request::Examine(moments) => moments.into_iter().for_each(|(moment, context)| {
                    folders.entry(context.folder.clone()).or_insert((context, Vec::new())).1.push(moment);
                }),
                Request::Flush(sender) => waiting.push(sender),
            }
        }
        for (context, moments) in folders.into_values().filter(|(context, _)| snapshot::git(context).is_some()) {
            let code = examine(&context).await;
            save(moments, code).await;
            rested = Instant::now() + start.elapsed() * REST;
        }
    }
}

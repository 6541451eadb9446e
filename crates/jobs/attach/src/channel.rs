//! The agent's one channel: JSON datagrams on a Unix socket, so that processes share it with no connection to inherit.

use std::cell::RefCell;
use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};

use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use serde::{Deserialize, Serialize};

use crate::call_site::CallSite;
use crate::region::Region;

/// Of the settings and the messages. Either side ignores any other.
pub const VERSION: u32 = 1;
const MAX_MESSAGE_BYTES: usize = 256 << 10;
/// More than the kernel queues.
const MOST_MESSAGES: usize = 4096;

/// Something that happened at a place, and how often.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Remark {
    pub reason: String,
    #[serde(flatten)]
    pub site: CallSite,
    pub count: u64,
}

/// What one process has counted for a loader since its last message.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Counts {
    /// Samples fetched.
    pub samples: u64,
    /// Those whose images were computed wholly natively. A sample with several images may count in part.
    pub native: f64,
    /// Those that had some of their work done natively.
    pub partly_native: f64,
    /// Image files read.
    pub images: u64,
    /// Those whose pixels came from the cache.
    pub cache_hits: u64,
    /// Seconds that training spent waiting for a batch.
    pub waited: f64,
    /// Seconds of iteration, waiting included.
    pub elapsed: f64,
    /// Images that `--verify` also computed the stock way.
    pub verified: u64,
    /// Work that was left to Python.
    pub left: Vec<Remark>,
    /// Results that differed from stock, under `--verify` or in the checks that every loader gets.
    pub mismatches: Vec<Remark>,
    /// CPU seconds of making batches and of taking them over, without those of starting workers.
    pub cpu: f64,
    /// The part of that which went into checks, and into filling the cache.
    pub overhead: f64,
    /// The calls that the agent took over.
    pub sites: Vec<SiteCounts>,
    /// The profile of fetching.
    pub costs: Vec<Cost>,
    /// The seconds of the profile that were spent waiting for files.
    pub storage: f64,
    /// Files, or parts of them, that were read before their samples were fetched.
    pub files_read_ahead: u64,
    /// Seconds that workers spent fetching.
    pub busy: f64,
    /// The batches that they made.
    pub batches: u64,
    /// Passes that were begun.
    pub starts: u64,
    /// The part of `waited` that came before a pass's first batch.
    pub starting: f64,
    /// A worker's number, and the bytes that it has copied from its parent in all.
    pub copied: Option<(u32, u64)>,
    /// It comes with each pass.
    pub setup: Option<Setup>,
}

/// How a loader was made.
#[derive(Debug, Clone, Copy, Deserialize)]
pub struct Setup {
    /// In each rank.
    pub workers: u64,
    /// Whether they outlive a pass.
    pub is_persistent: bool,
    /// Those that the process may use.
    pub cores: u64,
}

/// One kind of call that the agent takes over. Times are CPU seconds.
#[derive(Debug, Clone, Deserialize)]
pub struct SiteCounts {
    /// The same in all of a loader's processes.
    pub name: String,
    /// Those that the agent made.
    pub calls: u64,
    /// What they took.
    pub ours: f64,
    /// What stock took, for the calls of which that is known.
    pub stock: f64,
    /// The other calls.
    pub untimed_calls: u64,
    /// Their sizes in all, by the site's own measure.
    pub untimed_size: f64,
    /// Stock's time for some single calls, each with its size.
    pub timings: Vec<(f64, f64)>,
    /// What a call saved, in each comparison of whole batches with the site and without it.
    pub trials: Vec<f64>,
}

/// The time that a profile found in one call.
#[derive(Debug, Clone, Deserialize)]
#[allow(missing_docs)]
pub struct Cost {
    pub call: String,
    #[serde(flatten)]
    pub site: CallSite,
    pub seconds: f64,
}

/// What a process of an elastic task has done since its last message.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// Its id as the receiver knows it, which the kernel fills in.
    #[serde(skip)]
    pub process: libc::pid_t,
    /// The name of its own socket, in the run's folder.
    pub address: String,
    /// The serial of the last [`Size`] that it has come within.
    pub acknowledged: u64,
    /// The most that it computes with.
    pub threads: u32,
    /// It is waiting for its size.
    pub asks: bool,
    /// It is importing libraries.
    pub is_loading: bool,
    /// It has chosen one thread for itself, as a loader's worker does.
    pub is_single: bool,
    /// Whole steps.
    pub steps: u64,
    /// The time that they took.
    pub seconds: f64,
    /// The part of that which it waited for input that is prepared alongside.
    pub waited: f64,
}

/// What a process of an elastic task is to use.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Size {
    /// From 1.
    pub serial: u64,
    /// The whole task's, which bound the threads that prepare input.
    pub cores: u32,
    /// For computing.
    pub threads: u32,
}

/// One datagram.
#[derive(Debug, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Message {
    /// Progress of a loader.
    Loader {
        /// Equal in all the workers and ranks of one loader.
        id: String,
        /// Its dataset's class.
        dataset: String,
        /// Where it was made.
        #[serde(flatten)]
        site: CallSite,
        /// The process that iterates over it.
        rank: u32,
        /// To add to the totals.
        counts: Box<Counts>,
    },
    /// Progress of a `stoker.data` loader, which has no line in the report.
    Input {
        /// As in [`Counts`].
        waited: f64,
        /// As in [`Counts`].
        elapsed: f64,
    },
    /// A compiled region as it is now.
    Region {
        /// Equal in all the ranks that compile it.
        id: String,
        /// It replaces any with that id.
        region: Box<Region>,
    },
    /// `stoker.report()` waits for the text so far, in the file `report.txt` of the run's folder.
    AskForReport,
    /// Progress, and acknowledgements.
    Progress(Progress),
    /// Something to tell the user once, such as an operator that failed its self-check.
    Note {
        /// A sentence.
        text: String,
    },
}

impl Message {
    /// The seconds that a loader kept the script waiting, and those that passed.
    pub fn input_wait(&self) -> Option<(f64, f64)> {
        match *self {
            Self::Loader { ref counts, .. } => Some((counts.waited, counts.elapsed)),
            Self::Input { waited, elapsed } => Some((waited, elapsed)),
            _ => None,
        }
    }
}

#[derive(Deserialize)]
struct Envelope {
    version: u32,
    #[serde(flatten)]
    message: Message,
}

/// Stoker's end. Nothing on it waits.
pub struct Channel {
    socket: UnixDatagram,
    path: PathBuf,
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Channel {
    pub(crate) fn bind(path: &Path) -> io::Result<Self> {
        let socket = UnixDatagram::bind(path)?;
        socket.set_nonblocking(true)?;
        rustix::net::sockopt::set_socket_passcred(&socket, true)?;
        Ok(Self { socket, path: path.into() })
    }

    /// The length of the next datagram, and its sender.
    fn receive(&self, buffer: &mut [u8]) -> Option<(usize, libc::pid_t)> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmCredentials(1))];
        let mut extras = RecvAncillaryBuffer::new(&mut space);
        let length = recvmsg(&self.socket, &mut [IoSliceMut::new(buffer)], &mut extras, RecvFlags::empty()).ok()?.bytes;
        let sender = match extras.drain().next() {
            Some(RecvAncillaryMessage::ScmCredentials(sender)) => sender.pid.as_raw_pid(),
            _ => 0,
        };
        (length > 0).then_some((length, sender))
    }

    /// The messages that have come. There is an end to them even if more keep coming.
    pub fn messages(&self) -> Vec<Message> {
        thread_local!(static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; MAX_MESSAGE_BYTES]));
        BUFFER.with_borrow_mut(|buffer| {
            let read = || {
                let (length, process) = self.receive(buffer)?;
                let envelope = serde_json::from_slice::<Envelope>(&buffer[..length]).ok();
                Some(envelope.filter(|it| it.version == VERSION).map(|it| match it.message {
                    Message::Progress(progress) => Message::Progress(Progress { process, ..progress }),
                    message => message,
                }))
            };
            std::iter::from_fn(read).take(MOST_MESSAGES).flatten().collect()
        })
    }

    /// Sends a process its size.
    pub fn answer(&self, address: &str, size: Size) -> io::Result<()> {
        if !address.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        self.socket.send_to(&serde_json::to_vec(&size)?, self.path.with_file_name(address)).map(drop)
    }

    /// Clears away the socket of a process that has ended.
    pub fn forget(&self, address: &str) {
        if address.starts_with('p') && address.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            let _ = std::fs::remove_file(self.path.with_file_name(address));
        }
    }

    /// Refuses further messages, and wakes whoever is waiting for one.
    pub fn close(&self) {
        let _ = self.socket.shutdown(Shutdown::Read);
    }
}

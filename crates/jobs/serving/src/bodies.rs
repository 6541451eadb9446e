//! Holds each request's body whole, so that it can go to another replica: in memory while there is room, or on disk.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Frame, SizeHint};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::{JoinHandle, spawn_blocking};

const LARGEST: u64 = 256 << 20;
/// Up to this size a body costs about as much as its connection, and is not counted.
const SMALL: u64 = 64 << 10;
/// For all the others together.
const MEMORY_KIB: usize = 32 << 10;
const DISK_KIB: usize = 4 << 20;
/// What goes to or from the disk at a time.
const PIECE: usize = 256 << 10;
/// A client that stops sending must not keep its room for ever.
const LONGEST_STALL: Duration = Duration::from_secs(60);

/// The answer to a request whose body can't be held.
pub type Rejection = (StatusCode, &'static str);

const TOO_LARGE: Rejection = (StatusCode::PAYLOAD_TOO_LARGE, "a request can have at most 256 MiB");
const BROKEN: Rejection = (StatusCode::BAD_REQUEST, "the request's body did not arrive whole");
const STALLED: Rejection = (StatusCode::REQUEST_TIMEOUT, "the request's body stopped arriving for 60 seconds");
const NO_ROOM: Rejection =
    (StatusCode::SERVICE_UNAVAILABLE, "the requests in progress can have at most 4 GiB together; try again later");
const NO_DISK: Rejection = (StatusCode::SERVICE_UNAVAILABLE, "the service can't write the request's body to its disk");

pub struct Bodies {
    folder: PathBuf,
    memory: Arc<Semaphore>,
    disk: Arc<Semaphore>,
}

pub enum Held {
    InMemory(Bytes),
    OnDisk(Arc<Spool>),
}

struct Counted {
    bytes: Vec<u8>,
    _room: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// A file with no name, which goes with the last use of it.
pub struct Spool {
    file: File,
    size: u64,
    _room: OwnedSemaphorePermit,
}

fn kibibytes(bytes: u64) -> u32 {
    bytes.div_ceil(1 << 10) as u32
}

/// Reads on until `buffer` has more than `most` bytes. Gives whether the body ended first.
async fn fill(body: &mut Body, buffer: &mut Vec<u8>, most: usize) -> Result<bool, Rejection> {
    while buffer.len() <= most {
        let Some(frame) = tokio::time::timeout(LONGEST_STALL, body.frame()).await.map_err(|_| STALLED)? else {
            return Ok(true);
        };
        buffer.extend_from_slice(frame.map_err(|_| BROKEN)?.data_ref().map_or(&[], |data| data));
    }
    Ok(false)
}

impl Bodies {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, memory: Semaphore::new(MEMORY_KIB).into(), disk: Semaphore::new(DISK_KIB).into() }
    }

    pub async fn hold(&self, body: Body) -> Result<Held, Rejection> {
        match body.size_hint().exact() {
            Some(..=SMALL) => Ok(Held::InMemory(body.collect().await.map_err(|_| BROKEN)?.to_bytes())),
            Some(size) if size > LARGEST => Err(TOO_LARGE),
            // Boxed, so that a small request's future stays small.
            size => Box::pin(self.hold_large(body, size)).await,
        }
    }

    async fn hold_large(&self, mut body: Body, declared: Option<u64>) -> Result<Held, Rejection> {
        let take = |room: &Arc<Semaphore>, kibibytes| Arc::clone(room).try_acquire_many_owned(kibibytes);
        if let Some(size) = declared
            && let Ok(room) = take(&self.memory, kibibytes(size))
        {
            let mut bytes = Vec::with_capacity(size as usize);
            fill(&mut body, &mut bytes, usize::MAX).await?;
            return Ok(Held::InMemory(Bytes::from_owner(Counted { bytes, _room: room })));
        }
        let mut room = take(&self.disk, kibibytes(declared.unwrap_or(0))).map_err(|_| NO_ROOM)?;
        let mut piece = Vec::new();
        if fill(&mut body, &mut piece, SMALL as usize).await? {
            return Ok(Held::InMemory(piece.into()));
        }
        let no_disk = |error: io::Error| {
            println!("can't hold a request's body in {}: {error}", self.folder.display());
            NO_DISK
        };
        let (mut file, mut size, mut has_ended) = (tempfile::tempfile_in(&self.folder).map_err(no_disk)?, 0, false);
        while !has_ended {
            has_ended = fill(&mut body, &mut piece, PIECE).await?;
            size += piece.len() as u64;
            if size > LARGEST {
                return Err(TOO_LARGE);
            }
            let lacking = kibibytes(size).saturating_sub(room.num_permits() as u32);
            room.merge(take(&self.disk, lacking).map_err(|_| NO_ROOM)?);
            let written = spawn_blocking(move || file.write_all(&piece).map(|()| (file, piece))).await;
            (file, piece) = written.map_err(io::Error::other).flatten().map_err(no_disk)?;
            piece.clear();
        }
        Ok(Held::OnDisk(Arc::new(Spool { file, size, _room: room })))
    }
}

impl Held {
    /// For one delivery.
    pub fn body(&self) -> Body {
        match self {
            Self::InMemory(bytes) => Body::from(bytes.clone()),
            Self::OnDisk(spool) => Body::new(Replay { spool: Arc::clone(spool), offset: 0, reading: None }),
        }
    }
}

struct Replay {
    spool: Arc<Spool>,
    offset: u64,
    reading: Option<JoinHandle<io::Result<Vec<u8>>>>,
}

impl HttpBody for Replay {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let (spool, offset) = (Arc::clone(&self.spool), self.offset);
        if offset == spool.size {
            return Poll::Ready(None);
        }
        let read = move || {
            let mut piece = vec![0; PIECE.min((spool.size - offset) as usize)];
            spool.file.read_exact_at(&mut piece, offset).map(|()| piece)
        };
        let piece = ready!(Pin::new(self.reading.get_or_insert_with(|| spawn_blocking(read))).poll(context));
        self.reading = None;
        let piece = piece??;
        self.offset += piece.len() as u64;
        Poll::Ready(Some(Ok(Frame::data(piece.into()))))
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.spool.size - self.offset)
    }
}

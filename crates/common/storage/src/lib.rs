//! Bytes by URL: local files, S3, HTTP and HDFS. Calls block, and no thread outlives its reader, so forks are safe.

mod ahead;
mod download;
mod error;
mod hdfs;
mod http;
mod listing;
mod local;
mod pattern;
mod pin;
mod remote;
mod retry;
mod s3;
mod whole;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::Read;
use std::sync::Arc;

use pin::Pin;

pub use ahead::read_ahead;
pub use error::Error;
pub use listing::{Entry, Listing};
pub use pattern::{find, find_under};
pub use remote::new_agent;
pub use retry::{RETRY_SECONDS, stop_retrying_when};
pub use whole::{Root, make_private_folder, tree, upload};

/// The bytes of a file from some offset on. Its errors convert to [`Error`].
pub type Reader = Box<dyn Read + Send>;

/// Is shown what a name holds, at the last moment before an upload replaces that.
pub type Condition<'a> = &'a dyn Fn(Option<Entry>) -> bool;

/// Somewhere that files are kept. Paths are bytes, since local ones need not be UTF-8.
trait Store: Send + Sync {
    /// The file at `path`, or `None` if it is a folder or nothing.
    fn stat(&self, path: &[u8]) -> Result<Option<Entry>, Error>;
    /// Calls `found` with each file at most `depth` levels under `folder`, and its path from there.
    fn list(&self, folder: &[u8], depth: usize, found: &mut dyn FnMut(&[u8], Entry)) -> Result<(), Error>;
    /// The file's size and version, which must be the pinned ones.
    fn identify(&self, path: &[u8], pin: &Pin) -> Result<Entry, Error> {
        let entry = self.stat(path)?.ok_or_else(|| pin.missing())?;
        pin.check(entry).map(|()| entry)
    }
    /// Reads the pinned version from `start`, to `end` if there is one.
    fn open(self: Arc<Self>, path: &[u8], start: u64, end: Option<u64>, pin: Arc<Pin>) -> Result<Reader, Error>;
    /// Makes a local file the one at `path`, and gives whether the condition let it. No reader sees a part of it.
    fn write(&self, _path: &str, _source: &std::fs::File, _condition: Option<Condition>) -> Result<bool, Error> {
        Err(Error::Bad("only S3 and HDFS can be written to".into()))
    }
    fn remove(&self, _path: &str) -> Result<(), Error> {
        Err(Error::Bad("only S3 and HDFS can be written to".into()))
    }
    fn make_private_folder(&self, _path: &str) -> Result<(), Error> {
        Err(Error::Bad("only HDFS has private folders".into()))
    }
    /// What a person would call the file. It holds no secret.
    fn name(&self, path: &[u8]) -> String;
    /// Whether reading waits for a network.
    fn is_remote(&self) -> bool {
        true
    }
    /// If not, `?` and `[` are parts of names, and no wildcards.
    fn can_list(&self) -> bool {
        true
    }
}

/// One file. It and its clones keep to the version that they first see, and fail if they meet another.
#[derive(Clone)]
pub struct File {
    store: Arc<dyn Store>,
    path: Vec<u8>,
    pin: Arc<Pin>,
}

impl File {
    fn new(store: &Arc<dyn Store>, path: Vec<u8>, listed: Entry) -> Self {
        Self { store: Arc::clone(store), path, pin: Arc::new(Pin::new(listed)) }
    }

    fn open_range(&self, start: u64, end: Option<u64>) -> Result<Reader, Error> {
        Arc::clone(&self.store).open(&self.path, start, end, Arc::clone(&self.pin))
    }

    /// Reads from `start` to the end.
    pub fn open(&self, start: u64) -> Result<Reader, Error> {
        self.open_range(start, None)
    }

    /// Reads exactly `length` bytes from `start`.
    pub fn read_range(&self, start: u64, length: usize) -> Result<Vec<u8>, Error> {
        let mut bytes = vec![0; length];
        if length > 0 {
            self.open_range(start, Some(start + length as u64))?.read_exact(&mut bytes)?;
        }
        Ok(bytes)
    }

    /// Reads all of it, unless it has over `limit` bytes.
    pub fn read(&self, limit: u64) -> Result<Vec<u8>, Error> {
        let too_large = || Error::Bad(format!("the file is larger than the limit of {} MiB", limit >> 20));
        let size = if self.is_remote() { 0 } else { self.stat()?.size };
        if size > limit {
            return Err(too_large());
        }
        let mut bytes = Vec::with_capacity(size as usize + 1);
        self.open(0)?.take(limit + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > limit { Err(too_large()) } else { Ok(bytes) }
    }

    /// Its size and version.
    pub fn stat(&self) -> Result<Entry, Error> {
        self.store.identify(&self.path, &self.pin)
    }

    /// Its path or URL, without any secret.
    pub fn name(&self) -> String {
        self.store.name(&self.path)
    }

    /// Whether reading waits for a network.
    pub fn is_remote(&self) -> bool {
        self.store.is_remote()
    }
}

thread_local!(static VARIABLES: RefCell<Option<BTreeMap<String, String>>> = const { RefCell::new(None) });

/// Makes the stores that this thread opens read these, in place of the process's environment.
pub fn use_variables(variables: BTreeMap<String, String>) {
    VARIABLES.set(Some(variables));
}

/// An environment variable, unless it is empty.
fn variable(name: &str) -> Option<String> {
    let own = VARIABLES.with_borrow(|own| own.as_ref().map(|own| own.get(name).cloned()));
    own.unwrap_or_else(|| std::env::var(name).ok()).filter(|value| !value.is_empty())
}

/// A URL without its user, its password and its query, any of which may be a secret.
pub fn without_secrets(url: &str) -> String {
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + 3));
    let user = rest.split('/').next().and_then(|host| host.rfind('@')).map_or(0, |at| at + 1);
    format!("{scheme}{}", rest[user..].split('?').next().unwrap_or_default())
}

/// The store that `url` is in, and the path there.
fn locate(url: &[u8]) -> Result<(Arc<dyn Store>, Vec<u8>), Error> {
    let is_scheme = |scheme: &str| !scheme.is_empty() && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let parts = str::from_utf8(url).ok().and_then(|url| url.split_once("://")).filter(|(scheme, _)| is_scheme(scheme));
    let Some((scheme, rest)) = parts else { return Ok((Arc::new(local::Local::new()), url.to_vec())) };
    let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
    let scheme = scheme.to_ascii_lowercase();
    let is_web = scheme == "http" || scheme == "https";
    // A slash in a password ends the host early, and leaves what is no port after its colon.
    let port = host.rsplit(['@', ']']).next().and_then(|host| host.split('?').next()?.split_once(':'));
    let is_cut = port.is_some_and(|(_, port)| port.parse::<u16>().is_err()) && rest.contains('@');
    let store: Arc<dyn Store> = match &*scheme {
        "file" => return locate(rest.as_bytes()),
        _ if is_web && is_cut => {
            return Err(Error::Bad("write / ? and # in a URL's password as %2F %3F and %23".into()));
        }
        _ if !is_web && (is_cut || host.contains('@')) && (scheme.contains("s3") || scheme.contains("hdfs")) => {
            let hint = "hint: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or HADOOP_USER_NAME";
            return Err(Error::Bad(format!("{scheme}:// takes no user or password in the URL\n{hint}")));
        }
        "s3" | "s3a" => Arc::new(s3::S3::new(host)?),
        "http" | "https" => Arc::new(http::Http::new(&scheme, host)?),
        "hdfs" | "webhdfs" | "swebhdfs" => Arc::new(hdfs::Hdfs::new(&scheme, host)?),
        _ => return Err(Error::Bad(format!("{scheme}:// is not known; use a path, s3, http, https, hdfs or webhdfs"))),
    };
    Ok((store, path.into()))
}

//! Talks to the daemon over its socket, and starts it when there is none.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
pub use hyper::Method;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use stoker_engines::local::files::Home;
use stoker_model::{Problem, Trouble};

/// How long requests may keep failing.
const PATIENCE: Duration = Duration::from_secs(30);

/// One request, on a connection of its own.
pub(crate) async fn exchange(socket: &Path, method: Method, path: &str, body: Bytes) -> io::Result<Response<Bytes>> {
    let stream = stoker_host::with_short_path(socket, std::os::unix::net::UnixStream::connect)?;
    stream.set_nonblocking(true)?;
    let stream = TokioIo::new(tokio::net::UnixStream::from_std(stream)?);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await.map_err(io::Error::other)?;
    tokio::spawn(connection);
    let request = Request::builder().method(method).uri(path).header("host", "stoker").body(Full::new(body));
    let response = sender.send_request(request.map_err(io::Error::other)?).await.map_err(io::Error::other)?;
    let (head, body) = response.into_parts();
    Ok(Response::from_parts(head, body.collect().await.map_err(io::Error::other)?.to_bytes()))
}

/// Turns an error's status and body back into the problem.
pub(crate) fn accepted(response: Response<Bytes>) -> Result<Response<Bytes>, Problem> {
    let trouble = match response.status() {
        status if status.is_success() => return Ok(response),
        StatusCode::NOT_FOUND => Trouble::Missing,
        status if status.is_client_error() => Trouble::Invalid,
        _ => Trouble::Unavailable,
    };
    Err(Problem { trouble, ..parse(response.body())? })
}

fn tell_of_another_release(response: Response<Bytes>) -> Response<Bytes> {
    static TOLD: Once = Once::new();
    if response.headers().get(hyper::header::SERVER).is_none_or(|release| release != crate::api::RELEASE) {
        let advice = "`stoker daemon stop` ends it, and leaves its jobs running";
        TOLD.call_once(|| drop(writeln!(io::stderr(), "stoker: the daemon is of another release; {advice}")));
    }
    response
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Problem> {
    serde_json::from_slice(body).map_err(|error| {
        Problem::unavailable(format!("the daemon's answer can't be read: {error}"))
            .hint("it may be of another version; `stoker daemon stop` ends it, and leaves its jobs running")
    })
}

/// The path of a job, given by its id or name.
pub fn job_path(job: impl ToString) -> String {
    format!("/v1/jobs/{}", utf8_percent_encode(&job.to_string(), NON_ALPHANUMERIC))
}

/// Makes a request that creates a job safe to send twice.
pub fn new_key() -> Option<String> {
    Some(crate::token::random())
}

/// A blocking client. It sends a request again if the daemon dies before answering.
pub struct Client {
    /// The daemon's folder.
    pub home: Home,
    runtime: tokio::runtime::Runtime,
}

impl Client {
    /// For this user's daemon.
    pub fn new() -> Result<Self, Problem> {
        let folder = stoker_host::state_folder();
        let folder =
            folder.map_err(|error| Problem::unavailable(error).hint("set STOKER_HOME to a folder of your own"))?;
        Ok(Self { home: Home(folder), runtime: crate::runtime().map_err(Problem::unavailable)? })
    }

    fn try_once(&self, method: &Method, path: &str, body: &Bytes) -> io::Result<Response<Bytes>> {
        self.runtime.block_on(exchange(&self.home.socket(), method.clone(), path, body.clone()))
    }

    /// Where a task asks for cores. It starts the daemon if need be, and never waits for an answer.
    pub fn cores_socket(&self) -> Result<PathBuf, Problem> {
        let socket = self.home.cores_socket();
        if stoker_host::with_short_path(&socket, std::os::unix::net::UnixStream::connect).is_err() {
            crate::process::start(&self.home)?;
        }
        Ok(socket)
    }

    /// Gives nothing if no daemon is running.
    pub fn get_if_running<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, Problem> {
        let response = self.try_once(&Method::GET, path, &Bytes::new()).ok();
        response.map(|response| parse(accepted(response)?.body())).transpose()
    }

    /// The whole answer.
    pub fn request(&self, method: Method, path: &str, body: Vec<u8>) -> Result<Response<Bytes>, Problem> {
        let (body, mut failing_since) = (body.into(), Instant::now());
        loop {
            let sent = Instant::now();
            let error = match self.try_once(&method, path, &body) {
                Ok(response) => return accepted(tell_of_another_release(response)),
                Err(error) => error,
            };
            if sent.elapsed() > Duration::from_secs(1) {
                failing_since = Instant::now();
            } else if failing_since.elapsed() > PATIENCE {
                let problem = Problem::unavailable(format!(
                    "can't reach the daemon at {}: {error}",
                    self.home.socket().display()
                ));
                return Err(problem.hint("daemon.log in that folder may say why"));
            }
            match error.kind() {
                io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused => crate::process::start(&self.home)?,
                _ => std::thread::sleep(Duration::from_millis(20)),
            }
        }
    }

    /// Reads some JSON.
    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Problem> {
        parse(self.request(Method::GET, path, Vec::new())?.body())
    }

    /// Sends some JSON, and reads the answer.
    pub fn send<T: DeserializeOwned>(&self, method: Method, path: &str, body: &impl Serialize) -> Result<T, Problem> {
        let body = serde_json::to_vec(body).map_err(Problem::unavailable)?;
        if body.len() > crate::api::LARGEST_BODY {
            return Err(Problem::new("a job and its environment can have at most 8 MiB"));
        }
        parse(self.request(method, path, body)?.body())
    }
}

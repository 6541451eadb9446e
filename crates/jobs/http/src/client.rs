//! Requests over a Unix socket.

use std::io;
use std::path::Path;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use serde::de::DeserializeOwned;
use stoker_diagnostic::{Diagnostic, Kind};
use stoker_model::api::ErrorBody;

/// One request, on a connection of its own.
pub async fn exchange(socket: &Path, method: Method, path: &str, body: Bytes) -> io::Result<Response<Bytes>> {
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

/// Turns an error's status and body back into a diagnostic.
pub fn accepted(response: Response<Bytes>) -> Result<Response<Bytes>, Diagnostic> {
    let kind = match response.status() {
        status if status.is_success() => return Ok(response),
        StatusCode::NOT_FOUND => Kind::Missing,
        status if status.is_client_error() => Kind::Invalid,
        _ => Kind::Unavailable,
    };
    Err(Diagnostic::from(parse::<ErrorBody>(response.body())?).kind(kind))
}

/// Reads the JSON of an answer.
pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Diagnostic> {
    serde_json::from_slice(body).map_err(|error| {
        Diagnostic::unavailable(format!("the daemon's answer can't be read: {error}"))
            .hint("it may be of another version; `stoker daemon stop` ends it, and leaves its jobs running")
    })
}

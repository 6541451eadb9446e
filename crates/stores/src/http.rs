//! Files on a web server, which can't be listed.

use std::sync::Arc;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use ureq::Body;
use ureq::http::Response;

use crate::remote::{Client, Remote, download, request_range};
use crate::retry::Failure;
use crate::{Entry, Error, Reader, Store};

/// What a browser would escape. A URL that is escaped already stays as it is.
const UNSAFE: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

pub struct Http {
    client: Client,
    scheme: String,
    host: String,
}

impl Http {
    pub fn new(scheme: &str, host: &str) -> Result<Self, Error> {
        Ok(Self { client: Client::new("")?, scheme: scheme.into(), host: host.into() })
    }

    fn url(&self, path: &str) -> String {
        format!("{}://{}/{}", self.scheme, self.host, utf8_percent_encode(path, UNSAFE))
    }
}

impl Remote for Http {
    fn client(&self) -> &Client {
        &self.client
    }

    fn request(&self, path: &str, start: u64, end: Option<u64>) -> Result<Option<(Response<Body>, u64)>, Failure> {
        request_range(&self.client, &self.url(path), start, end)
    }
}

impl Store for Http {
    fn stat(&self, path: &[u8]) -> Result<Option<Entry>, Error> {
        let path = String::from_utf8_lossy(path);
        if path.split('?').next().is_some_and(|path| path.contains('*')) {
            return self.list(b"", 0, &mut |_, _| {}).map(|()| None);
        }
        let entry = self.client.stat(|| self.url(&path))?;
        entry.map(Some).ok_or_else(|| Error::Bad("there is no such file (404)".into()))
    }

    fn list(&self, _: &[u8], _: usize, _: &mut dyn FnMut(&[u8], Entry)) -> Result<(), Error> {
        Err(Error::Bad("a web server can't be listed; give a list of URLs, or a range such as {000..127}".into()))
    }

    fn open(self: Arc<Self>, path: &[u8], start: u64, end: Option<u64>) -> Result<Reader, Error> {
        download(self, path, start, end)
    }

    fn name(&self, path: &[u8]) -> String {
        let (host, path) = (self.host.rsplit('@').next().unwrap_or_default(), String::from_utf8_lossy(path));
        format!("{}://{host}/{}", self.scheme, path.split('?').next().unwrap_or_default())
    }

    fn can_list(&self) -> bool {
        false
    }
}

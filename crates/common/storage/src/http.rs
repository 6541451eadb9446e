//! Files on a web server, which can't be listed.

use std::sync::Arc;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use stoker_diagnostic::Diagnostic;

use crate::download::{Answer, Remote, download, request_range};
use crate::entry::Entry;
use crate::error::Error;
use crate::pin::Pin;
use crate::remote::Client;
use crate::retry::AttemptError;
use crate::secrets::without_secrets;
use crate::store::{Reader, Store};

/// What a browser would escape. A URL that is escaped already stays as it is.
const UNSAFE: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

pub struct Http {
    client: Client,
    scheme: String,
    host: String,
}

impl Http {
    pub fn new(scheme: &str, host: &str) -> Result<Self, Error> {
        Ok(Self { client: Client::new(None)?, scheme: scheme.into(), host: host.into() })
    }

    fn url(&self, path: &str) -> String {
        format!("{}://{}/{}", self.scheme, self.host, utf8_percent_encode(path, UNSAFE))
    }
}

impl Remote for Http {
    fn client(&self) -> &Client {
        &self.client
    }

    fn request(&self, path: &str, start: u64, end: Option<u64>, pin: &Pin) -> Result<Option<Answer>, AttemptError> {
        request_range(&self.client, &self.url(path), start, end, pin)
    }

    fn confirm(&self, path: &str, pin: &Pin) -> Result<(), Error> {
        // Some servers give each answer another validator, and a signed URL may have expired by now.
        let is_steady = pin.listed.version != 0 && pin.get() == Some(pin.listed);
        match is_steady.then(|| self.client.look(&self.url(path))) {
            Some(Ok(Some((entry, _)))) => pin.check(entry),
            _ => Ok(()),
        }
    }
}

impl Store for Http {
    fn stat(&self, path: &[u8]) -> Result<Option<Entry>, Error> {
        let path = String::from_utf8_lossy(path);
        if path.split('?').next().is_some_and(|path| path.contains('*')) {
            return self.list(b"", 0, &mut |_, _| {}).map(|()| None);
        }
        let entry = self.client.stat(|| self.url(&path))?;
        entry.map(Some).ok_or_else(|| Error::bad("there is no such file (404)"))
    }

    fn list(&self, _: &[u8], _: usize, _: &mut dyn FnMut(&[u8], Entry)) -> Result<(), Error> {
        Err(Error::bad(
            Diagnostic::new("a web server can't be listed").hint("give a list of URLs, or a range such as {000..127}"),
        ))
    }

    fn open(self: Arc<Self>, path: &[u8], start: u64, end: Option<u64>, pin: Arc<Pin>) -> Result<Reader, Error> {
        Ok(download(self, path, start, end, pin))
    }

    fn name(&self, path: &[u8]) -> String {
        without_secrets(&format!("{}://{}/{}", self.scheme, self.host, String::from_utf8_lossy(path)))
    }

    fn can_list(&self) -> bool {
        false
    }
}

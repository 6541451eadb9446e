//! A bucket of S3, or of a server that speaks its protocol.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rusty_s3::actions::{CreateMultipartUpload, ListObjectsV2};
use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};

use crate::download::{Answer, Remote, download, request_range};
use crate::entry::Entry;
use crate::error::Error;
use crate::pin::Pin;
use crate::remote::{self, Client, header, text_of};
use crate::retry::AttemptError;
use crate::secrets::without_secrets;
use crate::store::{Condition, Reader, Store};
use crate::variables::variable;

const SIGNED_FOR: Duration = Duration::from_secs(3600);
/// A larger file is sent in parts, of which S3 takes at most 10,000.
const PART: u64 = 32 << 20;
const MOST_PARTS: u64 = 10_000;
const HINT: &str = "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or AWS_PROFILE, and AWS_REGION";

/// Makes a request's URL, anew for each attempt.
trait Signer: Fn(Option<&Credentials>) -> String {}
impl<F: Fn(Option<&Credentials>) -> String> Signer for F {}

pub struct S3 {
    client: Client,
    bucket: Bucket,
    /// From the environment.
    credentials: Option<Credentials>,
    /// Read for each request, so that a tool can renew the keys in it during a long run.
    credentials_file: Option<PathBuf>,
    profile: String,
}

fn aws_file(variable_name: &str, name: &str) -> Option<PathBuf> {
    variable(variable_name).map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".aws").join(name)))
}

/// A setting in one of AWS's INI files.
fn setting<'a>(file: &'a str, profile: &str, key: &str) -> Option<&'a str> {
    let is_profile = |line: &str| {
        let name = line.strip_prefix('[').and_then(|line| line.strip_suffix(']'));
        name.is_some_and(|name| name.strip_prefix("profile ").unwrap_or(name).trim() == profile)
    };
    let lines = file.lines().map(str::trim).skip_while(|line| !is_profile(line)).skip(1);
    let mut pairs = lines.take_while(|line| !line.starts_with('[')).filter_map(|line| line.split_once('='));
    pairs.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim())
}

fn credentials(key: Option<&str>, secret: Option<&str>, token: Option<&str>) -> Option<Credentials> {
    Some(match token {
        Some(token) => Credentials::new_with_token(key?, secret?, token),
        None => Credentials::new(key?, secret?),
    })
}

impl S3 {
    pub fn new(bucket: &str) -> Result<Self, Error> {
        let profile = variable("AWS_PROFILE").unwrap_or_else(|| "default".into());
        let config = aws_file("AWS_CONFIG_FILE", "config").and_then(|path| std::fs::read_to_string(path).ok());
        let configured = |key| setting(config.as_deref()?, &profile, key).map(String::from);
        let region = variable("AWS_REGION").or_else(|| variable("AWS_DEFAULT_REGION")).or_else(|| configured("region"));
        let region = region.unwrap_or_else(|| "us-east-1".into());
        let endpoint = variable("AWS_ENDPOINT_URL_S3")
            .or_else(|| variable("AWS_ENDPOINT_URL"))
            .or_else(|| configured("endpoint_url"));
        // Amazon's certificate covers no bucket with a dot in its name.
        let style = if endpoint.is_some() || bucket.contains('.') { UrlStyle::Path } else { UrlStyle::VirtualHost };
        let endpoint = endpoint.unwrap_or_else(|| format!("https://s3.{region}.amazonaws.com"));
        let unusable = |reason: String| {
            let endpoint = without_secrets(&endpoint);
            Error::unavailable(format!("s3://{bucket} at {endpoint:?}: {reason}")).hint("check AWS_ENDPOINT_URL")
        };
        let url = endpoint.parse().map_err(|error| unusable(format!("{error}")))?;
        let [key, secret, token] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"].map(variable);
        Ok(Self {
            client: Client::new(Some(HINT))?,
            bucket: Bucket::new(url, style, bucket.to_owned(), region).map_err(|error| unusable(error.to_string()))?,
            credentials: credentials(key.as_deref(), secret.as_deref(), token.as_deref()),
            credentials_file: aws_file("AWS_SHARED_CREDENTIALS_FILE", "credentials"),
            profile,
        })
    }

    /// With none, requests are anonymous.
    fn credentials(&self) -> Option<Credentials> {
        self.credentials.clone().or_else(|| {
            let file = std::fs::read_to_string(self.credentials_file.as_ref()?).ok()?;
            let [key, secret, token] = ["aws_access_key_id", "aws_secret_access_key", "aws_session_token"]
                .map(|key| setting(&file, &self.profile, key));
            credentials(key, secret, token)
        })
    }

    fn url(&self, key: &str) -> String {
        self.bucket.get_object(self.credentials().as_ref(), key).sign(SIGNED_FOR).into()
    }

    fn page_url(&self, prefix: &str, one_level: bool, token: Option<&str>) -> String {
        let credentials = self.credentials();
        let mut request = self.bucket.list_objects_v2(credentials.as_ref());
        request.with_prefix(prefix);
        if one_level {
            request.with_delimiter("/");
        }
        if let Some(token) = token {
            request.with_continuation_token(token);
        }
        request.sign(SIGNED_FOR).into()
    }
}

impl S3 {
    /// One attempt. Gives the answer's entity tag and its text.
    fn try_send(
        &self,
        method: &str,
        body: &[u8],
        url: impl Signer,
        condition: Option<(&str, &str)>,
    ) -> Result<(String, String), AttemptError> {
        let response =
            remote::found(self.client.send_with(method, &url(self.credentials().as_ref()), condition, body)?)?;
        let (status, tag) = (response.status(), header(&response, "etag").unwrap_or_default().to_owned());
        match text_of(response)? {
            // Joining the parts can fail after the status has been sent.
            text if text.contains("<Error>") || !status.is_success() => {
                Err(AttemptError::Transient(format!("the server answered {status}: {text}")))
            }
            text => Ok((tag, text)),
        }
    }

    fn send(&self, method: &str, body: &[u8], url: impl Signer) -> Result<(String, String), Error> {
        self.client.backoff.retry(|| self.try_send(method, body, &url, None))
    }

    /// Sends the request that makes `key` appear. The server is asked to refuse it if another writer comes between.
    fn commit(
        &self,
        (method, key): (&str, &str),
        body: &[u8],
        url: impl Signer,
        condition: Option<Condition>,
    ) -> Result<bool, Error> {
        let Some(condition) = condition else { return self.send(method, body, url).map(|_| true) };
        let attempt = |is_atomic: bool| {
            let (entry, tag) = self.client.look(&self.url(key))?.unzip();
            let header = tag.as_ref().map_or(Some(("if-none-match", "*")), |tag| Some(("if-match", tag.as_deref()?)));
            if !condition(entry) {
                return Ok(false);
            }
            self.try_send(method, body, &url, header.filter(|_| is_atomic)).map(|_| true)
        };
        self.client.backoff.retry(|| match attempt(true) {
            // Either another writer came first, which a second look shows, or this server takes no conditions.
            Err(AttemptError::Permanent(_)) => attempt(false),
            result => result,
        })
    }

    fn write_parts(
        &self,
        (key, upload): (&str, &str),
        source: &File,
        size: u64,
        condition: Option<Condition>,
    ) -> Result<bool, Error> {
        let (step, mut tags) = (PART.max(size.div_ceil(MOST_PARTS)), Vec::new());
        for (start, number) in (0..size).step_by(step as usize).zip(1..) {
            let url = |keys: Option<&_>| self.bucket.upload_part(keys, key, number, upload).sign(SIGNED_FOR).into();
            tags.push(self.send("PUT", &read_at(source, start, step.min(size - start))?, url)?.0);
        }
        let tags = || tags.iter().map(String::as_str);
        let list = self.bucket.complete_multipart_upload(None, key, upload, tags()).body();
        let url =
            |keys: Option<&_>| self.bucket.complete_multipart_upload(keys, key, upload, tags()).sign(SIGNED_FOR).into();
        self.commit(("POST", key), list.as_bytes(), url, condition)
    }
}

fn read_at(file: &File, start: u64, length: u64) -> Result<Vec<u8>, Error> {
    let mut bytes = vec![0; length as usize];
    file.read_exact_at(&mut bytes, start)?;
    Ok(bytes)
}

impl Remote for S3 {
    fn client(&self) -> &Client {
        &self.client
    }

    fn request(&self, path: &str, start: u64, end: Option<u64>, pin: &Pin) -> Result<Option<Answer>, AttemptError> {
        request_range(&self.client, &self.url(path), start, end, pin)
    }

    /// An object is never written to.
    fn confirm(&self, _: &str, _: &Pin) -> Result<(), Error> {
        Ok(())
    }
}

impl Store for S3 {
    fn stat(&self, path: &[u8]) -> Result<Option<Entry>, Error> {
        self.client.stat(|| self.url(&String::from_utf8_lossy(path)))
    }

    fn list(&self, folder: &[u8], depth: usize, found: &mut dyn FnMut(&[u8], Entry)) -> Result<(), Error> {
        let cut_short = || Error::unavailable("the server sent only a part of its listing");
        let (prefix, mut token) = (String::from_utf8_lossy(folder), None);
        loop {
            let Some(page) = self.client.text(|| self.page_url(&prefix, depth == 1, token.as_deref()))? else {
                return if token.is_none() { Ok(()) } else { Err(cut_short()) };
            };
            let has_more = page.contains("<IsTruncated>true<");
            let page = ListObjectsV2::parse_response(&page)
                .map_err(|error| Error::unavailable(format!("the server's listing is not S3's: {error}")))?;
            for object in page.contents {
                // A key that ends in a slash only marks a folder.
                if let Some(path) =
                    object.key.strip_prefix(&*prefix).filter(|path| !path.is_empty() && !path.ends_with('/'))
                {
                    let entry = Entry::tagged(object.size.unwrap_or(0), object.etag.as_deref());
                    let modified = object.last_modified.as_deref().and_then(|it| humantime::parse_rfc3339(it).ok());
                    found(path.as_bytes(), Entry { modified, ..entry });
                }
            }
            token = page.next_continuation_token;
            if token.is_none() {
                return if has_more { Err(cut_short()) } else { Ok(()) };
            }
        }
    }

    fn open(self: Arc<Self>, path: &[u8], start: u64, end: Option<u64>, pin: Arc<Pin>) -> Result<Reader, Error> {
        Ok(download(self, path, start, end, pin))
    }

    fn write(&self, key: &str, source: &File, condition: Option<Condition>) -> Result<bool, Error> {
        let size = source.metadata()?.len();
        if size <= PART {
            let url = |keys: Option<&_>| self.bucket.put_object(keys, key).sign(SIGNED_FOR).into();
            return self.commit(("PUT", key), &read_at(source, 0, size)?, url, condition);
        }
        let url = |keys: Option<&_>| self.bucket.create_multipart_upload(keys, key).sign(SIGNED_FOR).into();
        let (_, answer) = self.send("POST", &[], url)?;
        let answer = CreateMultipartUpload::parse_response(&answer)
            .map_err(|error| Error::unavailable(format!("the server's answer is not S3's: {error}")))?;
        let result = self.write_parts((key, answer.upload_id()), source, size, condition);
        if result != Ok(true) {
            // Parts that are left behind are paid for.
            let keys = self.credentials();
            let url = self.bucket.abort_multipart_upload(keys.as_ref(), key, answer.upload_id()).sign(SIGNED_FOR);
            let _ = self.client.send("DELETE", url.as_str(), ());
        }
        result
    }

    fn remove(&self, key: &str) -> Result<(), Error> {
        let url = || self.bucket.delete_object(self.credentials().as_ref(), key).sign(SIGNED_FOR);
        self.client.backoff.retry(|| self.client.send_with("DELETE", url().as_str(), None, ()).map(drop))
    }

    fn name(&self, path: &[u8]) -> String {
        format!("s3://{}/{}", self.bucket.name(), String::from_utf8_lossy(path))
    }
}

//! The resource manager's REST APIs: Services for one job, and Cluster Applications for all of them at once.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use stoker_diagnostic::Diagnostic;
use stoker_model::Time;
use ureq::http::Request;

use crate::abridged;

const SERVICES: &str = "/app/v1/services";
const TIMEOUT: Duration = Duration::from_secs(60);
const LARGEST_ANSWER: u64 = 256 << 20;
/// Seconds by which the cluster's clock may be behind.
const SKEW: f64 = 86_400.0;

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Application {
    pub id: String,
    pub name: String,
    pub state: String,
    pub final_status: String,
    pub diagnostics: String,
    pub running_containers: i64,
    started_time: u64,
}

#[derive(Deserialize)]
struct Listing {
    /// Null when there are none.
    #[serde(deserialize_with = "Option::deserialize")]
    apps: Option<Applications>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Applications {
    app: Vec<Application>,
}

pub struct Api {
    agent: ureq::Agent,
    url: String,
    pub user: String,
}

fn diagnostics(body: &str) -> String {
    let said = serde_json::from_str::<Value>(body).ok().and_then(|it| it["diagnostics"].as_str().map(abridged));
    said.unwrap_or_else(|| if body.trim_start().starts_with('<') { String::new() } else { abridged(body) })
}

impl Api {
    pub fn new(url: String, user: &str) -> Self {
        Self { agent: stoker_storage::new_agent(), url, user: user.into() }
    }

    fn escaped_user(&self) -> String {
        percent_encoding::utf8_percent_encode(&self.user, percent_encoding::NON_ALPHANUMERIC).to_string()
    }

    fn exchange(
        &self,
        method: &str,
        path: &str,
        query: &str,
        body: Option<&Value>,
    ) -> Result<(u16, String), Diagnostic> {
        let unreachable =
            |error: ureq::Error| Diagnostic::unavailable(format!("can't reach YARN at {}: {error}", self.url));
        let request = Request::builder().method(method).uri(format!(
            "{}{path}?user.name={}{query}",
            self.url,
            self.escaped_user()
        ));
        let request = request.header("accept", "application/json").header("content-type", "application/json");
        let text = body.map(Value::to_string);
        let body = text.as_ref().map_or_else(ureq::SendBody::none, |text| {
            ureq::SendBody::from_owned_reader(std::io::Cursor::new(text.clone()))
        });
        let request = text.iter().fold(request, |request, text| request.header("content-length", text.len()));
        let request = request.body(body).map_err(|_| Diagnostic::at("cluster", "that is not a valid URL"))?;
        let request = self.agent.configure_request(request).timeout_global(Some(TIMEOUT)).build();
        let mut response = self.agent.run(request).map_err(unreachable)?;
        let text = response
            .body_mut()
            .with_config()
            .limit(LARGEST_ANSWER)
            .lossy_utf8(true)
            .read_to_string()
            .map_err(unreachable)?;
        match response.status().as_u16() {
            401 => Err(Diagnostic::unavailable(format!("YARN at {} does not accept the credentials", self.url))
                .hint("check HADOOP_USER_NAME; a cluster that needs Kerberos is not supported")),
            status => Ok((status, text)),
        }
    }

    fn odd(&self, (status, body): &(u16, String)) -> Diagnostic {
        Diagnostic::unavailable(format!("YARN at {} answered {status} {}", self.url, diagnostics(body)).trim_end())
    }

    pub fn probe(&self) -> Result<(), Diagnostic> {
        match self.exchange("GET", &format!("{SERVICES}/version"), "", None)? {
            (200, _) => Ok(()),
            answer @ (404, _) => Err(self.odd(&answer).hint("its Services API needs yarn.webapp.api-service.enable")),
            answer => Err(self.odd(&answer)),
        }
    }

    /// The user's services since a time, the oldest first.
    pub fn applications(&self, since: Time) -> Result<Vec<Application>, Diagnostic> {
        let begin = ((since - SKEW).max(0.0) * 1e3) as u64;
        let query = format!("&user={}&applicationTypes=yarn-service&startedTimeBegin={begin}", self.escaped_user());
        let answer = self.exchange("GET", "/ws/v1/cluster/apps", &query, None)?;
        let listing = serde_json::from_str::<Listing>(&answer.1)
            .ok()
            .filter(|_| answer.0 == 200)
            .ok_or_else(|| self.odd(&answer))?;
        let mut applications = listing.apps.unwrap_or_default().app;
        applications.sort_by_key(|it| it.started_time);
        Ok(applications)
    }

    /// With its containers, and with the names in its links filled in once it runs.
    pub fn definition(&self, name: &str) -> Result<Option<Value>, Diagnostic> {
        match self.exchange("GET", &format!("{SERVICES}/{name}"), "", None)? {
            (404, _) => Ok(None),
            answer => serde_json::from_str(&answer.1)
                .ok()
                .filter(|_| answer.0 == 200)
                .map(Some)
                .ok_or_else(|| self.odd(&answer)),
        }
    }

    /// Does nothing if it is there already.
    pub fn create(&self, definition: &Value) -> Result<(), Diagnostic> {
        match self.exchange("POST", SERVICES, "", Some(definition))? {
            (200..300, _) => Ok(()),
            (_, body) if body.contains("already exists") || body.contains("already taken") => Ok(()),
            // It gives 500 for an unknown queue too.
            (400 | 403 | 500, body) => Err(Diagnostic::new(format!("YARN refused it: {}", diagnostics(&body)))),
            answer => Err(self.odd(&answer)),
        }
    }

    pub fn destroy(&self, name: &str) -> Result<(), Diagnostic> {
        match self.exchange("DELETE", &format!("{SERVICES}/{name}"), "", None)? {
            (200..300 | 404, _) => Ok(()),
            (400, body) if body.contains("doesn't exist") => Ok(()),
            (400 | 403, body) => Err(Diagnostic::new(format!("YARN refused: {}", diagnostics(&body)))),
            answer => Err(self.odd(&answer)),
        }
    }
}

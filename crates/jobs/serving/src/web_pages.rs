//! Keeps other sites' pages from a service that has no token. Its owner's browser can reach loopback for them.

use std::net::IpAddr;

use axum::http::header::{HOST, HeaderMap, HeaderValue, ORIGIN, REFERER};
use axum::http::uri::{Authority, Uri};

fn address(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

fn is_localhost(host: &str) -> bool {
    host.trim_end_matches('.').rsplit('.').next().is_some_and(|last| last.eq_ignore_ascii_case("localhost"))
}

/// A site can point a name of its own at loopback, and its pages may then read the answers.
fn is_nobodys_name(host: &HeaderValue) -> bool {
    Authority::try_from(host.as_bytes())
        .is_ok_and(|it| address(it.host()).is_some() || !it.host().contains('.') || is_localhost(it.host()))
}

/// Whether a page came from this machine or from the service itself.
fn is_near(page: &HeaderValue, headers: &HeaderMap) -> bool {
    let Ok(page) = Uri::try_from(page.as_bytes()) else { return false };
    page.authority().filter(|_| page.scheme().is_some()).is_some_and(|it| {
        let is_own = headers.get(HOST).is_some_and(|host| host == it.as_str());
        is_own || is_localhost(it.host()) || address(it.host()).is_some_and(|it| it.is_loopback())
    })
}

/// Says why a request is refused.
pub fn check(headers: &HeaderMap) -> Result<(), &'static str> {
    if !headers.get(HOST).is_none_or(is_nobodys_name) {
        return Err("a service with no token can't be reached by a domain name; use its address, or give it a token");
    }
    let says = |name: &str, value: &str| headers.get(name).is_some_and(|given| given == value);
    let is_allowed = match headers.get(ORIGIN) {
        Some(origin) => is_near(origin, headers),
        // An image, a script or a frame has no origin. A link that the owner follows shows its site nothing.
        None if says("sec-fetch-site", "cross-site") && !says("sec-fetch-dest", "document") => {
            headers.get(REFERER).is_some_and(|page| is_near(page, headers))
        }
        None => true,
    };
    if is_allowed { Ok(()) } else { Err("a service with no token refuses other sites' pages; give it a token") }
}

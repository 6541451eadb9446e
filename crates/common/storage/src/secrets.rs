//! Keeps passwords and signatures out of messages.

/// A URL without its user, its password and its query, any of which may be a secret.
pub fn without_secrets(url: &str) -> String {
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + 3));
    let user = rest.split('/').next().and_then(|host| host.rfind('@')).map_or(0, |at| at + 1);
    format!("{scheme}{}", rest[user..].split('?').next().unwrap_or_default())
}

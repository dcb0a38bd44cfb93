//! `Cache-Control`: what a message asks of us, and what we ask of browsers and proxies.

use std::time::Duration;

use headers::{CacheControl, Header, HeaderMapExt};
use http::header::{CACHE_CONTROL, SET_COOKIE, VARY};
use http::{HeaderMap, HeaderValue};

use super::audience::{Audience, Visitor};

/// Proxies obey these before `Cache-Control`.
const PROXY_CONTROLS: [&str; 3] = ["surrogate-control", "cdn-cache-control", "x-accel-expires"];

/// Directives that cannot be read count as `no-store`.
pub(super) fn directives(headers: &HeaderMap) -> CacheControl {
    // The parser overlooks capitals, and a `private` that lists fields.
    let plain =
        |value: &HeaderValue| value.to_str().ok()?.to_lowercase().replace("private=", "private,x=").parse().ok();
    let values: Option<Vec<HeaderValue>> = headers.get_all(CACHE_CONTROL).iter().map(plain).collect();
    let parsed = values.and_then(|values| CacheControl::decode(&mut values.iter()).ok());
    parsed.unwrap_or_else(|| CacheControl::new().with_no_store())
}

/// Tells the caches downstream who may have a response, and for how long without asking again.
pub(super) fn instruct(headers: &mut HeaderMap, audience: &Audience, visitor: Visitor, max_age: Option<Duration>) {
    if !headers.contains_key(CACHE_CONTROL) {
        let sharing = match audience {
            _ if visitor != Visitor::Admitted || headers.contains_key(SET_COOKIE) => "private, ",
            Audience::Scoped { .. } => "private, ",
            Audience::Public => "public, ",
            Audience::Anonymous => "",
        };
        // Varnish ignores `must-revalidate`, and serves stale pages for ten seconds unless it is told otherwise.
        let fresh = |age: Duration| format!("max-age={}, must-revalidate, stale-while-revalidate=0", age.as_secs());
        let value = [sharing, &max_age.map_or_else(|| "no-cache".to_owned(), fresh)].concat();
        headers.insert(CACHE_CONTROL, value.parse().expect("it is ASCII"));
    } else if audience.is_scoped() {
        make_private(headers);
    }
    if audience.is_scoped() {
        PROXY_CONTROLS.into_iter().for_each(|name| drop(headers.remove(name)));
    }
    if !matches!(audience, Audience::Public) {
        vary_by_credentials(headers);
    }
}

pub(super) fn vary_by_credentials(headers: &mut HeaderMap) {
    // One line, because some proxies read only one.
    let mut names: Vec<&[u8]> = headers.get_all(VARY).iter().map(HeaderValue::as_bytes).collect();
    if !names.contains(&&b"*"[..]) {
        names.push(b"cookie, authorization");
        let value = HeaderValue::from_bytes(&names.join(&b", "[..])).expect("it is made of header values");
        headers.insert(VARY, value);
    }
}

/// Keeps what the handler asked of the browser, and nothing that would let a proxy share the response.
fn make_private(headers: &mut HeaderMap) {
    let asked = directives(headers);
    let mut private = match asked.max_age() {
        _ if asked.no_store() => CacheControl::new().with_no_store(),
        Some(age) if !asked.no_cache() => CacheControl::new().with_max_age(age).with_must_revalidate(),
        _ => CacheControl::new().with_no_cache(),
    };
    if asked.no_transform() {
        private = private.with_no_transform();
    }
    headers.typed_insert(private.with_private());
}

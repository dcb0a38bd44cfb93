//! What a request asks for, and whether a stored response can answer it.

use axum::extract::OriginalUri;
use http::header::{self, HeaderName};
use http::request::Parts;
use http::{HeaderMap, Method};
use http_body::Body;

use super::control::directives;
use crate::key::KeyWriter;
use crate::read::Mode;

/// Handlers build links from what a proxy says in these, and seldom list them in `Vary`.
const FORWARDED: [&str; 4] = ["x-forwarded-host", "x-forwarded-proto", "x-forwarded-port", "x-forwarded-prefix"];

/// Whether a GET or HEAD request may take a stored response, and leave one.
pub(super) fn mode(request: &Parts, body: &impl Body) -> Mode {
    let is_for_the_handler = |name: &HeaderName| {
        matches!(*name, header::RANGE | header::UPGRADE | header::IF_MATCH | header::IF_UNMODIFIED_SINCE)
    };
    let has_body = !body.is_end_stream() && body.size_hint().exact() != Some(0);
    let is_no_store = || request.headers.contains_key(header::CACHE_CONTROL) && directives(&request.headers).no_store();
    if has_body || request.headers.keys().any(is_for_the_handler) {
        Mode::Bypass
    } else if request.method == Method::HEAD || is_no_store() {
        // A handler may answer HEAD with no body, even if it is told that the request is a GET.
        Mode::NoFills
    } else {
        Mode::Caching
    }
}

/// Writes the scheme, host, path and query, in every form in which the handler could read them.
pub(super) fn write_target(key: &mut KeyWriter, request: &Parts) {
    // `nest` cuts off the start of the path, which may be all that tells two tenants apart.
    let original = request.extensions.get::<OriginalUri>().map(|original| &original.0);
    for uri in original.into_iter().chain([&request.uri]) {
        key.text(b':', uri.scheme_str().unwrap_or_default().as_bytes());
        uri.authority().inspect(|authority| key.text(b'@', authority.as_str().as_bytes()));
        uri.path_and_query().inspect(|path| key.text(b'/', path.as_str().as_bytes()));
    }
    for (name, value) in &request.headers {
        if name == header::HOST {
            key.text(b'h', value.as_bytes());
        } else if let Some(index) = FORWARDED.iter().position(|forwarded| name.as_str() == *forwarded) {
            key.text(b'0' + index as u8, value.as_bytes());
        } else if name == header::FORWARDED {
            // The addresses would give every client its own entry.
            let pairs = value.as_bytes().split(|byte| b";,".contains(byte)).map(<[u8]>::trim_ascii);
            pairs
                .filter(|pair| !pair.starts_with(b"for=") && !pair.starts_with(b"by="))
                .for_each(|pair| key.text(b'f', pair));
        }
    }
}

/// Writes the values of the headers that a response's `Vary` names.
pub(super) fn write_selection(key: &mut KeyWriter, vary: &[HeaderName], headers: &HeaderMap) {
    for name in vary {
        key.text(b'v', name.as_str().as_bytes());
        headers.get_all(name).iter().for_each(|value| key.text(b'=', value.as_bytes()));
    }
}

//! A response as it is kept, and the rules for which may be.

use bytes::Bytes;
use headers::{Connection, HeaderMapExt, Vary};
use http::header::{self, HeaderName};
use http::response::Parts;
use http::{HeaderMap, HeaderValue, StatusCode};
use serde::{Deserialize, Serialize};

use super::control::directives;
use super::request::write_selection;
use super::stamp::Stamp;
use super::validators::etag_of;
use crate::key::KeyWriter;

/// The statuses that RFC 9110 lets a cache store unasked, less errors and partial content.
const STORABLE: [u16; 6] = [200, 203, 204, 300, 301, 308];

/// These are true of one connection or one moment.
const TRANSIENT: [&str; 9] =
    ["connection", "keep-alive", "proxy-connection", "te", "trailer", "transfer-encoding", "upgrade", "date", "age"];

/// These are meant for one client, or describe a part of a page.
const UNSHARABLE: [&str; 5] =
    ["set-cookie", "authentication-info", "proxy-authenticate", "proxy-authentication-info", "content-range"];

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Encoded", into = "Encoded")]
pub(super) struct StoredResponse {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub variant: Variant,
    /// `None` where the layer gives no `Last-Modified`.
    pub stamp: Option<Stamp>,
}

/// The requests that a response suits: those that agree with its own in the headers that `Vary` names.
#[derive(Clone, PartialEq)]
pub(super) struct Variant {
    pub names: Vec<HeaderName>,
    /// A hash, because the values may be credentials.
    selection: [u8; 32],
}

impl Variant {
    /// `None` if it suits no other request.
    pub fn of(response: &HeaderMap, request: &HeaderMap) -> Option<Self> {
        response.get_all(header::VARY).iter().try_for_each(|value| value.to_str().ok().map(drop))?;
        let vary = response.typed_get::<Vary>();
        let names = vary.iter().flat_map(Vary::iter_strs).filter(|name| !name.is_empty());
        let names: Vec<_> = names.map(|name| name.parse().ok().filter(|_| name != "*")).collect::<Option<_>>()?;
        Some(Self { selection: selection(&names, request), names })
    }

    pub fn suits(&self, request: &HeaderMap) -> bool {
        self.names.is_empty() || self.selection == selection(&self.names, request)
    }
}

fn selection(names: &[HeaderName], request: &HeaderMap) -> [u8; 32] {
    let mut key = KeyWriter::default();
    write_selection(&mut key, names, request);
    blake3::hash(key.bytes()).into()
}

pub(super) fn is_storable(response: &Parts) -> bool {
    let control = directives(&response.headers);
    STORABLE.contains(&response.status.as_u16())
        && !control.no_store()
        && !control.private()
        && !UNSHARABLE.iter().any(|name| response.headers.contains_key(*name))
}

impl StoredResponse {
    pub fn new(response: Parts, body: Bytes, variant: Variant, stamp: Option<Stamp>) -> Self {
        let Parts { status, mut headers, .. } = response;
        if let Some(connection) = headers.typed_get::<Connection>() {
            let named: Vec<_> = headers.keys().filter(|name| connection.contains(*name)).cloned().collect();
            named.iter().for_each(|name| drop(headers.remove(name)));
        }
        TRANSIENT.into_iter().for_each(|name| drop(headers.remove(name)));
        if status != StatusCode::NO_CONTENT {
            headers.insert(header::CONTENT_LENGTH, body.len().into());
        }
        if !headers.contains_key(header::ETAG) {
            // The headers count too: a client that is told 304 keeps the ones it has.
            let mut head = KeyWriter::default();
            head.raw(&status.as_u16().to_le_bytes());
            let mut names: Vec<_> = headers.keys().cloned().collect();
            names.sort_by(|a, b| a.as_str().cmp(b.as_str()));
            write_selection(&mut head, &names, &headers);
            headers.insert(header::ETAG, etag_of(head.bytes(), &body));
        }
        let stamp = stamp.filter(|_| !headers.contains_key(header::LAST_MODIFIED));
        Self { status, headers, body, variant, stamp }
    }
}

#[derive(Serialize, Deserialize)]
struct Encoded {
    status: u16,
    headers: Vec<(String, Bytes)>,
    body: Bytes,
    vary: Vec<String>,
    selection: [u8; 32],
    stamp: Option<Stamp>,
}

impl From<StoredResponse> for Encoded {
    fn from(StoredResponse { status, headers, body, variant, stamp }: StoredResponse) -> Self {
        let headers = headers.iter().map(|(name, value)| (name.to_string(), Bytes::copy_from_slice(value.as_bytes())));
        let vary = variant.names.iter().map(ToString::to_string).collect();
        Self { status: status.as_u16(), headers: headers.collect(), body, vary, selection: variant.selection, stamp }
    }
}

impl TryFrom<Encoded> for StoredResponse {
    type Error = http::Error;

    fn try_from(Encoded { status, headers, body, vary, selection, stamp }: Encoded) -> http::Result<Self> {
        let header =
            |(name, value): (String, Bytes)| Ok((HeaderName::try_from(name)?, HeaderValue::from_maybe_shared(value)?));
        let headers = headers.into_iter().map(header).collect::<http::Result<_>>()?;
        let names = vary.into_iter().map(HeaderName::try_from).collect::<Result<_, _>>()?;
        Ok(Self { status: status.try_into()?, headers, body, variant: Variant { names, selection }, stamp })
    }
}

//! `ETag` and `Last-Modified`, and the conditional requests that bring them back.

use std::fmt::Debug;
use std::sync::Arc;

use headers::{ETag, Header, HeaderMapExt, IfModifiedSince, IfNoneMatch};
use http::header::{self, HeaderName};
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use serde::{Deserialize, Serialize};

use super::control::vary_by_credentials;
use super::release;
use super::stamp::Stamp;
use crate::clock::now;
use crate::key::{Argument, KeyWriter};
use crate::random::random;
use crate::read::{CachedConnection, Call, Entry, Method};
use crate::value::Cacheable;

static VALIDATORS: Method = Method::named("validators");

/// A 304 has no content for these to describe.
const CONTENT_HEADERS: [HeaderName; 4] =
    [header::CONTENT_TYPE, header::CONTENT_LENGTH, header::CONTENT_ENCODING, header::CONTENT_LANGUAGE];

/// The `ETag` and `Last-Modified` of the data that a page is made from, for a handler without the layer.
///
/// They also change with the executable, so a deploy that edits the page is seen.
///
/// ```no_run
/// # use axum::{extract::{Path, State}, http::{HeaderMap, StatusCode}, response::{Html, IntoResponse, Response}};
/// # use cached_model::CachedDb;
/// # async fn load_name(db: &CachedDb, id: i32) -> Result<String, StatusCode> { Ok(String::new()) }
/// use cached_model::http::Validators;
///
/// async fn item(State(db): State<CachedDb>, Path(id): Path<i32>, headers: HeaderMap) -> Result<Response, StatusCode> {
///     let (name, validators) = Validators::fetch(&db, ("item", id), || load_name(&db, id)).await?;
///     Ok(validators.respond(&headers, || name.into_response()))
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Validators {
    etag: HeaderValue,
    last_modified: Option<HeaderValue>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Validated<T> {
    data: T,
    etag: Vec<u8>,
    stamp: Stamp,
}

impl Validators {
    /// An `ETag` for data that the handler already has.
    pub fn of(data: &impl Argument) -> Self {
        let mut key = KeyWriter::default();
        key.argument(data, false);
        Self::of_bytes(key.unwritten().is_none().then(|| key.bytes()))
    }

    /// Data that cannot be written out matches no earlier data.
    fn of_bytes(data: Option<&[u8]>) -> Self {
        let release = if data.is_some() { release::fingerprint() } else { random() };
        Self { etag: etag_of(&release.to_le_bytes(), data.unwrap_or_default()), last_modified: None }
    }

    /// Caches the data as [`fetch`](crate::fetch) does, and gives both validators with it. A hit makes no query.
    ///
    /// # Errors
    /// Those of the closure, which are not cached.
    pub async fn fetch<T: Cacheable + Debug, E, F: Future<Output = Result<T, E>>>(
        db: &impl CachedConnection,
        key: impl Argument,
        load: impl FnOnce() -> F,
    ) -> Result<(T, Self), E> {
        let (source, started) = (db.__source(), now());
        let mut call = Call::new("cached_model::http", &VALIDATORS, source);
        call.argument(&key, false);
        call.end_arguments();
        call.type_argument::<T>();
        call.key().raw(&release::fingerprint().to_le_bytes());
        let body = async {
            let data = Box::pin(load()).await?;
            let etag = Self::of(&data).etag.as_bytes().to_vec();
            Ok(Arc::new(Validated { data, etag, stamp: Stamp::now(source.cache) }))
        };
        let found = Entry::<Arc<Validated<T>>, _>::new(call, body).fetch().await?;
        let etag = HeaderValue::from_bytes(&found.etag).unwrap_or_else(|_| Self::of_bytes(None).etag);
        Ok((found.data.clone(), Self { etag, last_modified: found.stamp.settled(source.cache, started).cloned() }))
    }

    /// A 304 if the client's copy is current, or else the rendered response with the validators on it.
    ///
    /// It is for GET and HEAD. A handler that renders asynchronously uses the two methods that this calls.
    pub fn respond<B: Default>(&self, request: &HeaderMap, render: impl FnOnce() -> Response<B>) -> Response<B> {
        self.not_modified(request).unwrap_or_else(|| self.apply(render()))
    }

    /// A 304, if the request with these headers shows that the client's copy is current.
    pub fn not_modified<B: Default>(&self, request: &HeaderMap) -> Option<Response<B>> {
        let is_current = Conditions::of(request).are_met_by(Some(&self.etag), self.last_modified.as_ref());
        is_current.then(|| not_modified(self.apply(Response::new(()))))
    }

    /// Puts the validators on a successful response, with `Cache-Control: private, no-cache` unless it has its own.
    pub fn apply<B>(&self, mut response: Response<B>) -> Response<B> {
        if response.status().is_success() {
            let headers = response.headers_mut();
            headers.insert(header::ETAG, self.etag.clone());
            headers.extend(self.last_modified.clone().map(|date| (header::LAST_MODIFIED, date)));
            headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("private, no-cache"));
            vary_by_credentials(headers);
        }
        response
    }
}

pub(super) fn etag_of(head: &[u8], content: &[u8]) -> HeaderValue {
    let hash = blake3::Hasher::new().update(&(head.len() as u64).to_le_bytes()).update(head).update(content).finalize();
    format!("\"{}\"", &hash.to_hex()[..32]).parse().expect("it is ASCII")
}

pub(super) fn not_modified<Old, B: Default>(response: Response<Old>) -> Response<B> {
    let mut response = response.map(|_| B::default());
    *response.status_mut() = StatusCode::NOT_MODIFIED;
    CONTENT_HEADERS.iter().for_each(|name| drop(response.headers_mut().remove(name)));
    response
}

/// What a request says of the copy that its client has.
pub(super) enum Conditions {
    None,
    ETags(IfNoneMatch),
    Date(IfModifiedSince),
}

impl Conditions {
    pub fn of(request: &HeaderMap) -> Self {
        // A date counts only where there is no `If-None-Match`, not even an unreadable one.
        match request.contains_key(header::IF_NONE_MATCH) {
            true => request.typed_get().map_or(Self::None, Self::ETags),
            false => request.typed_get().map_or(Self::None, Self::Date),
        }
    }

    /// Hides them from a handler, which would otherwise answer 304 where a whole response is wanted.
    pub fn remove(request: &mut HeaderMap) {
        for name in [header::IF_NONE_MATCH, header::IF_MODIFIED_SINCE, header::IF_RANGE] {
            request.remove(name);
        }
    }

    /// Only the very date that we gave counts: a later one may come from a clock that is ahead.
    pub fn are_met_by(&self, etag: Option<&HeaderValue>, date: Option<&HeaderValue>) -> bool {
        match self {
            Self::None => false,
            Self::ETags(held) => ETag::decode(&mut etag.into_iter()).is_ok_and(|etag| !held.precondition_passes(&etag)),
            Self::Date(held) => IfModifiedSince::decode(&mut date.into_iter()).is_ok_and(|date| date == *held),
        }
    }
}

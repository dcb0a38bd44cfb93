//! The tower layer and its options.

use std::any::type_name;
use std::fmt::{self, Debug};
use std::panic::Location;
use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use http::{Extensions, Request, Response};
use http_body::Body;
use parking_lot::Mutex;
use tower_layer::Layer;
use tower_service::Service;
use xxhash_rust::xxh3::xxh3_64;

use super::audience::Audience;
use super::body::ResponseBody;
use super::release;
use super::route::Route;
use crate::key::{Argument, KeyWriter};
use crate::read::CachedConnection;

/// A tower layer that serves a handler's responses from the cache until something that the handler read changes.
///
/// Unless it is [`public`](Self::public) or has a [`scope`](Self::scope), it caches only for requests that have
/// neither `Cookie` nor `Authorization`.
///
/// ```no_run
/// # use axum::{Router, routing::get};
/// # #[derive(Clone)] struct User { id: i32 }
/// # async fn item() {}
/// # async fn account() {}
/// # fn routes(db: &cached_model::CachedDb) -> Router {
/// use cached_model::http::ResponseCache;
///
/// Router::new()
///     .route("/items/{id}", get(item).layer(ResponseCache::new(db).public()))
///     .route("/account", get(account).layer(ResponseCache::new(db).scope(|user: &User| user.id)))
/// # }
/// ```
#[derive(Clone)]
#[must_use]
pub struct ResponseCache(Arc<Route>);

impl ResponseCache {
    /// A layer with entries of its own, which its clones share. Make it once, when the server starts.
    ///
    /// [`Cache::stats`](crate::Cache::stats) lists it under the file and line of this call.
    #[track_caller]
    pub fn new(db: &(impl CachedConnection + Clone + Send + 'static)) -> Self {
        let cache = db.__source().cache;
        let (name, ordinal) = identify(cache.id(), Location::caller());
        // Entries in memory end with the code that made them.
        let release = if cache.ledger().remote().is_some() { release::fingerprint() } else { 0 };
        Self(Arc::new(Route::new(Arc::new(db.clone()), name, ordinal, release)))
    }

    fn with(mut self, change: impl FnOnce(&mut Route)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// Gives everyone the same page, and lets proxies share it.
    ///
    /// `Cookie` and `Authorization` are removed from GET and HEAD requests before the handler sees them.
    pub fn public(self) -> Self {
        self.with(|route| route.audience = Audience::Public)
    }

    /// Keeps pages apart by user or tenant, and tells proxies that they are private.
    ///
    /// `scope` is given the request extension of type `T`, which authentication outside this layer inserts and which
    /// a client cannot set. It must return everything about the visitor that the page depends on, apart from what the
    /// handler reads from the database. A request without the extension is not cached.
    pub fn scope<T, K>(self, scope: impl Fn(&T) -> K + Send + Sync + 'static) -> Self
    where
        T: Send + Sync + 'static,
        K: Argument,
    {
        let write = move |extensions: &Extensions, key: &mut KeyWriter| {
            extensions.get().map(&scope).inspect(|scope| key.argument(scope, false)).is_some()
        };
        self.with(|route| route.audience = Audience::Scoped { extension: type_name::<T>(), write: Arc::new(write) })
    }

    /// The longest that a response is kept. The default is the cache's.
    pub fn ttl(self, ttl: Duration) -> Self {
        self.with(|route| route.options = std::mem::take(&mut route.options).ttl(ttl))
    }

    /// Puts the responses under a tag, for [`invalidate_tag`](crate::invalidate_tag).
    pub fn tag(self, name: impl Into<String>) -> Self {
        self.with(|route| route.options = std::mem::take(&mut route.options).tag(name))
    }

    /// Lets browsers and proxies reuse a page for this long without asking, so that it can be that much out of date.
    pub fn max_age(self, age: Duration) -> Self {
        self.with(|route| route.max_age = Some(age))
    }

    /// Larger bodies pass through unbuffered. The default is 1 MiB.
    pub fn max_body_bytes(self, limit: usize) -> Self {
        self.with(|route| route.max_body_bytes = limit)
    }

    /// Names the release, in place of the hash of the executable. Processes share responses only within a release.
    ///
    /// Use it where pages depend on templates or settings that are outside the executable.
    pub fn release(self, name: impl AsRef<str>) -> Self {
        self.with(|route| route.release = xxh3_64(name.as_ref().as_bytes()))
    }
}

/// A name for the place where a layer is made, and a number that tells apart the layers made on that line.
///
/// Both are the same in each process of one release.
fn identify(cache: u64, place: &'static Location<'static>) -> (&'static str, u64) {
    type Line = (&'static str, HashMap<u64, u64>);
    static LINES: LazyLock<Mutex<HashMap<(&str, u32), Line>>> = LazyLock::new(Mutex::default);
    let mut lines = LINES.lock();
    let new_line = || (&*format!("{}:{}", place.file(), place.line()).leak(), HashMap::default());
    let (name, layers_by_cache) = lines.entry((place.file(), place.line())).or_insert_with(new_line);
    let layers = layers_by_cache.entry(cache).or_default();
    *layers += 1;
    (name, *layers)
}

impl<S> Layer<S> for ResponseCache {
    type Service = CachedService<S>;

    fn layer(&self, inner: S) -> CachedService<S> {
        CachedService { route: Arc::clone(&self.0), inner }
    }
}

impl Debug for ResponseCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ResponseCache").field(&self.0.name).finish()
    }
}

/// A service behind a [`ResponseCache`].
#[derive(Clone)]
pub struct CachedService<S> {
    route: Arc<Route>,
    inner: S,
}

impl<S, RequestBody, B> Service<Request<RequestBody>> for CachedService<S>
where
    S: Service<Request<RequestBody>, Response = Response<B>, Error: Send, Future: Send> + Clone + Send + 'static,
    RequestBody: Body + Send + 'static,
    B: Body<Data = Bytes, Error: Send> + Send + 'static,
{
    type Response = Response<ResponseBody<B>>;
    type Error = S::Error;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, S::Error>> + Send>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<RequestBody>) -> Self::Future {
        // The one that was polled is ready, and its clone may not be.
        let clone = self.inner.clone();
        let mut ready = std::mem::replace(&mut self.inner, clone);
        Box::pin(Arc::clone(&self.route).respond(request, move |request| ready.call(request)))
    }
}

impl<S> Debug for CachedService<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CachedService").field(&self.route.name).finish()
    }
}

//! Describes a request as an entry whose body is the handler.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ETAG, HeaderName, LAST_MODIFIED};
use http::request::Parts;
use http::{Method as Verb, Request, Response};
use http_body::Body;
use xxhash_rust::xxh3::xxh3_64;

use super::audience::{Audience, Visitor};
use super::body::ResponseBody;
use super::control::{directives, instruct};
use super::request::{self, write_selection, write_target};
use super::stamp::Stamp;
use super::stored::{StoredResponse, Variant, is_storable};
use super::validators::{Conditions, not_modified};
use crate::clock::{Nanos, nanos, now};
use crate::patterns::Options;
use crate::read::{CachedConnection, Call, Entry, Method, Mode, Outcome, Recorder};

static RESPONSE: Method = Method::named("response");

const DEFAULT_MAX_BODY_BYTES: usize = 1 << 20;
const MAX_PAGES: usize = 10_000;
/// One that may find another variant, and one with the headers that its `Vary` names.
const MAX_LOOKUPS: usize = 2;

/// One layer's settings, and what it has learnt.
#[derive(Clone)]
pub(super) struct Route {
    db: Arc<dyn CachedConnection + Send>,
    pub name: &'static str,
    ordinal: u64,
    pub release: u64,
    pub audience: Audience,
    pub options: Options,
    pub max_age: Option<Duration>,
    pub max_body_bytes: usize,
    pages: Arc<quick_cache::sync::Cache<u64, Page>>,
    has_warned: Arc<[AtomicBool; 2]>,
}

/// What a URL's last responses suggest about the next. Losing it costs only time.
#[derive(Clone, Default)]
struct Page {
    vary: Vec<HeaderName>,
    /// Kept by URL, or a stream or a 404 would stop the visitors of every other page from sharing a computation.
    was_uncacheable: Arc<AtomicBool>,
}

#[derive(Clone, Copy)]
enum Mistake {
    NoScope,
    Extensions,
}

/// What the handler's run came to.
enum Produced<B: Body, E> {
    Stored(Arc<StoredResponse>),
    Passed(Result<Response<ResponseBody<B>>, E>),
}

impl Route {
    pub fn new(db: Arc<dyn CachedConnection + Send>, name: &'static str, ordinal: u64, release: u64) -> Self {
        Self {
            db,
            name,
            ordinal,
            release,
            audience: Audience::Anonymous,
            options: Options::new(),
            max_age: None,
            max_body_bytes: DEFAULT_MAX_BODY_BYTES,
            pages: Arc::new(quick_cache::sync::Cache::new(MAX_PAGES)),
            has_warned: Arc::default(),
        }
    }

    pub async fn respond<R: Body, B: Body<Data = Bytes>, E, F: Future<Output = Result<Response<B>, E>>>(
        self: Arc<Self>,
        request: Request<R>,
        handler: impl FnOnce(Request<R>) -> F,
    ) -> Result<Response<ResponseBody<B>>, E> {
        let is_head = request.method() == Verb::HEAD;
        if !is_head && request.method() != Verb::GET {
            return Ok(Box::pin(handler(request)).await?.map(ResponseBody::passed));
        }
        let (started, conditions) = (now(), Conditions::of(request.headers()));
        let mut waiting = Some((request.into_parts(), handler));
        let mut lookups = 0;
        loop {
            let ((head, body), _) = waiting.as_mut().expect("the loop ends when the handler has run");
            let mode = if lookups < MAX_LOOKUPS { request::mode(head, body) } else { Mode::Bypass };
            let (mut call, mode, visitor) = self.describe(head, mode);
            let url = xxh3_64(call.key().bytes());
            let page = self.page(url, mode);
            write_selection(call.key(), &page.vary, &head.headers);
            call.keep_uncacheable_in(Arc::clone(&page.was_uncacheable));

            let run = async {
                let ((head, body), handler) = waiting.take().expect("an entry runs its body once");
                let produced = Box::pin(self.run(Request::from_parts(head, body), handler, mode, visitor)).await;
                if mode == Mode::Caching && matches!(produced, Produced::Passed(_)) {
                    page.was_uncacheable.store(true, Relaxed);
                }
                produced
            };
            let stored = match Entry::<Arc<StoredResponse>, _>::new(call, run).fetch().await {
                Produced::Stored(stored) => stored,
                Produced::Passed(response) if mode == Mode::Caching => return Ok(revalidate(response?, &conditions)),
                Produced::Passed(response) => return response,
            };
            if waiting.as_ref().is_none_or(|((head, _), _)| stored.variant.suits(&head.headers)) {
                return Ok(self.serve(&stored, &conditions, is_head, started));
            }
            self.learn_vary(url, page, &stored.variant);
            lookups += 1;
        }
    }

    fn describe(&self, request: &mut Parts, mode: Mode) -> (Call<'_>, Mode, Visitor) {
        let mut call = Call::new(self.name, &RESPONSE, self.db.__source());
        call.key().raw(&self.ordinal.to_le_bytes());
        let visitor = self.audience.admit(request, call.key());
        write_target(call.key(), request);
        call.end_arguments();
        call.key().raw(&self.release.to_le_bytes());
        call.key().raw(&self.max_age.map_or(u64::MAX, |age| age.as_secs()).to_le_bytes());
        self.options.apply(&mut call);

        if let Visitor::HasNoScope(extension) = visitor {
            let why = format_args!("a request has no `{extension}` extension: insert it outside this layer");
            self.warn_once(Mistake::NoScope, why);
        }
        let mode = if visitor != Visitor::Admitted { Mode::Bypass } else { mode };
        call.restrict(mode);
        (call, mode, visitor)
    }

    fn page(&self, url: u64, mode: Mode) -> Page {
        self.pages.get(&url).unwrap_or_else(|| {
            let page = Page::default();
            if mode == Mode::Caching {
                self.pages.insert(url, page.clone());
            }
            page
        })
    }

    /// Until a request meets a response that does not suit it, a URL needs only one entry.
    fn learn_vary(&self, url: u64, mut page: Page, variant: &Variant) {
        page.vary.extend(variant.names.iter().cloned());
        page.vary.sort_by(|a, b| a.as_str().cmp(b.as_str()));
        page.vary.dedup();
        self.pages.insert(url, page);
    }

    /// Runs the handler, and reads its body too while the reads are being recorded.
    async fn run<R, B: Body<Data = Bytes>, E, F: Future<Output = Result<Response<B>, E>>>(
        &self,
        mut request: Request<R>,
        handler: impl FnOnce(Request<R>) -> F,
        mode: Mode,
        visitor: Visitor,
    ) -> Produced<B, E> {
        if mode != Mode::Caching {
            let response = handler(request).await;
            return Produced::Passed(
                response.map(|response| self.unstored(response.map(ResponseBody::passed), visitor)),
            );
        }
        let (began, request_headers) = (now(), request.headers().clone());
        Conditions::remove(request.headers_mut());
        let (head, body) = match handler(request).await {
            Ok(response) => response.into_parts(),
            Err(error) => return Produced::Passed(Err(error)),
        };
        let passed = |head, body| Produced::Passed(Ok(self.unstored(Response::from_parts(head, body), visitor)));
        let Some(variant) = Variant::of(&head.headers, &request_headers).filter(|_| is_storable(&head)) else {
            return passed(head, ResponseBody::passed(body));
        };
        if !head.extensions.is_empty() {
            let why =
                format_args!("a hit would lack its extensions, {:?}: add them outside this layer", head.extensions);
            self.warn_once(Mistake::Extensions, why);
            return passed(head, ResponseBody::passed(body));
        }
        let body = match ResponseBody::buffer(body, self.max_body_bytes).await {
            Ok(body) => body,
            Err(body) => return passed(head, body),
        };

        // A lifetime that the handler gives says how soon the page changes with no write.
        let control = directives(&head.headers);
        let lifetime = control.s_max_age().or(control.max_age()).filter(|lifetime| !lifetime.is_zero());
        if let Some((recorder, lifetime)) = Recorder::current().zip(lifetime) {
            recorder.expire_by(began.saturating_add(nanos(lifetime)));
        }
        // Two users' pages at one URL could have one date.
        let stamp = (!self.audience.is_scoped()).then(|| Stamp::now(self.db.__source().cache));
        let mut stored = StoredResponse::new(head, body, variant, stamp);
        instruct(&mut stored.headers, &self.audience, visitor, self.max_age);
        Produced::Stored(Arc::new(stored))
    }

    /// Left without instructions, a proxy would keep it for a time of its own choosing.
    fn unstored<B>(&self, mut response: Response<B>, visitor: Visitor) -> Response<B> {
        if !response.status().is_informational() {
            instruct(response.headers_mut(), &self.audience, visitor, None);
        }
        response
    }

    fn serve<B: Body<Data = Bytes>>(
        &self,
        stored: &StoredResponse,
        conditions: &Conditions,
        is_head: bool,
        started: Nanos,
    ) -> Response<ResponseBody<B>> {
        let date = stored.stamp.as_ref().and_then(|stamp| stamp.settled(self.db.__source().cache, started));
        let mut response =
            Response::new(ResponseBody::stored(if is_head { Bytes::new() } else { stored.body.clone() }));
        *response.status_mut() = stored.status;
        *response.headers_mut() = stored.headers.clone();
        if let Some(date) = date {
            response.headers_mut().insert(LAST_MODIFIED, date.clone());
        }
        let is_current = stored.status.is_success() && conditions.are_met_by(stored.headers.get(ETAG), date);
        if is_current { not_modified(response) } else { response }
    }

    fn warn_once(&self, mistake: Mistake, why: std::fmt::Arguments) {
        if !self.has_warned[mistake as usize].swap(true, Relaxed) {
            tracing::warn!(layer = self.name, "not cached, because {why}");
        }
    }
}

/// Answers the conditions that the handler was not shown. Its own dates are too coarse to answer by.
fn revalidate<B: Default>(response: Response<B>, conditions: &Conditions) -> Response<B> {
    let is_current = response.status().is_success() && conditions.are_met_by(response.headers().get(ETAG), None);
    if is_current { not_modified(response) } else { response }
}

impl<B: Body, E> Outcome<Arc<StoredResponse>> for Produced<B, E> {
    type All = Vec<Self>;

    fn from_value(stored: Arc<StoredResponse>) -> Self {
        Self::Stored(stored)
    }

    fn value(&self) -> Option<&Arc<StoredResponse>> {
        if let Self::Stored(stored) = self { Some(stored) } else { None }
    }

    fn into_value(self) -> Result<Arc<StoredResponse>, Self> {
        if let Self::Stored(stored) = self { Ok(stored) } else { Err(self) }
    }

    fn is_withheld(&self) -> bool {
        matches!(self, Self::Passed(Ok(response)) if !response.status().is_server_error())
    }
}

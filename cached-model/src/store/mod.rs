//! The servers that hold encoded entries and the ledger. They know nothing of SeaORM.

#[cfg(any(feature = "redis", feature = "memcached"))]
mod breaker;
#[cfg(any(feature = "redis", feature = "memcached"))]
mod connections;
mod data;
#[cfg(feature = "memcached")]
mod memcached;
mod memory;
#[cfg(feature = "redis")]
mod redis;
mod request;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::runtime::Handle;

#[cfg(feature = "redis")]
pub(crate) use self::redis::Redis;
pub(crate) use data::{Data, MAX_COUNT, RelationCounts, Shift, Stamp};
pub(crate) use memory::Memory;
pub(crate) use request::{Answer, CALM_WINDOW, CatchUp, Change, Command, MAX_WINDOW, Mark, Reply, Request, View};

use crate::clock::Nanos;
use crate::error::Error;
use crate::settings::Settings;

/// Each Tokio runtime has its own connections.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Runtimes {
    Current,
    All,
}

#[async_trait]
pub(crate) trait Store: Data {
    /// Does the whole request, in one round trip where it can. Doing it twice does no harm.
    ///
    /// Only the ledger's server can fail it. A process that gave up over any other would stop recording its
    /// writes while the rest went on serving.
    async fn exchange(&self, request: &Request<'_>) -> Result<Reply, Error>;

    /// Fails if the ledger is no longer on the server that this process talks to. Every heartbeat calls it.
    async fn check_route(&self) -> Result<(), Error>;

    /// Whether the ledger can make writers wait for read windows. Without them every read catches up.
    fn has_windows(&self) -> bool;

    /// Whether a runtime's requests reach the ledger in the order in which they were first polled, as a rule.
    fn keeps_order(&self) -> bool;

    /// When a server that holds only entries last came back from a failure.
    fn shard_recovered_at(&self) -> Option<Nanos>;

    /// Drops the connections to the ledger, which may be dead without knowing it.
    fn disconnect(&self, runtimes: Runtimes);

    async fn memory_used(&self) -> Result<Option<u64>, Error>;
}

/// Makes no connection yet.
#[cfg_attr(not(any(feature = "redis", feature = "memcached")), allow(unused_variables))]
pub(crate) fn open(url: &str, settings: &Settings) -> Result<Arc<dyn Store>, Error> {
    // The rest of the URL may hold a password, so errors show only the scheme.
    let is_scheme = |text: &str| text.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '+');
    let Some((scheme, rest)) = url.split_once("://").filter(|(scheme, _)| is_scheme(scheme)) else {
        return Err(Error::Invalid("the store's URL has no scheme: write one like `redis://127.0.0.1`".into()));
    };
    let feature = match scheme.split('+').next().unwrap_or_default() {
        "rediss" | "valkeys" if !cfg!(feature = "redis-tls") => "redis-tls",
        #[cfg(feature = "redis")]
        "redis" | "rediss" | "valkey" | "valkeys" | "unix" => {
            return Ok(Arc::new(Redis::open(scheme, rest, settings)?));
        }
        #[cfg(not(feature = "redis"))]
        "redis" | "valkey" | "unix" => "redis",
        #[cfg(feature = "memcached")]
        "memcached" if scheme == "memcached" => return Ok(Arc::new(memcached::Memcached::open(rest, settings)?)),
        #[cfg(not(feature = "memcached"))]
        "memcached" => "memcached",
        _ => return Err(unknown_scheme(scheme)),
    };
    Err(Error::Invalid(format!("a `{scheme}://` URL needs the Cargo feature `{feature}` of cached-model")))
}

fn unknown_scheme(scheme: &str) -> Error {
    let known = "`redis`, `rediss`, `redis+unix`, `redis+sentinel`, `redis+cluster` or `memcached`";
    Error::Invalid(format!("no store has the URL scheme `{scheme}`: use {known}"))
}

/// Puts a limit on a request to the store.
pub(crate) async fn within<T>(limit: Duration, request: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    if Handle::try_current().is_err() {
        return Err(Error::Store("it can only be reached from a Tokio runtime".into()));
    }
    let answer = tokio::time::timeout(limit, request).await;
    answer.unwrap_or_else(|_| Err(Error::Store(format!("no answer within {limit:?}"))))
}

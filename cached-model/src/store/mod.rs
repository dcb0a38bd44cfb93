//! The servers that hold encoded entries and the ledger. They know nothing of SeaORM.

#[cfg(feature = "redis")]
mod connections;
#[cfg(feature = "redis")]
mod redis;
mod request;

use std::sync::Arc;

use async_trait::async_trait;

pub(crate) use request::{Answer, CatchUp, Change, Command, MAX_WINDOW, Mark, Outcome, Reply, Request, View};

use crate::error::Error;
use crate::settings::Settings;

#[async_trait]
pub(crate) trait Store: Send + Sync {
    /// Does the whole request, in one round trip where it can. Doing it twice does no harm.
    async fn exchange(&self, request: &Request<'_>) -> Result<Reply, Error>;

    /// Fails if the ledger is no longer on the server that this process talks to.
    async fn check_route(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Drops the connections, which may be dead without knowing it.
    fn disconnect(&self);

    async fn memory_used(&self) -> Result<Option<u64>, Error>;
}

/// Makes no connection yet.
#[cfg_attr(not(feature = "redis"), allow(unused_variables))]
pub(crate) fn open(url: &str, settings: &Settings) -> Result<Arc<dyn Store>, Error> {
    // The rest of the URL may hold a password, so errors show only the scheme.
    match url.split_once("://").map(|(scheme, _)| scheme) {
        #[cfg(feature = "redis")]
        Some("redis" | "rediss" | "redis+unix" | "unix") => Ok(Arc::new(redis::Redis::open(url, settings)?)),
        Some(scheme) => Err(Error::Invalid(format!("no enabled store has the URL scheme `{scheme}`: try `redis://`"))),
        None => Err(Error::Invalid("the store's URL has no scheme: write one like `redis://127.0.0.1`".into())),
    }
}

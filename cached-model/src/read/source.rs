//! What a cached call needs from the connection that it is given.

use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use sea_orm::{DbErr, Value};

use super::recorder::{PROCESS_CACHE, Recorder};
use crate::cache::Cache;
use crate::clock::Nanos;
use crate::entity::{Record, TableName};
use crate::error::Error;
use crate::tag::{DatabaseTags, Tag};

#[doc(hidden)]
pub trait Sealed {}

/// A connection that the cache can see through: a `CachedDb` or one of its transactions.
///
/// `#[cached]` adds this bound to a generic connection. A generic function that calls such a method needs it too.
#[diagnostic::on_unimplemented(
    message = "the cache cannot see what `{Self}` reads",
    label = "a cached method needs a `CachedDb` or one of its transactions",
    note = "make one with `cache.attach(connection)`; in a generic function, add the bound `CachedConnection`"
)]
pub trait CachedConnection: Sealed + Sync {
    #[doc(hidden)]
    fn __source(&self) -> Source<'_>;
}

#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub(crate) cache: &'a Cache,
    /// Separates the values of different databases and roles.
    pub(crate) identity: u64,
    pub(crate) mode: Mode,
    /// A call that starts later must ask the origin to check its outbox.
    pub(crate) checked_until: Nanos,
    pub(crate) origin: &'a dyn Origin,
}

/// From the most allowed to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mode {
    Caching,
    /// What it reads may be old or uncommitted, as on a replica.
    NoFills,
    /// It may see what others do not, as in a transaction.
    Bypass,
}

#[async_trait]
pub(crate) trait Origin: Send + Sync {
    /// The tags that an entry holds whatever its body reads, or why it cannot be cached.
    async fn standing_tags(&self, record: Option<&dyn Record>, reads: &[fn() -> TableName])
    -> Result<Vec<Tag>, String>;

    /// Bumps the tags now, or when the transaction commits.
    async fn invalidate(&self, tags: Vec<Tag>) -> Result<(), Error>;

    /// Touches the row with this primary key, now or when the transaction commits.
    async fn touch(&self, table: TableName, key: Vec<Value>) -> Result<(), DbErr>;

    /// Brings into the ledger what triggers noted before `started`, less the user's lag.
    /// False if it could not be done in time.
    async fn check_outbox(&self, _started: Nanos) -> bool {
        true
    }

    fn everything(&self) -> Tag;

    /// The computation in which this handle was cloned. A spawned task has no other link to it.
    fn captured_recorder(&self) -> Option<&Arc<Recorder>>;
}

#[doc(hidden)]
#[inline]
pub fn source<C: CachedConnection + ?Sized>(connection: &C) -> Source<'_> {
    connection.__source()
}

/// For methods that take no connection.
#[doc(hidden)]
#[inline]
pub fn process_source() -> Source<'static> {
    Source {
        cache: LazyLock::force(&PROCESS_CACHE),
        identity: 0,
        mode: Mode::Caching,
        checked_until: Nanos::MAX,
        origin: &NoDatabase,
    }
}

struct NoDatabase;

#[async_trait]
impl Origin for NoDatabase {
    async fn standing_tags(&self, _: Option<&dyn Record>, _: &[fn() -> TableName]) -> Result<Vec<Tag>, String> {
        Ok(Vec::new())
    }

    async fn invalidate(&self, tags: Vec<Tag>) -> Result<(), Error> {
        PROCESS_CACHE.ledger().bump(tags).await
    }

    async fn touch(&self, _: TableName, _: Vec<Value>) -> Result<(), DbErr> {
        Ok(())
    }

    fn everything(&self) -> Tag {
        DatabaseTags::default().everything()
    }

    fn captured_recorder(&self) -> Option<&Arc<Recorder>> {
        None
    }
}

//! One process's cache: its settings, ledger and near tier.

use std::fmt;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use crate::error::Error;
use crate::ledger::{Ledger, within};
use crate::random::random;
use crate::settings::Settings;
use crate::stats::{MethodStats, Tallies};
use crate::store::{Data, Memory};
use crate::tier::{Flights, Near, NearKey};

/// A cache, in this process alone or shared through a store. Clones are the same cache.
///
/// Make one when the program starts, and [`attach`](Self::attach) each database to it.
///
/// ```no_run
/// # async fn start() -> Result<(), cached_model::Error> {
/// use cached_model::Cache;
///
/// let cache = Cache::connect("redis://127.0.0.1").await?;
/// let db = cache.attach(sea_orm::Database::connect("postgres://localhost/shop").await?).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Cache(Arc<Parts>);

struct Parts {
    id: u64,
    hasher: foldhash::fast::RandomState,
    settings: Arc<Settings>,
    ledger: Arc<Ledger>,
    near: Near,
    flights: Flights,
    tallies: Tallies,
    /// Stands in for a store.
    memory: Memory,
}

/// The state of a cache, from [`Cache::health`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Health {
    /// False while the store is down, and for a moment after: cached methods then run their bodies.
    pub is_serving: bool,
    /// Why the store is down.
    pub store_error: Option<Error>,
    /// The memory that the store's servers use, for all their keys.
    pub store_bytes: Option<u64>,
    /// The number of values in this process's memory.
    pub near_entries: usize,
    /// An estimate of their size.
    pub near_bytes: u64,
    /// The size of this process's copy of the ledger.
    pub ledger_tags: usize,
    /// Tags that were bumped while the store was down, and that it has yet to hear of.
    /// It stops at [`max_pending_invalidations`](crate::CacheBuilder::max_pending_invalidations).
    pub pending_invalidations: usize,
}

impl Cache {
    pub(crate) fn new(settings: Arc<Settings>, ledger: Ledger) -> Self {
        let (near, ledger) = (Near::new(settings.near_tier_bytes), Arc::new(ledger));
        let (hasher, flights, tallies, memory) = Default::default();
        Self(Arc::new(Parts { id: random(), hasher, settings, ledger, near, flights, tallies, memory }))
    }

    /// Invalidates every entry of this namespace, in every process, in constant time.
    ///
    /// # Errors
    /// If the store is down.
    pub async fn clear(&self) -> Result<(), Error> {
        self.ledger().start_epoch().await
    }

    /// What each cached method has done in this process, by name.
    pub fn stats(&self) -> Vec<MethodStats> {
        self.0.tallies.snapshot()
    }

    /// The state of the store, and the memory in use.
    pub async fn health(&self) -> Health {
        let remote = self.ledger().remote();
        let store_bytes = match remote.filter(|remote| remote.failure().is_none()) {
            Some(remote) => within(self.settings().deadline, remote.store.memory_used()).await.ok().flatten(),
            None => None,
        };
        let (near_entries, near_bytes) = self.near().size();
        Health {
            is_serving: !self.is_off() && self.is_trustworthy(),
            store_error: remote.and_then(|remote| remote.failure()),
            store_bytes,
            near_entries,
            near_bytes,
            ledger_tags: self.ledger().tags_held(),
            pending_invalidations: remote.map_or(0, |remote| remote.pending_invalidations()),
        }
    }

    pub(crate) fn is_trustworthy(&self) -> bool {
        self.ledger().remote().is_none_or(|remote| remote.is_trustworthy())
    }

    #[inline]
    pub(crate) fn id(&self) -> u64 {
        self.0.id
    }

    #[inline]
    pub(crate) fn near_key<'a>(&self, owner: &'static str, bytes: &'a [u8]) -> NearKey<'a> {
        NearKey { hash: self.0.hasher.hash_one((owner, bytes)), cache: self.0.id, owner, bytes }
    }

    #[inline]
    pub(crate) fn settings(&self) -> &Settings {
        &self.0.settings
    }

    #[inline]
    pub(crate) fn is_off(&self) -> bool {
        self.0.settings.is_off
    }

    #[inline]
    pub(crate) fn ledger(&self) -> &Arc<Ledger> {
        &self.0.ledger
    }

    pub(crate) fn data(&self) -> &dyn Data {
        self.ledger().remote().map_or(&self.0.memory, |remote| &*remote.store)
    }

    /// Puts a limit on a request for [`Self::data`]. It fails at once while the store is down.
    pub(crate) async fn ask_store<T>(
        &self,
        limit: Duration,
        request: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        match self.ledger().remote().map(|remote| remote.failure()) {
            None => request.await,
            Some(None) => within(limit, request).await,
            Some(Some(failure)) => Err(failure),
        }
    }

    pub(crate) fn near(&self) -> &Near {
        &self.0.near
    }

    pub(crate) fn flights(&self) -> &Flights {
        &self.0.flights
    }

    pub(crate) fn tallies(&self) -> &Tallies {
        &self.0.tallies
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache").field("namespace", &self.settings().namespace).finish_non_exhaustive()
    }
}

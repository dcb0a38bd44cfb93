//! The ways to make a [`Cache`].

use std::sync::Arc;
use std::time::Duration;

use crate::cache::Cache;
use crate::error::Error;
use crate::ledger::Ledger;
use crate::settings::Settings;
use crate::store::{self, Store};

const MAX_NAMESPACE: usize = 64;

impl Cache {
    /// A cache in this process's memory, with default settings. Use it only if no other process writes.
    pub fn memory() -> Self {
        Self::builder().memory()
    }

    /// A cache that never keeps anything. Touches and counter caches still work.
    pub fn off() -> Self {
        CacheBuilder(Settings { is_off: true, near_tier_bytes: 0, ..Settings::default() }).memory()
    }

    /// A cache shared through the store at `url`, with default settings.
    ///
    /// # Errors
    /// If the URL is wrong, or the store cannot be reached or refuses the credentials.
    pub async fn connect(url: impl AsRef<str>) -> Result<Self, Error> {
        Self::builder().connect(url).await
    }

    /// Starts from the default settings.
    pub fn builder() -> CacheBuilder {
        CacheBuilder(Settings::default())
    }
}

/// The settings of a [`Cache`].
///
/// ```
/// use std::time::Duration;
///
/// let cache = cached_model::Cache::builder().default_ttl(Duration::from_secs(600)).near_tier_bytes(64 << 20).memory();
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct CacheBuilder(Settings);

macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident: $ty:ty,)*) => {$(
        $(#[$doc])*
        pub fn $name(mut self, value: $ty) -> Self {
            self.0.$name = value;
            self
        }
    )*};
}

impl CacheBuilder {
    /// The prefix of every key, `cached-model` by default. Processes that share a database must share it.
    ///
    /// It has up to 64 letters, digits, `-`, `_`, `.` and `:`.
    pub fn namespace(mut self, name: impl Into<String>) -> Self {
        self.0.namespace = name.into();
        self
    }

    /// Trusts the certificate authorities in this PEM text, instead of the system's, for a `rediss` URL.
    #[cfg(feature = "redis-tls")]
    pub fn tls_authority(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.0.tls_authority = Some(pem.into());
        self
    }

    setters! {
        /// The life of entries whose method gives no `ttl`. One hour by default.
        default_ttl: Duration,
        /// The memory for decoded values in this process. 256 MiB by default; 0 keeps none.
        near_tier_bytes: u64,
        /// The size of the largest encoded value that is cached. 8 MiB by default.
        max_value_bytes: usize,
        /// The most tags that one entry may depend on. 1,000 by default.
        max_tags_per_entry: usize,
        /// How many of the latest bumped tags the ledger remembers. 100,000 by default.
        ledger_tags: usize,
        /// How many tags a process keeps for a store that is down, before it resolves to clear the cache instead.
        /// 10,000 by default.
        max_pending_invalidations: usize,
        /// Above this many rows of one table in one transaction, the whole table is invalidated. 1,000 by default.
        row_limit: usize,
        /// The length of the longest SQL text that is analysed. 1 MiB by default.
        max_sql_bytes: usize,
        /// The deepest nesting of SQL that is analysed. 50 by default.
        max_sql_depth: usize,
        /// How long the store may take to answer before it counts as down. 160 ms by default.
        /// Give every process the same.
        deadline: Duration,
        /// How long a writer that died while committing keeps its entries from being cached. 10 s by default.
        intent_ttl: Duration,
        /// Makes a write to a watched table fail and roll back while the store is down. Off by default.
        refuse_unrecorded_writes: bool,
        /// Makes [`connect`](Self::connect) succeed while the store is down. Off by default.
        /// A wrong URL, password or certificate is still an error.
        start_while_down: bool,
        /// The share of hits, from 0 to 1, that also run the body and report a different value. 0 by default.
        verify_hits: f64,
        /// With [`triggers`](crate::triggers), how long a write that bypassed the handle may go unseen.
        /// Zero by default: every call checks the outbox. With more, hits are answered from memory.
        outbox_lag: Duration,
    }

    /// A cache in this process's memory. Use it only if no other process writes.
    pub fn memory(self) -> Cache {
        let settings = Arc::new(self.0);
        Cache::new(Arc::clone(&settings), Ledger::in_process(settings))
    }

    /// A cache shared through the store at `url`.
    ///
    /// | Store | URL |
    /// | --- | --- |
    /// | Redis or Valkey | `redis://user:password@host:6379/0`, `redis+unix:///run/redis.sock` |
    /// | Sentinel | `redis+sentinel://user:password@host1:26379,host2:26379/name/0` |
    /// | Cluster | `redis+cluster://user:password@host1:6379,host2:6379` |
    /// | Any of those over TLS, with the feature `redis-tls` | `rediss://`, `rediss+sentinel://`, `rediss+cluster://` |
    /// | Memcached, with the feature `memcached` | `memcached://host1:11211,host2:11211` |
    ///
    /// # Errors
    /// If a setting or the URL is wrong, or the store cannot be reached or refuses the credentials.
    pub async fn connect(self, url: impl AsRef<str>) -> Result<Cache, Error> {
        self.on(|settings| store::open(url.as_ref().trim(), settings)).await
    }

    /// A cache shared through the server of the application's own client, with its credentials and certificates.
    ///
    /// # Errors
    /// As [`connect`](Self::connect).
    #[cfg(feature = "redis")]
    pub async fn connect_redis(self, client: redis::Client) -> Result<Cache, Error> {
        self.on(|settings| Ok(Arc::new(store::Redis::single(&client, settings)?))).await
    }

    /// A cache shared through the cluster of the application's own client.
    ///
    /// # Errors
    /// As [`connect`](Self::connect).
    #[cfg(feature = "redis")]
    pub async fn connect_redis_cluster(self, client: redis::cluster::ClusterClient) -> Result<Cache, Error> {
        self.on(|settings| Ok(Arc::new(store::Redis::cluster(client, settings)))).await
    }

    async fn on(self, open: impl FnOnce(&Settings) -> Result<Arc<dyn Store>, Error>) -> Result<Cache, Error> {
        let settings = Arc::new(self.checked()?);
        let store = open(&settings)?;
        Ok(Cache::new(Arc::clone(&settings), Ledger::in_store(store, settings).await?))
    }

    fn checked(self) -> Result<Settings, Error> {
        let Settings { namespace, deadline, intent_ttl, ledger_tags, .. } = &self.0;
        let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "-_.:".contains(letter);
        let sane = Duration::from_millis(20)..=Duration::from_secs(3600);
        let mistake = if !(1..=MAX_NAMESPACE).contains(&namespace.len()) || !namespace.chars().all(is_allowed) {
            format!("the namespace {namespace:?} must have 1 to {MAX_NAMESPACE} letters, digits, `-`, `_`, `.` and `:`")
        } else if !sane.contains(deadline) || !sane.contains(intent_ttl) {
            "`deadline` and `intent_ttl` must be from 20 ms to an hour".to_owned()
        } else if !(1..=1 << 30).contains(ledger_tags) {
            "`ledger_tags` must be from 1 to 2^30".to_owned()
        } else {
            return Ok(self.0);
        };
        Err(Error::Invalid(mistake))
    }
}

//! A database and a store, and as many processes on them as a test wants.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cached_model::{Cache, CacheBuilder, CachedDb, Error, MethodStats};
use futures_util::future::BoxFuture;
use sea_orm::{ConnectionTrait, DatabaseConnection};

use super::meter;
use crate::support::{Backend, Result, TestDatabase};

pub const ROWS: i32 = 40;
const PATIENCE: Duration = Duration::from_secs(60);

type Connect = dyn Fn(CacheBuilder) -> BoxFuture<'static, std::result::Result<Cache, Error>> + Send + Sync;

pub struct Site {
    pub database: TestDatabase,
    /// A connection that no cache sees.
    pub plain: DatabaseConnection,
    pub namespace: String,
    connect: Arc<Connect>,
}

/// A cache with its own connections, heartbeat and near tier, which is all that sets one process apart from another.
#[derive(Clone)]
pub struct Process {
    pub cache: Cache,
    pub db: CachedDb,
}

impl Site {
    pub async fn new(url: impl Into<String>) -> Result<Self> {
        Self::on(Backend::Sqlite, url).await
    }

    pub async fn on(backend: Backend, url: impl Into<String>) -> Result<Self> {
        let url = url.into();
        Self::with(backend, move |builder| builder.connect(url.clone())).await
    }

    pub async fn with<F>(backend: Backend, connect: impl Fn(CacheBuilder) -> F + Send + Sync + 'static) -> Result<Self>
    where
        F: Future<Output = std::result::Result<Cache, Error>> + Send + 'static,
    {
        let database = backend.create();
        let plain = database.connect(3).await;
        create_meters(&plain, backend).await?;
        let namespace = format!("shop:{:x}", fastrand::u64(..));
        Ok(Self { database, plain, namespace, connect: Arc::new(move |builder| Box::pin(connect(builder))) })
    }

    /// Changes to an empty database on a server of the test's own.
    pub async fn move_to(&mut self, backend: Backend, url: String) -> Result {
        (self.database.backend, self.database.url) = (backend, url);
        self.plain = self.database.connect(3).await;
        create_meters(&self.plain, backend).await
    }

    /// The default settings, in this site's namespace.
    pub fn defaults(&self) -> CacheBuilder {
        Cache::builder().namespace(&self.namespace)
    }

    /// Settings under which a busy machine does not pass for an outage.
    pub fn patient(&self) -> CacheBuilder {
        self.defaults().deadline(Duration::from_secs(5))
    }

    pub async fn process(&self) -> Result<Process> {
        self.start(self.patient()).await
    }

    pub async fn start(&self, settings: CacheBuilder) -> Result<Process> {
        self.attach((self.connect)(settings).await?).await
    }

    pub async fn attach(&self, cache: Cache) -> Result<Process> {
        Ok(Process { db: cache.attach(self.database.connect(3).await).await?, cache })
    }
}

impl Process {
    pub async fn read(&self, id: i32) -> Result<i64> {
        Ok(meter::read(&self.db, id).await?)
    }

    pub async fn write(&self, id: i32, value: i64) -> Result {
        Ok(meter::write(&self.db, id, value).await?)
    }

    pub fn count(&self, count: impl Fn(&MethodStats) -> u64) -> u64 {
        self.cache.stats().iter().map(count).sum()
    }

    pub fn hits(&self) -> u64 {
        self.count(MethodStats::hits)
    }

    pub fn misses(&self) -> u64 {
        self.count(|stats| stats.misses)
    }

    /// Reads a row until it is cached, and gives its value.
    pub async fn warm(&self, id: i32) -> Result<i64> {
        until("a hit", async || {
            self.read(id).await?;
            Ok(meter::read_cache(&self.db, id).peek().await.is_some())
        })
        .await?;
        self.read(id).await
    }

    pub async fn until_serving(&self, is_serving: bool) -> Result {
        until("a change of health", async || Ok(self.cache.health().await.is_serving == is_serving)).await
    }
}

pub async fn in_memory(settings: CacheBuilder) -> Result<(Site, Process)> {
    let site = Site::with(Backend::Sqlite, async |settings| Ok(settings.memory())).await?;
    let process = site.start(settings).await?;
    Ok((site, process))
}

async fn create_meters(db: &DatabaseConnection, backend: Backend) -> Result {
    let gate = if backend == Backend::Postgres { "UNIQUE DEFERRABLE INITIALLY DEFERRED" } else { "" };
    let table = format!("CREATE TABLE meters (id INTEGER PRIMARY KEY, value BIGINT NOT NULL, gate INTEGER {gate})");
    db.execute_unprepared(&table).await?;
    Ok(meter::insert(db, 0..ROWS).await?)
}

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> Result<bool>) -> Result {
    let started = Instant::now();
    while !holds().await? {
        if started.elapsed() > PATIENCE {
            return Err(format!("timed out waiting for {what}").into());
        }
        tokio::time::sleep((started.elapsed() / 8).clamp(Duration::from_millis(2), Duration::from_millis(50))).await;
    }
    Ok(())
}

pub fn hosts(ports: impl IntoIterator<Item = u16>) -> String {
    ports.into_iter().map(|port| format!("127.0.0.1:{port}")).collect::<Vec<_>>().join(",")
}

pub fn sentinel_url(sentinel: &cached_model_servers::Sentinel) -> String {
    format!("redis+sentinel://{}/{}", hosts(sentinel.sentinel_ports()), sentinel.master_name())
}

pub fn cluster_url(cluster: &cached_model_servers::Cluster) -> String {
    format!("redis+cluster://{}", hosts(cluster.ports()))
}

/// Bytes that do not compress.
pub fn noise(length: usize) -> String {
    let mut random = fastrand::Rng::with_seed(1);
    (0..length).map(|_| random.alphanumeric()).collect()
}

//! The blog in a database of its own, behind a cache.

use std::time::Duration;

use cached_model::{Cache, CachedDb};
use cached_model_servers::Redis;
use sea_orm::{ConnectionTrait, DatabaseConnection, EntityTrait};

use super::blog::{self, post, user};
use super::{Backend, Result, TestDatabase};

const CONNECTIONS: u32 = 4;

pub struct World {
    pub cache: Cache,
    pub db: CachedDb,
    /// A connection that the cache knows nothing of.
    pub bare: DatabaseConnection,
    pub database: TestDatabase,
    /// `None` for a cache in memory.
    pub namespace: Option<String>,
}

impl World {
    pub async fn new(backend: Backend) -> Result<Self> {
        Self::with(backend, Cache::memory(), CONNECTIONS).await
    }

    pub async fn on_redis(backend: Backend) -> Result<Self> {
        let namespace = format!("test-{:x}", fastrand::u64(..));
        let world = Self::with(backend, redis_cache(&Redis::shared().url(), &namespace).await?, CONNECTIONS).await?;
        Ok(Self { namespace: Some(namespace), ..world })
    }

    pub async fn with(backend: Backend, cache: Cache, connections: u32) -> Result<Self> {
        let database = backend.create();
        let bare = database.connect(2).await;
        blog::create(&bare).await?;
        let db = cache.attach(database.connect(connections).await).await?;
        Ok(Self { cache, db, bare, database, namespace: None })
    }

    /// A handle with its own pool and, on Redis, its own cache, as another process would have.
    pub async fn elsewhere(&self) -> Result<(Cache, CachedDb)> {
        let cache = match &self.namespace {
            Some(namespace) => redis_cache(&Redis::shared().url(), namespace).await?,
            None => self.cache.clone(),
        };
        let db = cache.attach(self.database.connect(CONNECTIONS).await).await?;
        Ok((cache, db))
    }

    /// Runs SQL through the handle.
    pub async fn write(&self, sql: &str) -> Result<u64> {
        Ok(self.db.execute_unprepared(sql).await?.rows_affected())
    }

    pub async fn user(&self, id: i32) -> Result<user::Model> {
        Ok(user::Entity::find_by_id(id).one(&self.bare).await?.ok_or("no such user")?)
    }

    pub async fn post(&self, id: i32) -> Result<post::Model> {
        Ok(post::Entity::find_by_id(id).one(&self.bare).await?.ok_or("no such post")?)
    }

    pub fn hits(&self) -> u64 {
        hits(&self.cache)
    }

    pub async fn assert_counters_are_exact(&self) -> Result {
        assert_eq!(blog::wrong_counters(&self.bare).await?, [""; 0]);
        Ok(())
    }
}

/// Its deadline is long, so that a busy machine does not pass for an outage.
pub async fn redis_cache(url: &str, namespace: &str) -> Result<Cache> {
    Ok(Cache::builder().namespace(namespace).deadline(Duration::from_secs(5)).connect(url).await?)
}

pub fn hits(cache: &Cache) -> u64 {
    cache.stats().iter().map(|method| method.hits()).sum()
}

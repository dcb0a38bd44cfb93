//! A fresh database for a row, with our handle and a bare connection on it.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};

use cached_model::{Cache, CachedDb};
use cached_model_servers::MariaDb;
use sea_orm::{ConnectOptions, Database, DatabaseConnection, EntityTrait, QueryOrder};

use crate::Result;
use crate::bench::Bench;
use crate::network;
use crate::peers::Peers;
use crate::tables::{bare_user, schema, user};

/// A kind of database.
#[derive(Clone, Copy)]
pub enum Backend {
    Sqlite,
    Postgres,
    MariaDb,
}

impl Backend {
    /// Every kind.
    pub const ALL: [Self; 3] = [Self::Sqlite, Self::Postgres, Self::MariaDb];
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Sqlite => "SQLite",
            Self::Postgres => "PostgreSQL",
            Self::MariaDb => "MariaDB",
        })
    }
}

/// Everything that a row's contenders use.
pub struct Fixture {
    /// Our handle, on Redis with default settings.
    pub db: CachedDb,
    /// The same pool without the handle, so that nobody gets luckier connections.
    pub bare: DatabaseConnection,
    /// The other caches.
    pub peers: Peers,
    name: String,
    users: Vec<user::Model>,
    bare_users: Vec<bare_user::Model>,
}

impl Fixture {
    /// Seeds a new database. The result is leaked, so that measured calls need not clone an `Arc`.
    pub async fn new(bench: &Bench, backend: Backend) -> Result<&'static Self> {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("row{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let url = match backend {
            Backend::Sqlite => {
                format!("sqlite://{}?mode=rwc", bench.folder().join(&name).display())
            }
            Backend::Postgres => network::postgres_url(),
            Backend::MariaDb => MariaDb::shared().create_database(),
        };
        let bare = connect(&url).await?;
        schema::create(&bare).await?;
        schema::seed(&bare).await?;

        let redis_url = network::redis_url();
        let cache = Cache::builder().namespace(name.as_str()).connect(redis_url.as_str()).await?;
        let users = user::Entity::find().order_by_asc(user::Column::Id);
        let bare_users = bare_user::Entity::find().order_by_asc(bare_user::Column::Id);
        Ok(Box::leak(Box::new(Self {
            db: cache.attach(bare.clone()).await?,
            peers: Peers::connect(&redis_url).await?,
            users: users.all(&bare).await?,
            bare_users: bare_users.all(&bare).await?,
            name,
            bare,
        })))
    }

    /// A handle on the same data that acts as another process.
    pub async fn other_process(&self) -> Result<&'static CachedDb> {
        let builder = Cache::builder().namespace(self.name.as_str());
        self.attach(builder.connect(network::redis_url()).await?).await
    }

    /// A handle on the same data whose every hit comes from Redis.
    pub async fn without_near_tier(&self) -> Result<&'static CachedDb> {
        let builder = Cache::builder().namespace(self.name.as_str()).near_tier_bytes(0);
        self.attach(builder.connect(network::redis_url()).await?).await
    }

    /// A handle on the same data, behind another cache.
    pub async fn attach(&self, cache: Cache) -> Result<&'static CachedDb> {
        Ok(Box::leak(Box::new(cache.attach(self.bare.clone()).await?)))
    }

    /// Puts the count of every ordinary user in every cache.
    pub async fn warm_counts(&self) -> Result {
        for id in 1..=schema::ORDINARY_USERS {
            let user = self.bare_user(id);
            self.user(id).articles_count_cache(&self.db).force().await?;
            self.peers.moka_count(user, &self.bare).await?;
            self.peers.count_by_hand(user, &self.bare).await?;
            user.csc_count(&self.bare).await?;
            user.cached_count(&self.bare).await?;
        }
        Ok(())
    }

    /// A watched user, as first loaded.
    pub fn user(&self, id: i32) -> &user::Model {
        &self.users[id as usize - 1]
    }

    /// An unwatched user, as first loaded.
    pub fn bare_user(&self, id: i32) -> &bare_user::Model {
        &self.bare_users[id as usize - 1]
    }
}

/// A pool on its fastest settings, which leave the least room for a cache's cost to hide.
pub async fn connect(url: &str) -> Result<DatabaseConnection> {
    let mut options = ConnectOptions::new(url);
    options
        .max_connections(if url.starts_with("sqlite:") { 1 } else { 16 })
        .sqlx_logging(false)
        .test_before_acquire(false)
        .map_sqlx_sqlite_opts(|sqlite| sqlite.pragma("journal_mode", "WAL").pragma("synchronous", "OFF"));
    Ok(Database::connect(options).await?)
}

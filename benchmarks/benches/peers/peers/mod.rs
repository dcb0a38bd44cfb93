//! The other ways to cache a method.

mod by_hand;
mod cached_crate;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use foldhash::fast::RandomState;
use sea_orm::{DatabaseConnection, DbErr};

pub use by_hand::ByHand;

use crate::Result;
use crate::tables::{bare_article, bare_user};

/// With a quicker hasher than its default.
pub type Moka<K, V> = moka::future::Cache<K, V, RandomState>;

/// The same as our methods have.
const TTL: Duration = Duration::from_secs(3600);

/// The peers that have a handle. Those of the `cached` crate are methods of the bare user.
pub struct Peers {
    /// Redis, by hand.
    pub by_hand: ByHand,
    /// moka, for counts.
    pub moka_counts: Moka<Version, u64>,
    /// moka, for rows.
    pub moka_rows: Moka<Version, Arc<Vec<bare_article::Model>>>,
    /// moka, for views by user id.
    pub moka_views: Moka<i32, i64>,
}

impl Peers {
    /// Connects them all. The `cached` crate keeps the first URL that a process gives.
    pub async fn connect(redis_url: &str) -> Result<Self> {
        cached_crate::REDIS_URL.get_or_init(|| redis_url.to_owned());
        Ok(Self {
            by_hand: ByHand::connect(redis_url).await?,
            moka_counts: moka(),
            moka_rows: moka(),
            moka_views: moka(),
        })
    }

    /// `articles_count` through moka.
    pub fn moka_count(
        &self,
        user: &bare_user::Model,
        db: &DatabaseConnection,
    ) -> impl Future<Output = std::result::Result<u64, Arc<DbErr>>> {
        // Lazy, so that a hit does not build the query's large future.
        self.moka_counts.try_get_with(Version::of(user), async move { Box::pin(user.articles_count(db)).await })
    }

    /// `articles_count` through Redis by hand.
    pub fn count_by_hand(
        &self,
        user: &bare_user::Model,
        db: &DatabaseConnection,
    ) -> impl Future<Output = std::result::Result<u64, DbErr>> {
        self.by_hand.fetch(Version::of(user).count_key(), user.articles_count(db))
    }
}

/// A key that changes when its user is touched.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Version {
    id: i32,
    updated_at: i64,
}

impl Version {
    /// The key for `user` as loaded.
    pub fn of(user: &bare_user::Model) -> Self {
        Self { id: user.id, updated_at: user.updated_at.timestamp_micros() }
    }

    /// Where the count of this version is, by hand.
    pub fn count_key(self) -> String {
        format!("count:{self}")
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.id, self.updated_at)
    }
}

/// Room for every key of every row.
pub fn moka<K, V>() -> Moka<K, V>
where
    K: std::hash::Hash + Eq + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
{
    moka::future::Cache::builder().max_capacity(2_000_000).time_to_live(TTL).build_with_hasher(RandomState::default())
}

/// Lets a cache's error pass as the method's.
pub fn db_error(error: impl fmt::Display) -> DbErr {
    DbErr::Custom(error.to_string())
}

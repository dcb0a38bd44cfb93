//! The `cached` crate on Redis, keyed on id and `updated_at`, with and without client-side
//! caching (CSC).
//!
//! Its builder offers neither `TCP_NODELAY` nor a size for the client-side cache, which holds
//! 10,000 replies.

use std::sync::OnceLock;

use cached::AsyncRedisCache;
use cached::macros::concurrent_cached;
use sea_orm::{DatabaseConnection, DbErr};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{TTL, Version};
use crate::tables::dated::Dated;
use crate::tables::{bare_article, bare_user};

/// Its stores are statics, so their address has to be one too.
pub static REDIS_URL: OnceLock<String> = OnceLock::new();

async fn store<V>(prefix: &str, client_side_caching: bool) -> AsyncRedisCache<Version, V>
where
    V: Serialize + DeserializeOwned + Send,
{
    AsyncRedisCache::builder(prefix)
        .connection_string(REDIS_URL.get().expect("the peers are connected"))
        .ttl(TTL)
        .client_side_caching(client_side_caching)
        .build()
        .await
        .expect("connect `cached` to Redis")
}

impl bare_user::Model {
    /// `articles_count`, without CSC.
    #[concurrent_cached(
        in_impl = true,
        ty = "AsyncRedisCache<Version, u64>",
        create = r#"{ store("cached_count", false).await }"#,
        convert = "{ Version::of(self) }",
        map_error = "|error| DbErr::Custom(error.to_string())"
    )]
    pub async fn cached_count(&self, db: &DatabaseConnection) -> Result<u64, DbErr> {
        self.articles_count(db).await
    }

    /// `articles_count`, with CSC.
    #[concurrent_cached(
        in_impl = true,
        ty = "AsyncRedisCache<Version, u64>",
        create = r#"{ store("csc_count", true).await }"#,
        convert = "{ Version::of(self) }",
        map_error = "|error| DbErr::Custom(error.to_string())"
    )]
    pub async fn csc_count(&self, db: &DatabaseConnection) -> Result<u64, DbErr> {
        self.articles_count(db).await
    }

    /// `articles`, without CSC.
    #[concurrent_cached(
        in_impl = true,
        ty = "AsyncRedisCache<Version, Vec<bare_article::Model>>",
        create = r#"{ store("cached_articles", false).await }"#,
        convert = "{ Version::of(self) }",
        map_error = "|error| DbErr::Custom(error.to_string())"
    )]
    pub async fn cached_articles(&self, db: &DatabaseConnection) -> Result<Vec<bare_article::Model>, DbErr> {
        self.articles(db).await
    }

    /// `articles`, with CSC.
    #[concurrent_cached(
        in_impl = true,
        ty = "AsyncRedisCache<Version, Vec<bare_article::Model>>",
        create = r#"{ store("csc_articles", true).await }"#,
        convert = "{ Version::of(self) }",
        map_error = "|error| DbErr::Custom(error.to_string())"
    )]
    pub async fn csc_articles(&self, db: &DatabaseConnection) -> Result<Vec<bare_article::Model>, DbErr> {
        self.articles(db).await
    }

    /// `articles` with timestamps, with CSC.
    #[concurrent_cached(
        in_impl = true,
        ty = "AsyncRedisCache<Version, Vec<Dated>>",
        create = r#"{ store("csc_dated", true).await }"#,
        convert = "{ Version::of(self) }",
        map_error = "|error| DbErr::Custom(error.to_string())"
    )]
    pub async fn csc_dated(&self, db: &DatabaseConnection) -> Result<Vec<Dated>, DbErr> {
        self.articles(db).await.map(Dated::all)
    }

    /// `views`, without CSC.
    #[concurrent_cached(
        in_impl = true,
        ty = "AsyncRedisCache<Version, i64>",
        create = r#"{ store("cached_views", false).await }"#,
        convert = "{ Version::of(self) }",
        map_error = "|error| DbErr::Custom(error.to_string())"
    )]
    pub async fn cached_views(&self, db: &DatabaseConnection) -> Result<i64, DbErr> {
        self.views(db).await
    }

    /// `views`, with CSC.
    #[concurrent_cached(
        in_impl = true,
        ty = "AsyncRedisCache<Version, i64>",
        create = r#"{ store("csc_views", true).await }"#,
        convert = "{ Version::of(self) }",
        map_error = "|error| DbErr::Custom(error.to_string())"
    )]
    pub async fn csc_views(&self, db: &DatabaseConnection) -> Result<i64, DbErr> {
        self.views(db).await
    }
}

//! What every example does first.

use std::env;

use cached_model::{Cache, CachedDb};
use sea_orm::{ConnectOptions, ConnectionTrait, Database, EntityTrait, Schema};

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// SQLite and the cache, both in memory, unless `DATABASE_URL` or `REDIS_URL` names a server.
pub async fn connect() -> Result<(Cache, CachedDb)> {
    let cache = match env::var("REDIS_URL") {
        Ok(url) => Cache::builder().namespace("cached-model-examples").connect(url).await?,
        Err(_) => Cache::memory(),
    };
    let mut options = ConnectOptions::new(env::var("DATABASE_URL").unwrap_or_else(|_| "sqlite::memory:".into()));
    options.sqlx_logging(false);
    let db = cache.attach(Database::connect(options).await?).await?;
    Ok((cache, db))
}

/// Leaves the entity's table there and empty. Every example's tables are named `example_…`.
pub async fn empty_table<E: EntityTrait>(db: &CachedDb, entity: E) -> Result {
    db.execute(Schema::new(db.get_database_backend()).create_table_from_entity(entity).if_not_exists()).await?;
    E::delete_many().exec(db).await?;
    Ok(())
}

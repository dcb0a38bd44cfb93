//! What is watched, declared here so that the generated entities stay as they are.

use cached_model::{Cache, CachedDb};
use loco_rs::prelude::*;
use serde::Deserialize;

use crate::models::_entities::{articles, users};

cached_model::watch! {
    users::Entity,
    articles::Entity {
        #[touch]
        #[counter_cache(column = "articles_count")]
        Users => users::Entity,
    },
}

#[derive(Deserialize)]
struct Settings {
    cache_url: String,
}

/// A handle for cached calls, on Loco's own pool.
pub async fn attach(ctx: &AppContext) -> Result<CachedDb> {
    let Settings { cache_url } = ctx.config.settings()?;
    let cache = Cache::connect(cache_url).await.map_err(Error::wrap)?;
    cache.attach(ctx.db.clone()).await.map_err(Error::wrap)
}

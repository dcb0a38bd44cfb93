//! Writers that bypass the handle, covered by triggers and the outbox.

mod carrying;
mod clients;
mod installing;
mod writing;

use std::time::{Duration, Instant};

use cached_model::{Cache, CacheBuilder, CachedDb, triggers};
use sea_orm::ConnectionTrait;

use crate::property::{Totals, run, seeds};
use crate::support::{Backend, Result, Sql, World, cached_rows, cached_rows_cache};

on_each_database!(a_bare_connection_leaves_nothing_stale, the_handle_beside_triggers_leaves_nothing_stale);

const POSTS_OF_ANN: &str = "SELECT id, title FROM blog_posts WHERE user_id = 1";
const POSTS_OF_BOB: &str = "SELECT id, title FROM blog_posts WHERE user_id = 2";
const COUNTERS: &str = "SELECT id, posts_count, comments_count FROM blog_users";
const RETITLE: &str = "UPDATE blog_posts SET title = 'new' WHERE id = 1";

/// Its deadline is long, so that a busy machine does not pass for an outbox that cannot be read.
fn patient() -> CacheBuilder {
    Cache::builder().deadline(Duration::from_secs(20))
}

async fn world(backend: Backend) -> Result<World> {
    world_with(backend, patient().memory()).await
}

async fn world_with(backend: Backend, cache: Cache) -> Result<World> {
    let world = World::with(backend, cache, 2).await?;
    triggers::install(&world.bare).await?;
    world.db.schema_changed().await?;
    world.db.carry_outbox().await?;
    Ok(world)
}

async fn rows(db: &impl ConnectionTrait, query: &str) -> Result<Vec<String>> {
    Ok(Sql::new(query).rows(db).await?)
}

async fn is_cached(db: &CachedDb, query: &str) -> bool {
    cached_rows_cache(db, &Sql::new(query)).peek().await.is_some()
}

/// Checks that the cache gives what the database does, and leaves that cached.
async fn assert_fresh(db: &CachedDb, queries: &[&str]) -> Result {
    for query in queries {
        assert_eq!(cached_rows(db, &Sql::new(*query)).await?, rows(db, query).await?, "{query}");
    }
    for query in queries {
        assert!(is_cached(db, query).await, "{query}");
    }
    Ok(())
}

async fn eventually(what: &str, holds: impl AsyncFn() -> Result<bool>) -> Result {
    let end = Instant::now() + Duration::from_secs(60);
    while !holds().await? {
        assert!(Instant::now() < end, "{what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    Ok(())
}

async fn a_bare_connection_leaves_nothing_stale(backend: Backend) -> Result {
    let mut totals = Totals::default();
    for seed in seeds()? {
        let world = world(backend).await?;
        Box::pin(run(&world, &world.database.connect(1).await, seed, &mut totals)).await?;
    }
    assert!(totals.hits * 2 > totals.reads, "most reads are hits: {totals:?}");
    assert!(totals.changed_results * 100 > totals.reads, "the writes reach what the queries read: {totals:?}");
    Ok(())
}

async fn the_handle_beside_triggers_leaves_nothing_stale(backend: Backend) -> Result {
    let mut totals = Totals::default();
    for seed in seeds()?.step_by(3) {
        let world = world(backend).await?;
        Box::pin(run(&world, &world.db, seed, &mut totals)).await?;
    }
    assert!(totals.hits * 2 > totals.reads, "most reads are hits: {totals:?}");
    Ok(())
}

use std::pin::pin;
use std::time::Duration;

use cached_model::{CachedDb, Options, cached};
use futures_util::future::{Either, select};
use sea_orm::{DbErr, EntityTrait};
use tokio::sync::Notify;

use crate::support::blog::post;
use crate::support::{Result, World};

/// Holds one computation after it has read.
#[derive(Default)]
struct Pause {
    reached: Notify,
    released: Notify,
}

async fn read(db: &CachedDb, pause: Option<&Pause>) -> std::result::Result<i32, DbErr> {
    let views = post::Entity::find_by_id(1).require_one(db).await?.views;
    if let Some(pause) = pause {
        pause.reached.notify_one();
        pause.released.notified().await;
    }
    Ok(views)
}

#[cached(stale = "1h", skip(pause))]
async fn views(db: &CachedDb, pause: Option<&Pause>) -> std::result::Result<i32, DbErr> {
    read(db, pause).await
}

#[cached]
async fn strict_views(db: &CachedDb) -> std::result::Result<i32, DbErr> {
    views(db, None).await
}

/// What `caller` gets while `recompute` is paused, or `None` if it waits for it.
async fn while_paused<T>(pause: &Pause, recompute: impl Future, caller: impl Future<Output = T>) -> Option<T> {
    let mut recompute = pin!(recompute);
    assert!(matches!(select(&mut recompute, pin!(pause.reached.notified())).await, Either::Right(_)));
    let got = tokio::time::timeout(Duration::from_millis(700), caller).await.ok();
    pause.released.notify_one();
    recompute.await;
    got
}

async fn others_take_the_previous_value_while_one_recomputes(world: World) -> Result {
    let (db, (_, other), pause) = (&world.db, world.elsewhere().await?, &Pause::default());
    assert_eq!(views_cache(db, None).force().await?, 0);
    world.write("UPDATE blog_posts SET views = 1 WHERE id = 1").await?;
    let callers = async { Result::Ok([views(db, None).await?, views(&other, None).await?, strict_views(db).await?]) };
    assert_eq!(while_paused(pause, views(db, Some(pause)), callers).await.transpose()?, Some([0, 0, 0]));
    // The stale value did not get into the entry that called it.
    assert_eq!([views(db, None).await?, strict_views(db).await?], [1, 1]);

    // With nobody recomputing, the caller does.
    world.write("UPDATE blog_posts SET views = 2 WHERE id = 1").await?;
    assert_eq!(views(db, None).await?, 2);
    Ok(())
}

async fn a_forgotten_value_is_never_taken(world: World) -> Result {
    let (db, pause) = (&world.db, &Pause::default());
    assert_eq!(views_cache(db, None).force().await?, 0);
    views_cache(db, None).forget().await?;
    assert!(while_paused(pause, views(db, Some(pause)), views(db, None)).await.is_none());
    Ok(())
}

async fn the_limit_counts_from_invalidation_or_expiry(world: World) -> Result {
    let (db, pause, limit) = (&world.db, &Pause::default(), Duration::from_secs(2));
    let entry = |key: &'static str, ttl, pause| {
        cached_model::entry(db, key, Options::new().ttl(ttl).stale(limit), move || read(db, pause))
    };
    let (hour, brief) = (Duration::from_secs(3600), Duration::from_millis(50));
    for (key, ttl) in [("early", hour), ("expired", brief)] {
        entry(key, ttl, None).force().await?;
    }
    world.write("UPDATE blog_posts SET views = 1 WHERE id = 1").await?;
    entry("late", hour, None).force().await?;
    tokio::time::sleep(limit + brief).await;
    // A ledger knows when a bump came only to within its last catch-up.
    entry("late", hour, None).peek().await;
    world.write("UPDATE blog_posts SET views = 2 WHERE id = 1").await?;

    for (key, ttl, expected) in [("late", hour, Some(1)), ("early", hour, None), ("expired", brief, None)] {
        let got = while_paused(pause, entry(key, ttl, Some(pause)).fetch(), entry(key, ttl, None).fetch()).await;
        assert_eq!(got.transpose()?, expected, "{key}");
    }
    world.write("UPDATE blog_posts SET views = 3 WHERE id = 1").await?;
    entry("expired", brief, None).force().await?;
    tokio::time::sleep(brief).await;
    let before = world.hits();
    let got =
        while_paused(pause, entry("expired", brief, Some(pause)).fetch(), entry("expired", brief, None).fetch()).await;
    assert_eq!((got.transpose()?, world.hits() - before), (Some(3), 1));
    Ok(())
}

on_each_store!(
    others_take_the_previous_value_while_one_recomputes,
    a_forgotten_value_is_never_taken,
    the_limit_counts_from_invalidation_or_expiry
);

//! From the outbox to the ledger.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use cached_model::{Batch, Cache, CachedDb, stored_count, triggers};
use cached_model_servers::{Proxy, Redis};
use sea_orm::{ConnectionTrait, TransactionTrait};

use super::{
    COUNTERS, POSTS_OF_ANN, POSTS_OF_BOB, RETITLE, assert_fresh, eventually, is_cached, patient, rows, world,
    world_with,
};
use crate::support::forum::{Forum, Home, vote};
use crate::support::{Backend, Result, Sql, World, cached_rows, cached_rows_cache, hits};

on_each_database!(
    two_caches_on_one_database_both_stay_right,
    a_write_is_seen_after_the_lag,
    a_stored_count_follows_both_kinds_of_writer,
    the_outbox_is_bounded_while_no_process_runs,
);

const NOTES: &str = "SELECT COUNT(*) FROM cached_model_outbox";

async fn two_caches_on_one_database_both_stay_right(backend: Backend) -> Result {
    let world = world(backend).await?;
    let other = patient().memory().attach(world.database.connect(1).await).await?;
    assert_fresh(&other, &[POSTS_OF_ANN]).await?;
    world.bare.execute_unprepared(RETITLE).await?;
    assert_fresh(&world.db, &[POSTS_OF_ANN]).await?;
    assert_fresh(&other, &[POSTS_OF_ANN]).await
}

async fn a_write_is_seen_after_the_lag(backend: Backend) -> Result {
    let lag = Duration::from_millis(50);
    let world = world_with(backend, patient().outbox_lag(lag).memory()).await?;
    for title in 0..5 {
        assert_fresh(&world.db, &[POSTS_OF_BOB]).await?;
        assert_eq!(cached_rows(&world.db, &Sql::new(POSTS_OF_ANN)).await?, rows(&world.bare, POSTS_OF_ANN).await?);
        world.bare.execute_unprepared(&format!("UPDATE blog_posts SET title = '{title}' WHERE id = 1")).await?;
        tokio::time::sleep(lag).await;
    }
    Ok(())
}

async fn a_stored_count_follows_both_kinds_of_writer(backend: Backend) -> Result {
    let Forum { db, database, .. } = &Forum::new(backend, Home::Memory, 2).await?;
    let bare = database.connect(1).await;
    triggers::install(&bare).await?;
    db.schema_changed().await?;
    let votes = async |member| stored_count(db, vote::Relation::Member, member).await;
    assert_eq!([votes(1).await?, votes(2).await?], [0, 0]);
    bare.execute_unprepared("INSERT INTO forum_votes VALUES (1, 1, 0)").await?;
    db.execute_unprepared("INSERT INTO forum_votes VALUES (2, 1, 0)").await?;
    assert_eq!([votes(1).await?, votes(2).await?], [2, 0]);
    bare.execute_unprepared("UPDATE forum_votes SET member_id = 2 WHERE id = 1").await?;
    assert_eq!([votes(1).await?, votes(2).await?], [1, 1]);
    Ok(())
}

async fn the_outbox_is_bounded_while_no_process_runs(backend: Backend) -> Result {
    let world = world(backend).await?;
    assert_fresh(&world.db, &[POSTS_OF_ANN]).await?;
    // In one transaction, whose notes nobody can carry.
    let transaction = world.bare.begin().await?;
    transaction.execute_unprepared(RETITLE).await?;
    let digits = "(SELECT 0 AS n UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5)";
    let many = match backend {
        Backend::Postgres => {
            "DO $$ BEGIN FOR n IN 1..15552 LOOP INSERT INTO blog_users DEFAULT VALUES; END LOOP; END $$".into()
        }
        _ => format!(
            "INSERT INTO blog_users (score) SELECT a.n FROM {digits} a, {digits} b, {digits} c, {digits} d, {digits} e, \
             {digits} f WHERE f.n < 2"
        ),
    };
    transaction.execute_unprepared(&many).await?;
    let notes: u64 = rows(&transaction, NOTES).await?[0].parse()?;
    assert!(notes < 12_000, "{notes}");
    transaction.commit().await?;

    if backend != Backend::Sqlite {
        eventually("an idle process empties it", async || Ok(rows(&world.bare, NOTES).await? == ["1"])).await?;
    }
    assert_fresh(&world.db, &[POSTS_OF_ANN]).await
}

#[tokio::test]
#[ignore = "needs PostgreSQL and MariaDB"]
async fn a_transaction_that_commits_late_is_not_passed_over() -> Result {
    for backend in [Backend::Postgres, Backend::MariaDb] {
        let world = world(backend).await?;
        let early = world.bare.begin().await?;
        early.execute_unprepared(RETITLE).await?;
        world.bare.execute_unprepared("UPDATE blog_posts SET title = 'later' WHERE id = 2").await?;
        assert_fresh(&world.db, &[POSTS_OF_ANN, POSTS_OF_BOB]).await?;
        early.commit().await?;
        assert_fresh(&world.db, &[POSTS_OF_ANN]).await?;
    }
    Ok(())
}

/// A handle, and how often it has read the outbox.
async fn counted(world: &World, cache: &Cache) -> Result<(CachedDb, Arc<AtomicUsize>)> {
    let (mut connection, reads) = (world.database.connect(1).await, Arc::new(AtomicUsize::new(0)));
    let counter = Arc::clone(&reads);
    connection.set_metric_callback(move |info| {
        counter.fetch_add(usize::from(info.statement.sql.contains("FROM cached_model_outbox")), Relaxed);
    });
    Ok((cache.attach(connection).await?, reads))
}

#[tokio::test]
async fn one_query_serves_a_batch_or_concurrent_callers_and_a_lag_needs_none() -> Result {
    let world = world(Backend::Sqlite).await?;
    let queries: Vec<_> =
        (0..100).map(|id| Sql::new(format!("SELECT title FROM blog_posts WHERE id = {id}"))).collect();
    for lag in [Duration::ZERO, Duration::from_secs(3600)] {
        let cache = patient().outbox_lag(lag).memory();
        let (db, reads) = counted(&world, &cache).await?;
        let batch = async || Batch::of(&queries, |query| cached_rows_cache(&db, query)).fetch().await;
        batch().await?;
        reads.store(0, Relaxed);
        batch().await?;
        futures_util::future::try_join_all(queries.iter().map(|query| cached_rows(&db, query))).await?;
        for query in queries.iter().filter(|_| !lag.is_zero()) {
            cached_rows(&db, query).await?;
        }
        // The idle timer may have added a few.
        assert!((usize::from(lag.is_zero()) * 2..20).contains(&reads.load(Relaxed)), "{reads:?}");
        assert!(hits(&cache) >= 200);
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn calls_run_their_bodies_while_the_outbox_cannot_be_read() -> Result {
    let world = world_with(Backend::Postgres, Cache::memory()).await?;
    eventually("it is cached", async || refill(&world.db).await).await?;
    let blocker = world.bare.begin().await?;
    world.bare.execute_unprepared(RETITLE).await?;
    blocker.execute_unprepared("LOCK TABLE cached_model_outbox").await?;
    let hits = world.hits();
    assert_eq!(cached_rows(&world.db, &Sql::new(POSTS_OF_ANN)).await?, ["1 new"]);
    assert_eq!(world.hits(), hits);
    blocker.rollback().await?;
    eventually("it is cached again", async || refill(&world.db).await).await
}

/// Returns whether the value stayed cached.
async fn refill(db: &CachedDb) -> Result<bool> {
    assert_eq!(cached_rows(db, &Sql::new(POSTS_OF_ANN)).await?, rows(db, POSTS_OF_ANN).await?);
    Ok(is_cached(db, POSTS_OF_ANN).await)
}

/// The writer has its own runtime, which ends with it. Its link to Redis never comes back.
#[tokio::test]
#[ignore = "needs Redis, PostgreSQL and MariaDB"]
async fn an_invalidation_survives_an_outage_and_the_writers_death() -> Result {
    for backend in [Backend::Sqlite, Backend::Postgres, Backend::MariaDb] {
        let world = World::on_redis(backend).await?;
        triggers::install(&world.bare).await?;
        world.db.schema_changed().await?;
        let link = Proxy::start(Redis::shared().port());
        let (url, namespace) = (world.database.url.clone(), world.namespace.clone().ok_or("a namespace")?);
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let redis = format!("redis://127.0.0.1:{}", link.port());
        let start = async move {
            let cache = Cache::builder().namespace(namespace).start_while_down(true).connect(redis).await?;
            cache.attach(sea_orm::Database::connect(url).await?).await
        };
        let writer = runtime.spawn(start).await??;
        eventually("it is cached", async || refill(&world.db).await).await?;

        link.cut();
        let write = async move {
            writer.execute_unprepared(RETITLE).await?;
            Ok::<_, sea_orm::DbErr>(writer.carry_outbox().await)
        };
        assert!(runtime.spawn(write).await??.is_err() || !is_cached(&world.db, POSTS_OF_ANN).await);
        runtime.shutdown_background();
        assert_eq!(cached_rows(&world.db, &Sql::new(POSTS_OF_ANN)).await?, ["1 new"], "{backend:?}");
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs Redis, PostgreSQL and MariaDB"]
async fn processes_share_the_carrying_and_a_new_one_keeps_their_values() -> Result {
    for backend in [Backend::Sqlite, Backend::Postgres, Backend::MariaDb] {
        let world = World::on_redis(backend).await?;
        triggers::install(&world.bare).await?;
        world.db.schema_changed().await?;
        assert_fresh(&world.db, &[POSTS_OF_BOB]).await?;
        let (_, other) = world.elsewhere().await?;
        eventually("the value is in the store", async || Ok(is_cached(&other, POSTS_OF_BOB).await)).await?;
        for round in 0..10 {
            world.bare.execute_unprepared("INSERT INTO blog_posts (user_id) VALUES (1)").await?;
            for db in if round % 2 == 0 { [&world.db, &other] } else { [&other, &world.db] } {
                assert_eq!(cached_rows(db, &Sql::new(COUNTERS)).await?, rows(db, COUNTERS).await?);
            }
        }
        assert!(is_cached(&other, POSTS_OF_BOB).await, "{backend:?}");
    }
    Ok(())
}

//! The moments around a commit: what a writer waits for, and what it leaves to be done after it returns.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use cached_model::{CachedDb, fetch};
use cached_model_servers::{Proxy, Redis};
use futures_util::future::try_join_all;
use sea_orm::DbErr;
use tokio::runtime::{Builder, Runtime};
use tokio::time::sleep;

use super::processes::Gate;
use crate::stores::meter;
use crate::stores::site::{Site, hosts};
use crate::support::{Backend, Result};

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis and PostgreSQL"]
async fn a_slow_commit_is_seen_though_its_intent_was_lost() -> Result {
    let redis = Redis::start();
    let (site, network) = (Site::on(Backend::Postgres, redis.url()).await?, Proxy::start(redis.port()));
    let writer = site.attach(site.patient().connect(format!("redis://{}", hosts([network.port()]))).await?).await?;
    let (reader, gate) = (site.process().await?, Gate::shut(&site).await?);
    let write = tokio::spawn(async move { meter::write_through_gate(&writer.db, 1, 1).await });
    gate.until_met().await?;
    redis.command(&["FLUSHALL"]);
    assert_eq!(reader.warm(1).await?, 0);
    network.set_delay(Duration::from_millis(200));
    gate.open().await?;
    write.await??;
    assert_eq!(reader.read(1).await?, 1);
    Ok(())
}

/// A quick commit does not wait for its intent to close, and relies on this instead.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn nothing_is_computed_just_after_the_ledger_was_lost() -> Result {
    let redis = Redis::start();
    let site = Site::new(redis.url()).await?;
    let process = site.process().await?;
    for _ in 0..10 {
        let lost = Instant::now();
        redis.command(&["FLUSHALL"]);
        let began = fetch(&process.db, "began", HOUR, async || Ok::<_, DbErr>(lost.elapsed())).await?;
        assert!(began >= Duration::from_millis(10), "{began:?}");
    }
    assert_eq!(process.misses(), 10);
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn a_runtime_that_ends_or_idles_after_a_write_leaves_no_intent_open() -> Result {
    let site = Site::new(Redis::shared().url()).await?;
    let (reader, writer) = (site.process().await?, site.start(site.patient().intent_ttl(HOUR)).await?);
    for value in 1..=20 {
        let (writer, ends) = (writer.clone(), value % 2 == 0);
        let script = move || {
            let mut builder = if ends { Builder::new_multi_thread() } else { Builder::new_current_thread() };
            let runtime = builder.worker_threads(1).enable_all().build()?;
            runtime.block_on(async { writer.write(1, 0).await.and(writer.write(1, value).await) })?;
            Result::Ok((!ends).then_some(runtime))
        };
        let idle = tokio::task::spawn_blocking(script).await??;
        let read = reader.warm(1).await;
        idle.into_iter().for_each(Runtime::shutdown_background);
        assert_eq!(read?, value);
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn the_first_writers_after_a_calm_wait_out_its_long_window() -> Result {
    let site = Site::new(Redis::shared().url()).await?;
    for value in 1..=20 {
        // A new ledger is as calm as one that has had a second without a wait.
        let start = || site.start(site.patient().namespace(format!("{}:{value}", site.namespace)));
        let (writer, reader) = (start().await?, start().await?);
        for _ in 0..10 {
            reader.read(1).await.and(reader.read(2).await)?;
        }
        // Unseen for now, so that all there is to do within the window is to forget.
        meter::write(&site.plain, 1, value).await.and(meter::write(&site.plain, 2, value).await)?;
        meter::read_cache(&writer.db, 3).forget().await?;
        sleep(Duration::from_millis(30)).await;
        assert_eq!(reader.read(1).await?, value - 1);
        let forget_and_read = async |id| {
            meter::read_cache(&writer.db, id).forget().await?;
            reader.read(id).await
        };
        assert_eq!(tokio::try_join!(forget_and_read(1), forget_and_read(2))?, (value, value));
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis and PostgreSQL"]
async fn callers_share_a_body_while_a_write_commits() -> Result {
    let (site, bodies) = (Site::on(Backend::Postgres, Redis::shared().url()).await?, AtomicUsize::new(0));
    let report = async |db: &CachedDb| {
        fetch(db, "report", HOUR, async || {
            bodies.fetch_add(1, SeqCst);
            let value = meter::uncached(db, 1).await;
            sleep(Duration::from_millis(50)).await;
            value
        })
        .await
    };
    let (process, gate) = (site.process().await?, Gate::shut(&site).await?);
    report(&process.db).await?;
    let db = process.db.clone();
    let write = tokio::spawn(async move { meter::write_through_gate(&db, 1, 1).await });
    gate.until_met().await?;
    assert_eq!(try_join_all((0..50).map(|_| report(&process.db))).await?, [0; 50]);
    assert!((2..10).contains(&bodies.load(SeqCst)), "{bodies:?}");
    gate.open().await?;
    write.await??;
    assert_eq!(report(&process.db).await?, 1);
    Ok(())
}

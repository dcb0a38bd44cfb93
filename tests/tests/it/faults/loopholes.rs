//! The ways to get a stale value that docs/guarantees.md lists, and what it says to do about each.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use cached_model::{Cache, CachedDb, cached, fetch};
use cached_model_servers::Redis;
use sea_orm::{DbErr, EntityTrait};

use super::outage::behind_a_proxy;
use super::processes::Gate;
use crate::stores::meter;
use crate::stores::site::{Site, in_memory, until};
use crate::stores::worker::{Order, Setup};
use crate::support::{Backend, Result};

const HOUR: Duration = Duration::from_secs(3600);

impl meter::Model {
    #[cached(key = "value")]
    async fn versioned(&self, db: &CachedDb) -> std::result::Result<i64, DbErr> {
        meter::uncached(db, self.id).await
    }
}

async fn versioned(db: &CachedDb) -> Result<i64> {
    Ok(meter::Entity::find_by_id(1).require_one(db).await?.versioned(db).await?)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn a_writer_that_is_cut_off_leaves_stale_entries_unless_they_have_a_key() -> Result {
    let site = Site::new(Redis::shared().url()).await?;
    let (reader, (writer, network)) = (site.process().await?, behind_a_proxy(&site, site.defaults()).await?);
    let short_lived =
        async || fetch(&reader.db, 1, Duration::from_millis(500), || meter::uncached(&reader.db, 1)).await;
    assert_eq!((reader.warm(1).await?, versioned(&reader.db).await?, short_lived().await?), (0, 0, 0));
    network.cut();
    writer.write(1, 1).await?;
    assert_eq!((reader.read(1).await?, versioned(&reader.db).await?), (0, 1));
    until("the ttl", async || Ok(short_lived().await? == 1)).await?;

    // The debt is paid even if the application has dropped the cache.
    drop(writer);
    network.heal();
    until("the replay", async || Ok(reader.read(1).await? == 1)).await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis and PostgreSQL"]
async fn a_dead_writers_commit_that_outlives_its_intent_is_seen_only_with_a_key() -> Result {
    let url = Redis::shared().url();
    let site = Site::on(Backend::Postgres, &url).await?;
    let (reader, gate) = (site.start(site.defaults()).await?, Gate::shut(&site).await?);
    let mut writer = Setup { intent_ttl: Duration::from_millis(100), ..Setup::new(&site, &url) }.start().await?;
    writer.order(Order::WriteThroughGate(1, 1)).await?;
    gate.until_met().await?;
    writer.kill().await?;
    assert_eq!((reader.warm(1).await?, versioned(&reader.db).await?), (0, 0));
    gate.open().await?;
    until("the COMMIT to land", async || Ok(meter::uncached(&site.plain, 1).await? == 1)).await?;
    assert_eq!((reader.warm(1).await?, versioned(&reader.db).await?), (0, 1));
    Ok(())
}

#[tokio::test]
async fn a_write_that_bypasses_the_handle_is_not_seen() -> Result {
    let (site, process) = in_memory(Cache::builder()).await?;
    process.warm(1).await?;
    meter::write(&site.plain, 1, 1).await?;
    assert_eq!(process.read(1).await?, 0);
    process.cache.clear().await?;
    assert_eq!(process.read(1).await?, 1);
    Ok(())
}

#[tokio::test]
async fn a_write_through_another_cache_is_not_seen() -> Result {
    let (site, reader) = in_memory(Cache::builder()).await?;
    reader.warm(1).await?;
    site.process().await?.write(1, 1).await?;
    assert_eq!(reader.read(1).await?, 0);
    Ok(())
}

#[tokio::test]
async fn an_input_from_outside_the_database_counts_only_as_an_argument() -> Result {
    let ((_site, process), clock) = (in_memory(Cache::builder()).await?, AtomicI64::new(1));
    let today = async || Ok::<_, DbErr>(clock.load(SeqCst));
    assert_eq!(fetch(&process.db, "today", HOUR, today).await?, 1);
    clock.store(2, SeqCst);
    assert_eq!(fetch(&process.db, "today", HOUR, today).await?, 1);
    assert_eq!(fetch(&process.db, ("today", 2), HOUR, today).await?, 2);
    Ok(())
}

#[tokio::test]
async fn a_spawned_task_counts_only_through_a_handle_cloned_in_the_method() -> Result {
    let (_site, process) = in_memory(Cache::builder()).await?;
    let in_a_task = |db: CachedDb| async { tokio::spawn(async move { meter::uncached(&db, 1).await }).await.unwrap() };
    let both = async || {
        let outside = process.db.clone();
        let cloned_outside = fetch(&process.db, "outside", HOUR, || in_a_task(outside)).await?;
        Result::Ok((cloned_outside, fetch(&process.db, "inside", HOUR, || in_a_task(process.db.clone())).await?))
    };
    assert_eq!(both().await?, (0, 0));
    process.write(1, 1).await?;
    assert_eq!(both().await?, (0, 1));
    Ok(())
}

//! The rules for a store that is down.

use std::time::{Duration, Instant};

use cached_model::{CacheBuilder, Status, invalidate_tag};
use cached_model_servers::{Proxy, Redis};

use crate::stores::meter;
use crate::stores::site::{Process, Site, hosts, until};
use crate::support::Result;

/// A process with a network of its own to the shared server.
pub async fn behind_a_proxy(site: &Site, settings: CacheBuilder) -> Result<(Process, Proxy)> {
    let network = Proxy::start(Redis::shared().port());
    let cache = settings.connect(format!("redis://{}", hosts([network.port()]))).await?;
    Ok((site.attach(cache).await?, network))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn an_outage_costs_one_deadline_and_then_nothing() -> Result {
    let (redis, deadline) = (Redis::start(), Duration::from_secs(1));
    let site = Site::new(redis.url()).await?;
    let process = site.start(site.defaults().deadline(deadline)).await?;
    process.warm(1).await?;
    redis.freeze();
    let (started, hits) = (Instant::now(), process.hits());
    for value in 1..=20 {
        process.write(1, value).await?;
        assert_eq!(process.read(1).await?, value);
    }
    // Forty calls that each waited would take forty deadlines.
    assert!((deadline..deadline * 10).contains(&started.elapsed()), "{:?}", started.elapsed());
    assert_eq!((process.hits(), process.count(|stats| stats.store_errors) >= 20), (hits, true));

    let health = process.cache.health().await;
    assert!(!health.is_serving && health.store_error.is_some() && health.pending_invalidations > 0, "{health:?}");
    assert_eq!(meter::read_cache(&process.db, 1).explain().await.status, Status::StoreDown);
    assert!(process.cache.clear().await.is_err());
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn a_write_that_starts_late_in_an_outage_waits_only_for_the_rest() -> Result {
    let (redis, deadline) = (Redis::start(), Duration::from_secs(2));
    let site = Site::new(redis.url()).await?;
    let process = site.start(site.defaults().deadline(deadline)).await?;
    redis.freeze();
    tokio::time::sleep(deadline * 9 / 10).await;
    let started = Instant::now();
    process.write(1, 1).await?;
    assert!(started.elapsed() < deadline, "{:?}", started.elapsed());
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn nobody_waits_for_a_claim_that_an_outage_left_behind() -> Result {
    let site = Site::new(Redis::shared().url()).await?;
    let (process, network) = behind_a_proxy(&site, site.defaults()).await?;
    let claim = format!("{}:v1:claim:{{{}}}", site.namespace, meter::read_cache(&process.db, 1).key());
    network.cut();
    process.until_serving(false).await?;
    assert_eq!(Redis::shared().command(&["SET", &claim, "a token", "EX", "60"]), "OK");
    network.heal();
    process.until_serving(true).await?;
    assert_eq!(tokio::time::timeout(Duration::from_secs(20), process.warm(1)).await??, 0);
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn a_reader_that_returns_first_waits_for_the_writers_replay() -> Result {
    let site = Site::new(Redis::shared().url()).await?;
    let settings = site.defaults().deadline(Duration::from_secs(1));
    let (writer, writers_network) = behind_a_proxy(&site, settings.clone()).await?;
    let (reader, readers_network) = behind_a_proxy(&site, settings).await?;
    reader.warm(1).await?;
    reader.warm(2).await?;
    writers_network.cut();
    readers_network.cut();
    writer.write(1, 1).await?;

    readers_network.heal();
    until("the reader's contact", async || Ok(reader.cache.health().await.store_error.is_none())).await?;
    assert_eq!(reader.read(1).await?, 1);
    writers_network.heal();
    reader.until_serving(true).await?;
    assert_eq!(reader.read(1).await?, 1);
    assert_eq!(meter::read_cache(&reader.db, 2).peek().await, Some(0), "other entries outlast the outage");
    assert_eq!(writer.cache.health().await.pending_invalidations, 0);
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn a_write_waits_out_an_outage_too_short_for_readers_to_notice() -> Result {
    let site = Site::new(Redis::shared().url()).await?;
    let (reader, (writer, network)) = (site.process().await?, behind_a_proxy(&site, site.patient()).await?);
    reader.warm(1).await?;
    network.cut();
    let write_then_read = async {
        writer.write(1, 1).await?;
        reader.read(1).await
    };
    let heal = async {
        until("the commit", async || Ok(meter::uncached(&site.plain, 1).await? == 1)).await?;
        tokio::time::sleep(Duration::from_millis(100)).await;
        network.heal();
        Ok(())
    };
    assert_eq!(tokio::try_join!(write_then_read, heal)?.0, 1);
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn too_many_pending_invalidations_clear_the_cache() -> Result {
    let site = Site::new(Redis::shared().url()).await?;
    let (writer, network) = behind_a_proxy(&site, site.defaults().max_pending_invalidations(10)).await?;
    let reader = site.process().await?;
    reader.warm(1).await?;
    network.cut();
    for id in 10..30 {
        writer.write(id, 1).await?;
    }
    assert_eq!(writer.cache.health().await.pending_invalidations, 10);
    network.heal();
    until("the cache to clear", async || Ok(meter::read_cache(&reader.db, 1).peek().await.is_none())).await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn writes_can_be_refused_instead() -> Result {
    let site = Site::new(Redis::shared().url()).await?;
    let (writer, network) = behind_a_proxy(&site, site.defaults().refuse_unrecorded_writes(true)).await?;
    network.cut();
    let refusal = writer.write(1, 1).await.unwrap_err().to_string();
    assert!(refusal.contains("the store failed"), "{refusal}");
    assert!(invalidate_tag(&writer.db, "news").await.is_err());
    assert_eq!((meter::uncached(&site.plain, 1).await?, writer.read(1).await?), (0, 0));
    network.heal();
    until("a write", async || Ok(writer.write(1, 2).await.is_ok())).await?;
    assert_eq!(writer.warm(1).await?, 2);
    Ok(())
}

//! Faults of one Redis server.

use cached_model_servers::Redis;

use crate::stores::load::Load;
use crate::stores::meter;
use crate::stores::site::{Site, noise, until};
use crate::support::Result;

async fn survives(fault: &str, redis: Redis, inject: impl AsyncFnOnce(&Redis, &Load) -> Result) -> Result {
    let site = Site::new(redis.url()).await?;
    let load = Load::start(&site).await?;
    inject(&redis, &load).await?;
    load.finish(fault).await
}

fn ledger_key(redis: &Redis, name: &str) -> String {
    redis.command(&["KEYS", &format!("*}}:{name}")])
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn frozen() -> Result {
    survives("Redis frozen", Redis::start(), async |redis, load| {
        redis.freeze();
        load.write_cold_rows().await;
        load.run_for(20).await?;
        redis.thaw();
        Ok(())
    })
    .await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn killed_and_restarted_empty() -> Result {
    survives("Redis killed, then restarted empty", Redis::start(), async |redis, load| {
        redis.kill();
        load.write_cold_rows().await;
        load.run_for(20).await?;
        redis.restart();
        Ok(())
    })
    .await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn restarted_from_an_old_snapshot() -> Result {
    survives("Redis restarted from an old snapshot", Redis::start(), async |redis, load| {
        assert_eq!(redis.command(&["SAVE"]), "OK");
        load.write_cold_rows().await;
        redis.restart();
        Ok(())
    })
    .await
}

/// No process remembers the history that was lost, so only the server's id shows it.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn an_old_snapshot_misleads_no_new_process() -> Result {
    let redis = Redis::start();
    let site = Site::new(redis.url()).await?;
    let before = site.process().await?;
    meter::read_cache(&before.db, 1).force().await?;
    assert_eq!(redis.command(&["SAVE"]), "OK");
    before.write(1, 1).await?;
    drop(before);
    until("its connections to close", async || Ok(redis.info("connected_clients").as_deref() == Some("1"))).await?;
    redis.restart();
    assert_eq!(site.start(site.defaults()).await?.warm(1).await?, 1);
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn flushed() -> Result {
    survives("Redis flushed", Redis::start(), async |redis, load| {
        for _ in 0..3 {
            load.write_cold_rows().await;
            assert_eq!(redis.command(&["FLUSHALL"]), "OK");
            load.run_for(5).await?;
        }
        Ok(())
    })
    .await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn scripts_flushed() -> Result {
    survives("Redis's scripts flushed", Redis::start(), async |redis, load| {
        for _ in 0..3 {
            assert_eq!(redis.command(&["SCRIPT", "FLUSH"]), "OK");
            load.write_cold_rows().await;
        }
        Ok(())
    })
    .await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn out_of_memory() -> Result {
    survives("Redis full, under `noeviction`", Redis::start(), async |redis, load| {
        redis.command(&["CONFIG", "SET", "maxmemory", "1", "maxmemory-policy", "noeviction"]);
        assert!(redis.command(&["SET", "key", "value"]).starts_with("OOM"));
        load.write_cold_rows().await;
        Ok(())
    })
    .await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn evicting() -> Result {
    let redis = Redis::start_with(&["--maxmemory", "4mb", "--maxmemory-policy", "allkeys-lru"]);
    survives("Redis evicting, under `allkeys-lru`", redis, async |redis, load| {
        let filler = noise(50_000);
        for key in 0..200 {
            redis.command(&["SET", &format!("filler {key}"), &filler]);
        }
        load.write_cold_rows().await;
        // With no room at all, the ledger goes too.
        redis.command(&["CONFIG", "SET", "maxmemory", "1"]);
        until("every key to go", async || Ok(redis.command(&["DBSIZE"]) == "0")).await?;
        load.write_cold_rows().await;
        redis.command(&["CONFIG", "SET", "maxmemory", "4mb"]);
        Ok(())
    })
    .await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn one_key_of_the_ledger_lost_or_overwritten() -> Result {
    survives("One key of the ledger lost or overwritten", Redis::start(), async |redis, load| {
        for key in [ledger_key(redis, "log"), ledger_key(redis, "book")] {
            for (damage, reply) in [(&["DEL", &key][..], "1"), (&["SET", &key, "foreign"], "OK")] {
                load.write_cold_rows().await;
                assert_eq!(redis.command(damage), reply);
                load.until_cached().await?;
                load.run_for(2).await?;
            }
        }
        Ok(())
    })
    .await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn corrupt_or_foreign_entries() -> Result {
    let redis = Redis::start();
    let site = Site::new(redis.url()).await?;
    let load = Load::start_with(&site, site.defaults().near_tier_bytes(0)).await?;
    let (reader, key) = (&load.processes[0], |id| meter::read_cache(&load.processes[0].db, id).key());
    reader.write(20, 99).await?;
    reader.warm(20).await?;
    let (victim, other) = (key(10), key(20));
    for damage in [
        &["SET", &victim, "foreign"][..],
        &["SETRANGE", &victim, "60", "flipped"],
        &["APPEND", &victim, "more"],
        &["COPY", &other, &victim, "REPLACE"],
        &["EVAL", "redis.call('DEL', KEYS[1]) return redis.call('LPUSH', KEYS[1], 'a list')", "1", &victim],
    ] {
        load.until_cached().await?;
        let reply = redis.command(damage);
        assert!(reply == "OK" || reply.parse::<u32>()? > 0);
        assert_eq!(reader.read(10).await?, 0);
    }
    load.finish("A corrupt or foreign entry").await
}

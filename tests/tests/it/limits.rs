//! Every limit holds, and memory stays flat.

use std::time::Duration;

use cached_model::{Cache, CachedDb, Options, Status, cached, entry, fetch, invalidate_tag};
use cached_model_servers::{Memcached, Redis};
use futures_util::FutureExt;
use sea_orm::{ConnectionTrait, DbBackend, DbErr, EntityTrait, Statement};

use crate::stores::meter;
use crate::stores::site::{ROWS, Site, in_memory, noise, until};
use crate::support::Result;

const HOUR: Duration = Duration::from_secs(3600);

fn assert_uncacheable(status: Status, words: &str) {
    assert!(matches!(&status, Status::Uncacheable(why) if why.contains(words)), "{status:?}");
}

#[tokio::test]
async fn a_warm_hit_allocates_nothing() -> Result {
    let (_site, process) = in_memory(Cache::builder()).await?;
    process.warm(1).await?;
    let hit = || assert!(matches!(meter::read(&process.db, 1).now_or_never(), Some(Ok(0))));
    assert_eq!(allocation_counter::measure(hit).count_total, 0);
    assert!(allocation_counter::measure(|| drop(meter::read(&process.db, 2).now_or_never())).count_total > 0);
    Ok(())
}

#[tokio::test]
async fn the_near_tier_keeps_to_its_bytes() -> Result {
    let (_site, process) = in_memory(Cache::builder().near_tier_bytes(200_000)).await?;
    for key in 0..500 {
        fetch(&process.db, key, HOUR, async || Ok::<_, DbErr>("x".repeat(2000))).await?;
    }
    let health = process.cache.health().await;
    assert!(health.near_bytes <= 200_000 && (20..100).contains(&health.near_entries), "{health:?}");
    Ok(())
}

#[tokio::test]
async fn a_value_over_the_limit_is_returned_and_not_kept() -> Result {
    let (_site, process) = in_memory(Cache::builder().max_value_bytes(1000)).await?;
    let sized = |length| entry(&process.db, length, HOUR, async move || Ok::<_, DbErr>(noise(length)));
    for length in [900, 900, 1100, 1100] {
        assert_eq!(sized(length).fetch().await?, noise(length));
    }
    assert_eq!((process.hits(), process.count(|stats| stats.uncacheable)), (1, 2));
    assert_uncacheable(sized(1100).explain().await.status, "max_value_bytes");
    Ok(())
}

#[tokio::test]
async fn an_entry_with_too_many_tags_is_widened_or_not_kept() -> Result {
    let (_site, process) = in_memory(Cache::builder().max_tags_per_entry(20)).await?;
    let total = async || {
        let mut total = 0;
        for id in 0..ROWS {
            total += meter::uncached(&process.db, id).await?;
        }
        Ok::<_, DbErr>(total)
    };
    for value in [1, 2] {
        process.write(ROWS - 1, value).await?;
        for _ in 0..2 {
            assert_eq!(fetch(&process.db, "total", HOUR, total).await?, value);
        }
    }
    assert_eq!(process.hits(), 2);
    let tagged = (0..21).fold(Options::new(), |options, tag| options.tag(tag.to_string()));
    assert_uncacheable(entry(&process.db, "tagged", tagged, total).explain().await.status, "max_tags_per_entry");
    Ok(())
}

#[tokio::test]
async fn sql_that_is_too_long_or_too_deep_runs_and_is_never_stale() -> Result {
    let (_site, process) = in_memory(Cache::builder().max_sql_bytes(500).max_sql_depth(10)).await?;
    let conditions =
        [format!("id = 1{}", " AND 1 = 1".repeat(60)), format!("{}id = 1{}", "(".repeat(20), ")".repeat(20))];
    for (value, condition) in (1..).zip(conditions) {
        process.warm(1).await?;
        process.db.execute_unprepared(&format!("UPDATE meters SET value = {value} WHERE {condition}")).await?;
        assert_eq!(process.read(1).await?, value);

        let query = Statement::from_string(DbBackend::Sqlite, format!("SELECT * FROM meters WHERE {condition}"));
        let select = async || meter::Entity::find().from_raw_sql(query.clone()).all(&process.db).await;
        let count = || entry(&process.db, value, HOUR, async || select().await.map(|rows| rows.len()));
        assert_eq!((count().fetch().await?, count().peek().await), (1, None));
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn the_ledger_is_trimmed_and_doubts_what_it_has_forgotten() -> Result {
    let redis = Redis::start();
    let site = Site::new(redis.url()).await?;
    let writer = site.start(site.patient().ledger_tags(50)).await?;
    meter::read_cache(&writer.db, 1).force().await?;
    writer.write(1, 1).await?;
    for tag in 0..300 {
        invalidate_tag(&writer.db, tag.to_string()).await?;
    }
    let log = redis.command(&["KEYS", "*}:log"]);
    until("the trim", async || Ok(redis.command(&["ZCARD", &log]).parse::<u32>()? <= 50)).await?;
    assert!(writer.cache.health().await.ledger_tags <= 100);
    assert_eq!(site.process().await?.read(1).await?, 1);
    Ok(())
}

#[tokio::test]
#[ignore = "needs Memcached"]
async fn a_ledger_in_memcached_keeps_a_fixed_number_of_pages() -> Result {
    let memcached = Memcached::start();
    let site = Site::new(memcached.url()).await?;
    let writer = site.process().await?;
    meter::read_cache(&writer.db, 1).force().await?;
    writer.write(1, 1).await?;
    for page in 1..=70 {
        meter::insert(&writer.db, page * 1000..page * 1000 + 300).await?;
    }
    // The pages, the log and the entry.
    assert!(memcached.command("stats").contains("STAT curr_items 66\r"));
    assert_eq!(site.process().await?.read(1).await?, 1);
    Ok(())
}

impl meter::Model {
    #[cached(ttl = "never", key = "value")]
    async fn report(&self, db: &CachedDb) -> std::result::Result<String, DbErr> {
        Ok(format!("{} ", meter::uncached(db, self.id).await?).repeat(50_000))
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn versions_of_an_entry_that_never_expires_share_one_compressed_key() -> Result {
    let redis = Redis::start();
    let site = Site::new(redis.url()).await?;
    let process = site.process().await?;
    for value in 1..=20 {
        process.write(1, value).await?;
        let row = meter::Entity::find_by_id(1).one(&process.db).await?.ok_or("no row")?;
        assert!(row.report_cache(&process.db).force().await?.starts_with(&format!("{value} ")));
    }
    let keys = redis.command(&["KEYS", "*report*"]);
    assert_eq!(keys.lines().count(), 1);
    assert!(redis.command(&["STRLEN", &keys]).parse::<u32>()? < 2000);
    assert!((1..=30 * 24 * 3600).contains(&redis.command(&["TTL", &keys]).parse::<i64>()?));
    Ok(())
}

/// `CACHED_MODEL_KEYS` and `CACHED_MODEL_WRITES` set the sizes.
#[cfg(target_os = "linux")]
mod flat_memory {
    use super::*;
    use crate::stores::worker::{Order, Setup};

    const STEPS: u64 = 5;

    fn size(variable: &str, small: u64) -> Result<u64> {
        std::env::var(variable).map_or(Ok(small), |size| Ok(size.parse()?))
    }

    /// Checks that neither the process nor Redis grows after the second of five steps.
    async fn stays_flat(redis: &Redis, total: u64, order: impl Fn(u64, u64) -> Order) -> Result {
        let site = Site::new(redis.url()).await?;
        // Small enough for the first two steps to reach them, and at most the defaults.
        let (near_tier_bytes, ledger_tags) = ((total * 70).min(256 << 20), (total as usize / 10).min(100_000));
        let deadline = Duration::from_secs(1);
        let setup = Setup { near_tier_bytes, ledger_tags, deadline, ..Setup::new(&site, &redis.url()) };
        let (mut worker, mut sizes) = (setup.start().await?, Vec::new());
        for step in 1..=STEPS {
            let done = total * step / STEPS;
            let answer = worker.ask(order(done - total / STEPS, done)).await?;
            assert!(answer[1] <= near_tier_bytes as i64 && answer[2] <= 2 * ledger_tags as i64, "{answer:?}");
            let log = redis.command(&["KEYS", "*}:log"]);
            until("the trim", async || Ok(redis.command(&["ZCARD", &log]).parse::<usize>()? <= ledger_tags)).await?;
            let stored = redis.info("used_memory").ok_or("no used_memory")?.parse::<i64>()?;
            println!("after {done}: process {} KiB, Redis {} KiB", answer[0] >> 10, stored >> 10);
            sizes.push([answer[0], stored]);
        }
        for (early, last) in sizes[1].into_iter().zip(sizes[sizes.len() - 1]) {
            assert!(last < early + early / 10 + (1 << 20), "{sizes:?}");
        }
        Ok(())
    }

    #[tokio::test]
    #[ignore = "needs Redis"]
    async fn over_distinct_keys() -> Result {
        let keys = size("CACHED_MODEL_KEYS", 15_000)?;
        let redis = Redis::start_with(&[
            "--maxmemory",
            &(2_400_000 + keys * 6).to_string(),
            "--maxmemory-policy",
            "volatile-lru",
        ]);
        stays_flat(&redis, keys, Order::Fill).await?;
        assert_ne!(redis.info("evicted_keys").as_deref(), Some("0"));
        Ok(())
    }

    #[tokio::test]
    #[ignore = "needs Redis"]
    async fn over_writes() -> Result {
        let insert = |from, to| Order::Insert(ROWS + from as i32, ROWS + to as i32);
        stays_flat(&Redis::start(), size("CACHED_MODEL_WRITES", 1000)?, insert).await
    }
}

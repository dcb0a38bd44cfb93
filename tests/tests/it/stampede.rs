//! Many callers of one cold entry.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use cached_model::{CachedDb, cached, entry};
use cached_model_servers::{Cluster, Memcached, Redis};
use futures_util::future::{BoxFuture, try_join_all};
use sea_orm::DbErr;
use tokio::sync::Barrier;
use tokio::time::timeout;

use crate::stores::meter;
use crate::stores::site::{ROWS, Site, cluster_url};
use crate::stores::worker::{Order, Setup, slowly};
use crate::support::Result;

/// Well under the 30 s for which a caller waits for one that is alive.
const PROMPTLY: Duration = Duration::from_secs(10);

async fn one_body_runs_and_a_dead_one_is_replaced(url: &str) -> Result {
    let site = Site::new(url).await?;
    let (process, setup) = (site.process().await?, Setup::new(&site, url));
    let mut workers = try_join_all((0..4).map(|_| setup.start())).await?;
    for value in 0..3 {
        let answers = try_join_all(workers.iter_mut().map(|worker| worker.ask(Order::Stampede(1, 50)))).await?;
        assert_eq!(answers.iter().map(|answer| answer[0]).sum::<i64>(), 1, "bodies run for value {value}");
        assert!(answers.iter().all(|answer| answer[1..] == [value; 50]));
        process.write(1, value + 1).await?;
    }

    let mut doomed = workers.remove(0);
    doomed.ask(Order::ReadSlowly(2, Duration::from_secs(600))).await?;
    let takeover = async {
        let answers = try_join_all(workers.iter_mut().map(|worker| worker.ask(Order::Stampede(2, 50)))).await?;
        Result::Ok((answers.iter().map(|answer| answer[0]).sum::<i64>(), Instant::now()))
    };
    let kill = async {
        // Longer than a claim lasts unless it is renewed.
        tokio::time::sleep(Duration::from_millis(2100)).await;
        let killed = Instant::now();
        doomed.kill().await.map(|()| killed)
    };
    let ((bodies, ended), killed) = tokio::try_join!(takeover, kill)?;
    assert!(bodies == 1 && ended > killed && ended - killed < PROMPTLY, "{bodies} bodies, {:?}", ended - killed);
    Ok(())
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn on_redis() -> Result {
    one_body_runs_and_a_dead_one_is_replaced(&Redis::shared().url()).await
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn on_a_cluster() -> Result {
    let cluster = Cluster::start(0);
    one_body_runs_and_a_dead_one_is_replaced(&cluster_url(&cluster)).await
}

#[tokio::test]
#[ignore = "needs Memcached"]
async fn on_memcached() -> Result {
    one_body_runs_and_a_dead_one_is_replaced(&Memcached::shared().url()).await
}

#[cached]
async fn sum_up_to(db: &CachedDb, id: i32) -> std::result::Result<i64, DbErr> {
    let below = if id > 0 { sum_boxed(db, id - 1).await? } else { 0 };
    Ok(below + meter::read(db, id).await?)
}

fn sum_boxed(db: &CachedDb, id: i32) -> BoxFuture<'_, std::result::Result<i64, DbErr>> {
    Box::pin(sum_up_to(db, id))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn waiters_and_nested_calls_need_only_one_connection() -> Result {
    let site = Site::new(Redis::shared().url()).await?;
    let mut process = site.process().await?;
    process.db = process.cache.attach(site.database.connect(1).await).await?;
    process.write(0, 5).await?;
    let calls = (0..200).map(|caller| sum_up_to(&process.db, caller % 6));
    assert_eq!(timeout(PROMPTLY, try_join_all(calls)).await??, [5; 200]);
    assert!(process.hits() >= 150);
    Ok(())
}

/// With a barrier it calls the other side's entry, once both sides are being computed.
#[cached(skip(both_started))]
async fn side(db: &CachedDb, is_left: bool, both_started: Option<&Barrier>) -> std::result::Result<i64, DbErr> {
    let Some(barrier) = both_started else { return meter::uncached(db, 1).await };
    barrier.wait().await;
    side_boxed(db, !is_left).await
}

fn side_boxed(db: &CachedDb, is_left: bool) -> BoxFuture<'_, std::result::Result<i64, DbErr>> {
    Box::pin(side(db, is_left, None))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn computations_that_wait_for_each_other_end() -> Result {
    let site = Site::new(Redis::shared().url()).await?;
    let (a, b, barrier) = (site.process().await?, site.process().await?, Barrier::new(2));
    for (value, other) in [(1, &a), (2, &b)] {
        a.write(1, value).await?;
        let sides = [side(&a.db, true, Some(&barrier)), side(&other.db, false, Some(&barrier))];
        assert_eq!(timeout(PROMPTLY, try_join_all(sides)).await??, [value; 2]);
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn a_cancelled_caller_frees_those_in_other_processes() -> Result {
    let site = Site::new(Redis::shared().url()).await?;
    let (a, b) = (site.process().await?, site.process().await?);
    let stuck = slowly(&a.db, 1, Duration::from_secs(600), false);
    assert!(timeout(Duration::from_millis(100), stuck).await.is_err());
    assert_eq!(timeout(PROMPTLY, slowly(&b.db, 1, Duration::ZERO, false)).await??, 0);
    Ok(())
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn expiry_is_spread_out_and_never_past_the_ttl() -> Result {
    let (redis, ttl) = (Redis::shared(), 100_000);
    let site = Site::new(redis.url()).await?;
    let process = site.process().await?;
    let mut lives = BTreeSet::new();
    for id in 0..ROWS {
        let entry = entry(&process.db, id, Duration::from_secs(ttl), || meter::uncached(&process.db, id));
        let key = entry.key();
        entry.force().await?;
        lives.insert(redis.command(&["TTL", &key]).parse::<u64>()?);
    }
    assert!(lives.len() > 30 && lives.iter().all(|life| (ttl * 89 / 100..=ttl).contains(life)), "{lives:?}");
    Ok(())
}

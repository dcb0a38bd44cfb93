//! One run at a time, and runs on a schedule.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use cached_model::{CachedDb, Ending, Error, JobStatus, Pregenerate, Summary};
use cached_model_servers::{Proxy, Redis};
use sea_orm::{DbErr, EntityTrait};
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::support::forum::{Forum, Home, member, until};
use crate::support::{Backend, Result};

const LOCK_TTL: Duration = Duration::from_secs(2);

on_homes!([Memory, Redis, Cluster, Memcached]: keeps_its_lock_for_as_long_as_it_runs);
on_homes!([Memory, Redis]: a_cancelled_run_frees_its_lock, processes_share_one_schedule);

fn job(db: &CachedDb) -> Pregenerate<member::Entity> {
    Pregenerate::new("notes", db, member::Entity::find()).lock_ttl(LOCK_TTL)
}

async fn try_to_run(db: &CachedDb) -> Result<Ending> {
    Ok(job(db).run(async |_| Ok::<_, DbErr>(())).await?.ending)
}

/// Starts a run whose records wait for `gate`, and returns when it has reached one.
async fn start(
    job: Pregenerate<member::Entity>,
    gate: &Arc<Semaphore>,
) -> Result<JoinHandle<std::result::Result<Summary, Error>>> {
    let (gate, (reached, mut has_reached)) = (Arc::clone(gate), watch::channel(false));
    let run = tokio::spawn(async move {
        let (gate, reached) = (&gate, &reached);
        job.run(|_| async move {
            reached.send_replace(true);
            gate.acquire().await.map(drop)
        })
        .await
    });
    has_reached.wait_for(|has_reached| *has_reached).await?;
    Ok(run)
}

async fn keeps_its_lock_for_as_long_as_it_runs(home: Home) -> Result {
    let (forum, gate) = (Forum::new(Backend::Sqlite, home, 3).await?, Arc::new(Semaphore::new(0)));
    let other = forum.other_process().await?;
    let (run, started) = (start(job(&forum.db), &gate).await?, Instant::now());
    until("the lock has outlived its ttl", async || {
        assert_eq!(try_to_run(&other).await?, Ending::AlreadyRunning);
        Ok(started.elapsed() > LOCK_TTL * 8 / 5)
    })
    .await?;
    assert!(JobStatus::of("notes", &other).await?.is_running);
    gate.add_permits(1);
    assert!(run.await??.is_success());
    assert_eq!(try_to_run(&other).await?, Ending::Finished);
    Ok(())
}

async fn a_cancelled_run_frees_its_lock(home: Home) -> Result {
    let forum = Forum::new(Backend::Sqlite, home, 3).await?;
    start(job(&forum.db).lock_ttl(Duration::from_hours(1)), &Arc::new(Semaphore::new(0))).await?.abort();
    until("another can run", async || Ok(try_to_run(&forum.db).await? == Ending::Finished)).await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn a_run_that_is_cut_off_stops_and_its_lock_expires() -> Result {
    let (forum, proxy) = (Forum::new(Backend::Sqlite, Home::Redis, 3).await?, Proxy::start(Redis::shared().port()));
    let far = forum.attach(&forum.builder().connect(format!("redis://127.0.0.1:{}", proxy.port())).await?).await?;
    let run = start(job(&far), &Arc::new(Semaphore::new(0))).await?;
    proxy.cut();
    assert_eq!(run.await??.ending, Ending::LostLock);
    until("another can run", async || Ok(try_to_run(&forum.db).await? == Ending::Finished)).await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn a_run_whose_lock_is_taken_stops_and_leaves_it() -> Result {
    let forum = Forum::new(Backend::Sqlite, Home::Redis, 3).await?;
    let run = start(job(&forum.db), &Arc::new(Semaphore::new(0))).await?;
    let lock = format!("{}:data:v1:job:{{test.db/notes}}:lock", forum.namespace);
    assert_eq!(Redis::shared().command(&["SET", &lock, "another", "XX"]), "OK");
    assert_eq!(run.await??.ending, Ending::LostLock);
    assert_eq!(Redis::shared().command(&["GET", &lock]), "another");
    Ok(())
}

async fn processes_share_one_schedule(home: Home) -> Result {
    const INTERVAL: Duration = Duration::from_millis(200);
    let forum = Forum::new(Backend::Sqlite, home, 1).await?;
    let handles = [forum.db.clone(), forum.other_process().await?, forum.other_process().await?];
    let (runs, (stop, stopped), started) = (Arc::new(AtomicUsize::new(0)), watch::channel(()), Instant::now());
    let schedules = handles.map(|db| {
        let (runs, mut stopped) = (Arc::clone(&runs), stopped.clone());
        tokio::spawn(async move {
            // The first run fails, which must not end the schedule.
            let work = |_| std::future::ready(if runs.fetch_add(1, SeqCst) == 0 { Err("down") } else { Ok(()) });
            job(&db).every(INTERVAL, stopped.changed(), work).await
        })
    });
    until("it has run five times", async || Ok(runs.load(SeqCst) >= 5)).await?;
    assert!(started.elapsed() >= 4 * INTERVAL);
    drop(stop);
    for schedule in schedules {
        schedule.await??;
    }
    assert!(JobStatus::of("notes", &forum.db).await?.last_success.is_some());
    Ok(())
}

#[tokio::test]
async fn a_shutdown_finishes_the_records_under_way_and_starts_no_more() -> Result {
    let forum = Forum::new(Backend::Sqlite, Home::Memory, 50).await?;
    let (stop, mut stopped) = watch::channel(());
    let work = async |_| {
        tokio::task::yield_now().await;
        stop.send(()).or(Ok::<_, DbErr>(()))
    };
    job(&forum.db).concurrency(3).every(Duration::from_hours(1), stopped.changed(), work).await?;
    let status = JobStatus::of("notes", &forum.db).await?;
    let run = status.last_run.ok_or("no run")?;
    assert_eq!((run.ending, run.progress.succeeded, status.is_running), (Ending::ShutDown, 3, false));

    // The next process does not wait out the interval.
    let (next, mut has_worked) = (job(&forum.db), stop.subscribe());
    timeout(Duration::from_secs(60), next.every(Duration::from_hours(1), has_worked.changed(), work)).await??;
    Ok(())
}

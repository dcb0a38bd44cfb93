//! Counts, explanations, logs and metrics.

use std::collections::BTreeMap;
use std::fmt::{Debug, Write};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use cached_model::{Cache, CachedDb, Status, cached};
use cached_model_servers::Redis;
use metrics::{Counter, Gauge, Histogram, Key, KeyName, SharedString, Unit};
use sea_orm::DbErr;
use tracing::span::{Attributes, Id, Record};
use tracing::{Dispatch, Event, Metadata};

use crate::stores::load::Load;
use crate::stores::meter;
use crate::stores::site::{Site, in_memory, until};
use crate::support::Result;

#[cached]
async fn checked(db: &CachedDb, id: i32) -> std::result::Result<i64, DbErr> {
    tokio::time::sleep(Duration::from_millis(2)).await;
    if id < 0 { Err(DbErr::Custom("no such meter".into())) } else { meter::uncached(db, id).await }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn stats_count_each_outcome_of_each_method() -> Result {
    let site = Site::new(Redis::shared().url()).await?;
    let (a, b) = (site.process().await?, site.process().await?);
    checked_cache(&a.db, 1).force().await?;
    for id in [1, 1, 1, 2, -1] {
        assert_eq!(checked(&b.db, id).await.is_ok(), id > 0);
    }
    b.read(1).await?;
    let all = b.cache.stats();
    assert_eq!(
        all.iter().map(|stats| &*stats.name).collect::<Vec<_>>(),
        ["it::observing::checked", "it::stores::meter::read"]
    );
    let stats = &all[0];
    assert_eq!((stats.store_hits, stats.near_hits, stats.misses, stats.errors, stats.hits()), (1, 2, 2, 1, 3));
    assert!(stats.compute_time >= Duration::from_millis(4));

    let health = b.cache.health().await;
    assert!(health.is_serving && health.store_error.is_none() && health.store_bytes > Some(100_000), "{health:?}");
    assert!(health.near_entries == 3 && health.near_bytes > 0, "{health:?}");
    Ok(())
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn explain_follows_an_entry_through_its_life() -> Result {
    let site = Site::new(Redis::shared().url()).await?;
    let (a, b) = (site.process().await?, site.process().await?);
    let explain = async |db| meter::read_cache(db, 1).explain().await;
    let cold = explain(&a.db).await;
    assert_eq!(cold.status, Status::Absent);
    assert!(cold.depends_on.iter().any(|what| what.contains("meters")), "{cold}");

    meter::read_cache(&a.db, 1).force().await?;
    assert_eq!(Redis::shared().command(&["EXISTS", &cold.key]), "1");
    assert_eq!((explain(&a.db).await.status, explain(&b.db).await.status), (Status::Near, Status::Stored));
    b.write(1, 1).await?;
    let written = explain(&a.db).await;
    assert!(matches!(&written.status, Status::Invalidated(change) if change.contains("meters")), "{written}");
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn verifying_hits_exposes_only_writers_that_bypass_the_handle() -> Result {
    let site = Site::new(Redis::shared().url()).await?;
    let load = Load::start_with(&site, site.patient().verify_hits(1.0)).await?;
    let process = load.processes[0].clone();
    load.write_cold_rows().await;
    load.finish("No fault, with every hit verified").await?;
    assert_eq!(process.count(|stats| stats.mismatches), 0);

    process.warm(20).await?;
    meter::write(&site.plain, 20, 1).await?;
    assert_eq!(process.read(20).await?, 1);
    until("the report", async || Ok(process.count(|stats| stats.mismatches) == 1)).await
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<String>>);

impl tracing::field::Visit for &Log {
    fn record_debug(&mut self, field: &tracing::field::Field, value: &dyn Debug) {
        writeln!(self.0.lock().unwrap(), "{field}={value:?}").unwrap();
    }
}

impl tracing::Subscriber for Log {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("cached_model")
    }

    fn new_span(&self, span: &Attributes) -> Id {
        write!(self.0.lock().unwrap(), "{} ", span.metadata().name()).unwrap();
        span.record(&mut &*self);
        Id::from_u64(1)
    }

    fn event(&self, event: &Event) {
        event.record(&mut &*self);
    }

    fn record(&self, _: &Id, _: &Record) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn logs_tell_of_computations_and_outages_and_hold_no_secrets() -> Result {
    let (log, redis) = (Log::default(), Redis::start_with(&["--requirepass", "hunter2"]));
    // With a lone subscriber, `tracing` lets the threads of other tests decide which events are wanted.
    let _second = Dispatch::new(Log::default());
    let _listening = tracing::subscriber::set_default(log.clone());
    let site = Site::new(redis.url().replace("://", "://:hunter2@")).await?;
    // No heartbeat comes in time to be the one that notices.
    let process = site.start(site.defaults().deadline(Duration::from_secs(600))).await?;
    process.write(1, 987_654_321).await?;
    process.read(1).await?;
    redis.kill();
    process.read(2).await?;

    let log = log.0.lock().unwrap().clone();
    assert!(log.contains(r#"cached_model.compute method="it::stores::meter::read""#), "{log}");
    assert!(log.contains("message=computed") && log.contains("message=the store failed"), "{log}");
    assert!(!log.contains("hunter2") && !log.contains("987654321"), "{log}");
    Ok(())
}

#[derive(Clone, Default)]
struct Counters(Arc<Mutex<BTreeMap<String, Arc<AtomicU64>>>>);

impl metrics::Recorder for Counters {
    fn register_counter(&self, key: &Key, _: &metrics::Metadata) -> Counter {
        let name = key.labels().fold(key.name().to_owned(), |name, label| name + " " + label.value());
        Counter::from_arc(self.0.lock().unwrap().entry(name).or_default().clone())
    }

    fn register_gauge(&self, _: &Key, _: &metrics::Metadata) -> Gauge {
        Gauge::noop()
    }

    fn register_histogram(&self, _: &Key, _: &metrics::Metadata) -> Histogram {
        Histogram::noop()
    }

    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
}

#[cached]
async fn exported(db: &CachedDb) -> std::result::Result<i64, DbErr> {
    meter::uncached(db, 1).await
}

#[tokio::test]
async fn counts_reach_the_metrics_recorder_once() -> Result {
    let counters = Counters::default();
    metrics::set_global_recorder(counters.clone()).map_err(|_| "a recorder is already set")?;
    let count = |name: &str, outcome: &str| {
        let name = format!("cached_model_{name}_total it::observing::exported {outcome}");
        counters.0.lock().unwrap().get(name.trim_end()).map_or(0, |count| count.load(SeqCst))
    };
    let (_site, process) = in_memory(Cache::builder()).await?;
    exported(&process.db).await?;
    for hits in 1..=2 {
        exported(&process.db).await?;
        until("the export", async || Ok(count("calls", "near_hit") >= hits)).await?;
        assert_eq!(count("calls", "near_hit"), hits);
    }
    assert!(count("calls", "miss") == 1 && count("compute_microseconds", "") > 0);
    Ok(())
}

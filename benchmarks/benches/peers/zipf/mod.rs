//! A mixed load from several processes on a million keys, with every read checked for staleness.
//!
//! A short run cannot fill a cache that starts empty, so read each time beside its hit rate. Filling one first takes
//! minutes, so only the quickest peers that were never stale are also run full.

mod audit;
mod strategy;
pub mod worker;

use std::time::{Duration, SystemTime};

use cached_model_servers::{Postgres, Redis};

pub use strategy::count_query;

use crate::bench::{Bench, Row, interleave};
use crate::report::{self, Series, Target};
use crate::tables::schema;
use crate::timing::Round;
use crate::{Result, fixture};
use audit::Audit;
use strategy::Strategy;
use worker::{Log, Mix, Order, Worker};

const KEYS: usize = 1_000_000;
const WARM_UP_ROUNDS: usize = 6;
const ROUNDS: usize = 7;
const ROUND: Duration = Duration::from_millis(400);
/// Time for an order to reach every process, so that they start together.
const NOTICE: Duration = Duration::from_millis(5);

const RUN_FULL: [Strategy; 3] = [Strategy::Ours, Strategy::CachedCsc, Strategy::Uncached];

/// Runs the group.
pub async fn run(bench: &Bench) -> Result {
    let row = |percent, processes, caches| {
        let plural = if processes == 1 { "" } else { "es" };
        let name = format!("Zipf, {percent}% writes, {processes} process{plural}, 1 million keys, {caches} at first");
        Some((bench.row(name)?, percent))
    };
    let from_empty = [(1, 2), (10, 2), (1, 1), (1, 4)].into_iter();
    let from_empty: Vec<_> = from_empty.filter_map(|(percent, all)| Some((row(percent, all, "empty")?, all))).collect();
    let from_full: Vec<_> = [1, 10].into_iter().filter_map(|percent| row(percent, 2, "full")).collect();
    if from_empty.is_empty() && from_full.is_empty() {
        return Ok(());
    }

    let database_url = Postgres::shared().create_database();
    let db = fixture::connect(&database_url).await?;
    schema::create(&db).await?;
    schema::seed_pairs(&db, KEYS).await?;
    for ((row, write_percent), processes) in from_empty {
        Fleet::start(&database_url, processes)?.compare(&row, &Strategy::ALL, write_percent)?;
    }
    if !from_full.is_empty() {
        let mut fleet = Fleet::start(&database_url, 2)?;
        for strategy in [Strategy::Ours, Strategy::CachedCsc] {
            fleet.obey(|share| Order::Fill { strategy, share, shares: 2 })?;
        }
        for (row, write_percent) in from_full {
            fleet.compare(&row, &RUN_FULL, write_percent)?;
        }
    }
    Ok(())
}

/// Processes on a Redis of their own.
struct Fleet {
    workers: Vec<Worker>,
    _redis: Redis,
}

impl Fleet {
    fn start(database_url: &str, processes: usize) -> Result<Self> {
        let redis = Redis::start();
        let workers = (0..processes).map(|_| Worker::start(database_url, &redis.url())).collect::<Result<_>>()?;
        Ok(Self { workers, _redis: redis })
    }

    fn obey(&mut self, order: impl Fn(usize) -> Order) -> Result<Log> {
        for (number, worker) in self.workers.iter_mut().enumerate() {
            worker.send(&order(number))?;
        }
        let mut log = Log::default();
        for worker in &mut self.workers {
            log.merge(worker.receive()?);
        }
        Ok(log)
    }

    fn compare(&mut self, row: &Row, strategies: &[Strategy], write_percent: u8) -> Result {
        let mut results: Vec<_> = strategies.iter().map(|&it| (it, Series::default(), Audit::default())).collect();
        for (round, index) in interleave(WARM_UP_ROUNDS + ROUNDS, strategies.len()) {
            let ((strategy, series, audit), start) = (&mut results[index], SystemTime::now() + NOTICE);
            let log = self.obey(|_| Order::Mix(Mix { strategy: *strategy, write_percent, start, length: ROUND }))?;
            audit.check(&log);
            if round >= WARM_UP_ROUNDS {
                audit.count_hits(&log);
                series.push(timing(&log, start));
            }
        }
        print(row, &mut results);
        Ok(())
    }
}

fn timing(log: &Log, start: SystemTime) -> Round {
    let calls = || log.reads.iter().chain(&log.writes);
    let end = calls().map(|call| call.ended).max().unwrap_or_default();
    Round {
        per_call: (end - worker::nanoseconds(start)) as f64 / 1e9 / calls().count() as f64,
        latencies: calls().map(|call| call.ended.saturating_sub(call.started) as f64 / 1e9).collect(),
    }
}

/// The target is set by the fastest peer that returned no stale value.
fn print(row: &Row, results: &mut [(Strategy, Series, Audit)]) {
    for (_, series, audit) in &mut *results {
        series.note = Some(audit.to_string());
    }
    let [(_, ours, our_audit), peers @ ..] = &*results else { return };
    let clean = peers.iter().filter(|(.., audit)| audit.is_clean());
    let time_to_beat = clean.map(|(_, series, _)| series.median()).fold(f64::INFINITY, f64::min);
    for (strategy, series, audit) in peers {
        let sets_target = audit.is_clean() && series.median() <= time_to_beat;
        let target = if sets_target { Target::Faster(2.0) } else { Target::None };
        report::print_line(&row.name, ours, strategy.name(), series, target);
    }
    assert!(our_audit.is_clean(), "cached-model returned stale values: {our_audit}");
}

//! A mixed load from several processes on a million keys, with every read checked for staleness.
//!
//! Caches start empty and a short run cannot fill them, so read each time beside its hit rate.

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
use worker::{Log, Order, Worker};

const KEYS: usize = 1_000_000;
const WARM_UP_ROUNDS: usize = 6;
const ROUNDS: usize = 7;
const ROUND: Duration = Duration::from_millis(400);
/// Time for an order to reach every process, so that they start together.
const NOTICE: Duration = Duration::from_millis(5);

/// Runs the group.
pub async fn run(bench: &Bench) -> Result {
    let row = |(percent, processes)| {
        let plural = if processes == 1 { "" } else { "es" };
        let name = format!("Zipf, {percent}% writes, {processes} process{plural}, 1 million keys");
        Some((bench.row(name)?, percent, processes))
    };
    let rows: Vec<_> = [(1, 2), (10, 2), (1, 1), (1, 4)].into_iter().filter_map(row).collect();
    if rows.is_empty() {
        return Ok(());
    }

    let database_url = Postgres::shared().create_database();
    let db = fixture::connect(&database_url).await?;
    schema::create(&db).await?;
    schema::seed_pairs(&db, KEYS).await?;
    for (row, write_percent, processes) in rows {
        compare(&row, &database_url, write_percent, processes)?;
    }
    Ok(())
}

fn compare(row: &Row, database_url: &str, write_percent: u8, processes: usize) -> Result {
    let redis = Redis::start();
    let mut workers = (0..processes).map(|_| Worker::start(database_url, &redis.url())).collect::<Result<Vec<_>>>()?;

    let mut results = Strategy::ALL.map(|_| (Series::default(), Audit::default()));
    for (round, index) in interleave(WARM_UP_ROUNDS + ROUNDS, Strategy::ALL.len()) {
        let order =
            Order { strategy: Strategy::ALL[index], write_percent, start: SystemTime::now() + NOTICE, length: ROUND };
        for worker in &mut workers {
            worker.send(&order)?;
        }
        let mut log = Log::default();
        for worker in &mut workers {
            log.merge(worker.receive()?);
        }

        let (series, audit) = &mut results[index];
        audit.check(&log);
        if round >= WARM_UP_ROUNDS {
            audit.count_hits(&log);
            series.push(timing(&log, order.start));
        }
    }
    print(row, results);
    Ok(())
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
fn print(row: &Row, mut results: [(Series, Audit); Strategy::ALL.len()]) {
    for (series, audit) in &mut results {
        series.note = Some(audit.to_string());
    }
    let [(ours, our_audit), peers @ ..] = &results;
    let time_to_beat = (peers.iter())
        .filter(|(_, audit)| audit.is_clean())
        .map(|(series, _)| series.median())
        .fold(f64::INFINITY, f64::min);
    for (strategy, (series, audit)) in Strategy::ALL[1..].iter().zip(peers) {
        let sets_target = audit.is_clean() && series.median() <= time_to_beat;
        let target = if sets_target { Target::Faster(2.0) } else { Target::None };
        report::print_line(&row.name, ours, strategy.name(), series, target);
    }
    assert!(our_audit.is_clean(), "cached-model returned stale values: {our_audit}");
}

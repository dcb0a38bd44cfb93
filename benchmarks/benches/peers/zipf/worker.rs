//! A load-making process: this program again, taking orders and giving logs as lines of JSON.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};
use std::{env, thread};

use cached_model::Cache;
use sea_orm::DbErr;
use serde::{Deserialize, Serialize};

use super::KEYS;
use super::strategy::{Process, Strategy, take_query_count};
use crate::peers::Peers;
use crate::{Result, fixture};

/// The argument that makes this program a worker.
pub const FLAG: &str = "--zipf-worker";

const TASKS: usize = 16;
/// The exponent that YCSB uses.
const SKEW: f64 = 0.99;

/// For each rank, the total weight of the ranks up to it.
static WEIGHTS: LazyLock<Vec<f64>> = LazyLock::new(|| {
    let running_total = |total: &mut f64, rank: usize| {
        *total += (rank as f64).powf(-SKEW);
        Some(*total)
    };
    (1..=KEYS).scan(0.0, running_total).collect()
});

/// What a worker is told to do.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Order {
    Mix(Mix),
    /// Reads its share of all the keys, once each.
    Fill {
        strategy: Strategy,
        share: usize,
        shares: usize,
    },
}

/// One round to run.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Mix {
    pub strategy: Strategy,
    pub write_percent: u8,
    pub start: SystemTime,
    pub length: Duration,
}

/// A read or a write, timed in [`nanoseconds`].
#[derive(Serialize, Deserialize)]
pub struct Call {
    pub key: i32,
    pub value: i64,
    pub started: u64,
    pub ended: u64,
}

/// What happened in a round.
#[derive(Default, Serialize, Deserialize)]
pub struct Log {
    pub reads: Vec<Call>,
    pub writes: Vec<Call>,
    /// How many of the reads ran the method's body.
    pub queries: u64,
}

impl Log {
    /// Adds the log of another task or process.
    pub fn merge(&mut self, other: Self) {
        self.reads.extend(other.reads);
        self.writes.extend(other.writes);
        self.queries += other.queries;
    }
}

/// A time on the wall clock, the only one that `std` lets two processes compare.
pub fn nanoseconds(time: SystemTime) -> u64 {
    let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH);
    since_epoch.unwrap_or_default().as_nanos() as u64
}

/// The parent's end of a worker.
pub struct Worker {
    process: Child,
    logs: BufReader<ChildStdout>,
}

impl Worker {
    /// Starts a worker, and waits until it has connected.
    pub fn start(database_url: &str, redis_url: &str) -> Result<Self> {
        let mut process = Command::new(env::current_exe()?)
            .args([FLAG, database_url, redis_url])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let logs = BufReader::new(process.stdout.take().ok_or("no pipe from the worker")?);
        let mut worker = Self { process, logs };
        worker.receive()?;
        Ok(worker)
    }

    /// Orders a round.
    pub fn send(&mut self, order: &Order) -> Result {
        let orders = self.process.stdin.as_mut().ok_or("no pipe to the worker")?;
        Ok(writeln!(orders, "{}", serde_json::to_string(order)?)?)
    }

    /// Waits for the round's log.
    pub fn receive(&mut self) -> Result<Log> {
        let mut line = String::new();
        if self.logs.read_line(&mut line)? == 0 {
            return Err("a worker stopped".into());
        }
        Ok(serde_json::from_str(&line)?)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// The worker's end: runs rounds until its input closes.
pub async fn serve(database_url: &str, redis_url: &str) -> Result {
    let bare = fixture::connect(database_url).await?;
    let cache = Cache::connect(redis_url).await?;
    let process = &*Box::leak(Box::new(Process {
        db: cache.attach(bare.clone()).await?,
        peers: Peers::connect(redis_url).await?,
        bare,
    }));
    LazyLock::force(&WEIGHTS);
    // An empty log says that we are ready.
    println!("{}", serde_json::to_string(&Log::default())?);

    for line in io::stdin().lines() {
        let order: Order = serde_json::from_str(&line?)?;
        if let Order::Mix(mix) = order {
            thread::sleep(mix.start.duration_since(SystemTime::now()).unwrap_or_default());
        }
        let start = |task| match order {
            Order::Mix(mix) => tokio::spawn(work(process, mix)),
            Order::Fill { strategy, share, shares } => {
                tokio::spawn(fill(process, strategy, (share * TASKS + task..KEYS).step_by(shares * TASKS)))
            }
        };
        let tasks: Vec<_> = (0..TASKS).map(start).collect();
        let mut log = Log::default();
        for task in tasks {
            log.merge(task.await??);
        }
        log.queries = take_query_count();
        println!("{}", serde_json::to_string(&log)?);
    }
    Ok(())
}

async fn fill(
    process: &Process,
    strategy: Strategy,
    keys: impl Iterator<Item = usize>,
) -> std::result::Result<Log, DbErr> {
    for key in keys {
        strategy.read(process, key as i32 + 1).await?;
    }
    Ok(Log::default())
}

async fn work(process: &Process, order: Mix) -> std::result::Result<Log, DbErr> {
    let now = || nanoseconds(SystemTime::now());
    let deadline = nanoseconds(order.start + order.length);
    let mut log = Log::default();
    loop {
        let key = pick_key(order.strategy);
        let is_write = fastrand::u8(..100) < order.write_percent;
        let started = now();
        if started >= deadline {
            return Ok(log);
        }
        let (calls, value) = if is_write {
            (&mut log.writes, order.strategy.write(process, key).await?)
        } else {
            (&mut log.reads, order.strategy.read(process, key).await?)
        };
        calls.push(Call { key, value, started, ended: now() });
    }
}

/// The peers share their tables, so each has its hot keys where the others rarely go.
fn pick_key(strategy: Strategy) -> i32 {
    let point = fastrand::f64() * WEIGHTS[KEYS - 1];
    let rank = WEIGHTS.partition_point(|&total| total < point);
    let offset = strategy as usize * (KEYS / Strategy::ALL.len());
    ((rank + offset) % KEYS + 1) as i32
}

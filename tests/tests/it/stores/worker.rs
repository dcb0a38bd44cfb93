//! A process of the operating system, for tests that kill one, pause one or weigh one.
//!
//! It is this program again, running the one test below, and it answers orders on its standard input.

use std::env;
use std::process::Stdio;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use cached_model::{Cache, CachedDb, cached};
use cached_model_servers::Redis;
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use sea_orm::{ConnectOptions, Database, DbErr};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use super::meter;
use super::site::{Process, Site};
use crate::support::Result;

const SETUP: &str = "CACHED_MODEL_WORKER";
const ANSWER: &str = "the worker answers ";

static BODIES: AtomicU64 = AtomicU64::new(0);

#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub store: String,
    pub database: String,
    pub namespace: String,
    pub deadline: Duration,
    pub intent_ttl: Duration,
    pub near_tier_bytes: u64,
    pub ledger_tags: usize,
}

#[derive(Serialize, Deserialize)]
pub enum Order {
    Read(i32),
    /// Reads the row without a break from now on.
    KeepReading(i32),
    /// Answers from inside the body of [`slowly`], once it has read the row, and again with the call's value.
    ReadSlowly(i32, Duration),
    /// This many calls of [`slowly`] at once. Answers with how many ran the body, and then with each value.
    Stampede(i32, usize),
    WriteThroughGate(i32, i64),
    /// Caches a value under each of these keys, and answers with the process's memory.
    Fill(u64, u64),
    /// Inserts these rows one by one, and answers with the process's memory.
    Insert(i32, i32),
}

pub struct Worker {
    child: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

impl Setup {
    pub fn new(site: &Site, store: &str) -> Self {
        Self {
            store: store.to_owned(),
            database: site.database.url.clone(),
            namespace: site.namespace.clone(),
            deadline: Duration::from_secs(5),
            intent_ttl: Duration::from_secs(10),
            near_tier_bytes: 1 << 20,
            ledger_tags: 100_000,
        }
    }

    pub async fn start(&self) -> Result<Worker> {
        let mut child = Command::new(env::current_exe()?)
            .args(["--exact", "stores::worker::two_real_processes_share_entries", "--include-ignored", "--nocapture"])
            .env(SETUP, serde_json::to_string(self)?)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let answers = BufReader::new(child.stdout.take().ok_or("no output")?).lines();
        let mut worker = Worker { child, answers };
        worker.answer().await?;
        Ok(worker)
    }
}

impl Worker {
    pub async fn order(&mut self, order: Order) -> Result {
        let line = serde_json::to_string(&order)? + "\n";
        Ok(self.child.stdin.as_mut().ok_or("no input")?.write_all(line.as_bytes()).await?)
    }

    pub async fn answer(&mut self) -> Result<Vec<i64>> {
        loop {
            let line = tokio::time::timeout(Duration::from_secs(900), self.answers.next_line()).await??;
            if let Some((_, numbers)) = line.ok_or("the worker ended")?.split_once(ANSWER) {
                return Ok(serde_json::from_str(numbers)?);
            }
        }
    }

    pub async fn ask(&mut self, order: Order) -> Result<Vec<i64>> {
        self.order(order).await?;
        self.answer().await
    }

    pub async fn signal(&self, name: &str) -> Result {
        let kill = format!("kill -{name} {}", self.child.id().ok_or("the worker ended")?);
        assert!(Command::new("sh").args(["-c", &kill]).status().await?.success());
        Ok(())
    }

    pub async fn kill(mut self) -> Result {
        Ok(self.child.kill().await?)
    }
}

#[cached(skip(pause, tells))]
pub async fn slowly(db: &CachedDb, id: i32, pause: Duration, tells: bool) -> std::result::Result<i64, DbErr> {
    BODIES.fetch_add(1, SeqCst);
    let value = meter::uncached(db, id).await?;
    if tells {
        answer(&[value]);
    }
    tokio::time::sleep(pause).await;
    Ok(value)
}

fn answer(numbers: &[i64]) {
    println!("{ANSWER}{numbers:?}");
}

async fn serve(setup: Setup) -> Result {
    let settings = Cache::builder().namespace(setup.namespace).deadline(setup.deadline).intent_ttl(setup.intent_ttl);
    let settings = settings.near_tier_bytes(setup.near_tier_bytes).ledger_tags(setup.ledger_tags);
    let cache = settings.connect(setup.store).await?;
    let mut options = ConnectOptions::new(setup.database);
    options.sqlx_logging(false).map_sqlx_sqlite_opts(|sqlite| sqlite.pragma("synchronous", "OFF"));
    let process = Process { db: cache.attach(Database::connect(options).await?).await?, cache };
    answer(&[]);
    let mut orders = BufReader::new(tokio::io::stdin()).lines();
    while let Some(order) = orders.next_line().await? {
        answer(&obey(&process, serde_json::from_str(&order)?).await?);
    }
    Ok(())
}

async fn obey(process: &Process, order: Order) -> Result<Vec<i64>> {
    let db = &process.db;
    Ok(match order {
        Order::Read(id) => vec![process.read(id).await?, process.hits() as i64],
        Order::KeepReading(id) => {
            let reader = process.clone();
            tokio::spawn(async move {
                while reader.read(id).await.is_ok() {
                    tokio::task::yield_now().await;
                }
            });
            vec![process.warm(id).await?]
        }
        Order::ReadSlowly(id, pause) => vec![slowly(db, id, pause, true).await?],
        Order::Stampede(id, callers) => {
            let values = try_join_all((0..callers).map(|_| slowly(db, id, Duration::from_millis(300), false))).await?;
            [vec![BODIES.swap(0, SeqCst) as i64], values].concat()
        }
        Order::WriteThroughGate(id, value) => meter::write_through_gate(db, id, value).await.map(|()| Vec::new())?,
        Order::Fill(from, to) => {
            let value = |key| async move { Ok::<_, DbErr>(format!("{key:0100}")) };
            let fill = |key| cached_model::fetch(db, key, Duration::from_secs(3600), move || value(key));
            stream::iter(from..to).map(fill).buffer_unordered(32).try_for_each(async |_| Ok(())).await?;
            memory(process).await?
        }
        Order::Insert(from, to) => {
            for id in from..to {
                meter::insert(db, id..=id).await?;
            }
            memory(process).await?
        }
    })
}

/// The resident bytes, the bytes of the near tier, and the tags in the copy of the ledger.
async fn memory(process: &Process) -> Result<Vec<i64>> {
    let (status, health) = (std::fs::read_to_string("/proc/self/status")?, process.cache.health().await);
    let resident = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).ok_or("no RssAnon")?;
    let resident = resident.trim_end_matches("kB").trim().parse::<i64>()? * 1024;
    Ok(vec![resident, health.near_bytes as i64, health.ledger_tags as i64])
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn two_real_processes_share_entries() -> Result {
    if let Ok(setup) = env::var(SETUP) {
        return serve(serde_json::from_str(&setup)?).await;
    }
    let url = Redis::shared().url();
    let site = Site::new(&url).await?;
    let (here, mut there) = (site.process().await?, Setup::new(&site, &url).start().await?);
    assert_eq!(meter::read_cache(&here.db, 1).force().await?, 0);
    assert_eq!(there.ask(Order::Read(1)).await?, [0, 1]);
    here.write(1, 7).await?;
    assert_eq!(there.ask(Order::Read(1)).await?, [7, 1]);
    Ok(())
}

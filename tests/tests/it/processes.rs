//! Two processes on one Redis and one PostgreSQL never read a stale value.
//!
//! Each process raises a number for each user, and notes when each write returned. Each notes when it last began
//! a read that gave each value. A read is stale if it began after a write of a higher value had returned.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use cached_model::{CachedDb, cached};
use cached_model_servers::{Proxy, Redis};
use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{ColumnTrait, ConnectionTrait, DbErr, EntityTrait, ModelTrait, QueryFilter, TransactionTrait};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;

use crate::support::blog::{post, user};
use crate::support::{Backend, Result, World, hits, redis_cache};

const TEST: &str = "processes::two_processes_never_read_a_stale_value";
/// Makes this test a worker, and holds its `Setting`.
const WORKER: &str = "CACHED_MODEL_TEST_WORKER";
const WRITES_EACH: usize = 200;
/// Reads set the pace, so that a busy machine does not spend the whole run on misses.
const READS_PER_WRITE: u64 = 2_500;
const USERS: [i32; 2] = [1, 2];

#[derive(Serialize, Deserialize)]
struct Setting {
    database: String,
    redis: String,
    namespace: String,
}

#[derive(Default, Serialize, Deserialize)]
struct Report {
    hits: u64,
    /// A user, the value written, and when the write returned.
    writes: Vec<(i32, i32, u64)>,
    /// A user, a value, and when each read that gave it began.
    reads: Vec<(i32, i32, Vec<u64>)>,
}

impl user::Model {
    #[cached]
    async fn slow_views(&self, db: &CachedDb) -> std::result::Result<i32, DbErr> {
        let views = self.find_related(post::Entity).all(db).await?.iter().map(|post| post.views).sum();
        tokio::time::sleep(Duration::from_millis(fastrand::u64(0..4))).await;
        Ok(views)
    }
}

/// Both processes are on one machine, so they share this clock.
fn micros() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().expect("a clock after 1970").as_micros() as u64
}

async fn raise(db: &impl ConnectionTrait, user: i32) -> Result<i32> {
    let update = post::Entity::update_many().col_expr(post::Column::Views, Expr::col(post::Column::Views).add(1));
    Ok(update.filter(post::Column::UserId.eq(user)).exec_with_returning(db).await?[0].views)
}

async fn write(db: CachedDb, reads: Arc<AtomicU64>) -> Result<Vec<(i32, i32, u64)>> {
    let mut writes = Vec::new();
    while writes.len() < WRITES_EACH {
        let user = USERS[fastrand::usize(..USERS.len())];
        let value = if writes.len() % 2 == 0 {
            raise(&db, user).await?
        } else {
            let transaction = db.begin().await?;
            let value = raise(&transaction, user).await?;
            tokio::time::sleep(Duration::from_millis(2)).await;
            transaction.commit().await?;
            value
        };
        writes.push((user, value, micros()));
        let next = reads.load(Relaxed) + READS_PER_WRITE;
        while reads.load(Relaxed) < next {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }
    Ok(writes)
}

async fn work(setting: Setting) -> Result {
    let cache = redis_cache(&setting.redis, &setting.namespace).await?;
    let db = cache.attach(sea_orm::Database::connect(&setting.database).await?).await?;
    let users = user::Entity::find().filter(user::Column::Id.is_in(USERS)).all(&db).await?;
    println!("\nready");
    BufReader::new(tokio::io::stdin()).lines().next_line().await?.ok_or("the test has gone")?;

    let count = Arc::new(AtomicU64::new(0));
    let writer = tokio::spawn(write(db.clone(), Arc::clone(&count)));
    let mut reads = BTreeMap::<_, Vec<u64>>::new();
    while !writer.is_finished() {
        for user in &users {
            let began = micros();
            reads.entry((user.id, user.slow_views(&db).await?)).or_default().push(began);
            count.fetch_add(1, Relaxed);
        }
    }
    let reads = reads.into_iter().map(|((user, value), times)| (user, value, times)).collect();
    println!("report {}", serde_json::to_string(&Report { hits: hits(&cache), writes: writer.await??, reads })?);
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis and PostgreSQL"]
async fn two_processes_never_read_a_stale_value() -> Result {
    if let Ok(setting) = std::env::var(WORKER) {
        return work(serde_json::from_str(&setting)?).await;
    }
    let world = World::on_redis(Backend::Postgres).await?;
    let namespace = world.namespace.clone().ok_or("no namespace")?;
    // A distant reader has the longest window, so the other's writes are over well before it ends.
    let distant = Proxy::start(Redis::shared().port());
    distant.set_delay(Duration::from_micros(2_500));
    let (mut workers, mut outputs) = (Vec::new(), Vec::new());
    for redis in [Redis::shared().url(), format!("redis://127.0.0.1:{}", distant.port())] {
        let setting = Setting { database: world.database.url.clone(), redis, namespace: namespace.clone() };
        let mut command = Command::new(std::env::current_exe()?);
        // With more threads, the harness remarks on a slow test in the middle of its output.
        command.args([TEST, "--exact", "--ignored", "--nocapture", "--test-threads=1"]);
        command.env(WORKER, serde_json::to_string(&setting)?);
        workers.push(command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?);
    }
    for worker in &mut workers {
        let mut lines = BufReader::new(worker.stdout.take().ok_or("no output")?).lines();
        while lines.next_line().await?.ok_or("a worker failed to start")? != "ready" {}
        outputs.push(lines);
    }
    for worker in &mut workers {
        worker.stdin.take().ok_or("no input")?.write_all(b"go\n").await?;
    }
    let mut reports = Vec::<Report>::new();
    for lines in &mut outputs {
        let line = lines.next_line().await?.ok_or("a worker failed")?;
        reports.push(serde_json::from_str(line.strip_prefix("report ").ok_or("a worker failed")?)?);
    }

    let writes: Vec<_> = reports.iter().flat_map(|report| &report.writes).collect();
    let (mut reads, mut stale) = (0, 0);
    for (user, value, times) in reports.iter().flat_map(|report| &report.reads) {
        let later = writes.iter().filter(|write| write.0 == *user && write.1 > *value);
        let outdated_at = later.map(|write| write.2).min().unwrap_or(u64::MAX);
        reads += times.len() as u64;
        stale += times.iter().filter(|began| **began > outdated_at).count();
    }
    let hits: u64 = reports.iter().map(|report| report.hits).sum();
    println!("{stale} stale in {reads} reads, of which {hits} were hits, beside {} writes", writes.len());
    assert_eq!(stale, 0);
    assert!(reads >= 1_000_000 && hits * 10 > reads * 9);
    Ok(())
}

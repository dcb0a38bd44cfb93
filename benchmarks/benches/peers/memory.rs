//! Memory in this process and in Redis over long runs. It reads `/proc`, so it needs Linux.

use std::time::Instant;

use cached_model::{Cache, CachedDb, cached};
use cached_model_servers::{Postgres, Redis};
use sea_orm::sea_query::Expr;
use sea_orm::{ActiveModelTrait, ConnectionTrait, DbErr, EntityTrait, Set};

use crate::tables::{article, comment, schema};
use crate::{Result, fixture};

const TASKS: u64 = 16;
const CHECKPOINTS: u64 = 5;

#[cached(ttl = "never")]
async fn double(_db: &CachedDb, number: u64) -> std::result::Result<u64, DbErr> {
    Ok(2 * number)
}

/// Prints the memory in use after each fifth of the run that `name` picks.
pub async fn print(name: &str) -> Result {
    let redis = Redis::start_with(&["--maxmemory", "64mb", "--maxmemory-policy", "volatile-lru"]);
    let bare = fixture::connect(&Postgres::shared().create_database()).await?;
    schema::create(&bare).await?;
    schema::seed(&bare).await?;
    let cache = Cache::builder().near_tier_bytes(64 << 20).connect(redis.url()).await?;
    let db = &*Box::leak(Box::new(cache.attach(bare).await?));
    match name {
        "keys" => repeat(db, 10_000_000, 8 * TASKS, move |number| double(db, number)).await,
        "writes" => repeat(db, 1_000_000, TASKS, move |number| new_comment(number).insert(db)).await,
        "update" => update_a_million(db).await,
        _ => Err("name a run after --memory: keys, writes or update".into()),
    }
}

fn new_comment(number: u64) -> comment::ActiveModel {
    let (title, body) = (Set(String::new()), Set(String::new()));
    comment::ActiveModel { user_id: Set((number % 100) as i32 + 1), title, body, views: Set(0), ..Default::default() }
}

async fn repeat<T, F>(db: &CachedDb, calls: u64, tasks: u64, call: impl Fn(u64) -> F + Copy + Send + 'static) -> Result
where
    F: Future<Output = std::result::Result<T, DbErr>> + Send,
{
    let step = calls / CHECKPOINTS;
    for start in (0..calls).step_by(step as usize) {
        let work = |task| async move {
            for number in (start + task..start + step).step_by(tasks as usize) {
                call(number).await?;
            }
            Ok::<_, DbErr>(())
        };
        for task in (0..tasks).map(|task| tokio::spawn(work(task))).collect::<Vec<_>>() {
            task.await??;
        }
        let (health, stats) = (db.cache().health().await, db.cache().stats());
        let filled: u64 = stats.iter().map(|method| method.misses).sum();
        let (here, there) = (mebibytes("VmRSS")?, health.store_bytes.unwrap_or(0) >> 20);
        println!("{} calls, {filled} filled: {here} MiB here, {there} MiB in Redis", start + step);
    }
    Ok(())
}

/// One statement on a million rows, which touches 100,000 parents.
async fn update_a_million(db: &CachedDb) -> Result {
    let seed = "SET LOCAL session_replication_role = replica;
        DELETE FROM articles; DELETE FROM comments; DELETE FROM users;
        INSERT INTO users SELECT id, '', '2000-01-01' FROM generate_series(1, 100000) AS id;
        INSERT INTO articles SELECT id, id % 100000 + 1, '', '', 0 FROM generate_series(1, 1000000) AS id; ANALYZE";
    db.inner().execute_unprepared(seed).await?;
    let (before, started) = (mebibytes("VmHWM")?, Instant::now());
    let done = article::Entity::update_many().col_expr(article::Column::Views, Expr::value(1_i64)).exec(db).await?;
    let (took, after) = (started.elapsed(), mebibytes("VmHWM")?);
    let touched = db.inner().execute_unprepared("SELECT FROM users WHERE updated_at > '2001-01-01'").await?;
    let (rows, touched) = (done.rows_affected, touched.rows_affected());
    println!("{rows} rows and {touched} parents in {took:.1?}: peak memory went from {before} to {after} MiB");
    Ok(())
}

fn mebibytes(field: &str) -> Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find(|line| line.starts_with(field)).ok_or("no such field")?;
    Ok(line.split_whitespace().nth(1).ok_or("no size")?.parse::<u64>()? >> 10)
}

//! Writes through a bare connection with triggers installed, and what the outbox costs a reader.

use std::time::{Duration, Instant};

use cached_model::{Cache, CachedDb, triggers};
use sea_orm::{ConnectionTrait, DbErr, TransactionTrait};

use super::writes::Write;
use crate::bench::Bench;
use crate::fixture::{Backend, Fixture};
use crate::report::Target;
use crate::tables::bare_user::touch_and_commit;
use crate::tables::schema::ORDINARY_USERS;
use crate::timing::{Contender, timed};
use crate::{Result, network};

const LAG: Duration = Duration::from_millis(10);

/// Runs the group.
pub async fn run(bench: &Bench) -> Result {
    for backend in Backend::ALL {
        for (name, write) in [("Update", Write::Update), ("Insert", Write::Insert)] {
            single_row(bench, backend, name, write).await?;
        }
        many_rows(bench, backend).await?;
    }
    hit(bench, "Hit with triggers, exact", Duration::ZERO).await?;
    hit(bench, "Hit with triggers, within 10 ms", LAG).await?;
    lag(bench).await
}

async fn with_triggers(bench: &Bench, backend: Backend) -> Result<&'static Fixture> {
    let fixture = Fixture::new(bench, backend).await?;
    triggers::install(&fixture.bare).await?;
    Ok(fixture)
}

async fn reader(fixture: &Fixture, lag: Duration) -> Result<&'static CachedDb> {
    let builder = Cache::builder().namespace(format!("triggers{:x}", fastrand::u64(..))).outbox_lag(lag);
    fixture.attach(builder.connect(network::redis_url()).await?).await
}

async fn single_row(bench: &Bench, backend: Backend, name: &str, write: Write) -> Result {
    let Some(row) = bench.row(format!("{name} with triggers, {backend}")) else { return Ok(()) };
    let fixture = with_triggers(bench, backend).await?;
    // It carries the outbox, as a running process would.
    reader(fixture, Duration::ZERO).await?;
    let ours = Contender::latency(move |call| write.on(&fixture.bare, call));
    let by_hand = Contender::latency(move |call| write.by_hand(fixture, call));
    row.compare(ours, [("hand-written touch", Target::Within(1.25), by_hand)]).await;
    Ok(())
}

async fn many_rows(bench: &Bench, backend: Backend) -> Result {
    let Some(row) = bench.row(format!("Update of 100,000 rows with triggers, {backend}")) else { return Ok(()) };
    let Fixture { bare, .. } = Fixture::new(bench, backend).await?;
    for table in ["articles", "bare_articles"] {
        // The first 1,000 rows are those of the ordinary users.
        let copies =
            format!("SELECT a.user_id, a.title, a.body, 0 FROM {table} a, users u WHERE a.id <= 1000 AND u.id < 100");
        bare.execute_unprepared(&format!("INSERT INTO {table} (user_id, title, body, views) {copies}")).await?;
    }
    triggers::install(bare).await?;
    let update = |table| format!("UPDATE {table} SET views = views + 1 WHERE user_id <= {ORDINARY_USERS}");
    let ours = Contender::once(move || timed(async move { bare.execute_unprepared(&update("articles")).await }));
    let by_hand = Contender::once(move || {
        timed(async move {
            let transaction = bare.begin().await?;
            transaction.execute_unprepared(&update("bare_articles")).await?;
            touch_and_commit(transaction, &Vec::from_iter(1..=ORDINARY_USERS)).await
        })
    });
    row.compare(ours, [("hand-written touch", Target::None, by_hand)]).await;
    Ok(())
}

async fn hit(bench: &Bench, name: &str, lag: Duration) -> Result {
    let Some(row) = bench.row(name) else { return Ok(()) };
    let fixture = with_triggers(bench, Backend::Postgres).await?;
    let plain = &Fixture::new(bench, Backend::Postgres).await?.db;
    let calls = |db: &'static CachedDb| {
        Contender::throughput(1, move |call| fixture.user(call as i32 % ORDINARY_USERS + 1).articles_count(db))
    };
    let uncached = fixture.attach(Cache::off()).await?;
    let peers = [("hit without triggers", Target::None, calls(plain)), ("no cache", Target::None, calls(uncached))];
    row.compare(calls(reader(fixture, lag).await?), peers).await;
    Ok(())
}

/// From a write's return until a busy reader is given its value.
async fn lag(bench: &Bench) -> Result {
    let Some(row) = bench.row("Time until a bare write is seen, within 10 ms") else { return Ok(()) };
    let until_seen = async |lag| -> Result<Contender> {
        let fixture = with_triggers(bench, Backend::Postgres).await?;
        let db = reader(fixture, lag).await?;
        Ok(Contender::latency(move |_| async move { write_and_wait(fixture, db).await.expect("a write and a read") }))
    };
    row.compare(until_seen(LAG).await?, [("exact", Target::None, until_seen(Duration::ZERO).await?)]).await;
    Ok(())
}

async fn write_and_wait(fixture: &Fixture, db: &CachedDb) -> std::result::Result<Duration, DbErr> {
    let before = fixture.user(1).views(db).await?;
    fixture.bare.execute_unprepared("UPDATE comments SET views = views + 1 WHERE id = 1").await?;
    let written = Instant::now();
    while fixture.user(1).views(db).await? == before {
        assert!(written.elapsed() < 1000 * LAG, "the write was never seen");
        tokio::task::yield_now().await;
    }
    Ok(written.elapsed())
}

//! Hits in a busy process.

use std::sync::Arc;

use cached_model::{CachedDb, cached};
use sea_orm::DbErr;

use crate::Result;
use crate::bench::{Bench, Row};
use crate::fixture::{Backend, Fixture};
use crate::peers::Version;
use crate::report::Target;
use crate::tables::bare_article;
use crate::tables::dated::Dated;
use crate::tables::schema::{ORDINARY_USERS, USER_OF_1000};
use crate::timing::Contender;

/// Runs the group.
pub async fn run(bench: &Bench) -> Result {
    let fixture = || Fixture::new(bench, Backend::Postgres);
    one_task(bench).await?;
    if let Some(row) = bench.row("Warm hit, 8 B, 64 tasks") {
        counts(row, fixture().await?, 64).await?;
    }
    if let Some(row) = bench.row("Warm hit, 1,000 rows as `Vec`") {
        copied_rows(row, fixture().await?).await;
    }
    if let Some(row) = bench.row("Warm hit, 1,000 rows with two timestamps as `Vec`") {
        dated_rows(row, fixture().await?).await;
    }
    if let Some(row) = bench.row("Warm hit, 1,000 rows as `Arc`") {
        shared_rows(row, fixture().await?).await;
    }
    Ok(())
}

/// Runs the group's first row.
pub async fn one_task(bench: &Bench) -> Result {
    let Some(row) = bench.row("Warm hit, 8 B, one task") else { return Ok(()) };
    counts(row, Fixture::new(bench, Backend::Postgres).await?, 1).await
}

/// Goes round 100 users, as a page of them would.
async fn counts(row: Row, fixture: &'static Fixture, tasks: usize) -> Result {
    let Fixture { db, bare, peers, .. } = fixture;
    let id = |call: usize| (call % ORDINARY_USERS as usize) as i32 + 1;
    let user = move |call| fixture.bare_user(id(call));
    fixture.warm_counts().await?;

    let ours = Contender::throughput(tasks, move |call| fixture.user(id(call)).articles_count(db));
    let moka = Contender::throughput(tasks, move |call| peers.moka_count(user(call), bare));
    let csc = Contender::throughput(tasks, move |call| user(call).csc_count(bare));
    let cached = Contender::throughput(tasks, move |call| user(call).cached_count(bare));
    let by_hand = Contender::throughput(tasks, move |call| peers.count_by_hand(user(call), bare));
    let uncached = Contender::throughput(tasks, move |call| user(call).articles_count(bare));

    let peers = [
        ("moka", Target::Faster(2.0), moka),
        ("cached+CSC", Target::Faster(5.0), csc),
        ("cached", Target::Faster(100.0), cached),
        ("by hand", Target::None, by_hand),
        ("uncached", Target::None, uncached),
    ];
    row.compare(ours, peers).await;
    Ok(())
}

async fn copied_rows(row: Row, fixture: &'static Fixture) {
    let Fixture { db, bare, .. } = fixture;
    let user = fixture.bare_user(USER_OF_1000);

    let ours = Contender::throughput(1, move |_| fixture.user(USER_OF_1000).articles(db));
    let csc = Contender::throughput(1, move |_| user.csc_articles(bare));
    let cached = Contender::throughput(1, move |_| user.cached_articles(bare));
    let moka = Contender::throughput(1, move |_| async move { moka_rows(fixture).await.map(|rows| rows.to_vec()) });
    let uncached = Contender::throughput(1, move |_| user.articles(bare));

    let peers = [
        ("cached+CSC", Target::Faster(4.0), csc),
        ("cached", Target::None, cached),
        ("moka", Target::None, moka),
        ("uncached", Target::None, uncached),
    ];
    row.compare(ours, peers).await;
}

#[cached(skip(fixture))]
async fn dated(_db: &CachedDb, user: i32, fixture: &Fixture) -> std::result::Result<Vec<Dated>, DbErr> {
    fixture.bare_user(user).articles(&fixture.bare).await.map(Dated::all)
}

async fn dated_rows(row: Row, fixture: &'static Fixture) {
    let ours = Contender::throughput(1, move |_| dated(&fixture.db, USER_OF_1000, fixture));
    let csc = Contender::throughput(1, move |_| fixture.bare_user(USER_OF_1000).csc_dated(&fixture.bare));
    row.compare(ours, [("cached+CSC", Target::Faster(4.0), csc)]).await;
}

async fn shared_rows(row: Row, fixture: &'static Fixture) {
    let Fixture { db, bare, .. } = fixture;

    let ours = Contender::throughput(1, move |_| fixture.user(USER_OF_1000).shared_articles(db));
    // It decodes on every hit, so an `Arc` would only add to its time.
    let csc = Contender::throughput(1, move |_| fixture.bare_user(USER_OF_1000).csc_articles(bare));
    let moka = Contender::throughput(1, move |_| moka_rows(fixture));

    let peers = [("cached+CSC", Target::Faster(100.0), csc), ("moka", Target::None, moka)];
    row.compare(ours, peers).await;
}

async fn moka_rows(fixture: &Fixture) -> std::result::Result<Arc<Vec<bare_article::Model>>, Arc<DbErr>> {
    let user = fixture.bare_user(USER_OF_1000);
    let rows = async { Box::pin(user.articles(&fixture.bare)).await.map(Arc::new) };
    let moka = &fixture.peers.moka_rows;
    moka.try_get_with(Version::of(user), rows).await
}

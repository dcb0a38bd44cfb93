//! A page of counts.

use cached_model::{Batch, CachedDb};
use sea_orm::DbErr;

use crate::Result;
use crate::bench::Bench;
use crate::fixture::{Backend, Fixture};
use crate::peers::Version;
use crate::report::Target;
use crate::tables::schema::ORDINARY_USERS;
use crate::timing::{Contender, timed};

/// Runs the group.
pub async fn run(bench: &Bench) -> Result {
    for (name, size, target) in [("100", 100, Target::Within(2.5)), ("1,000", 1000, Target::None)] {
        let Some(row) = bench.row(format!("Batch of {name} in Redis, near tier cold")) else { continue };
        let fixture = warm_fixture(bench).await?;
        let db = fixture.without_near_tier().await?;
        let keys = &*ids(size).map(|id| Version::of(fixture.bare_user(id)).count_key()).collect::<Vec<_>>().leak();
        let ours = Contender::latency(move |_| timed(page(fixture, db, size)));
        let mget = Contender::latency(move |_| timed(fixture.peers.by_hand.mget(keys)));
        row.compare(ours, [("MGET", target, mget)]).await;
    }
    if let Some(row) = bench.row("Batch of 100, warm") {
        let fixture @ Fixture { db, bare, peers, .. } = warm_fixture(bench).await?;
        let ours = Contender::throughput(1, move |_| page(fixture, db, 100));
        let moka = Contender::throughput(1, move |_| each(move |id| peers.moka_count(fixture.bare_user(id), bare)));
        let csc = Contender::throughput(1, move |_| each(move |id| fixture.bare_user(id).csc_count(bare)));
        row.compare(ours, [("moka", Target::None, moka), ("cached+CSC", Target::None, csc)]).await;
    }
    Ok(())
}

async fn warm_fixture(bench: &Bench) -> Result<&'static Fixture> {
    let fixture = Fixture::new(bench, Backend::Postgres).await?;
    fixture.warm_counts().await?;
    Ok(fixture)
}

fn ids(size: i32) -> impl Iterator<Item = i32> {
    (0..size).map(|at| at % ORDINARY_USERS + 1)
}

fn page(
    fixture: &'static Fixture,
    db: &'static CachedDb,
    size: i32,
) -> impl Future<Output = std::result::Result<Vec<u64>, DbErr>> {
    Batch::of(ids(size), |id| fixture.user(id).articles_count_cache(db)).fetch()
}

async fn each<E, F: Future<Output = std::result::Result<u64, E>>>(
    count: impl Fn(i32) -> F,
) -> std::result::Result<Vec<u64>, E> {
    let mut counts = Vec::with_capacity(100);
    for id in 1..=100 {
        counts.push(count(id).await?);
    }
    Ok(counts)
}

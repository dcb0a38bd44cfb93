//! The same calls on the other stores.

use cached_model::Cache;
use cached_model_servers::{Cluster, Memcached};

use crate::Result;
use crate::bench::{Bench, Row};
use crate::fixture::{Backend, Fixture};
use crate::report::Target;
use crate::tables::schema::ORDINARY_USERS;
use crate::timing::Contender;

/// Runs the group.
pub async fn run(bench: &Bench) -> Result {
    if let Some(row) = bench.row("Store: memory, warm") {
        compare(bench, row, Cache::memory()).await?;
    }
    for (tier, near_bytes) in [("warm", 256 << 20), ("near tier cold", 0)] {
        let builder = || Cache::builder().namespace(format!("near{near_bytes}")).near_tier_bytes(near_bytes);
        if let Some(row) = bench.row(format!("Store: Cluster, {tier}")) {
            let cluster = Cluster::start(0);
            let url = format!("redis+cluster://127.0.0.1:{}", cluster.ports()[0]);
            compare(bench, row, builder().connect(url).await?).await?;
        }
        if let Some(row) = bench.row(format!("Store: Memcached, {tier}")) {
            compare(bench, row, builder().connect(Memcached::shared().url()).await?).await?;
        }
    }
    Ok(())
}

async fn compare(bench: &Bench, row: Row, cache: Cache) -> Result {
    let fixture @ Fixture { bare, peers, .. } = Fixture::new(bench, Backend::Postgres).await?;
    let db = fixture.attach(cache).await?;
    let id = |call: usize| (call % ORDINARY_USERS as usize) as i32 + 1;
    let ours = Contender::throughput(1, move |call| fixture.user(id(call)).articles_count(db));
    let moka = Contender::throughput(1, move |call| peers.moka_count(fixture.bare_user(id(call)), bare));
    let by_hand = Contender::throughput(1, move |call| peers.count_by_hand(fixture.bare_user(id(call)), bare));
    row.compare(ours, [("moka", Target::None, moka), ("one Redis by hand", Target::None, by_hand)]).await;
    Ok(())
}

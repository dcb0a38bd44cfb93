//! Many keys, asked for evenly.

use cached_model::{Cache, CachedDb, cached};
use sea_orm::DbErr;

use crate::bench::Bench;
use crate::fixture::{Backend, Fixture};
use crate::peers::{Moka, moka};
use crate::report::Target;
use crate::timing::Contender;
use crate::{Result, network};

/// Reads nothing, so that filling a million is quick.
#[cached]
async fn square(_db: &CachedDb, number: u64) -> std::result::Result<u64, DbErr> {
    Ok(number * number)
}

/// Runs the group.
pub async fn run(bench: &Bench) -> Result {
    for (name, keys) in [("10,000", 10_000), ("1 million", 1_000_000)] {
        let Some(row) = bench.row(format!("{name} keys, all in the near tier")) else { continue };
        let (_, db) = filled(bench, keys, 1 << 30).await?;
        let squares: &Moka<u64, u64> = Box::leak(Box::new(moka()));
        let through_moka = |number| squares.try_get_with(number, async move { Ok::<_, DbErr>(number * number) });
        for number in 0..keys {
            through_moka(number).await?;
        }
        let ours = Contender::throughput(1, move |_| square(db, fastrand::u64(..keys)));
        let moka = Contender::throughput(1, move |_| through_moka(fastrand::u64(..keys)));
        row.compare(ours, [("moka", Target::None, moka)]).await;
    }
    if let Some(row) = bench.row("100,000 keys, a near tier of 10 MiB, 64 tasks") {
        const KEYS: u64 = 100_000;
        let (fixture, db) = filled(bench, KEYS, 10 << 20).await?;
        let by_hand =
            |number: u64| fixture.peers.by_hand.fetch(format!("square:{number}"), async move { Ok(number * number) });
        for number in 0..KEYS {
            by_hand(number).await?;
        }
        let ours = Contender::throughput(64, move |_| square(db, fastrand::u64(..KEYS)));
        let by_hand = Contender::throughput(64, move |_| by_hand(fastrand::u64(..KEYS)));
        row.compare(ours, [("by hand", Target::None, by_hand)]).await;
    }
    Ok(())
}

async fn filled(bench: &Bench, keys: u64, near_bytes: u64) -> Result<(&'static Fixture, &'static CachedDb)> {
    const TASKS: u64 = 64;
    let fixture = Fixture::new(bench, Backend::Postgres).await?;
    let cache = Cache::builder().namespace(format!("keys{keys}")).near_tier_bytes(near_bytes);
    let db = fixture.attach(cache.connect(network::redis_url()).await?).await?;
    let fill = |task| async move {
        for number in (task..keys).step_by(TASKS as usize) {
            square(db, number).await?;
            square(db, number).await?;
        }
        Ok::<_, DbErr>(())
    };
    for task in (0..TASKS).map(|task| tokio::spawn(fill(task))).collect::<Vec<_>>() {
        task.await??;
    }
    Ok((fixture, db))
}

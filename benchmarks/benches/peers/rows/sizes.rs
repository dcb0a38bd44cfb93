//! Values of other sizes, and a model whose key is costly.

use cached_model::{CachedDb, cached};
use sea_orm::DbErr;

use crate::Result;
use crate::bench::Bench;
use crate::fixture::{Backend, Fixture};
use crate::peers::{Moka, moka};
use crate::report::Target;
use crate::tables::schema::BODY;
use crate::tables::wide;
use crate::timing::{Contender, timed};

/// Words in a random order, which compress as prose does.
fn prose(bytes: usize) -> String {
    let (words, mut random): (Vec<_>, _) = (BODY.split_inclusive(' ').collect(), fastrand::Rng::with_seed(1));
    let pieces = std::iter::repeat_with(|| format!("{}{} ", words[random.usize(..words.len())], random.u16(..)));
    pieces.flat_map(String::into_bytes).take(bytes).map(char::from).collect()
}

#[cached]
async fn text(_db: &CachedDb, bytes: usize) -> std::result::Result<String, DbErr> {
    Ok(prose(bytes))
}

/// Runs the group.
pub async fn run(bench: &Bench) -> Result {
    for (name, bytes) in [("1 KB", 1000), ("64 KB", 64_000), ("1 MB", 1_000_000)] {
        if let Some(row) = bench.row(format!("Text of {name}, warm")) {
            let Fixture { db, .. } = Fixture::new(bench, Backend::Postgres).await?;
            let texts: &Moka<usize, String> = Box::leak(Box::new(moka()));
            let ours = Contender::throughput(1, move |_| text(db, bytes));
            let moka = Contender::throughput(1, move |_| {
                texts.try_get_with(bytes, async move { Ok::<_, DbErr>(prose(bytes)) })
            });
            row.compare(ours, [("moka", Target::None, moka)]).await;
        }
        if let Some(row) = bench.row(format!("Text of {name}, in Redis")) {
            let fixture = Fixture::new(bench, Backend::Postgres).await?;
            let db = fixture.without_near_tier().await?;
            let ours = Contender::latency(move |_| timed(text(db, bytes)));
            let by_hand = Contender::latency(move |_| {
                timed(fixture.peers.by_hand.fetch(format!("text:{bytes}"), async move { Ok(prose(bytes)) }))
            });
            row.compare(ours, [("by hand", Target::None, by_hand)]).await;
        }
    }
    wide_rows(bench).await
}

async fn wide_rows(bench: &Bench) -> Result {
    for (name, escapes) in [("two fields read", false), ("all 16 fields in the key", true)] {
        let Some(row) = bench.row(format!("Wide row with a string key, {name}")) else { continue };
        let Fixture { db, bare, .. } = Fixture::new(bench, Backend::Postgres).await?;
        let models = &*wide::create(bare).await?.leak();
        let lengths: &Moka<String, usize> = Box::leak(Box::new(moka()));
        let ours = match escapes {
            true => Contender::throughput(1, move |call| models[call % models.len()].whole_length(db)),
            false => Contender::throughput(1, move |call| models[call % models.len()].name_length(db)),
        };
        let moka = Contender::throughput(1, move |call| {
            let model = &models[call % models.len()];
            lengths.try_get_with_by_ref(&model.code, async { Ok::<_, DbErr>(model.name.len()) })
        });
        row.compare(ours, [("moka, by the key alone", Target::None, moka)]).await;
    }
    Ok(())
}

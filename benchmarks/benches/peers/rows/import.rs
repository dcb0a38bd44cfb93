//! One insert after another, while another process reads other rows.

use sea_orm::DbErr;

use super::contention::BusyReader;
use super::writes::Write;
use crate::Result;
use crate::bench::Bench;
use crate::fixture::{Backend, Fixture};
use crate::report::Target;
use crate::timing::{Contender, timed};

/// With the warm-up, the rounds insert over 10,000 rows.
const ROWS_PER_ROUND: usize = 500;

/// Runs the group.
pub async fn run(bench: &Bench) -> Result {
    let Some(row) = bench.row("Import of 10,000 rows beside a busy reader, for each 500") else { return Ok(()) };
    let fixture = Fixture::new(bench, Backend::Postgres).await?;
    let busy = BusyReader::start(fixture, fixture.other_process().await?);
    let ours = Contender::once(move || timed(import(move |call| Write::Insert.ours(fixture, call))));
    let by_hand = Contender::once(move || timed(import(move |call| Write::Insert.by_hand(fixture, call))));
    row.compare(ours, [("hand-written touch", Target::Within(1.25), by_hand)]).await;
    busy.stop().await
}

async fn import<F: Future>(insert: impl Fn(usize) -> F) -> std::result::Result<(), DbErr> {
    for call in 0..ROWS_PER_ROUND {
        insert(call).await;
    }
    Ok(())
}

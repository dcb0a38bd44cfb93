//! Random writes and transactions against random queries, beside a twin database that has no cache.
//!
//! `CACHED_MODEL_SEEDS=0..500` makes the run long, and `CACHED_MODEL_SEEDS=7..8` repeats one seed.

mod builders;
mod dice;
mod queries;
mod run;
mod statements;
mod steps;

use std::ops::Range;

use cached_model::Cache;

use crate::support::{Backend, Result, World};
pub use run::{Totals, run};

on_each_database!(the_handle_changes_nothing_and_leaves_nothing_stale);

pub fn seeds() -> Result<Range<u64>> {
    let range = std::env::var("CACHED_MODEL_SEEDS").unwrap_or_else(|_| "0..3".to_owned());
    let (first, end) = range.split_once("..").ok_or("write CACHED_MODEL_SEEDS as a range, such as 0..500")?;
    Ok(first.parse()?..end.parse()?)
}

async fn the_handle_changes_nothing_and_leaves_nothing_stale(backend: Backend) -> Result {
    let mut totals = Totals::default();
    for seed in seeds()? {
        // A low limit sends many writes down the path for large ones.
        let cache = if seed % 3 == 2 { Cache::builder().row_limit(2).memory() } else { Cache::memory() };
        let world = World::with(backend, cache, 2).await?;
        Box::pin(run(&world, &world.db, seed, &mut totals)).await?;
    }
    println!("{backend:?}: {totals:?}");
    assert!(totals.hits * 2 > totals.reads, "most reads are hits");
    assert!(totals.changed_results * 100 > totals.reads, "the writes reach what the queries read");
    Ok(())
}

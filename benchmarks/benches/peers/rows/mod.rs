//! The rows of the table, one file to a group.

mod batches;
mod cold;
mod contention;
mod counters;
mod import;
mod keys;
mod patterns;
mod plain;
mod pregeneration;
mod queries;
mod requests;
mod sizes;
mod stores;
mod triggers;
mod warm;
mod writes;

use crate::bench::Bench;
use crate::{Result, zipf};

/// Runs every group, in the table's order.
pub async fn run(bench: &Bench) -> Result {
    warm::run(bench).await?;
    cold::run(bench).await?;
    batches::run(bench).await?;
    writes::run(bench).await?;
    triggers::run(bench).await?;
    contention::run(bench).await?;
    plain::run(bench).await?;
    zipf::run(bench).await?;
    import::run(bench).await?;
    queries::run(bench).await?;
    patterns::run(bench).await?;
    counters::run(bench).await?;
    pregeneration::run(bench).await?;
    sizes::run(bench).await?;
    keys::run(bench).await?;
    stores::run(bench).await?;
    requests::run(bench).await
}

/// Runs the groups that are also timed over a slow network.
pub async fn run_at_a_distance(bench: &Bench) -> Result {
    warm::one_task(bench).await?;
    requests::run(bench).await?;
    writes::update_on_postgres(bench).await?;
    contention::under_one_parent(bench).await
}

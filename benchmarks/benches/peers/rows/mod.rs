//! The rows of the table, one file to a group.

mod cold;
mod contention;
mod plain;
mod warm;
mod writes;

use crate::bench::Bench;
use crate::{Result, zipf};

/// Runs every group, in the table's order.
pub async fn run(bench: &Bench) -> Result {
    warm::run(bench).await?;
    cold::run(bench).await?;
    writes::run(bench).await?;
    contention::run(bench).await?;
    plain::run(bench).await?;
    zipf::run(bench).await
}

//! What a store keeps besides entries and the ledger. docs/counters.md gives the layout.

use std::time::Duration;

use async_trait::async_trait;

use super::Mark;
use crate::error::Error;

/// The largest count. Redis keeps it in a double, which is exact this far.
pub(crate) const MAX_COUNT: u64 = (1 << 53) - 1;

/// Unlike an exchange, nothing here is done again after an error: it may have happened.
///
/// Keys have one part in braces, which decides their node in a cluster.
pub(crate) trait Data: Slots + Counters {
    fn lists(&self) -> Result<&dyn Lists, Error>;

    fn relation_counts(&self) -> Option<&dyn RelationCounts>;
}

#[async_trait]
pub(crate) trait Slots: Send + Sync {
    async fn slot(&self, key: &str) -> Result<Option<Vec<u8>>, Error>;

    /// Replaces `old` by `new` in one step. False if the slot holds something else. Neither may be empty.
    async fn swap(
        &self,
        key: &str,
        old: Option<&[u8]>,
        new: Option<&[u8]>,
        life: Option<Duration>,
    ) -> Result<bool, Error>;
}

#[async_trait]
pub(crate) trait Counters: Send + Sync {
    /// The new count. `None`, and no change, if it would pass [`MAX_COUNT`].
    async fn add(&self, counter: &str, record: &str, amount: u64, life: Option<Duration>)
    -> Result<Option<u64>, Error>;

    async fn counts(&self, counter: &str, records: &[String]) -> Result<Vec<u64>, Error>;

    async fn reset(&self, counter: &str, record: &str) -> Result<(), Error>;

    /// Highest first.
    async fn at_least(&self, counter: &str, least: u64) -> Result<Vec<(String, u64)>, Error>;
}

/// The newest item comes first.
#[async_trait]
pub(crate) trait Lists: Send + Sync {
    async fn push(&self, list: &str, item: &[u8], max: u32, life: Option<Duration>) -> Result<(), Error>;

    /// From `first` to `last`, inclusive.
    async fn range(&self, list: &str, first: u32, last: u32) -> Result<Vec<Vec<u8>>, Error>;

    async fn length(&self, list: &str) -> Result<usize, Error>;

    /// Returns how many copies there were.
    async fn remove(&self, list: &str, item: &[u8]) -> Result<usize, Error>;

    async fn delete(&self, list: &str) -> Result<(), Error>;
}

/// What a relation count was loaded from, and a point in the ledger at which it was right.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Stamp {
    pub owner: u64,
    pub mark: Mark,
}

/// What one transaction does to one relation count.
#[derive(Clone, Debug)]
pub(crate) struct Shift {
    pub key: String,
    pub owner: u64,
    /// `None` drops the count.
    pub by: Option<i64>,
}

/// A count moves with every writer that announced itself before it committed. Any other writer drops it.
#[async_trait]
pub(crate) trait RelationCounts: Send + Sync {
    /// A writer that has outlived its announcement drops the count first.
    async fn read(&self, key: &str) -> Result<Option<(u64, Stamp)>, Error>;

    /// Drops the count and starts to load it. False if a writer is committing.
    async fn claim(&self, key: &str, loader: u64, life: Duration) -> Result<bool, Error>;

    /// Does nothing if a writer or another loader has come since the claim.
    async fn fill(&self, key: &str, loader: u64, count: u64, stamp: Stamp, life: Duration) -> Result<(), Error>;

    async fn restamp(&self, key: &str, old: Stamp, new: Stamp) -> Result<(), Error>;

    /// After `patience`, nobody reads these counts until the writer settles: it may have committed and been cut off.
    async fn announce(&self, writer: u64, shifts: &[Shift], patience: Duration, life: Duration) -> Result<(), Error>;

    async fn settle(&self, writer: u64, shifts: &[Shift]) -> Result<(), Error>;
}

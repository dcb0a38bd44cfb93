//! Counts of what each cached method did.

#[cfg(feature = "metrics")]
mod export;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::RwLock;

/// Threads count in separate cache lines, up to this many.
const SHARDS: usize = 32;

/// What one cached method has done in this process.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MethodStats {
    /// `users/articles_count` for a method of a model, and the path for a function.
    pub name: String,
    /// Calls answered from this process's memory, or by another caller's computation.
    pub near_hits: u64,
    /// Calls answered from the store.
    pub store_hits: u64,
    /// Calls answered with an old value, as the method's `stale` option allows.
    pub stale_hits: u64,
    /// Calls that ran the body to fill the cache.
    pub misses: u64,
    /// Calls that ran the body and could not keep the value. [`Entry::explain`](crate::Entry::explain) says why.
    pub uncacheable: u64,
    /// Calls that ran the body because the store was down, or had just come back.
    pub store_errors: u64,
    /// Misses whose body returned an error.
    pub errors: u64,
    /// Hits that [`CacheBuilder::verify_hits`](crate::CacheBuilder::verify_hits) found wrong.
    pub mismatches: u64,
    /// The time that misses spent in the body.
    pub compute_time: Duration,
}

impl MethodStats {
    /// Calls that did not run the body.
    pub fn hits(&self) -> u64 {
        self.near_hits + self.store_hits + self.stale_hits
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Count {
    NearHit,
    StoreHit,
    StaleHit,
    Miss,
    Uncacheable,
    StoreError,
    Error,
    Mismatch,
    ComputeNanos,
}

#[derive(Default)]
#[repr(align(128))]
struct Shard([AtomicU64; Count::ComputeNanos as usize + 1]);

/// One method's counts, and what its last calls suggest about the next.
#[derive(Default)]
pub(crate) struct Tally {
    pub name: String,
    shards: [Shard; SHARDS],
    pub missed_last: AtomicBool,
    pub was_uncacheable: AtomicBool,
    pub has_warned: AtomicBool,
}

impl Tally {
    #[inline]
    pub fn add(&self, count: Count, amount: u64) {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static SHARD: usize = THREADS.fetch_add(1, Relaxed));
        self.shards[SHARD.with(|shard| *shard) % SHARDS].0[count as usize].fetch_add(amount, Relaxed);
    }

    fn total(&self, count: Count) -> u64 {
        self.shards.iter().map(|shard| shard.0[count as usize].load(Relaxed)).sum()
    }

    /// How long the body takes, in nanoseconds.
    pub fn mean_compute_time(&self) -> u64 {
        self.total(Count::ComputeNanos) / (self.total(Count::Miss) + self.total(Count::Uncacheable)).max(1)
    }

    fn add_to(&self, stats: &mut MethodStats) {
        let sum = |count| self.total(count);
        stats.near_hits += sum(Count::NearHit);
        stats.store_hits += sum(Count::StoreHit);
        stats.stale_hits += sum(Count::StaleHit);
        stats.misses += sum(Count::Miss);
        stats.uncacheable += sum(Count::Uncacheable);
        stats.store_errors += sum(Count::StoreError);
        stats.errors += sum(Count::Error);
        stats.mismatches += sum(Count::Mismatch);
        stats.compute_time += Duration::from_nanos(sum(Count::ComputeNanos));
    }
}

/// By the owner and name of the method.
#[derive(Default)]
pub(crate) struct Tallies(RwLock<HashMap<(&'static str, &'static str), Arc<Tally>>>);

impl Tallies {
    pub fn of(&self, owner: &'static str, method: &'static str, name: impl FnOnce() -> String) -> Arc<Tally> {
        if let Some(tally) = self.0.read().get(&(owner, method)) {
            return Arc::clone(tally);
        }
        let new = || {
            let tally = Arc::new(Tally { name: name(), ..Tally::default() });
            #[cfg(feature = "metrics")]
            export::follow(&tally);
            tally
        };
        Arc::clone(self.0.write().entry((owner, method)).or_insert_with(new))
    }

    pub fn snapshot(&self) -> Vec<MethodStats> {
        let mut by_name = std::collections::BTreeMap::<String, MethodStats>::new();
        for tally in self.0.read().values() {
            tally.add_to(by_name.entry(tally.name.clone()).or_default());
        }
        by_name.into_iter().map(|(name, stats)| MethodStats { name, ..stats }).collect()
    }
}

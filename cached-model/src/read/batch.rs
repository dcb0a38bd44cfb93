//! Many entries at once.

use std::fmt;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use sea_orm::DbErr;

use super::call::Call;
use super::entry::{Entry, take};
use super::lookup::look_up;
use super::outcome::Outcome;
use super::recorder::{Recorder, Recorders, Tracking};
use super::resolve::{Resolver, Step};
use super::storing;
use crate::clock::{Nanos, now};
use crate::value::{Cacheable, Codec};

const DEFAULT_CONCURRENCY: usize = 8;

/// One entry for each of many items, looked up together: one round trip to the store for each 1,000.
///
/// ```no_run
/// # use cached_model::{CachedDb, cached};
/// # use sea_orm::DbErr;
/// # #[cached] async fn score(db: &CachedDb, player: i32) -> Result<u64, DbErr> { Ok(0) }
/// # async fn page(db: &CachedDb, players: Vec<i32>) -> Result<(), DbErr> {
/// use cached_model::Batch;
///
/// let scores: Vec<u64> = Batch::of(players, |player| score_cache(db, player)).fetch().await?;
/// # Ok(()) }
/// ```
#[must_use = "a batch does nothing until it is fetched"]
pub struct Batch<'a, I, T, F> {
    items: Vec<I>,
    entries: Vec<Entry<'a, T, F>>,
    concurrency: usize,
}

impl<'a, I: Clone, T: Cacheable, F: Future<Output: Outcome<T>>> Batch<'a, I, T, F> {
    /// Takes each item's entry from a `_cache` method.
    pub fn of(items: impl IntoIterator<Item = I>, entry: impl FnMut(I) -> Entry<'a, T, F>) -> Self {
        let items: Vec<I> = items.into_iter().collect();
        Self { entries: items.iter().cloned().map(entry).collect(), items, concurrency: DEFAULT_CONCURRENCY }
    }

    /// How many bodies may run at once. 8 by default.
    pub fn concurrency(mut self, bodies: usize) -> Self {
        self.concurrency = bodies.max(1);
        self
    }

    /// The values in the order of the items, or the first error. Each miss runs its own body.
    pub async fn fetch(self) -> <F::Output as Outcome<T>>::All {
        let started = now();
        let (calls, bodies) = split(self.entries);
        let mut values = cached_values::<T>(&calls, started).await;
        let mut misses = Vec::new();
        for (at, (call, body)) in calls.into_iter().zip(bodies).enumerate() {
            if values[at].is_none() {
                misses.push(async move { (at, Entry::<T, F>::new(call, body).fetch_slowly(started, false).await) });
            }
        }
        let (mut misses, mut running) = (misses.into_iter(), FuturesUnordered::new());
        loop {
            running.extend(misses.by_ref().take(self.concurrency - running.len()));
            let Some((at, output)) = running.next().await else {
                return values.into_iter().flatten().map(F::Output::from_value).collect();
            };
            match output.into_value() {
                Ok(value) => values[at] = Some(value),
                Err(error) => return [error].into_iter().collect(),
            }
        }
    }

    /// As [`Self::fetch`], but one call of `compute` gives the values of all the misses, in their order.
    ///
    /// It must give what the method would. Each of those entries depends on everything that `compute` reads.
    ///
    /// # Errors
    /// Those of `compute`, and a `DbErr::Custom` if it gives too few values or too many.
    pub async fn fetch_with<E, Computing>(self, compute: impl FnOnce(Vec<I>) -> Computing) -> Result<Vec<T>, E>
    where
        E: From<DbErr>,
        Computing: Future<Output = Result<Vec<T>, E>>,
    {
        let (started, (calls, _)) = (now(), split(self.entries));
        let mut values = cached_values::<T>(&calls, started).await;
        let missing: Vec<usize> = (0..values.len()).filter(|at| values[*at].is_none()).collect();
        let Some(first) = missing.first().map(|at| &calls[*at]) else {
            return Ok(values.into_iter().flatten().collect());
        };
        let (mut fills, mut recorders): (_, Recorders) = (Vec::new(), first.callers());
        for &at in &missing {
            let step = Resolver::new(&calls[at], Codec::of::<T>(), started).force().await;
            let fill = if let Step::Compute(fill) = step { Some(fill) } else { None };
            recorders.extend(fill.as_ref().map(|fill| Arc::clone(&fill.recorder)));
            fills.push(fill);
        }
        let recorder = Recorder::new(first.cache(), Tracking::Full, recorders, Arc::default(), false);
        let items = missing.iter().map(|at| self.items[*at].clone()).collect();
        let computed = recorder.scope(async { compute(items).await }).await;
        recorder.stop();
        let computed = computed?;
        if computed.len() != missing.len() {
            let (given, wanted) = (computed.len(), missing.len());
            return Err(
                DbErr::Custom(format!("cached-model: a batch query gave {given} values for {wanted} items")).into()
            );
        }
        for ((at, fill), value) in missing.into_iter().zip(fills).zip(computed) {
            storing::spawn(fill.and_then(|mut fill| fill.finish(&calls[at], Some(Box::new(value.clone())))));
            values[at] = Some(value);
        }
        Ok(values.into_iter().flatten().collect())
    }
}

impl<I, T, F> fmt::Debug for Batch<'_, I, T, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("entries", &self.entries.len()).finish_non_exhaustive()
    }
}

fn split<T, F>(entries: Vec<Entry<'_, T, F>>) -> (Vec<Call<'_>>, Vec<F>) {
    entries.into_iter().map(|entry| (entry.call, entry.body)).unzip()
}

async fn cached_values<T: Cacheable>(calls: &[Call<'_>], started: Nanos) -> Vec<Option<T>> {
    let mut values: Vec<Option<T>> = calls.iter().map(|call| call.warm(started)).collect();
    let cold: Vec<usize> = (0..calls.len()).filter(|at| values[*at].is_none()).collect();
    let cold_calls: Vec<&Call> = cold.iter().map(|at| &calls[*at]).collect();
    for (at, hit) in cold.iter().zip(look_up(&cold_calls, Codec::of::<T>(), started).await) {
        values[*at] = hit.and_then(|(item, tier)| {
            calls[*at].serve(&item, tier, started);
            take(item)
        });
    }
    values
}

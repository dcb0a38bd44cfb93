//! Lets the callers of one entry share one computation.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::SetOnce;

use super::Item;
use crate::clock::Nanos;
use crate::ledger::{Ledger, Mark};
use crate::tag::TagSet;

const SHARDS: usize = 16;

/// What a computation has done so far.
#[derive(Default)]
pub(crate) struct Progress {
    /// When the body began, by the ledger and by the clock.
    pub began: Option<(Mark, Nanos)>,
    pub tags: TagSet,
}

#[derive(Default)]
pub(crate) struct Flight {
    pub progress: Mutex<Progress>,
    /// `None` if the computation failed, was cancelled or cannot be shared.
    result: SetOnce<Option<Arc<Item>>>,
}

impl Flight {
    /// False once something that it has read has changed.
    pub fn still_holds(&self, ledger: &Ledger) -> bool {
        let progress = self.progress.lock();
        progress.began.is_none_or(|(mark, _)| ledger.still_holds(mark, &progress.tags))
    }

    pub fn began_after(&self, moment: Nanos) -> bool {
        self.progress.lock().began.is_some_and(|(_, began)| began > moment)
    }

    pub async fn result(&self) -> Option<Arc<Item>> {
        self.result.wait().await.clone()
    }
}

#[derive(Default)]
pub(crate) struct Flights([Mutex<HashMap<u64, Arc<Flight>>>; SHARDS]);

/// The duty to compute an entry. Dropping it frees those who wait.
pub(crate) struct Lead<'a> {
    flights: &'a Flights,
    hash: u64,
    pub flight: Arc<Flight>,
    pub result: Option<Arc<Item>>,
}

impl Flights {
    fn shard(&self, hash: u64) -> &Mutex<HashMap<u64, Arc<Flight>>> {
        &self.0[hash as usize % SHARDS]
    }

    /// Leads a new flight, unless one is under way that `is_worth_joining`.
    pub fn lead(
        &self,
        hash: u64,
        is_worth_joining: impl FnOnce(&Arc<Flight>) -> bool,
    ) -> Result<Lead<'_>, Arc<Flight>> {
        let mut flights = self.shard(hash).lock();
        if let Some(flight) = flights.get(&hash).filter(|flight| is_worth_joining(flight)) {
            return Err(Arc::clone(flight));
        }
        let flight = Arc::<Flight>::default();
        flights.insert(hash, Arc::clone(&flight));
        Ok(Lead { flights: self, hash, flight, result: None })
    }
}

impl Drop for Lead<'_> {
    fn drop(&mut self) {
        let mut flights = self.flights.shard(self.hash).lock();
        if flights.get(&self.hash).is_some_and(|flight| Arc::ptr_eq(flight, &self.flight)) {
            flights.remove(&self.hash);
        }
        drop(flights);
        drop(self.flight.result.set(self.result.take()));
    }
}

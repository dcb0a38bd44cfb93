//! Relation counts for a cache that has no store.

use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::expiring::{Expiring, expiry};
use crate::clock::{Nanos, now};
use crate::error::Error;
use crate::store::data::{RelationCounts, Shift, Stamp};

#[derive(Default)]
pub(super) struct MemoryCounts(Mutex<Expiring<Count>>);

#[derive(Default)]
struct Count {
    value: Option<(u64, Stamp)>,
    loader: Option<u64>,
    /// Each with the end of its announcement.
    writers: Vec<(u64, Nanos)>,
}

impl Count {
    fn without_dead_writers(&mut self) -> &mut Self {
        let now = now();
        if self.writers.extract_if(.., |(_, expires)| *expires <= now).count() > 0 {
            self.value = None;
        }
        self
    }
}

#[async_trait]
impl RelationCounts for MemoryCounts {
    async fn read(&self, key: &str) -> Result<Option<(u64, Stamp)>, Error> {
        Ok(self.0.lock().get(key).and_then(|count| count.without_dead_writers().value))
    }

    async fn claim(&self, key: &str, loader: u64, life: Duration) -> Result<bool, Error> {
        let mut counts = self.0.lock();
        let is_quiet = counts.get(key).is_none_or(|count| count.without_dead_writers().writers.is_empty());
        if is_quiet {
            counts.insert(key, Count { loader: Some(loader), ..Count::default() }, Some(life));
        }
        Ok(is_quiet)
    }

    async fn fill(&self, key: &str, loader: u64, count: u64, stamp: Stamp, life: Duration) -> Result<(), Error> {
        let mut counts = self.0.lock();
        if counts.get(key).is_some_and(|count| count.loader == Some(loader)) {
            counts.insert(key, Count { value: Some((count, stamp)), ..Count::default() }, Some(life));
        }
        Ok(())
    }

    async fn restamp(&self, key: &str, old: Stamp, new: Stamp) -> Result<(), Error> {
        if let Some(Count { value: Some((_, stamp)), .. }) = self.0.lock().get(key)
            && *stamp == old
        {
            *stamp = new;
        }
        Ok(())
    }

    /// A writer in this process cannot be cut off.
    async fn announce(&self, writer: u64, shifts: &[Shift], _: Duration, life: Duration) -> Result<(), Error> {
        let mut counts = self.0.lock();
        for shift in shifts {
            let count = counts.get_or_default(&shift.key, Some(life));
            count.loader = None;
            count.writers.push((writer, expiry(Some(life))));
        }
        Ok(())
    }

    async fn settle(&self, writer: u64, shifts: &[Shift]) -> Result<(), Error> {
        let mut counts = self.0.lock();
        for shift in shifts {
            let Some(count) = counts.get(&shift.key) else { continue };
            let was_announced = count.writers.extract_if(.., |(id, _)| *id == writer).count() > 0;
            let value = count.value.filter(|(_, stamp)| was_announced && stamp.owner == shift.owner);
            count.value = value.and_then(|(value, stamp)| Some((value.checked_add_signed(shift.by?)?, stamp)));
            count.loader = None;
            if count.value.is_none() && count.writers.is_empty() {
                counts.remove(&shift.key);
            }
        }
        Ok(())
    }
}

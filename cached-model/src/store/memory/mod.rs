//! Counters, lists and slots for a cache that has no store.

mod expiring;
mod relation_counts;

use std::collections::VecDeque;
use std::time::Duration;

use async_trait::async_trait;
use foldhash::HashMap;
use parking_lot::Mutex;

use super::data::{Counters, Data, Lists, MAX_COUNT, RelationCounts, Slots};
use crate::error::Error;
use expiring::Expiring;
use relation_counts::MemoryCounts;

#[derive(Default)]
pub(crate) struct Memory {
    slots: Mutex<Expiring<Vec<u8>>>,
    counters: Mutex<HashMap<String, Expiring<u64>>>,
    lists: Mutex<Expiring<VecDeque<Vec<u8>>>>,
    relation_counts: MemoryCounts,
}

impl Data for Memory {
    fn lists(&self) -> Result<&dyn Lists, Error> {
        Ok(self)
    }

    fn relation_counts(&self) -> Option<&dyn RelationCounts> {
        Some(&self.relation_counts)
    }
}

#[async_trait]
impl Slots for Memory {
    async fn slot(&self, key: &str) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.slots.lock().get(key).cloned())
    }

    async fn swap(
        &self,
        key: &str,
        old: Option<&[u8]>,
        new: Option<&[u8]>,
        life: Option<Duration>,
    ) -> Result<bool, Error> {
        let mut slots = self.slots.lock();
        if slots.get(key).map(|held| held.as_slice()) != old {
            return Ok(false);
        }
        match new {
            Some(new) => slots.insert(key, new.to_vec(), life),
            None => drop(slots.remove(key)),
        }
        Ok(true)
    }
}

#[async_trait]
impl Counters for Memory {
    async fn add(
        &self,
        counter: &str,
        record: &str,
        amount: u64,
        life: Option<Duration>,
    ) -> Result<Option<u64>, Error> {
        let mut counters = self.counters.lock();
        let count = counters.entry(counter.to_owned()).or_default().get_or_default(record, life);
        Ok(count.checked_add(amount).filter(|sum| *sum <= MAX_COUNT).inspect(|sum| *count = *sum))
    }

    async fn counts(&self, counter: &str, records: &[String]) -> Result<Vec<u64>, Error> {
        let mut counters = self.counters.lock();
        let mut counts = counters.get_mut(counter);
        Ok(records
            .iter()
            .map(|record| counts.as_mut().and_then(|counts| counts.get(record).copied()).unwrap_or(0))
            .collect())
    }

    async fn reset(&self, counter: &str, record: &str) -> Result<(), Error> {
        self.counters.lock().get_mut(counter).and_then(|counts| counts.remove(record));
        Ok(())
    }

    async fn at_least(&self, counter: &str, least: u64) -> Result<Vec<(String, u64)>, Error> {
        let counters = self.counters.lock();
        let reached = counters.get(counter).into_iter().flat_map(Expiring::iter).filter(|(_, count)| **count >= least);
        let mut reached: Vec<_> = reached.map(|(record, count)| (record.clone(), *count)).collect();
        drop(counters);
        reached.sort_unstable_by(|a, b| (b.1, &b.0).cmp(&(a.1, &a.0)));
        Ok(reached)
    }
}

#[async_trait]
impl Lists for Memory {
    async fn push(&self, list: &str, item: &[u8], max: u32, life: Option<Duration>) -> Result<(), Error> {
        let mut lists = self.lists.lock();
        let mut items = lists.remove(list).unwrap_or_default();
        items.push_front(item.to_vec());
        items.truncate(max as usize);
        lists.insert(list, items, life);
        Ok(())
    }

    async fn range(&self, list: &str, first: u32, last: u32) -> Result<Vec<Vec<u8>>, Error> {
        let mut lists = self.lists.lock();
        let items = lists.get(list).into_iter().flat_map(|items| items.iter());
        Ok(items.skip(first as usize).take((last - first) as usize + 1).cloned().collect())
    }

    async fn length(&self, list: &str) -> Result<usize, Error> {
        Ok(self.lists.lock().get(list).map_or(0, |items| items.len()))
    }

    async fn remove(&self, list: &str, item: &[u8]) -> Result<usize, Error> {
        let mut lists = self.lists.lock();
        let Some(items) = lists.get(list) else { return Ok(0) };
        let before = items.len();
        items.retain(|held| held != item);
        Ok(before - items.len())
    }

    async fn delete(&self, list: &str) -> Result<(), Error> {
        self.lists.lock().remove(list);
        Ok(())
    }
}

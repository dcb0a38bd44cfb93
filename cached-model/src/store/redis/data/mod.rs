//! Counters, lists and slots as Redis commands.

mod relation_counts;
mod script;

use std::time::Duration;

use async_trait::async_trait;
use redis::cmd;

use super::Redis;
use crate::error::Error;
use crate::store::data::{Counters, Data, Lists, RelationCounts, Slots};
use script::Script;

static COUNTERS: Script = Script::new(include_str!("counters.lua"));
static PUSH: Script = Script::new(include_str!("push.lua"));
static SWAP: Script = Script::new(include_str!("swap.lua"));

impl Data for Redis {
    fn lists(&self) -> Result<&dyn Lists, Error> {
        Ok(self)
    }

    fn relation_counts(&self) -> Option<&dyn RelationCounts> {
        Some(self)
    }
}

/// Zero for ever.
fn millis(life: Option<Duration>) -> u64 {
    life.map_or(0, |life| life.as_millis().clamp(1, 1 << 50) as u64)
}

fn counter_keys(counter: &str) -> [String; 2] {
    [":counts", ":expiries"].map(|part| [counter, part].concat())
}

#[async_trait]
impl Slots for Redis {
    async fn slot(&self, key: &str) -> Result<Option<Vec<u8>>, Error> {
        self.command(key, cmd("GET").arg(key).take()).await
    }

    async fn swap(
        &self,
        key: &str,
        old: Option<&[u8]>,
        new: Option<&[u8]>,
        life: Option<Duration>,
    ) -> Result<bool, Error> {
        let arguments = (old.unwrap_or_default(), new.unwrap_or_default(), millis(life));
        Ok(self.script_once(&SWAP, &[key], arguments).await? == 1)
    }
}

#[async_trait]
impl Counters for Redis {
    async fn add(
        &self,
        counter: &str,
        record: &str,
        amount: u64,
        life: Option<Duration>,
    ) -> Result<Option<u64>, Error> {
        let [counts, expiries] = &counter_keys(counter);
        let count = self.script_once(&COUNTERS, &[counts, expiries], ("add", record, amount, millis(life))).await?;
        Ok(count.try_into().ok())
    }

    async fn counts(&self, counter: &str, records: &[String]) -> Result<Vec<u64>, Error> {
        let [counts, expiries] = &counter_keys(counter);
        let found: Vec<Option<f64>> = self.script(&COUNTERS, &[counts, expiries], ("counts", records)).await?;
        Ok(found.into_iter().map(|count| count.unwrap_or(0.0) as u64).collect())
    }

    async fn reset(&self, counter: &str, record: &str) -> Result<(), Error> {
        let [counts, expiries] = &counter_keys(counter);
        self.script_once(&COUNTERS, &[counts, expiries], ("reset", record)).await.map(drop)
    }

    async fn at_least(&self, counter: &str, least: u64) -> Result<Vec<(String, u64)>, Error> {
        let [counts, expiries] = &counter_keys(counter);
        // In steps, so that the server is never held for long.
        while self.script(&COUNTERS, &[counts, expiries], "sweep").await? {}
        let range = cmd("ZREVRANGEBYSCORE").arg(counts).arg("+inf").arg(least).arg("WITHSCORES").take();
        let reached: Vec<(String, f64)> = self.command(counts, range).await?;
        Ok(reached.into_iter().map(|(record, count)| (record, count as u64)).collect())
    }
}

#[async_trait]
impl Lists for Redis {
    async fn push(&self, list: &str, item: &[u8], max: u32, life: Option<Duration>) -> Result<(), Error> {
        self.script_once(&PUSH, &[list], (item, max - 1, millis(life))).await.map(drop)
    }

    async fn range(&self, list: &str, first: u32, last: u32) -> Result<Vec<Vec<u8>>, Error> {
        self.command(list, cmd("LRANGE").arg(list).arg(first).arg(last).take()).await
    }

    async fn length(&self, list: &str) -> Result<usize, Error> {
        self.command(list, cmd("LLEN").arg(list).take()).await
    }

    async fn remove(&self, list: &str, item: &[u8]) -> Result<usize, Error> {
        self.command(list, cmd("LREM").arg(list).arg(0).arg(item).take()).await
    }

    async fn delete(&self, list: &str) -> Result<(), Error> {
        self.command(list, cmd("DEL").arg(list).take()).await
    }
}

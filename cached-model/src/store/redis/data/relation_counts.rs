//! Relation counts as Redis hashes.

use std::time::Duration;

use async_trait::async_trait;

use super::millis;
use super::script::Script;
use crate::error::Error;
use crate::store::Mark;
use crate::store::data::{RelationCounts, Shift, Stamp};
use crate::store::redis::Redis;

static SCRIPT: Script = Script::new(include_str!("relation_counts.lua"));

fn encode(Stamp { owner, mark }: Stamp) -> Vec<u8> {
    [owner, mark.epoch, mark.position].map(u64::to_be_bytes).concat()
}

fn decode(bytes: &[u8]) -> Option<Stamp> {
    let [owner, epoch, position] = <[_; 3]>::try_from(bytes.as_chunks().0).ok()?.map(u64::from_be_bytes);
    Some(Stamp { owner, mark: Mark { epoch, position } })
}

fn keys(shifts: &[Shift]) -> Vec<&str> {
    shifts.iter().map(|shift| shift.key.as_str()).collect()
}

#[async_trait]
impl RelationCounts for Redis {
    async fn read(&self, key: &str) -> Result<Option<(u64, Stamp)>, Error> {
        let (count, stamp): (Option<u64>, Option<Vec<u8>>) = self.script(&SCRIPT, &[key], "read").await?;
        Ok(count.zip(stamp.as_deref().and_then(decode)))
    }

    async fn claim(&self, key: &str, loader: u64, life: Duration) -> Result<bool, Error> {
        self.script(&SCRIPT, &[key], ("claim", loader, millis(Some(life)))).await
    }

    async fn fill(&self, key: &str, loader: u64, count: u64, stamp: Stamp, life: Duration) -> Result<(), Error> {
        self.script(&SCRIPT, &[key], ("fill", loader, millis(Some(life)), count, encode(stamp))).await
    }

    async fn restamp(&self, key: &str, old: Stamp, new: Stamp) -> Result<(), Error> {
        self.script(&SCRIPT, &[key], ("restamp", encode(old), encode(new))).await
    }

    async fn announce(&self, writer: u64, shifts: &[Shift], patience: Duration, life: Duration) -> Result<(), Error> {
        self.script(&SCRIPT, &keys(shifts), ("announce", writer, millis(Some(life)), millis(Some(patience)))).await
    }

    async fn settle(&self, writer: u64, shifts: &[Shift]) -> Result<(), Error> {
        // No count has the empty owner.
        let encode = |shift: &Shift| shift.by.map(|by| (shift.owner.to_be_bytes().to_vec(), by)).unwrap_or_default();
        let moves: Vec<_> = shifts.iter().map(encode).collect();
        self.script(&SCRIPT, &keys(shifts), ("settle", writer, moves)).await
    }
}

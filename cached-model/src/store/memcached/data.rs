//! Counters and slots as Memcached items. They are on the ledger's server, so that adding another moves none.

use std::time::Duration;

use async_memcached::{Error::Protocol, MetaProtocol, MetaValue, Status};
use async_trait::async_trait;
use foldhash::HashMap;

use super::Memcached;
use super::server::{Lease, MAX_TTL};
use crate::error::Error;
use crate::store::data::{Counters, Data, Lists, MAX_COUNT, RelationCounts, Slots};

impl Data for Memcached {
    fn lists(&self) -> Result<&dyn Lists, Error> {
        Err(Error::Invalid("Memcached has no lists: use Redis for them".into()))
    }

    fn relation_counts(&self) -> Option<&dyn RelationCounts> {
        None
    }
}

impl Memcached {
    async fn data_client(&self) -> Result<Lease, Error> {
        self.shards[0].pools.get().await?.lease().await
    }

    /// Memcached reads over 30 days as a date. The extra second is because its clock may be about to tick.
    async fn expiry(&self, life: Option<Duration>) -> Result<u64, Error> {
        Ok(match life.map_or(0, |life| life.as_millis().div_ceil(1000).min(u32::MAX.into()) as u64 + 1) {
            seconds @ ..=MAX_TTL => seconds,
            seconds => (self.shards[0].pools.get().await?.time() / 1000 + seconds).min(i32::MAX as u64),
        })
    }
}

/// A key has at most 250 bytes and no spaces, so what follows the namespace and kind is hashed.
fn item(key: &str, record: &str) -> String {
    let hash = blake3::Hasher::new().update(key.as_bytes()).update(record.as_bytes()).finalize();
    [key.split('{').next().unwrap_or_default(), &hash.to_hex()[..32]].concat()
}

fn number(item: Option<MetaValue>) -> Result<u64, Error> {
    let text = item.and_then(|item| String::from_utf8(item.data?).ok());
    text.and_then(|text| text.trim().parse().ok()).ok_or_else(|| Error::Store("a counter holds no number".into()))
}

/// False if the item was not as the command required.
fn was_done<T>(result: Result<T, async_memcached::Error>) -> Result<bool, Error> {
    match result {
        Err(Protocol(Status::Exists | Status::NotFound | Status::NotStored)) => Ok(false),
        result => Ok(result.map(|_| true)?),
    }
}

#[async_trait]
impl Slots for Memcached {
    async fn slot(&self, key: &str) -> Result<Option<Vec<u8>>, Error> {
        let held = self.data_client().await?.meta_get(item(key, ""), false, None, Some(&["v"])).await?;
        Ok(held.and_then(|held| held.data))
    }

    async fn swap(
        &self,
        key: &str,
        old: Option<&[u8]>,
        new: Option<&[u8]>,
        life: Option<Duration>,
    ) -> Result<bool, Error> {
        let (key, life, mut client) =
            (item(key, ""), format!("T{}", self.expiry(life).await?), self.data_client().await?);
        let held = client.meta_get(&key, false, None, Some(&["v", "c"])).await?;
        if held.as_ref().and_then(|held| held.data.as_deref()) != old {
            return Ok(false);
        }
        let unchanged = held.and_then(|held| held.cas).map_or("ME".to_owned(), |cas| format!("C{cas}"));
        match new {
            Some(new) => was_done(client.meta_set(&key, new, false, None, Some(&[&unchanged, &life])).await),
            None => was_done(client.meta_delete(&key, false, None, Some(&[&unchanged])).await),
        }
    }
}

#[async_trait]
impl Counters for Memcached {
    async fn add(
        &self,
        counter: &str,
        record: &str,
        amount: u64,
        life: Option<Duration>,
    ) -> Result<Option<u64>, Error> {
        let (key, create) = (item(counter, record), format!("N{}", self.expiry(life).await?));
        let (flags, mut client) = (["v", &create, &format!("J{amount}")], self.data_client().await?);
        let count = number(client.meta_increment(&key, false, None, Some(amount), Some(&flags)).await?)?;
        if count > MAX_COUNT {
            was_done(client.meta_decrement(&key, false, None, Some(amount), None).await)?;
        }
        Ok((count <= MAX_COUNT).then_some(count))
    }

    async fn counts(&self, counter: &str, records: &[String]) -> Result<Vec<u64>, Error> {
        let keys: Vec<_> = records.iter().map(|record| item(counter, record)).collect();
        let found = self.data_client().await?.meta_get_multi(&keys, Some(&["v"])).await?;
        let found = found.into_iter().map(|item| Ok((item.key.clone().unwrap_or_default(), number(Some(item))?)));
        let found = found.collect::<Result<HashMap<_, _>, Error>>()?;
        Ok(keys.iter().map(|key| found.get(key.as_bytes()).copied().unwrap_or(0)).collect())
    }

    async fn reset(&self, counter: &str, record: &str) -> Result<(), Error> {
        was_done(self.data_client().await?.meta_delete(item(counter, record), false, None, None).await).map(drop)
    }

    async fn at_least(&self, _: &str, _: u64) -> Result<Vec<(String, u64)>, Error> {
        Err(Error::Invalid("Memcached cannot find records by their count: use Redis, or `get_many`".into()))
    }
}

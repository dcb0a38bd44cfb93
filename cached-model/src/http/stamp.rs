//! A `Last-Modified` that no other version of the same page has.
//!
//! A version is dated when it is made, and shows its date only after it has stayed current beyond that
//! second. Whatever replaces it is therefore dated later, however quickly changes follow each other.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use headers::{Header, LastModified};
use http::HeaderValue;
use serde::{Deserialize, Serialize};

use crate::cache::Cache;
use crate::clock::{Nanos, now};

/// The most by which two processes misread the store's clock. Memcached's is the coarsest.
const DISAGREEMENT_SECONDS: u64 = 7;

#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "u64", into = "u64")]
pub(super) struct Stamp {
    seconds: u64,
    header: HeaderValue,
    has_settled: Arc<AtomicBool>,
}

impl Stamp {
    pub fn now(cache: &Cache) -> Self {
        Self::from(shared_seconds(cache, now()))
    }

    /// The date, if it may be shown. The version must have been current at `confirmed`.
    pub fn settled(&self, cache: &Cache, confirmed: Nanos) -> Option<&HeaderValue> {
        if !self.has_settled.load(Relaxed) {
            let margin = cache.ledger().remote().map_or(0, |_| DISAGREEMENT_SECONDS);
            // A date must also not be later than the `Date` that the server adds by its own clock.
            if shared_seconds(cache, confirmed) <= self.seconds + margin || wall_clock().as_secs() < self.seconds {
                return None;
            }
            self.has_settled.store(true, Relaxed);
        }
        Some(&self.header)
    }
}

/// Seconds since 1970 by the store's clock. With no store, by one that is never set back.
fn shared_seconds(cache: &Cache, moment: Nanos) -> u64 {
    static ORIGIN: LazyLock<Duration> = LazyLock::new(|| wall_clock().saturating_sub(Duration::from_nanos(now())));
    match cache.ledger().remote() {
        Some(remote) => remote.to_store_time(moment) / 1000,
        None => (*ORIGIN + Duration::from_nanos(moment)).as_secs(),
    }
}

fn wall_clock() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

impl From<u64> for Stamp {
    fn from(seconds: u64) -> Self {
        let mut values = Vec::new();
        LastModified::from(UNIX_EPOCH + Duration::from_secs(seconds)).encode(&mut values);
        Self { seconds, header: values.swap_remove(0), has_settled: Arc::default() }
    }
}

impl From<Stamp> for u64 {
    fn from(stamp: Stamp) -> Self {
        stamp.seconds
    }
}

/// A value that is computed again is the same value, as `verify_hits` needs it to be.
impl PartialEq for Stamp {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

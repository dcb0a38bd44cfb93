//! What a process holds: decoded values, and the computations that are under way.

mod flight;
mod near;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

pub(crate) use flight::{Flight, Flights, Lead};
pub(crate) use near::Near;

use crate::clock::Nanos;
use crate::ledger::Witness;
use crate::stats::Tally;
use crate::value::AnyValue;

/// What the allocator and the near tier's tables add to each item, in bytes.
const OVERHEAD: usize = 384;

/// Tells one call from every other in the process.
#[derive(Clone, Copy)]
pub(crate) struct NearKey<'a> {
    pub hash: u64,
    pub cache: u64,
    /// The type or module that the method belongs to.
    pub owner: &'static str,
    pub bytes: &'a [u8],
}

pub(crate) struct Item {
    hash: u64,
    cache: u64,
    owner: &'static str,
    key: Box<[u8]>,
    weight: u64,
    pub value: Box<AnyValue>,
    pub witness: Witness,
    pub expires: Nanos,
    /// The last moment at which it was known to be current. Kept up only for methods with `stale`.
    pub good_at: AtomicU64,
    pub tally: Arc<Tally>,
}

/// A value and what is known of it.
pub(crate) struct Computed {
    pub value: Box<AnyValue>,
    pub encoded_bytes: usize,
    pub witness: Witness,
    pub started: Nanos,
    pub expires: Nanos,
}

impl Item {
    pub fn new(key: NearKey, computed: Computed, tally: Arc<Tally>) -> Arc<Self> {
        let Computed { value, encoded_bytes, witness, started, expires } = computed;
        // Pointers, padding and spare capacity make a decoded value about twice its encoding.
        let weight = size_of::<Self>() + OVERHEAD + key.bytes.len() + size_of_val(&*witness.tags) + 2 * encoded_bytes;
        let NearKey { hash, cache, owner, bytes } = key;
        let (key, weight, good_at) = (bytes.into(), weight as u64, started.into());
        Arc::new(Self { hash, cache, owner, key, weight, value, witness, expires, good_at, tally })
    }

    #[inline]
    pub fn is(&self, key: NearKey) -> bool {
        let same_owner = || std::ptr::eq(self.owner, key.owner) || self.owner == key.owner;
        self.hash == key.hash && self.cache == key.cache && *self.key == *key.bytes && same_owner()
    }
}

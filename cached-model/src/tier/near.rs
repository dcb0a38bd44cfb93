//! The near tier: decoded values, bounded by their size.

use std::cell::RefCell;
use std::sync::Arc;

use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::{Item, NearKey};

/// Each thread keeps its latest small items, which it can read without writing to shared memory.
const FRONT_SLOTS: usize = 2048;
const FRONT_MAX_WEIGHT: u64 = 2048;
const TYPICAL_WEIGHT: u64 = 1024;

thread_local!(static FRONT: RefCell<Vec<Option<Arc<Item>>>> = const { RefCell::new(Vec::new()) });

#[derive(Clone)]
struct ByWeight;

impl Weighter<u64, Arc<Item>> for ByWeight {
    fn weight(&self, _: &u64, item: &Arc<Item>) -> u64 {
        item.weight
    }
}

/// Keyed by hash alone: two keys that collide take turns.
pub(crate) struct Near(Option<Cache<u64, Arc<Item>, ByWeight>>);

impl Near {
    pub fn new(bytes: u64) -> Self {
        Self((bytes > 0).then(|| {
            // An item has to fit in one shard.
            let shards = (bytes >> 25).clamp(1, 64) as usize;
            let mut options = quick_cache::OptionsBuilder::new();
            options
                .shards(shards)
                .weight_capacity(bytes)
                .estimated_items_capacity((bytes / TYPICAL_WEIGHT).clamp(64, 1 << 20) as usize);
            let options = options.build().expect("every option is set and in range");
            Cache::with_options(options, ByWeight, Default::default(), Default::default())
        }))
    }

    /// Offers `read` this thread's copy of the item. That copy may have been replaced or evicted since.
    #[inline]
    pub fn read_front<T>(key: NearKey, read: impl FnOnce(&Item) -> Option<T>) -> Option<T> {
        let from_front = |front: &RefCell<Vec<Option<Arc<Item>>>>| {
            let front = front.try_borrow().ok()?;
            read(front.get(key.hash as usize % FRONT_SLOTS)?.as_deref().filter(|item| item.is(key))?)
        };
        FRONT.try_with(from_front).ok()?
    }

    pub fn keep_in_front(item: Arc<Item>) {
        if item.weight <= FRONT_MAX_WEIGHT {
            // Dropped after the borrow ends, because a value's `Drop` is the user's code.
            let _replaced = FRONT.try_with(|front| {
                let mut front = front.try_borrow_mut().ok()?;
                front.resize(FRONT_SLOTS, None);
                front[item.hash as usize % FRONT_SLOTS].replace(item)
            });
        }
    }

    pub fn get(&self, key: NearKey) -> Option<Arc<Item>> {
        self.0.as_ref()?.get(&key.hash).filter(|item| item.is(key))
    }

    pub fn insert(&self, item: &Arc<Item>) {
        if let Some(items) = &self.0 {
            items.insert(item.hash, Arc::clone(item));
        }
    }

    /// The number of items, and their bytes.
    pub fn size(&self) -> (usize, u64) {
        self.0.as_ref().map_or((0, 0), |items| (items.len(), items.weight()))
    }
}

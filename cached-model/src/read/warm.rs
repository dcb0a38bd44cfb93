//! The hit that needs no waiting.

use std::sync::atomic::Ordering::Relaxed;

use super::call::Call;
use super::recorder::Recorder;
use super::source::Mode;
use crate::clock::{Nanos, now};
use crate::stats::Count;
use crate::tier::{Item, Near, NearKey};

/// How far an item's `good_at` may lag, which spares most hits a write to it.
const GOOD_AT_STEP: Nanos = 1_000_000;

impl Call<'_> {
    /// Whether this call may take a cached value.
    #[inline]
    pub(super) fn may_hit(&self) -> bool {
        self.source.mode != Mode::Bypass && self.key.unwritten().is_none()
    }

    /// Whether the writes that this call must see are in the ledger, as far as triggers go.
    #[inline]
    fn is_checked(&self, started: Nanos) -> bool {
        started < self.source.checked_until || self.method.manual
    }

    /// Returns the moment to judge entries at, or `None` if none may be taken.
    ///
    /// It is later than `started`, as another process may have carried the outbox in between.
    pub(super) async fn check_outbox(&self, started: Nanos) -> Option<Nanos> {
        if self.is_checked(started) || !self.may_hit() || self.cache().is_off() {
            return Some(started);
        }
        self.source.origin.check_outbox(started).await.then(now)
    }

    #[inline]
    pub(super) fn warm<T: Clone + 'static>(&self, started: Nanos) -> Option<T> {
        if !self.may_hit() || !self.is_checked(started) {
            return None;
        }
        let key = self.near_key();
        let take = |item: &Item| {
            let value = item.value.downcast_ref::<T>()?;
            self.serve(item, Count::NearHit, started);
            Some(value.clone())
        };
        let from_front = Near::read_front(key, |item| self.is_warm(item, started).then(|| take(item))?);
        from_front.or_else(|| {
            let item = self.warm_in_tier(key, started)?;
            let value = take(&item);
            Near::keep_in_front(item);
            value
        })
    }

    #[inline]
    fn is_warm(&self, item: &Item, started: Nanos) -> bool {
        started < item.expires && self.cache().ledger().trusts(&item.witness, started)
    }

    fn warm_in_tier(&self, key: NearKey, started: Nanos) -> Option<std::sync::Arc<Item>> {
        let item = self.cache().near().get(key)?;
        let rechecked = || self.cache().ledger().vouches_for(&item.witness) && self.is_warm(&item, started);
        (self.is_warm(&item, started) || rechecked()).then_some(item)
    }

    /// Counts a hit, and makes the computations that called this one depend on it.
    #[inline]
    pub(super) fn serve(&self, item: &Item, count: Count, started: Nanos) {
        item.tally.add(count, 1);
        if !self.stale().is_zero() && item.good_at.load(Relaxed) + GOOD_AT_STEP < started {
            item.good_at.fetch_max(started, Relaxed);
        }
        if Recorder::is_any_around(self.source.origin.captured_recorder()) {
            self.pass_to_callers(item);
        }
    }

    pub(super) fn pass_to_callers(&self, item: &Item) {
        for caller in self.callers() {
            caller.read(self.cache(), item.witness.tags.iter().copied());
            caller.expire_by(item.expires);
            if caller.is_explaining() {
                let words = format!("what `{}` read", item.tally.name);
                item.witness.tags.iter().for_each(|tag| caller.describe(*tag, &words));
            }
        }
    }
}

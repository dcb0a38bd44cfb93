//! Recomputes a sample of hits, to expose writers that the cache does not see.

use std::sync::Arc;

use futures_util::FutureExt;

use super::call::Call;
use crate::cache::Cache;
use crate::clock::now;
use crate::stats::Count;
use crate::tier::Item;
use crate::value::{AnyValue, Codec};

#[inline]
pub(super) fn is_sampled(call: &Call) -> bool {
    let share = call.cache().settings().verify_hits;
    share > 0.0 && !call.method.manual && fastrand::f64() < share
}

pub(super) fn compare(cache: &Cache, item: Arc<Item>, fresh: Option<Box<AnyValue>>, codec: &Codec) {
    // A value that differs from itself, as NaN does, proves nothing.
    if fresh.is_none_or(|fresh| codec.same(&*fresh, &*item.value) || !codec.same(&*fresh, &*fresh)) {
        return;
    }
    let (ledger, ended) = (Arc::clone(cache.ledger()), now());
    let report = async move {
        // A write that the cache did see may have come between the hit and the body.
        if ledger.catch_up(ended).await && ended < item.expires && ledger.vouches_for(&item.witness) {
            item.tally.add(Count::Mismatch, 1);
            tracing::error!(
                method = item.tally.name,
                "a hit differs from its body: is there a writer that bypasses the handle?"
            );
        }
    };
    if cache.ledger().remote().is_some() {
        tokio::spawn(report);
    } else {
        report.now_or_never();
    }
}

//! Recomputes a sample of hits, to expose writers that the cache does not see.

use std::sync::Arc;

use futures_util::FutureExt;

use super::call::Call;
use crate::clock::{Nanos, now, sleep_until};
use crate::stats::Count;
use crate::tier::Item;
use crate::value::{AnyValue, Codec};

/// Long enough for an idle handle to have carried its outbox.
const OUTBOX_WAIT: Nanos = 3_000_000_000;

#[inline]
pub(super) fn is_sampled(call: &Call) -> bool {
    let share = call.cache().settings().verify_hits;
    share > 0.0 && !call.method.manual && fastrand::f64() < share
}

pub(super) fn compare(call: &Call, item: Arc<Item>, fresh: Option<Box<AnyValue>>, codec: &Codec) {
    // A value that differs from itself, as NaN does, proves nothing.
    if fresh.is_none_or(|fresh| codec.same(&*fresh, &*item.value) || !codec.same(&*fresh, &*fresh)) {
        return;
    }
    let (cache, has_outbox) = (call.cache(), call.source.checked_until != Nanos::MAX);
    let (ledger, ended) = (Arc::clone(cache.ledger()), now() + if has_outbox { OUTBOX_WAIT } else { 0 });
    let report = async move {
        if has_outbox {
            sleep_until(ended).await;
        }
        // A write that the cache did see may have come between the hit and the body.
        if ledger.catch_up(ended).await && ended < item.expires && ledger.vouches_for(&item.witness) {
            item.tally.add(Count::Mismatch, 1);
            tracing::error!(
                method = item.tally.name,
                "a hit differs from its body: is there a writer that bypasses the handle?"
            );
        }
    };
    if has_outbox || cache.ledger().remote().is_some() {
        tokio::spawn(report);
    } else {
        report.now_or_never();
    }
}

//! Copies the counts to the `metrics` recorder from a thread, so that a hit does nothing more for them.

use std::sync::{Arc, Once};
use std::time::Duration;

use parking_lot::Mutex;

use super::{Count, Tally};

const INTERVAL: Duration = Duration::from_secs(1);
const CALLS: &str = "cached_model_calls_total";

/// Each count's counter, its `outcome` label, and how many of its units make one of the counter's.
const COUNTERS: [(Count, &str, Option<&str>, u64); 9] = [
    (Count::NearHit, CALLS, Some("near_hit"), 1),
    (Count::StoreHit, CALLS, Some("store_hit"), 1),
    (Count::StaleHit, CALLS, Some("stale_hit"), 1),
    (Count::Miss, CALLS, Some("miss"), 1),
    (Count::Uncacheable, CALLS, Some("uncacheable"), 1),
    (Count::StoreError, CALLS, Some("store_error"), 1),
    (Count::Error, "cached_model_errors_total", None, 1),
    (Count::Mismatch, "cached_model_mismatches_total", None, 1),
    (Count::ComputeNanos, "cached_model_compute_microseconds_total", None, 1000),
];

static NEW_TALLIES: Mutex<Vec<Arc<Tally>>> = Mutex::new(Vec::new());

pub(super) fn follow(tally: &Arc<Tally>) {
    static THREAD: Once = Once::new();
    NEW_TALLIES.lock().push(Arc::clone(tally));
    THREAD.call_once(|| {
        if let Err(error) = std::thread::Builder::new().name("cached-model-metrics".into()).spawn(run) {
            tracing::warn!(%error, "no metrics are exported, because their thread did not start");
        }
    });
}

fn run() {
    let mut followed = Vec::new();
    loop {
        std::thread::sleep(INTERVAL);
        followed.extend(NEW_TALLIES.lock().drain(..).map(|tally| (tally, [0; COUNTERS.len()])));
        followed.retain_mut(|(tally, exported)| {
            // Asked first, so that the last counts of a dropped cache still go out.
            let is_in_use = Arc::strong_count(tally) > 1;
            export(tally, exported);
            is_in_use
        });
    }
}

fn export(tally: &Tally, exported: &mut [u64]) {
    for ((count, name, outcome, unit), exported) in COUNTERS.into_iter().zip(exported) {
        let total = tally.total(count) / unit;
        if total > *exported {
            let mut labels = vec![metrics::Label::new("method", tally.name.clone())];
            labels.extend(outcome.map(|outcome| metrics::Label::new("outcome", outcome)));
            metrics::counter!(name, labels).increment(total - *exported);
            *exported = total;
        }
    }
}

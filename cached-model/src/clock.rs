//! The process's monotonic clock, as a number that fits an atomic.

use std::future::Future;
use std::pin::pin;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use futures_timer::Delay;
use futures_util::future::{Either, select};

/// Nanoseconds since the clock was first read.
pub(crate) type Nanos = u64;

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

#[inline]
pub(crate) fn now() -> Nanos {
    let elapsed = START.elapsed();
    elapsed.as_secs() * 1_000_000_000 + u64::from(elapsed.subsec_nanos())
}

pub(crate) fn nanos(duration: Duration) -> Nanos {
    u64::try_from(duration.as_nanos()).unwrap_or(Nanos::MAX)
}

/// Tokio's timer rounds up to a millisecond and needs a runtime; this one does neither.
pub(crate) async fn sleep_until(moment: Nanos) {
    if let Some(left) = moment.checked_sub(now()) {
        Delay::new(Duration::from_nanos(left)).await;
    }
}

pub(crate) async fn within<T>(limit: Duration, future: impl Future<Output = T>) -> Option<T> {
    // Lazy, so that a future that is ready sets no timer.
    let timer = pin!(async { Delay::new(limit).await });
    match select(pin!(future), timer).await {
        Either::Left((output, _)) => Some(output),
        Either::Right(_) => None,
    }
}

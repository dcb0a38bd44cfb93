//! Polling with a deadline.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// Generous, because many tests may be starting servers on few cores.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// Polls until `probe` gives a value, or gives up with `None`.
pub(crate) fn poll<T>(mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    while started.elapsed() < PATIENCE {
        if let Some(value) = probe() {
            return Some(value);
        }
        // Notice a quick server at once, without crowding a slow one.
        sleep((started.elapsed() / 8).clamp(Duration::from_millis(2), Duration::from_millis(50)));
    }
    None
}

/// Polls until `condition` holds, and panics naming `what` if it never does.
pub(crate) fn until(what: &str, mut condition: impl FnMut() -> bool) {
    let held = poll(|| condition().then_some(()));
    assert!(held.is_some(), "timed out waiting for {what}");
}

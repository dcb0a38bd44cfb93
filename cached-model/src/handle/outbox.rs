//! Decides when the outbox is carried: before a cached call needs it to be, and now and then.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::carry::{Carrier, Errand};
use super::finish::finish;
use super::shared::Shared;
use crate::clock::{Nanos, nanos, now, sleep_until, within};
use crate::error::Error;

const IDLE_PERIOD: Duration = Duration::from_secs(1);
/// How often the schema is read again while carrying fails. The triggers may have been changed or removed.
const RETRY_PERIOD: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Outbox {
    carrier: Arc<Mutex<Carrier>>,
    /// Every write that committed before this moment is in the ledger.
    carried: AtomicU64,
    /// When the last carry that failed ended.
    failed: AtomicU64,
    /// When the carry that is running began, or zero.
    running: AtomicU64,
    has_idler: Arc<AtomicBool>,
}

/// Lowers a flag when its task ends, as it does with its runtime.
struct Lowers<F: FnMut()>(F);

impl<F: FnMut()> Drop for Lowers<F> {
    fn drop(&mut self) {
        self.0();
    }
}

impl Shared {
    /// A call that starts before this needs no word from the outbox. Past half the lag, calls ask for the next carry.
    #[inline]
    pub fn checked_until(&self) -> Nanos {
        if !self.schemas.has_triggers() {
            return Nanos::MAX;
        }
        match self.outbox.carried.load(Acquire) {
            0 => 0,
            carried => carried.saturating_add(self.lag / 2),
        }
    }

    /// Whether a call that started at `started` may take a cached value.
    pub async fn check_outbox(self: &Arc<Self>, started: Nanos) -> bool {
        let carried = self.outbox.carried.load(Acquire);
        if carried == 0 || started >= carried.saturating_add(self.lag) {
            return self.carry_in_time(started.saturating_sub(self.lag)).await;
        }
        if started >= self.checked_until()
            && let (Ok(runtime), Ok(turn)) = (Handle::try_current(), Arc::clone(&self.outbox.carrier).try_lock_owned())
        {
            runtime.spawn(Arc::clone(self).carry(turn, Errand::Read));
        }
        true
    }

    /// Brings every write that committed before `moment` into the ledger, within the deadline.
    async fn carry_in_time(self: &Arc<Self>, moment: Nanos) -> bool {
        let (asked, deadline) = (now(), self.cache.settings().deadline);
        let is_stuck = (1..asked.saturating_sub(nanos(deadline))).contains(&self.outbox.running.load(Relaxed));
        if !self.schemas.has_triggers() || self.outbox.carried.load(Acquire) > moment {
            return true;
        } else if is_stuck || !self.cache.is_trustworthy() {
            return false;
        }
        let carry = async {
            let turn = Arc::clone(&self.outbox.carrier).lock_owned().await;
            // Those who queued behind one query share the next.
            let is_answered = self.outbox.carried.load(Acquire) > moment;
            is_answered
                || (self.outbox.failed.load(Relaxed) < asked
                    && finish(Arc::clone(self).carry(turn, Errand::Read)).await.unwrap_or(false))
        };
        within(deadline, carry).await.unwrap_or(false)
    }

    pub async fn carry_now(self: &Arc<Self>) -> Result<(), Error> {
        let turn = Arc::clone(&self.outbox.carrier).lock_owned().await;
        finish(Arc::clone(self).carry(turn, Errand::Read)).await.map(drop)
    }

    async fn carry(self: Arc<Self>, mut carrier: OwnedMutexGuard<Carrier>, errand: Errand) -> Result<bool, Error> {
        let (began, outbox) = (now(), &self.outbox);
        outbox.running.store(began, Relaxed);
        let _running = Lowers(|| outbox.running.store(0, Relaxed));
        self.keep_carrying();
        let carried = carrier.carry(&self, errand).await;
        match &carried {
            Ok(is_complete) => {
                outbox.carried.fetch_max(if *is_complete { began } else { 0 }, Release);
                carrier.retried = None;
            }
            Err(error) => {
                outbox.failed.store(now(), Relaxed);
                if carrier.retried.is_none() && !matches!(error, Error::Store(_)) {
                    tracing::warn!(%error, "the outbox cannot be carried: cached methods run their bodies until it can");
                }
                if !matches!(error, Error::Store(_))
                    && carrier.retried.is_none_or(|at| now() > at + nanos(RETRY_PERIOD))
                {
                    carrier.retried = Some(now());
                    self.schemas.outdate();
                }
            }
        }
        carried
    }

    /// Keeps the table small, and its debts paid, while no cached method is called.
    fn keep_carrying(self: &Arc<Self>) {
        let Ok(runtime) = Handle::try_current() else { return };
        if self.outbox.has_idler.swap(true, Relaxed) {
            return;
        }
        let (weak, has_idler) = (Arc::downgrade(self), Arc::clone(&self.outbox.has_idler));
        let idler = Lowers(move || has_idler.store(false, Relaxed));
        runtime.spawn(async move {
            let _idler = idler;
            loop {
                sleep_until(now() + nanos(IDLE_PERIOD)).await;
                let Some(shared) = weak.upgrade().filter(|shared| shared.schemas.has_triggers()) else { return };
                if shared.outbox.carried.load(Relaxed) + nanos(IDLE_PERIOD) / 2 < now()
                    && !shared.is_in_raw_transaction()
                    && let Ok(turn) = Arc::clone(&shared.outbox.carrier).try_lock_owned()
                {
                    drop(shared.carry(turn, Errand::Idle).await);
                }
            }
        });
    }
}

//! Gets a writer's changes into a store, or into the debt that the heartbeat pays.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{Either, select};
use tokio::runtime::{Handle, RuntimeFlavor};

use super::outage::Debt;
use super::remote::Remote;
use crate::clock::{Nanos, nanos, now, sleep_until};
use crate::error::Error;
use crate::store::{Change, MAX_WINDOW};
use crate::tag::Tag;

/// How often a writer looks whether the heartbeat has paid its debt.
const DEBT_POLL: Duration = Duration::from_millis(2);

/// The bump of a write that has ended, and the close of its intent if it has one.
pub(super) struct Closing {
    pub remote: Arc<Remote>,
    pub id: Option<u64>,
    pub tags: Vec<Tag>,
    /// How many of `tags` the intent was opened with.
    pub opened: usize,
}

/// A [`Closing`] that nobody waits for, until it is done.
struct Detached(Option<Closing>);

impl Closing {
    /// Answers as [`Remote::record`].
    pub async fn record(&self) -> Result<Nanos, Error> {
        let close = self.id.map(|id| (id, &self.tags[..self.opened]));
        let change = Change { close: close.as_slice(), bump: &self.tags, ..Change::default() };
        match self.remote.record(&change).await {
            // A server that has been replaced still accepts changes. The heartbeat checks the route before it pays.
            Ok(wait_until) if self.remote.is_route_certain() => Ok(wait_until),
            _ => self.owe().await,
        }
    }

    async fn owe(&self) -> Result<Nanos, Error> {
        let intents = Vec::from_iter(self.id.map(|id| (id, self.tags[..self.opened].to_vec())));
        let mut debt = Debt { intents, ..Debt::default() };
        debt.tags.extend(self.tags.iter().copied());
        self.remote.owe(debt).await
    }

    /// It must reach the ledger before this process's next read, or that read's value is not kept. And a runtime with
    /// one thread may sit idle once the write has returned.
    pub fn can_detach(&self) -> bool {
        self.remote.store.keeps_order()
            && Handle::try_current().is_ok_and(|runtime| runtime.runtime_flavor() == RuntimeFlavor::MultiThread)
    }

    /// Sends it now, and leaves the answer to a task.
    pub fn detach(self) {
        let mut detached = Detached(Some(self));
        let mut work = Box::pin(async move {
            if let Some(closing) = &detached.0 {
                drop(closing.record().await);
            }
            detached.0.take();
            drop(detached);
        });
        if work.as_mut().now_or_never().is_none() {
            tokio::spawn(work);
        }
    }
}

impl Drop for Detached {
    /// The runtime has ended, and the process may be about to. An intent left open would cost hits until it expired.
    fn drop(&mut self) {
        if let Some(closing) = &self.0 {
            drop(pollster::block_on(closing.owe()));
        }
    }
}

impl Remote {
    pub(super) fn is_route_certain(&self) -> bool {
        self.state.lock().outage.is_route_certain(now())
    }

    /// Returns the end of the windows that did not see the change.
    pub(super) async fn record(&self, change: &Change<'_>) -> Result<Nanos, Error> {
        // A writer that queued for another's locks must not wait for a whole deadline of its own as well.
        let failed = pin!(async {
            loop {
                let failed = self.failed.notified();
                match self.failure() {
                    Some(error) => return error,
                    None => failed.await,
                }
            }
        });
        let reply = match select(failed, pin!(self.exchange(Some(change), &[], self.settings.deadline))).await {
            Either::Left((error, _)) => Err(error),
            Either::Right((reply, _)) => reply,
        };
        let wait = reply?.outcome.map_or(MAX_WINDOW, |outcome| outcome.wait);
        // The margin is for two machines whose clocks tick at slightly different rates.
        Ok(if wait.is_zero() { 0 } else { now() + nanos(wait + wait / 100) })
    }

    /// Waits until the debt is paid, and answers as [`Self::record`], or until readers have noticed the outage.
    async fn owe(&self, debt: Debt) -> Result<Nanos, Error> {
        let ticket = self.state.lock().outage.owe(debt);
        self.hurry.notify_one();
        loop {
            let now = now();
            {
                let outage = &self.state.lock().outage;
                if outage.is_settled(ticket) {
                    return Ok(now + nanos(MAX_WINDOW));
                }
                if let Some((_, error)) = outage.failure.as_ref().filter(|_| outage.is_plain_to_all(now)) {
                    return Err(error.clone());
                }
            }
            sleep_until(now + nanos(DEBT_POLL)).await;
        }
    }
}

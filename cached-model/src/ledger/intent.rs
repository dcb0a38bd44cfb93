//! The writer's side: intents, bumps and the commit wait.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{Either, select};

use super::outage::Debt;
use super::remote::Remote;
use super::{Home, Ledger};
use crate::clock::{Nanos, nanos, now, sleep_until};
use crate::error::Error;
use crate::random::random;
use crate::store::{Change, MAX_WINDOW};
use crate::tag::Tag;

/// How often a writer looks whether the heartbeat has paid its debt.
const DEBT_POLL: Duration = Duration::from_millis(2);
/// No value is computed this soon after a ledger was lost, as it may have had intents whose writes have yet to commit.
pub(super) const NEW_EPOCH_PAUSE: Nanos = 10_000_000;
/// A write that commits this soon after it sent its intent cannot be missed, whatever becomes of the ledger.
const QUICK_COMMIT: Nanos = NEW_EPOCH_PAUSE * 9 / 10;

/// A write that may be committing. No entry with one of its tags is served until it closes or expires.
#[must_use]
pub(crate) struct Intent {
    ledger: Arc<Ledger>,
    /// `None` if the ledger was never asked to open it.
    id: Option<u64>,
    tags: Vec<Tag>,
    /// How many of `tags` it was opened with.
    opened: usize,
    /// The end of the windows that were open before it.
    wait_until: Nanos,
    /// Until then, being open is enough for its write to be seen. Zero unless the ledger has it.
    suffices_until: Nanos,
}

impl Ledger {
    /// Fails only if the store is down and the user would rather not write.
    pub async fn open(self: &Arc<Self>, tags: Vec<Tag>) -> Result<Intent, Error> {
        let mut intent = Intent::unopened(self, tags);
        if intent.tags.is_empty() {
            return Ok(intent);
        }
        let (id, sent) = (random(), now());
        intent.opened = intent.tags.len();
        let opened = match &self.home {
            Home::Process(intents) => {
                let expires = now().saturating_add(nanos(self.settings.intent_ttl));
                intent.id = Some(id);
                self.replica.change(|mirror| intents.lock().open(mirror, id, &intent.tags, expires));
                Ok(0)
            }
            Home::Store(remote) => {
                intent.id = remote.failure().is_none().then_some(id);
                remote.record(&Change { open: Some((id, &intent.tags)), ..Change::default() }).await
            }
        };
        match opened {
            Err(error) if self.settings.refuse_unrecorded_writes => Err(error),
            opened => {
                (intent.wait_until, intent.suffices_until) = opened.map_or((0, 0), |wait| (wait, sent + QUICK_COMMIT));
                Ok(intent)
            }
        }
    }

    /// Fails only if the store is down and the user would rather hear of it. The bump is replayed either way.
    pub async fn bump(self: &Arc<Self>, tags: Vec<Tag>) -> Result<(), Error> {
        self.bump_surely(tags)
            .await
            .or_else(|error| if self.settings.refuse_unrecorded_writes { Err(error) } else { Ok(()) })
    }

    /// Succeeds only once the bump is recorded, and no process can serve what it invalidated.
    pub async fn bump_surely(self: &Arc<Self>, tags: Vec<Tag>) -> Result<(), Error> {
        Intent::unopened(self, tags).finish().await
    }

    /// Invalidates every entry.
    pub async fn start_epoch(&self) -> Result<(), Error> {
        match &self.home {
            Home::Process(_) => self.replica.change(|mirror| mirror.forget_all()),
            Home::Store(remote) => {
                sleep_until(remote.record(&Change { new_epoch: true, ..Change::default() }).await?).await;
                sleep_until(now() + nanos(MAX_WINDOW)).await;
            }
        }
        Ok(())
    }

    /// A store's heartbeat does this for it.
    pub fn expire_intents(&self, now: Nanos) {
        if let Home::Process(intents) = &self.home
            && intents.lock().any_expired(now)
        {
            self.replica.change(|mirror| intents.lock().close(mirror, None, &[]));
        }
    }
}

impl Intent {
    fn unopened(ledger: &Arc<Ledger>, tags: Vec<Tag>) -> Self {
        Self { ledger: Arc::clone(ledger), id: None, tags, opened: 0, wait_until: 0, suffices_until: 0 }
    }

    pub fn widen(&mut self, tags: impl IntoIterator<Item = Tag>) {
        self.tags.extend(tags);
    }

    /// Returns when no process can serve what the write invalidated.
    pub async fn close(self) {
        drop(self.finish().await);
    }

    async fn finish(self) -> Result<(), Error> {
        let Self { ledger, id, tags, opened, wait_until, suffices_until } = self;
        if tags.is_empty() {
            return Ok(());
        }
        let remote = match &ledger.home {
            Home::Store(remote) => remote,
            Home::Process(intents) => {
                ledger.replica.change(|mirror| intents.lock().close(mirror, id, &tags));
                return Ok(());
            }
        };
        // In order, so that this process's next read finds the intent closed, and can keep its value.
        let is_seen = opened == tags.len() && now() < suffices_until && remote.store.keeps_order();
        let closing = Closing { remote: Arc::clone(remote), id, tags, opened };
        let recorded = if is_seen && remote.is_route_certain() {
            closing.detach();
            Ok(0)
        } else {
            closing.record().await
        };
        let hold = remote.state.lock().outage.hold_writes_until;
        sleep_until(wait_until.max(hold).max(*recorded.as_ref().unwrap_or(&0))).await;
        recorded.map(drop)
    }
}

/// The bump of a write that has ended, and the close of its intent if it has one.
struct Closing {
    remote: Arc<Remote>,
    id: Option<u64>,
    tags: Vec<Tag>,
    opened: usize,
}

/// A [`Closing`] that nobody waits for, until it is done.
struct Detached(Option<Closing>);

impl Closing {
    /// Answers as [`Remote::record`].
    async fn record(&self) -> Result<Nanos, Error> {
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

    /// Sends it now, and leaves the answer to a task.
    fn detach(self) {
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
        self.0.as_ref().map(|closing| pollster::block_on(closing.owe()));
    }
}

impl Remote {
    fn is_route_certain(&self) -> bool {
        self.state.lock().outage.is_route_certain(now())
    }

    /// Returns the end of the windows that did not see the change.
    async fn record(&self, change: &Change<'_>) -> Result<Nanos, Error> {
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

//! The writer's side: intents, bumps and the commit wait.

use std::sync::Arc;
use std::time::Duration;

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
}

impl Ledger {
    /// Fails only if the store is down and the user would rather not write.
    pub async fn open(self: &Arc<Self>, tags: Vec<Tag>) -> Result<Intent, Error> {
        let mut intent = Intent { ledger: Arc::clone(self), id: None, opened: tags.len(), tags, wait_until: 0 };
        if intent.tags.is_empty() {
            return Ok(intent);
        }
        let id = random();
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
                intent.wait_until = opened.unwrap_or(0);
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
        Intent { ledger: Arc::clone(self), id: None, opened: 0, tags, wait_until: 0 }.finish().await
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
    pub fn widen(&mut self, tags: impl IntoIterator<Item = Tag>) {
        self.tags.extend(tags);
    }

    /// Returns when no process can serve what the write invalidated.
    pub async fn close(self) {
        drop(self.finish().await);
    }

    async fn finish(self) -> Result<(), Error> {
        let Self { ledger, id, tags, opened, wait_until } = self;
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
        let close = id.map(|id| (id, &tags[..opened]));
        let mut recorded = remote.record(&Change { close: close.as_slice(), bump: &tags, ..Change::default() }).await;
        // A server that has been replaced still accepts changes. The heartbeat checks the route before it pays.
        if recorded.is_err() || !remote.state.lock().outage.is_route_certain(now()) {
            let intents = close.map(|(id, tags)| (id, tags.to_vec())).into_iter().collect();
            let mut debt = Debt { intents, ..Debt::default() };
            debt.tags.extend(tags);
            recorded = remote.owe(debt).await;
        }
        let hold = remote.state.lock().outage.hold_writes_until;
        sleep_until(wait_until.max(hold).max(*recorded.as_ref().unwrap_or(&0))).await;
        recorded.map(drop)
    }
}

impl Remote {
    /// Returns the end of the windows that did not see the change.
    async fn record(&self, change: &Change<'_>) -> Result<Nanos, Error> {
        if let Some(error) = self.failure() {
            return Err(error);
        }
        let reply = self.exchange(Some(change), &[], self.settings.deadline).await?;
        let wait = reply.outcome.map_or(MAX_WINDOW, |outcome| outcome.wait);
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

//! The writer's side: intents, bumps and the commit wait.

use std::sync::Arc;

use super::recording::Closing;
use super::{Home, Ledger};
use crate::clock::{Nanos, nanos, now, sleep_until};
use crate::error::Error;
use crate::random::random;
use crate::store::{Change, MAX_WINDOW};
use crate::tag::Tag;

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
    /// Until then, being open is enough for its write to be seen. Zero unless the ledger said that it has it.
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
        let is_seen = opened == tags.len() && now() < suffices_until && remote.is_route_certain();
        let closing = Closing { remote: Arc::clone(remote), id, tags, opened };
        let recorded = if is_seen && closing.can_detach() {
            closing.detach();
            Ok(0)
        } else if id.is_some() && suffices_until == 0 {
            // The ledger takes it that the wait was served, but the answer that told of it never came.
            closing.record().await.map(|_| now() + nanos(MAX_WINDOW))
        } else {
            closing.record().await
        };
        let hold = remote.state.lock().outage.hold_writes_until;
        sleep_until(wait_until.max(hold).max(*recorded.as_ref().unwrap_or(&0))).await;
        recorded.map(drop)
    }
}

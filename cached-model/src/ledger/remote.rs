//! Keeps the mirror in step with a ledger in a store.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::outage::Outage;
use super::replica::Replica;
use super::window::Window;
use crate::clock::{Nanos, nanos, now};
use crate::error::Error;
use crate::settings::Settings;
use crate::store::{CatchUp, Change, Command, Mark, Reply, Request, Runtimes, Store, View, within};

/// More bumps than this would not arrive within a deadline. Entries older than these are doubted.
const CATCH_UP_LIMIT: usize = 20_000;

pub(super) struct State {
    pub outage: Outage,
    pub window: Window,
    /// The mirror holds every change made before this moment.
    caught_up_to: Nanos,
}

pub(crate) struct Remote {
    pub store: Arc<dyn Store>,
    pub(super) settings: Arc<Settings>,
    pub(super) state: Mutex<State>,
    /// Asks for a heartbeat now.
    pub(super) hurry: Arc<Notify>,
    pub(super) replica: Arc<Replica>,
    pub(super) caught_up: Notify,
    /// Tells of the start of an outage.
    pub(super) failed: Notify,
    /// The store's clock in milliseconds, when ours read zero.
    clock_offset: AtomicU64,
}

impl Remote {
    pub(super) fn new(store: Arc<dyn Store>, replica: Arc<Replica>, settings: Arc<Settings>) -> Self {
        let outage = Outage::new(nanos(settings.deadline), settings.max_pending_invalidations);
        let state = Mutex::new(State { outage, window: Window::default(), caught_up_to: 0 });
        let (hurry, caught_up, failed, clock_offset) = Default::default();
        Self { store, settings, state, hurry, replica, caught_up, failed, clock_offset }
    }

    /// Whether entries may be served and stored.
    pub fn is_trustworthy(&self) -> bool {
        self.state.lock().outage.is_trustworthy(now())
    }

    pub fn failure(&self) -> Option<Error> {
        self.state.lock().outage.failure.as_ref().map(|(_, error)| error.clone())
    }

    /// When the store, or a part of it, last came back from a failure.
    pub fn recovered_at(&self) -> Option<Nanos> {
        self.state.lock().outage.recovered_at.max(self.store.shard_recovered_at())
    }

    pub fn pending_invalidations(&self) -> usize {
        self.state.lock().outage.pending()
    }

    pub(super) fn is_caught_up(&self, started: Nanos) -> bool {
        let state = self.state.lock();
        state.caught_up_to >= started && state.outage.is_trustworthy(now())
    }

    /// A moment of ours in the store's milliseconds, which all processes share.
    pub fn to_store_time(&self, moment: Nanos) -> u64 {
        self.clock_offset.load(Relaxed).saturating_add(moment / 1_000_000)
    }

    pub fn to_own_time(&self, millis: u64) -> Nanos {
        millis.saturating_sub(self.clock_offset.load(Relaxed)).saturating_mul(1_000_000)
    }

    /// Makes the change, does the commands, and brings the mirror up to date. A failure starts an outage.
    pub(super) async fn exchange(
        &self,
        change: Option<&Change<'_>>,
        commands: &[Command<'_>],
        patience: Duration,
    ) -> Result<Reply, Error> {
        let sent = now();
        let limit = if patience > self.settings.deadline { self.settings.ledger_tags } else { 0 }.max(CATCH_UP_LIMIT);
        let result = within(patience, self.converse(change, commands, limit, sent)).await;
        result.inspect_err(|error| self.fail(sent, error))
    }

    pub(super) fn fail(&self, sent: Nanos, error: &Error) {
        // The heartbeat keeps its connection, over which it may yet pay what this failure leaves owing.
        self.store.disconnect(Runtimes::Current);
        if self.state.lock().outage.fail(sent, now(), error.clone()) {
            self.failed.notify_waiters();
            tracing::warn!(%error, "the store failed: cached methods run their bodies until it is back");
        }
    }

    async fn converse(
        &self,
        mut change: Option<&Change<'_>>,
        commands: &[Command<'_>],
        limit: usize,
        sent: Nanos,
    ) -> Result<Reply, Error> {
        let mut known = self.replica.mirror.read().head;
        let catch_up = Some(CatchUp { known, after: known.position, limit, change });
        let mut reply = self.store.exchange(&Request { catch_up, commands }).await?;
        let mut view = reply.view.take();
        for _ in 0..3 {
            if view.is_some_and(|view| self.apply(known, &view, &reply, change, sent)) {
                return Ok(reply);
            }
            // The epoch has changed, or the ledger is gone and an empty change will start one.
            (known, change) = (self.replica.mirror.read().head, None);
            let catch_up = Some(CatchUp { known, after: 0, limit, change: Some(&Change::default()) });
            let again = self.store.exchange(&Request { catch_up, commands: &[] }).await?;
            (view, reply.server) = (again.view, again.server);
        }
        Err(Error::Store("the ledger keeps disappearing: the server may be short of memory".into()))
    }

    /// False for a reply that cannot be placed, because the epoch changed while it was under way.
    fn apply(&self, known: Mark, view: &View, reply: &Reply, change: Option<&Change>, sent: Nanos) -> bool {
        let now = now();
        let state = &mut *self.state.lock();
        let head = self.replica.mirror.read().head;
        if view.head.epoch != head.epoch {
            if known.epoch != head.epoch {
                return false;
            }
            state.window.unregister();
            self.replica.change(|mirror| {
                mirror.restart(view.head.epoch, now);
                mirror.apply(view, 0);
            });
        } else if view.head.position > head.position {
            self.replica.change(|mirror| mirror.apply(view, state.caught_up_to));
        }
        state.outage.reach(reply.server, now);
        state.caught_up_to = state.caught_up_to.max(sent);
        state.window.time(now - sent);
        if let Some(outcome) = reply.outcome {
            self.clock_offset.store(outcome.time.saturating_sub(now / 1_000_000), Relaxed);
            outcome.since_move.inspect(|ago| state.outage.note_move(now, nanos(*ago)));
        }
        if let Some(Change { window: Some(length), announce, .. }) = change.filter(|_| known.epoch == view.head.epoch) {
            state.window.register(*length, sent);
            if let Some(outcome) = reply.outcome.filter(|_| !announce.is_empty()) {
                self.replica.mirror.write().announce(announce, outcome.round);
            }
        }
        if state.outage.is_trustworthy(now) {
            let (trust, end) = (&self.replica.trust, state.window.end(sent, view.is_calm));
            let until = end.min(state.outage.contact_until);
            if trust.until.fetch_max(until, Release) < until {
                trust.renew_at.store(sent.midpoint(until), Relaxed);
            }
        }
        true
    }
}

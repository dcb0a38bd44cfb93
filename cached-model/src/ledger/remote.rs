//! Keeps the mirror in step with a ledger in a store.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::outage::Outage;
use super::replica::Replica;
use super::window::Window;
use super::witness::Witness;
use crate::clock::{Nanos, nanos, now};
use crate::error::Error;
use crate::settings::Settings;
use crate::store::{Answer, CatchUp, Change, Command, MAX_WINDOW, Mark, Reply, Request, Runtimes, Store, View, within};
use crate::tag::TagSet;

/// More bumps than this would not arrive within a deadline. Entries older than these are doubted.
const CATCH_UP_LIMIT: usize = 20_000;

pub(super) struct State {
    pub outage: Outage,
    pub window: Window,
    /// The mirror holds every change made before this moment.
    caught_up_to: Nanos,
    /// The store's clock in milliseconds, when ours read zero.
    clock_offset: u64,
}

pub(crate) struct Remote {
    pub store: Arc<dyn Store>,
    pub(super) settings: Arc<Settings>,
    pub(super) state: Mutex<State>,
    /// Asks for a heartbeat now.
    pub(super) hurry: Arc<Notify>,
    pub(super) replica: Arc<Replica>,
    caught_up: Notify,
}

impl Remote {
    pub(super) fn new(store: Arc<dyn Store>, replica: Arc<Replica>, settings: Arc<Settings>) -> Self {
        let outage = Outage::new(nanos(settings.deadline), settings.max_pending_invalidations);
        let state = Mutex::new(State { outage, window: Window::default(), caught_up_to: 0, clock_offset: 0 });
        Self { store, settings, state, hurry: Arc::default(), replica, caught_up: Notify::new() }
    }

    /// Whether entries may be served and stored.
    pub fn is_trustworthy(&self) -> bool {
        self.state.lock().outage.is_trustworthy(now())
    }

    pub fn failure(&self) -> Option<Error> {
        self.state.lock().outage.failure.as_ref().map(|(_, error)| error.clone())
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
        self.state.lock().clock_offset.saturating_add(moment / 1_000_000)
    }

    pub fn to_own_time(&self, millis: u64) -> Nanos {
        millis.saturating_sub(self.state.lock().clock_offset).saturating_mul(1_000_000)
    }

    /// Catches up for an entry of the near tier, or waits for a catch-up whose window covers `started`.
    pub(super) async fn catch_up_for(&self, witness: &Witness, started: Nanos) -> bool {
        if self.is_caught_up(started) {
            return true;
        }
        let is_announced = || self.replica.mirror.read().is_announced(witness);
        let caught_up = pin!(self.caught_up.notified());
        let can_share = is_announced() && {
            let window = &mut self.state.lock().window;
            let is_covered = window.shared.is_some_and(|sent| started < window.end(sent));
            window.shared = if is_covered { window.shared } else { Some(now()) };
            is_covered
        };
        if can_share && Handle::try_current().is_ok() {
            // Bounded, because the caller who sent it may be cancelled.
            drop(timeout(MAX_WINDOW, caught_up).await);
            if started < self.replica.trust.until.load(Acquire) && is_announced() {
                return true;
            }
        }
        self.read(&[], &[witness]).await.is_some()
    }

    /// Opens the next window while hits are still using this one.
    pub(super) async fn renew_window(&self) {
        {
            let (now, window) = (now(), &mut self.state.lock().window);
            window.keep(now);
            window.shared = Some(now);
        }
        self.read(&[], &[]).await;
        self.end_shared_catch_up();
    }

    fn end_shared_catch_up(&self) {
        self.state.lock().window.shared = None;
        self.caught_up.notify_waiters();
    }

    /// Catches up and does the commands. `held` are entries of the near tier that callers are waiting for.
    pub async fn read(&self, commands: &[Command<'_>], held: &[&Witness]) -> Option<Vec<Answer>> {
        let asked = now();
        if !held.is_empty() && self.store.has_windows() {
            self.state.lock().window.ask(asked);
        }
        if !self.is_trustworthy() {
            return None;
        }
        let answers = self.announce(commands, held).await;
        if !held.is_empty() {
            self.end_shared_catch_up();
        }
        answers.filter(|_| self.is_caught_up(asked))
    }

    /// Does the commands for a new entry, and readies it for the window if this process uses one.
    pub async fn write(&self, commands: &[Command<'_>], held: &[&Witness]) {
        if self.failure().is_some() {
            return;
        }
        if self.registration(held).is_some() {
            self.announce(commands, held).await;
        } else {
            // Nobody waits for this, and a large value may need longer than a deadline.
            let request = Request { catch_up: None, commands };
            drop(within(self.settings.connect_timeout(), self.store.exchange(&request)).await);
        }
    }

    /// The window and tags that the ledger must hear of before these entries can be served in a window.
    fn registration(&self, held: &[&Witness]) -> Option<(Duration, TagSet)> {
        let now = now();
        let (length, is_registered) = {
            let window = &self.state.lock().window;
            (window.wanted(now).filter(|_| !held.is_empty())?, window.end(now) > now)
        };
        let mirror = self.replica.mirror.read();
        let mut tags = TagSet::default();
        tags.extend(held.iter().filter(|held| !mirror.is_announced(held)).flat_map(|held| held.tags.iter().copied()));
        (!is_registered || !tags.is_empty()).then_some((length, tags))
    }

    async fn announce(&self, commands: &[Command<'_>], held: &[&Witness]) -> Option<Vec<Answer>> {
        let Some((length, tags)) = self.registration(held) else {
            return Some(self.exchange(None, commands, self.settings.deadline).await.ok()?.answers);
        };
        // Those left out of `tags` were announced in a round that may have ended since.
        let announced: Vec<_> = held.iter().filter(|held| held.tags.iter().all(|tag| tags.covers(*tag))).collect();
        let change = Change { window: Some(length), announce: &tags.to_vec(), ..Change::default() };
        let reply = self.exchange(Some(&change), commands, self.settings.deadline).await.ok()?;
        let round = reply.outcome?.round;
        announced.iter().for_each(|held| held.announced_in.store(round, Relaxed));
        Some(reply.answers)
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
            tracing::warn!(%error, "the store failed: cached methods run their bodies until it is back");
        }
    }

    async fn converse(
        &self,
        change: Option<&Change<'_>>,
        commands: &[Command<'_>],
        limit: usize,
        sent: Nanos,
    ) -> Result<Reply, Error> {
        let mut known = self.replica.mirror.read().head;
        let catch_up = Some(CatchUp { known, after: known.position, limit, change });
        let mut reply = self.store.exchange(&Request { catch_up, commands }).await?;
        let mut view = reply.view.take();
        let mut window = change.and_then(|change| change.window);
        for _ in 0..3 {
            if view.is_some_and(|view| self.apply(known, &view, &reply, window, sent)) {
                return Ok(reply);
            }
            // The epoch has changed, or the ledger is gone and an empty change will start one.
            (known, window) = (self.replica.mirror.read().head, None);
            let catch_up = Some(CatchUp { known, after: 0, limit, change: Some(&Change::default()) });
            let again = self.store.exchange(&Request { catch_up, commands: &[] }).await?;
            (view, reply.server) = (again.view, again.server);
        }
        Err(Error::Store("the ledger keeps disappearing: the server may be short of memory".into()))
    }

    /// False for a reply that cannot be placed, because the epoch changed while it was under way.
    fn apply(&self, known: Mark, view: &View, reply: &Reply, window: Option<Duration>, sent: Nanos) -> bool {
        let now = now();
        let state = &mut *self.state.lock();
        let head = self.replica.mirror.read().head;
        if view.head.epoch != head.epoch {
            if known.epoch != head.epoch {
                return false;
            }
            state.window.unregister();
            self.replica.change(|mirror| {
                mirror.restart(view.head.epoch);
                mirror.apply(view, 0);
            });
        } else if view.head.position > head.position {
            self.replica.change(|mirror| mirror.apply(view, state.caught_up_to));
        }
        state.outage.reach(reply.server, now);
        state.caught_up_to = state.caught_up_to.max(sent);
        state.window.time(now - sent);
        if let Some(outcome) = reply.outcome {
            state.clock_offset = outcome.time.saturating_sub(now / 1_000_000);
            outcome.since_move.inspect(|ago| state.outage.note_move(now, nanos(*ago)));
        }
        if let Some(length) = window.filter(|_| known.epoch == view.head.epoch) {
            state.window.register(length, sent);
        }
        if state.outage.is_trustworthy(now) {
            let (trust, until) = (&self.replica.trust, state.window.end(sent).min(state.outage.contact_until));
            if trust.until.fetch_max(until, Release) < until {
                trust.renew_at.store(sent.midpoint(until), Relaxed);
            }
        }
        true
    }
}

//! The reader's side of a ledger in a store: catch-ups, and the announcements that let it use a window.

use std::pin::pin;
use std::sync::atomic::Ordering::Acquire;

use tokio::runtime::Handle;
use tokio::time::timeout;

use super::remote::Remote;
use super::witness::Witness;
use crate::clock::{Nanos, now};
use crate::store::{Answer, Change, Command, MAX_WINDOW, Request, within};
use crate::tag::TagSet;

impl Remote {
    /// Catches up for an entry of the near tier, or waits for a catch-up whose window covers `started`.
    pub(super) async fn catch_up_for(&self, witness: &Witness, started: Nanos) -> bool {
        if self.is_caught_up(started) {
            return true;
        }
        let is_announced = || self.replica.mirror.read().is_announced(witness);
        let caught_up = pin!(self.caught_up.notified());
        let can_share = is_announced() && {
            let window = &mut self.state.lock().window;
            let is_covered = window.shared.is_some_and(|sent| started < window.end(sent, false));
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
        let (mut length, mut is_registered, mut unannounced) = (None, false, TagSet::default());
        if !held.is_empty() && self.store.has_windows() {
            let window = &mut self.state.lock().window;
            window.ask(asked);
            (length, is_registered) = (window.wanted(asked), window.is_registered(asked));
        }
        if !self.is_trustworthy() {
            return None;
        }
        if length.is_some() {
            let mirror = self.replica.mirror.read();
            unannounced.extend(held.iter().flat_map(|held| mirror.unannounced(held)));
        }
        let change = Change { window: length, announce: &unannounced.to_vec(), ..Change::default() };
        let change = length.filter(|_| !is_registered || !unannounced.is_empty()).map(|_| &change);
        let reply = self.exchange(change, commands, self.settings.deadline).await;
        if !held.is_empty() {
            self.end_shared_catch_up();
        }
        Some(reply.ok()?.answers).filter(|_| self.is_caught_up(asked))
    }

    /// Does commands on which nothing depends. Their failure is no outage: a large value may need over a deadline.
    pub async fn write(&self, commands: &[Command<'_>]) {
        if self.failure().is_none() {
            let request = Request { catch_up: None, commands };
            drop(within(self.settings.connect_timeout(), self.store.exchange(&request)).await);
        }
    }
}

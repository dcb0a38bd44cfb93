//! Decides whether this process reads enough to want a window, and how long it is.

use std::time::Duration;

use crate::clock::{Nanos, nanos};
use crate::store::{CALM_WINDOW, MAX_WINDOW};

const MIN_WINDOW: Nanos = 500_000;
/// The next window is asked for half-way through, and should arrive well before the end.
const ROUND_TRIPS_PER_WINDOW: Nanos = 4;
/// How long a process keeps its registration after it last had use for it.
const LINGER: Nanos = 1_000_000_000;
/// Less than the ledger keeps a registration.
const REGISTRATION: Nanos = 500_000_000;

#[derive(Default)]
pub(super) struct Window {
    /// The length that the ledger knows of.
    length: Nanos,
    registered_until: Nanos,
    busy_until: Nanos,
    last_asked: Nanos,
    /// The least of recent times. The others measure this process's load.
    round_trip: Option<Nanos>,
    /// When the latest catch-up that others can share was sent, while it is under way.
    pub shared: Option<Nanos>,
}

impl Window {
    fn ideal(&self) -> Nanos {
        (self.round_trip.unwrap_or(0) * ROUND_TRIPS_PER_WINDOW).clamp(MIN_WINDOW, nanos(MAX_WINDOW))
    }

    /// Notes that a caller had an entry in the near tier and still had to ask the ledger.
    pub fn ask(&mut self, now: Nanos) {
        if now < self.last_asked + (2 * self.ideal()).max(nanos(CALM_WINDOW) / 2) {
            self.busy_until = now + LINGER;
        }
        self.last_asked = now;
    }

    /// Notes that hits are using the window.
    pub fn keep(&mut self, now: Nanos) {
        (self.busy_until, self.last_asked) = (now + LINGER, now);
    }

    pub fn wanted(&self, now: Nanos) -> Option<Duration> {
        (now < self.busy_until).then(|| Duration::from_micros(self.ideal() / 1000))
    }

    pub fn register(&mut self, length: Duration, sent: Nanos) {
        (self.length, self.registered_until) = (nanos(length), sent + REGISTRATION);
    }

    pub fn unregister(&mut self) {
        self.registered_until = 0;
    }

    /// The end of the window that a catch-up sent at this moment opens.
    pub fn end(&self, sent: Nanos, is_calm: bool) -> Nanos {
        (sent + self.length.max(if is_calm { nanos(CALM_WINDOW) } else { 0 })).min(self.registered_until)
    }

    pub fn is_registered(&self, now: Nanos) -> bool {
        now < self.registered_until
    }

    pub fn time(&mut self, round_trip: Nanos) {
        // The estimate creeps up, so that it follows a network that became slower.
        self.round_trip = Some(self.round_trip.map_or(round_trip, |least| round_trip.min(least + least / 64)));
    }
}

//! The rules for a store that fails. docs/guarantees.md gives the reasoning.

use crate::clock::Nanos;
use crate::error::Error;
use crate::tag::{Tag, TagSet};

/// What this process committed and could not record.
#[derive(Default)]
pub(super) struct Debt {
    pub tags: TagSet,
    /// Intents that may be open in the ledger.
    pub intents: Vec<(u64, Vec<Tag>)>,
    /// Too much to list: only a new epoch settles it.
    pub is_total: bool,
}

impl Debt {
    pub fn is_empty(&self) -> bool {
        self.tags.is_empty() && self.intents.is_empty() && !self.is_total
    }
}

#[derive(Default)]
pub(super) struct Outage {
    deadline: Nanos,
    max_debt: usize,
    /// When writers may stop waiting for the store, and why the last request failed.
    pub failure: Option<(Nanos, Error)>,
    /// A deadline after the last good heartbeat was sent.
    pub contact_until: Nanos,
    /// Other processes may be replaying their debts until then.
    pub doubt_until: Nanos,
    /// Other processes may be reading a replaced server until then.
    pub hold_writes_until: Nanos,
    /// When the last outage ended.
    pub recovered_at: Option<Nanos>,
    server: Option<u64>,
    debt: Debt,
    /// The size of the debt that a heartbeat has taken and not yet paid.
    paying: usize,
    /// Writes that joined a debt, and how many of them have been recorded since.
    owed: u64,
    settled: u64,
}

impl Outage {
    pub fn new(deadline: Nanos, max_debt: usize) -> Self {
        Self { deadline, max_debt, ..Self::default() }
    }

    /// Whether this starts an outage.
    pub fn fail(&mut self, sent: Nanos, now: Nanos, error: Error) -> bool {
        // The fault may be this process's own, if it was paused. The heartbeat gets time to find that out.
        let was_paused = now > sent + self.deadline + self.deadline / 4;
        let patience =
            if was_paused { now + self.deadline } else { (sent + self.deadline).max(now + self.deadline / 8) };
        let until = self.failure.as_ref().map_or(patience, |(until, _)| *until);
        self.failure.replace((until, error)).is_none()
    }

    pub fn reach(&mut self, server: u64, now: Nanos) {
        if self.server.replace(server).is_some_and(|before| before != server) {
            self.note_move(now, 0);
        }
    }

    /// Other processes may go on using the former server for a deadline after the move.
    pub fn note_move(&mut self, now: Nanos, ago: Nanos) {
        if ago < 2 * self.deadline {
            self.hold_writes_until = self.hold_writes_until.max((now + self.deadline).saturating_sub(ago));
            self.doubt_until = self.doubt_until.max(now + 2 * self.deadline - ago);
        }
    }

    /// Whether a change that the store has just accepted went to the server that the others read.
    pub fn is_route_certain(&self, now: Nanos) -> bool {
        (self.hold_writes_until..self.contact_until).contains(&now)
    }

    /// Whether this ends an outage.
    pub fn beat(&mut self, sent: Nanos, now: Nanos, owed: u64) -> bool {
        let is_first_contact = self.contact_until == 0 && self.failure.is_none();
        if now >= self.contact_until && !is_first_contact {
            self.doubt(now);
        }
        // The first contact loads the ledger, which may take longer than a deadline.
        self.contact_until = if is_first_contact { now } else { sent } + self.deadline;
        (self.settled, self.paying) = (owed, 0);
        self.failure.take().inspect(|_| self.recovered_at = Some(now)).is_some()
    }

    fn doubt(&mut self, now: Nanos) {
        self.doubt_until = now + 2 * self.deadline;
    }

    pub fn is_trustworthy(&self, now: Nanos) -> bool {
        self.failure.is_none() && (self.doubt_until..self.contact_until).contains(&now)
    }

    /// Returns the ticket to ask [`Self::is_settled`] with.
    pub fn owe(&mut self, debt: Debt) -> u64 {
        self.debt.tags.extend(debt.tags.iter());
        self.debt.intents.extend(debt.intents);
        if debt.is_total || self.debt.is_total || self.debt.tags.len() > self.max_debt {
            self.debt = Debt { is_total: true, ..Debt::default() };
        }
        self.owed += 1;
        self.owed
    }

    /// The debt, and the last ticket that paying it settles.
    pub fn take_debt(&mut self) -> (Debt, u64) {
        self.paying = self.pending();
        (std::mem::take(&mut self.debt), self.owed)
    }

    /// Takes back a debt that could not be paid.
    pub fn keep_debt(&mut self, debt: Debt) {
        self.paying = 0;
        self.owe(debt);
    }

    /// How many tags the store has yet to hear of, up to the limit.
    pub fn pending(&self) -> usize {
        if self.debt.is_total { self.max_debt } else { (self.debt.tags.len() + self.paying).min(self.max_debt) }
    }

    pub fn debt(&self) -> &Debt {
        &self.debt
    }

    pub fn is_settled(&self, ticket: u64) -> bool {
        self.settled >= ticket
    }

    /// Whether the store has been away so long that any process it also failed has stopped trusting it.
    pub fn is_plain_to_all(&self, now: Nanos) -> bool {
        now >= self.contact_until && self.failure.as_ref().is_some_and(|(until, _)| now >= *until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEADLINE: Nanos = 200;

    fn in_contact_at(now: Nanos) -> Outage {
        let mut outage = Outage::new(DEADLINE, 10);
        outage.beat(now, now, 0);
        outage
    }

    #[test]
    fn a_writer_that_was_paused_does_not_take_it_for_an_outage() {
        for (noticed, gives_up) in [(1001, 1200), (1200, 1225), (5000, 5200)] {
            let mut outage = in_contact_at(1000);
            outage.fail(1000, noticed, Error::Store(String::new()));
            assert!(!outage.is_plain_to_all(gives_up - 1) && outage.is_plain_to_all(gives_up));
        }
    }

    #[test]
    fn a_process_that_starts_just_after_a_failover_waits_for_the_others() {
        let mut outage = in_contact_at(10);
        outage.note_move(10, 50);
        assert!(!outage.is_route_certain(159) && outage.is_route_certain(160));
        outage.beat(200, 200, 0);
        assert!(!outage.is_trustworthy(359) && outage.is_trustworthy(360));
        assert!(!outage.is_route_certain(400), "the heartbeat is late");
    }
}

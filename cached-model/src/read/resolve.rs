//! Decides how a call gets its value when no warm hit is at hand.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::call::{Call, FORGOTTEN};
use super::claim::{CLAIM_TTL, Claim};
use super::fill::Fill;
use super::recorder::Refusal;
use super::source::Mode;
use super::stored::{Found, StoredKey};
use crate::clock::{Nanos, nanos, now, sleep_until, within};
use crate::ledger::{Ledger, Remote};
use crate::random::random;
use crate::stats::{Count, Tally};
use crate::store::Command;
use crate::tier::{Flight, Item, Lead};
use crate::value::Codec;

/// How many computations a caller waits for before it runs its own.
const MAX_WAITS: usize = 2;
const PATIENCE: Duration = Duration::from_secs(30);
/// A nested call may be waiting for a computation that is waiting for its caller.
const NESTED_PATIENCE: Duration = Duration::from_secs(1);
const FIRST_POLL: Nanos = 100_000;
const LAST_POLL: Nanos = 25_000_000;
/// The longest that a caller waits for a write to commit, if the body takes longer still.
const COMMIT_PATIENCE: Nanos = 10_000_000;

pub(super) enum Step<'a> {
    Take(Arc<Item>),
    Compute(Box<Fill<'a>>),
    /// Run the body as if it were not cached.
    Run,
}

pub(super) struct Resolver<'a, 'c> {
    call: &'c Call<'a>,
    codec: &'static Codec,
    ledger: &'a Ledger,
    tally: Arc<Tally>,
    started: Nanos,
    /// The last value, which is no longer current.
    previous: Option<Arc<Item>>,
    /// Whether another's computation could give this caller a value.
    is_worth_waiting: bool,
}

impl<'a, 'c> Resolver<'a, 'c> {
    pub fn new(call: &'c Call<'a>, codec: &'static Codec, started: Nanos) -> Self {
        let tally = call.tally();
        let is_worth_waiting = !call.was_uncacheable(&tally).load(Relaxed) && call.source.mode == Mode::Caching;
        Self { call, codec, ledger: call.cache().ledger(), tally, started, previous: None, is_worth_waiting }
    }

    pub async fn fetch(mut self) -> Step<'a> {
        if !self.call.may_hit() || self.call.cache().is_off() {
            return self.run(Count::Uncacheable).await;
        }
        match self.call.check_outbox(self.started).await {
            Some(checked) => self.started = checked,
            None => return self.run(Count::StoreError).await,
        }
        let (mut waits, mut passed_over) = (0, None);
        loop {
            if let Some(hit) = self.try_near().await {
                return hit;
            }
            if !self.call.cache().is_trustworthy() {
                return self.run(Count::StoreError).await;
            }
            let is_new = |flight: &Arc<Flight>| passed_over.as_ref().is_none_or(|old| !Arc::ptr_eq(old, flight));
            let joins = |flight: &Arc<Flight>| self.is_worth_waiting && waits < MAX_WAITS && is_new(flight);
            let flight = match self.call.cache().flights().lead(self.call.near_key().hash, joins) {
                Ok(lead) => {
                    // The claim is still with the flight that was passed over, and it takes a moment to let go.
                    self.is_worth_waiting &= passed_over.is_none() && waits < MAX_WAITS;
                    return self.lead(lead).await;
                }
                Err(flight) => flight,
            };
            if !self.ledger.catch_up(self.started).await {
                return self.run(Count::StoreError).await;
            }
            if let Some(stale) = self.take_previous() {
                return stale;
            }
            waits += 1;
            let ended =
                if flight.still_holds(self.ledger) { within(self.patience(), flight.result()).await } else { None };
            // A value that was begun after this call is good for it, whatever has changed since.
            let is_good = |item: &Arc<Item>| flight.began_after(self.started) || self.holds(item);
            match ended {
                Some(Some(item)) if item.is(self.call.near_key()) && is_good(&item) => {
                    return self.take(item, Count::NearHit);
                }
                Some(_) => self.is_worth_waiting &= !self.call.was_uncacheable(&self.tally).load(Relaxed),
                None => passed_over = Some(flight),
            }
        }
    }

    /// Computes without looking, and without waiting for anyone.
    pub async fn force(self) -> Step<'a> {
        if !self.call.may_hit() || self.call.cache().is_off() {
            return self.run(Count::Uncacheable).await;
        }
        // Otherwise a note that is waiting would invalidate the new value.
        self.call.check_outbox(self.started).await;
        let lead = self.call.cache().flights().lead(self.call.near_key().hash, |_| false).ok();
        self.compute(lead, None, None).await
    }

    fn holds(&self, item: &Item) -> bool {
        self.started < item.expires && self.ledger.vouches_for(&item.witness)
    }

    async fn try_near(&mut self) -> Option<Step<'a>> {
        let item = self.call.cache().near().get(self.call.near_key())?;
        if self.previous.as_ref().is_some_and(|previous| Arc::ptr_eq(previous, &item)) {
            return None;
        }
        if self.started < item.expires && self.ledger.confirms(&item.witness, self.started).await {
            return Some(self.take(item, Count::NearHit));
        }
        self.previous = Some(item);
        None
    }

    /// Whether a write is committing that would keep a new value from being shared.
    fn is_blocked(&self, found: Option<&Found>) -> bool {
        let witnesses = found.map(|found| &found.witness).into_iter().chain(self.previous.iter().map(|it| &it.witness));
        self.call.stale().is_zero() && witnesses.flat_map(|it| &it.tags).any(|tag| self.ledger.is_blocked(*tag))
    }

    async fn lead(mut self, mut lead: Lead<'a>) -> Step<'a> {
        // Another flight may have landed since the last look.
        let step = match (self.try_near().await, self.ledger.remote()) {
            (Some(hit), _) => hit,
            (None, None) => return self.compute(Some(lead), None, None).await,
            (None, Some(remote)) => {
                let key = StoredKey::of(self.call, self.codec);
                match self.try_store(remote, &key).await {
                    Ok(step) => step,
                    Err(claim) => return self.compute(Some(lead), claim, Some(key)).await,
                }
            }
        };
        if let Step::Take(item) = &step {
            lead.result = Some(Arc::clone(item));
        }
        step
    }

    /// Takes the store's entry, waiting for it if another process is computing it. `Err` means: compute.
    async fn try_store(&mut self, remote: &Arc<Remote>, key: &StoredKey) -> Result<Step<'a>, Option<Claim>> {
        // Where a miss is likely, claiming at once saves a round trip.
        let mut claims = self.is_worth_waiting && self.tally.missed_last.load(Relaxed);
        let (mut claim, mut holders, mut poll, mut gives_up) = (None, Vec::new(), FIRST_POLL, None);
        loop {
            // The claim comes first, because whoever releases one has stored the entry before.
            let commands = [Command::Claim(&key.text, random(), CLAIM_TTL), Command::Get(&key.text)];
            let Some(mut answers) = remote.read(&commands[usize::from(!claims)..], &[]).await else {
                return Ok(self.run(Count::StoreError).await);
            };
            let (bytes, holder) = (answers.pop().flatten(), answers.pop().flatten());
            claim = claim.or_else(|| (claims && holder.is_none()).then(|| Claim::new(remote, &key.text)));
            let found = bytes.as_ref().and_then(|bytes| key.open(bytes, self.call, remote));
            let is_blocked = self.is_blocked(found.as_ref());
            if let Some(hit) = found.and_then(|found| self.take_found(found)) {
                return Ok(hit);
            }
            claims = claim.is_none() && self.is_worth_waiting && !is_blocked;
            if is_blocked {
                // Callers gather behind this one in the meantime, where each would have run the body.
                let patience = || now() + self.tally.mean_compute_time().clamp(FIRST_POLL, COMMIT_PATIENCE);
                if self.call.source.mode != Mode::Caching || now() >= *gives_up.get_or_insert_with(patience) {
                    return Err(claim);
                }
            } else if !claims {
                return Err(claim);
            } else if let Some(holder) = holder {
                if let Some(stale) = self.take_previous() {
                    return Ok(stale);
                }
                holders.extend(Some(holder).filter(|holder| holders.last() != Some(holder)));
                let has_waited_enough = holders.len() > MAX_WAITS || now() - self.started > nanos(self.patience());
                if has_waited_enough || Claim::may_be_abandoned(remote) {
                    return Err(None);
                }
            } else {
                continue;
            }
            sleep_until(now() + poll).await;
            poll = (poll * 3 / 2).min(LAST_POLL);
        }
    }

    /// Takes the store's entry if it is current. One that is not may still do for `stale`.
    fn take_found(&mut self, found: Found) -> Option<Step<'a>> {
        if self.call.is_current(&found, self.started) {
            let item = self.call.adopt(found, self.codec)?;
            self.tally.missed_last.store(false, Relaxed);
            return Some(self.take(item, Count::StoreHit));
        }
        if !self.call.stale().is_zero() && self.previous.is_none() {
            self.previous = self.call.adopt(found, self.codec);
        }
        None
    }

    /// The old value, if the method's `stale` still allows it. The mirror must be caught up.
    fn take_previous(&self) -> Option<Step<'a>> {
        let item = self.previous.as_ref().filter(|_| !self.call.stale().is_zero())?;
        if self.ledger.may_have_changed(item.witness.mark(), self.call.own_tag(FORGOTTEN)) {
            return None;
        }
        let held_until = match self.ledger.vouches_for(&item.witness) {
            true => item.expires,
            false => self.ledger.held_until(&item.witness).unwrap_or(0).max(item.good_at.load(Relaxed)),
        };
        if now() >= held_until.min(item.expires).saturating_add(nanos(self.call.stale())) {
            return None;
        }
        self.tally.add(Count::StaleHit, 1);
        self.call.callers().iter().for_each(|caller| caller.note_refusal(&Refusal::Passing("it took a stale value")));
        Some(Step::Take(Arc::clone(item)))
    }

    fn patience(&self) -> Duration {
        if self.call.callers().is_empty() { PATIENCE } else { NESTED_PATIENCE }
    }

    fn take(&self, item: Arc<Item>, tier: Count) -> Step<'a> {
        self.call.serve(&item, tier, self.started);
        Step::Take(item)
    }

    async fn run(&self, why: Count) -> Step<'a> {
        self.tally.add(why, 1);
        self.call.run_uncached(&self.tally).await;
        Step::Run
    }

    async fn compute(&self, lead: Option<Lead<'a>>, claim: Option<Claim>, key: Option<StoredKey>) -> Step<'a> {
        if self.call.source.mode != Mode::Caching {
            return self.run(Count::Uncacheable).await;
        }
        if !self.call.cache().is_trustworthy() {
            return self.run(Count::StoreError).await;
        }
        self.tally.missed_last.store(true, Relaxed);
        Step::Compute(Box::new(Fill::begin(self.call, self.codec, lead, false).await.holding(claim, key)))
    }
}

//! This process's copy of the ledger. It alone decides whether an entry is current.

use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::witness::Witness;
use crate::clock::Nanos;
use crate::store::{Mark, View};
use crate::tag::{Columns, Tag, TagSet};

/// Past this many sets of columns in one scope, the oldest merge.
const MAX_BUMPS_PER_SCOPE: usize = 8;

#[derive(Clone, Copy)]
struct Bump {
    columns: Columns,
    position: u64,
    /// The position of the latest bump that this one hides.
    hides: u64,
    /// It had not happened yet at this moment.
    after: Nanos,
}

impl Bump {
    fn outdates(&self, mark: Mark, tag: Tag) -> bool {
        self.position > mark.position && self.columns.overlaps(tag.columns)
    }
}

type Bumps = HashMap<u64, SmallVec<[Bump; 1]>>;

#[derive(Default)]
pub(super) struct Mirror {
    pub head: Mark,
    /// When this process learnt of the epoch.
    pub epoch_seen: Nanos,
    pub is_saturated: bool,
    round: u64,
    /// The tags that this process has announced in this round.
    announced: TagSet,
    /// The tags of open intents.
    pub blocked: TagSet,
    /// For their scopes, a moment before they were blocked. A write can return long before its intent expires.
    blocked_after: HashMap<u64, Nanos>,
    /// Bumps up to here may be forgotten.
    floor: u64,
    /// Two generations, so that forgetting the older takes no sorting.
    recent: Bumps,
    older: Bumps,
    older_ends_at: u64,
    capacity: usize,
}

impl Mirror {
    pub fn new(epoch: u64, capacity: usize) -> Self {
        Self { head: Mark { epoch, position: 0 }, capacity, ..Self::default() }
    }

    pub fn restart(&mut self, epoch: u64, now: Nanos) {
        *self = Self { epoch_seen: now, ..Self::new(epoch, self.capacity) };
    }

    pub fn forget_all(&mut self) {
        self.head.position += 1;
        self.floor = self.head.position;
    }

    /// `after` is a moment at which the mirror was complete.
    pub fn apply(&mut self, view: &View, after: Nanos) {
        let (known, blocked_after) = (self.head.position, std::mem::take(&mut self.blocked_after));
        let after = |tag: &Tag| blocked_after.get(&tag.scope).copied().unwrap_or(after);
        self.blocked_after.extend(view.blocked.iter().map(|tag| (tag.scope, after(tag))));
        if view.floor > known {
            self.floor = view.floor;
        }
        for &(tag, position) in view.bumps.iter().filter(|(_, position)| *position > known) {
            self.head.position = position;
            self.bump(tag, after(&tag));
        }
        if view.round != self.round {
            self.announced.clear();
        }
        (self.head, self.round, self.is_saturated) = (view.head, view.round, view.is_saturated);
        self.blocked.clear();
        self.blocked.extend(view.blocked.iter().copied());
    }

    /// Records a bump at the head.
    pub fn bump(&mut self, tag: Tag, after: Nanos) {
        let position = self.head.position;
        if self.recent.len() >= self.capacity {
            self.floor = self.floor.max(self.older_ends_at);
            std::mem::swap(&mut self.recent, &mut self.older);
            self.recent.clear();
            self.older_ends_at = position;
        }
        let bumps = self.recent.entry(tag.scope).or_default();
        let is_hidden = |bump: &Bump| bump.columns.without(tag.columns).is_empty();
        let hides = bumps.iter().filter(|bump| is_hidden(bump)).map(|bump| bump.position).max().unwrap_or(0);
        bumps.retain(|bump| !is_hidden(bump));
        if bumps.len() >= MAX_BUMPS_PER_SCOPE {
            let oldest = bumps.remove(0);
            bumps[0].columns |= oldest.columns;
            bumps[0].hides = bumps[0].hides.max(oldest.position);
        }
        bumps.push(Bump { columns: tag.columns, position, hides, after });
    }

    fn remembers(&self, mark: Mark) -> bool {
        mark.epoch == self.head.epoch && mark.position >= self.floor
    }

    /// The bumps of a scope that may be later than `mark`, in each generation.
    fn bumps_of(&self, scope: u64, mark: Mark) -> [&[Bump]; 2] {
        let generations = [(&self.recent, self.head.position), (&self.older, self.older_ends_at)];
        generations
            .map(|(bumps, end)| if mark.position < end { bumps.get(&scope).map_or(&[][..], |it| it) } else { &[] })
    }

    pub fn changed_since(&self, mark: Mark, tag: Tag) -> bool {
        let any_outdates = |bumps: &&[Bump]| bumps.iter().any(|bump| bump.outdates(mark, tag));
        !self.remembers(mark) || self.bumps_of(tag.scope, mark).iter().any(any_outdates)
    }

    /// Whether what was read after `mark` from these tags still holds.
    pub fn vouches_for(&self, mark: Mark, mut tags: impl Iterator<Item = Tag>) -> bool {
        self.remembers(mark) && tags.all(|tag| !self.blocked.overlaps(tag) && !self.changed_since(mark, tag))
    }

    /// A moment before the first bump of these tags since `mark`, if one is known.
    pub fn held_until(&self, mark: Mark, tags: &[Tag]) -> Option<Nanos> {
        if !self.remembers(mark) || tags.iter().any(|tag| self.blocked.overlaps(*tag)) {
            return None;
        }
        let since =
            |&tag: &Tag| self.bumps_of(tag.scope, mark).into_iter().flatten().filter(move |it| it.outdates(mark, tag));
        tags.iter().flat_map(since).map(|bump| (bump.hides <= mark.position).then_some(bump.after)).min()?
    }

    pub fn announce(&mut self, tags: &[Tag], round: u64) {
        if round == self.round && !self.is_saturated {
            self.announced.extend(tags.iter().copied());
        }
    }

    /// The entry's tags whose writers would not wait for this process's window.
    pub fn unannounced<'a>(&'a self, witness: &'a Witness) -> impl Iterator<Item = Tag> + 'a {
        let is_known = self.is_saturated || witness.announced_in.load(Relaxed) == self.round;
        witness.tags.iter().copied().filter(move |tag| !is_known && !self.announced.covers(*tag))
    }

    pub fn is_announced(&self, witness: &Witness) -> bool {
        let is_announced = self.unannounced(witness).next().is_none();
        if is_announced && !self.is_saturated {
            witness.announced_in.store(self.round, Relaxed);
        }
        is_announced
    }

    pub fn len(&self) -> usize {
        self.recent.len() + self.older.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_dates_from_before_its_intent_however_late_that_closes() {
        let (mut mirror, tag) = (Mirror::new(1, 10), Tag::named(b"board"));
        let view =
            |position, bumps, blocked| View { head: Mark { epoch: 1, position }, bumps, blocked, ..View::default() };
        mirror.apply(&view(1, vec![], vec![tag]), 100);
        mirror.apply(&view(2, vec![], vec![tag]), 200);
        mirror.apply(&view(3, vec![(tag, 3)], vec![]), 300);
        assert_eq!(mirror.held_until(Mark { epoch: 1, position: 0 }, &[tag]), Some(100));
    }

    /// The mirror may doubt an entry that holds, but only once it has had to forget or merge.
    #[test]
    fn never_vouches_for_what_a_full_history_would_not() {
        let mut random = fastrand::Rng::with_seed(1);
        for (capacity, masks, is_exact) in [(4, 255, false), (100, 7, true)] {
            let (mut mirror, mut history) = (Mirror::new(1, capacity), Vec::new());
            let mut vouched = 0;
            for _ in 0..2000 {
                let [bumped, held] =
                    [(); 2].map(|()| Tag { scope: random.u64(..20), columns: Columns(random.u64(1..=masks)) });
                mirror.head.position += 1;
                mirror.bump(bumped, 0);
                history.push(bumped);
                let position = history.len().saturating_sub(random.usize(..20));
                let holds = history[position..]
                    .iter()
                    .all(|tag| tag.scope != held.scope || !tag.columns.overlaps(held.columns));
                let vouches = mirror.vouches_for(Mark { epoch: 1, position: position as u64 }, [held].into_iter());
                assert!(if is_exact { vouches == holds } else { holds || !vouches });
                assert!(mirror.len() <= 2 * capacity);
                vouched += usize::from(vouches);
            }
            assert!(vouched > 200);
        }
    }
}

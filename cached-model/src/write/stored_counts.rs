//! Moves the relation counts in the store: announced before the commit, and settled after it.

use foldhash::HashMap;
use sea_orm::DbErr;

use super::failure;
use crate::cache::Cache;
use crate::error::Error;
use crate::random::random;
use crate::schema::{Cell, CountPlace, Table};
use crate::store::{RelationCounts, Shift};
use crate::tag::{Tag, TagSet};

/// The moves that a transaction has made, in order, so that a rollback to a savepoint can cut them off.
pub(crate) struct CountMoves {
    /// Without an amount, the count must be loaded again.
    moves: Vec<(CountPlace, Option<i64>)>,
    limit: usize,
    /// The tags that put every count of these moves' tables in doubt.
    doubts: TagSet,
    is_in_doubt: bool,
}

impl CountMoves {
    pub(super) fn new(row_limit: usize) -> Self {
        Self { moves: Vec::new(), limit: row_limit.saturating_mul(2), doubts: TagSet::default(), is_in_doubt: false }
    }

    /// A row was inserted, deleted or updated.
    pub(super) fn record(&mut self, table: &Table, old: Option<&[Cell]>, new: Option<&[Cell]>, is_exact: bool) {
        for key in &table.stored_counts {
            if old.zip(new).is_some_and(|(old, new)| key.iter().all(|&id| old[id] == new[id])) {
                continue;
            }
            self.doubts.insert(table.tags.unlisted());
            self.is_in_doubt |= self.moves.len() > self.limit;
            for (image, by) in [(old, -1), (new, 1)].into_iter().filter(|_| !self.is_in_doubt) {
                let place = image.and_then(|image| CountPlace::of(table, key.iter().map(|&id| (id, &image[id]))));
                self.moves.extend(place.map(|place| (place, is_exact.then_some(by))));
            }
        }
    }

    pub fn len(&self) -> usize {
        self.moves.len()
    }

    pub fn truncate(&mut self, len: usize) {
        self.moves.truncate(len);
    }

    /// For when it is not known which of the moves so far will commit.
    pub fn doubt(&mut self) {
        self.is_in_doubt |= !self.moves.is_empty();
    }

    pub(super) fn tags(&self) -> impl Iterator<Item = Tag> {
        self.doubts.iter().filter(|_| self.is_in_doubt)
    }

    pub fn are_any_due(&self, cache: &Cache) -> bool {
        !self.moves.is_empty() && !self.is_in_doubt && !cache.is_off() && cache.data().relation_counts().is_some()
    }

    /// Comes before the intent opens, so that a dead writer's announcement expires before its intent does.
    pub async fn announce<'a>(&mut self, cache: &'a Cache, identity: u64) -> Option<Announced<'a>> {
        let counts = cache.data().relation_counts().filter(|_| self.are_any_due(cache))?;
        let mut shifts: HashMap<String, Shift> = HashMap::default();
        for (place, by) in &self.moves {
            let (key, owner) = (place.key(&cache.settings().namespace), place.owner(identity));
            let shift = shifts.entry(key).or_insert_with_key(|key| Shift { key: key.clone(), owner, by: Some(0) });
            shift.by = shift.by.zip(*by).filter(|_| shift.owner == owner).map(|(sum, by)| sum + by);
        }
        let (writer, shifts): (_, Vec<_>) = (random(), shifts.into_values().collect());
        // A writer that is cut off returns no sooner than a deadline later.
        let (patience, life) = (cache.settings().deadline / 2, cache.settings().intent_ttl);
        self.is_in_doubt = promptly(cache, counts.announce(writer, &shifts, patience, life)).await.is_err();
        (!self.is_in_doubt).then(|| Announced { cache, counts, writer, shifts, doubts: self.doubts.to_vec() })
    }
}

pub(crate) struct Announced<'a> {
    cache: &'a Cache,
    counts: &'a dyn RelationCounts,
    writer: u64,
    shifts: Vec<Shift>,
    doubts: Vec<Tag>,
}

impl Announced<'_> {
    /// Comes before the intent closes. Returns the tags that it must bump too.
    ///
    /// `commit` is `None` if the transaction was given up.
    pub async fn settle(mut self, commit: Option<&Result<(), DbErr>>) -> Vec<Tag> {
        match commit {
            Some(Ok(())) => {}
            // It may yet commit, so it is left to expire.
            Some(Err(error)) if failure::leaves_doubt(error) => return Vec::new(),
            _ => self.shifts.iter_mut().for_each(|shift| shift.by = Some(0)),
        }
        promptly(self.cache, self.counts.settle(self.writer, &self.shifts)).await.map_or(self.doubts, |()| Vec::new())
    }
}

async fn promptly<T>(cache: &Cache, request: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    cache.ask_store(cache.settings().deadline, request).await
}

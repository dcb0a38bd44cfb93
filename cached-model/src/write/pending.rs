//! What a transaction owes its parents. Paying at the end takes their locks briefly, once and in order.

use std::collections::{BTreeMap, BTreeSet};

use super::Key;
use super::touching::Touching;
use crate::schema::{ColumnId, Link, Schema, Table, TableId};

/// It holds the ids of one schema, so it must be paid before another is used.
#[derive(Clone, Default)]
pub(crate) struct Pending {
    pub(super) parents: BTreeMap<Parents, BTreeMap<Key, Debt>>,
    /// The counters that may be wrong in any row.
    pub(super) miscounted: BTreeSet<(TableId, ColumnId)>,
    /// The tables in which a counter is behind.
    counted: BTreeSet<TableId>,
    /// The tables whose counters were paid before the commit.
    pub(super) paid: BTreeSet<TableId>,
    /// The parents that were locked ahead of their children.
    pub(super) locked: BTreeSet<(Parents, Key)>,
    /// The tables whose counters may be newer than the transaction's snapshot of their children.
    pub(super) past_snapshot: BTreeSet<TableId>,
}

/// A table, and the columns by which its rows are referred to. They sort in the lock order.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Parents {
    rank: usize,
    pub table: TableId,
    pub by: Vec<ColumnId>,
}

impl Parents {
    pub fn new(table: &Table, by: &[ColumnId]) -> Self {
        Self { rank: table.rank, table: table.id, by: by.to_vec() }
    }

    pub fn of(schema: &Schema, link: &Link) -> Self {
        Self::new(&schema.tables[link.parent], &link.to)
    }
}

/// What one row is owed.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Debt {
    pub touch: Option<Touching>,
    pub versions: BTreeSet<ColumnId>,
    pub deltas: BTreeMap<ColumnId, i64>,
    /// Counters to count afresh, whatever their deltas.
    pub recounts: BTreeSet<ColumnId>,
    /// Versions and counters that triggers have moved already.
    pub moved: BTreeSet<ColumnId>,
}

impl Debt {
    pub fn writes(&self) -> bool {
        !(self.versions.is_empty() && self.deltas.is_empty() && self.recounts.is_empty())
    }

    /// Whether the row changes, by our hand or a trigger's.
    pub fn changes(&self) -> bool {
        self.writes() || !self.moved.is_empty()
    }
}

impl Pending {
    pub fn is_empty(&self) -> bool {
        self.parents.is_empty() && self.miscounted.is_empty()
    }

    /// Whether `sql` may see or change a counter that is behind.
    pub fn concerns(&self, schema: &Schema, sql: &str) -> bool {
        !self.counted.is_empty() && schema.may_involve(sql, |table| self.counted.contains(&table))
    }

    pub(super) fn len(&self) -> usize {
        self.parents.values().map(BTreeMap::len).sum()
    }

    fn debt(&mut self, parents: Parents, key: Key) -> &mut Debt {
        self.parents.entry(parents).or_default().entry(key).or_default()
    }

    pub(super) fn touch(&mut self, parents: Parents, key: Key, version: Option<ColumnId>, touching: Touching) {
        let debt = self.debt(parents, key);
        debt.touch = debt.touch.max(Some(touching));
        debt.versions.extend(version.filter(|_| touching == Touching::Columns));
        debt.moved.extend(version.filter(|_| touching == Touching::ByTriggers));
    }

    pub(super) fn counted_by_triggers(&mut self, parents: Parents, key: Key, counter: ColumnId) {
        self.debt(parents, key).moved.insert(counter);
    }

    /// Without a delta, the children are counted.
    pub(super) fn count(&mut self, parents: Parents, key: Key, counter: ColumnId, delta: Option<i64>) {
        self.counted.insert(parents.table);
        let debt = self.debt(parents, key);
        match delta {
            Some(delta) => *debt.deltas.entry(counter).or_default() += delta,
            None => drop(debt.recounts.insert(counter)),
        }
    }

    pub(super) fn miscount(&mut self, link: &Link) {
        if let Some(counter) = link.counter() {
            self.counted.insert(link.parent);
            self.miscounted.insert((link.parent, counter));
        }
    }

    pub(super) fn has_recounts(&self) -> bool {
        let mut debts = self.parents.values().flat_map(BTreeMap::values);
        !self.miscounted.is_empty() || debts.any(|debt| !debt.recounts.is_empty())
    }

    /// Takes the touches out, and leaves the counters.
    pub(super) fn take_touches(&mut self) -> BTreeMap<Parents, BTreeMap<Key, Debt>> {
        let take = |(key, debt): (&Key, &mut Debt)| {
            let touch = Some(debt.touch.take()?);
            Some((key.clone(), Debt { touch, versions: std::mem::take(&mut debt.versions), ..Debt::default() }))
        };
        let touches = self
            .parents
            .iter_mut()
            .map(|(parents, debts)| (parents.clone(), debts.iter_mut().filter_map(take).collect::<BTreeMap<_, _>>()));
        touches.filter(|(_, debts)| !debts.is_empty()).collect()
    }

    pub(super) fn mark_counted(&mut self) {
        self.paid.append(&mut self.counted);
    }
}

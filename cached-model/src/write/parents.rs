//! Pays what parents are owed: one UPDATE for each, children's tables first and rows in key order.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use foldhash::HashSet;
use sea_orm::{DbBackend, DbErr, Statement};

use super::pending::{Debt, Parents};
use super::record::{Parent, parent_of};
use super::spool::CHUNK;
use super::touching::Touching;
use super::work::{Lock, Work, read};
use super::{Image, Key};
use crate::entity::LinkEffect;
use crate::schema::{Cell, ColumnId, Link, Table};
use crate::sql::{Sql, column_list, next_version};

/// The touches that one payment has made, so that a cycle ends.
type Touched = HashSet<(Parents, Key, Touching, Option<ColumnId>)>;

impl Work<'_> {
    pub async fn pay(&mut self) -> Result<(), DbErr> {
        let last = self.pay_but_last().await?;
        self.send(last).await
    }

    /// Pays the counters and keeps the touches for later.
    pub async fn pay_counters(&mut self) -> Result<(), DbErr> {
        let touches = self.pending.take_touches();
        self.pay().await?;
        self.pending.parents = touches;
        Ok(())
    }

    /// Every tag is known by the time it returns, so an intent can open while the last statement runs.
    pub async fn pay_but_last(&mut self) -> Result<Option<Statement>, DbErr> {
        self.is_underway = true;
        if !self.pending.miscounted.is_empty() {
            self.pay_known().await?;
            self.find_miscounts().await?;
        }
        self.pay_debts().await
    }

    /// Leaves out the counters that may be wrong anywhere.
    pub(super) async fn pay_known(&mut self) -> Result<(), DbErr> {
        let last = self.pay_debts().await?;
        self.send(last).await
    }

    async fn send(&self, statement: Option<Statement>) -> Result<(), DbErr> {
        match statement {
            Some(statement) => self.db.execute(statement).await.map(drop),
            None => Ok(()),
        }
    }

    async fn pay_debts(&mut self) -> Result<Option<Statement>, DbErr> {
        let (mut touched, mut unsent) = (Touched::default(), None);
        while let Some((parents, mut debts)) = self.pending.parents.pop_first() {
            simplify(&parents, &mut debts, &mut touched);
            let mut debts = debts.into_iter().peekable();
            while debts.peek().is_some() {
                self.send(unsent.take()).await?;
                let mut chunk: BTreeMap<_, _> = debts.by_ref().take(CHUNK).collect();
                self.lock_in_order(&parents, &chunk).await?;
                self.resolve_recounts(&parents, &mut chunk).await?;
                for (debt, keys) in alike(chunk) {
                    self.send(unsent.take()).await?;
                    unsent = self.pay_alike(&parents, &debt, &keys).await?;
                }
            }
        }
        if self.pending.miscounted.is_empty() {
            self.pending.mark_counted();
        }
        Ok(unsent)
    }

    /// An UPDATE locks its rows in no fixed order, and children must be counted under their parent's lock.
    async fn lock_in_order(&self, parents: &Parents, debts: &BTreeMap<Key, Debt>) -> Result<(), DbErr> {
        let is_unlocked = |key: &Key| !self.pending.locked.contains(&(parents.clone(), key.clone()));
        let keys: Vec<_> = debts.iter().filter(|(_, debt)| debt.writes()).map(|(key, _)| key.clone()).collect();
        let is_needed = keys.len() > 1 || debts.values().any(|debt| !debt.recounts.is_empty());
        if is_needed && !self.is_on(DbBackend::Sqlite) && keys.iter().any(is_unlocked) {
            self.select_by(&self.schema.tables[parents.table], &parents.by, &keys, Lock::Update).await?;
        }
        Ok(())
    }

    /// Pays rows that are owed the same. Returns the UPDATE unsent if its answer is of no interest.
    async fn pay_alike(&mut self, parents: &Parents, debt: &Debt, keys: &[Key]) -> Result<Option<Statement>, DbErr> {
        let schema = self.schema;
        let table = &schema.tables[parents.table];
        let links = table.links.iter().map(|&id| &schema.links[id]);
        let onward: Vec<_> = links.filter(|link| debt.touch.is_some() && link.passes_touches()).collect();
        let is_needed = |id: &ColumnId| {
            (debt.changes() && table.columns[*id].is_key)
                || (debt.touch.is_some() && table.is_watched && table.primary_key.contains(id))
                || onward.iter().any(|link| link.from.contains(id))
        };
        let mut update = debt.writes().then(|| self.update_of(table, &parents.by, debt, keys));
        let images: Vec<Image> = if (0..table.tracked).filter(is_needed).all(|id| parents.by.contains(&id)) {
            let cell =
                |key: &Key, id| parents.by.iter().position(|&by| by == id).map_or(Cell::Unknown, |at| key[at].clone());
            keys.iter().map(|key| (0..table.tracked).map(|id| cell(key, id)).collect()).collect()
        } else if let Some(mut update) = update.take_if(|_| schema.backend != DbBackend::MySql) {
            update.push(" RETURNING ").push(&column_list(schema.backend, table, "", 0..table.tracked));
            self.db.query(update.finish()).await?.iter().map(|row| read(table, row, 0..table.tracked)).collect()
        } else {
            self.select_by(table, &parents.by, keys, Lock::Update).await?
        };

        let columns = table.changed_by(debt.versions.iter().chain(debt.deltas.keys()).chain(&debt.moved).copied());
        let touching = self.touching;
        for image in &images {
            if debt.changes() {
                self.invalidated.row(table, image, columns);
            }
            if let Some(touch) = debt.touch {
                self.invalidated.version(table, image);
                self.touching = touch;
                onward.iter().for_each(|link| self.owe(link, image, None));
            }
        }
        self.touching = touching;
        if debt.changes() {
            self.pending.past_snapshot.insert(table.id);
            self.invalidated.reach(schema, &table.side_writes);
        }
        Ok(update.map(Sql::finish))
    }

    fn update_of(&self, table: &Table, by: &[ColumnId], debt: &Debt, keys: &[Key]) -> Sql {
        let mut update = self.sql(format!("UPDATE {}", table.sql));
        let mut separators = [" SET "].into_iter().chain(std::iter::repeat(", "));
        let mut assign = |update: &mut Sql, column: &str, value: &str| {
            update.push(separators.next().unwrap_or_default()).push(column).push(" = ").push(value);
        };
        for column in debt.versions.iter().map(|&id| &table.columns[id]) {
            assign(&mut update, &column.sql, &next_version(self.schema.backend, column, ""));
        }
        for (&id, &delta) in &debt.deltas {
            let counter = &table.columns[id].sql;
            if delta >= 0 {
                assign(&mut update, counter, &format!("COALESCE({counter}, 0) + "));
                update.bind(delta);
            } else {
                // No subtraction goes below zero, which an unsigned column would refuse.
                assign(&mut update, counter, &format!("CASE WHEN {counter} > "));
                update.bind(-delta).push(&format!(" THEN {counter} - ")).bind(-delta).push(" ELSE 0 END");
            }
        }
        for column in table.columns.iter().filter(|column| column.changes_on_update && debt.versions.is_empty()) {
            assign(&mut update, &column.sql, &column.sql);
        }
        update.push(" WHERE ").any_key(table, by, keys);
        update
    }

    /// Locks the parents that these rows are about to refer to, and those that their touches go on to.
    ///
    /// MySQL's foreign key check takes a shared lock on a parent. Two writers that held one could not both update it.
    pub(super) async fn lock_parents(&mut self, table: &Table, images: &[Image]) -> Result<(), DbErr> {
        let schema = self.schema;
        let onward = |table: &Table| {
            table.links.iter().map(|&id| &schema.links[id]).filter(|link| link.passes_touches()).collect::<Vec<_>>()
        };
        let takes_lock = |link: &Link| {
            let parent = &schema.tables[link.parent];
            !matches!(link.effect, LinkEffect::Touch(None, _))
                || link.to != parent.primary_key
                || !onward(parent).is_empty()
        };
        // By whether the chain stops at them.
        let mut wanted: BTreeMap<Parents, BTreeMap<Key, bool>> = BTreeMap::new();
        let want = |wanted: &mut BTreeMap<_, BTreeMap<_, _>>, link: &Link, images: &[Image]| {
            for image in images.iter().filter(|_| takes_lock(link)) {
                if let Parent::At(key) = parent_of(schema, link, image) {
                    *wanted.entry(Parents::of(schema, link)).or_default().entry(key).or_insert(true) &=
                        link.counter().is_some();
                }
            }
        };
        table.links.iter().for_each(|&link| want(&mut wanted, &schema.links[link], images));
        if self.pending.locked.len() > CHUNK {
            self.pending.locked.clear();
        }
        while let Some((parents, mut keys)) = wanted.pop_first() {
            keys.retain(|key, _| self.pending.locked.insert((parents.clone(), key.clone())));
            let (table, goes_on) = (&schema.tables[parents.table], keys.values().any(|stops| !stops));
            for keys in keys.into_keys().collect::<Vec<_>>().chunks(CHUNK) {
                let images = self.select_by(table, &parents.by, keys, Lock::Update).await;
                let images = images.inspect_err(|_| self.pending.locked.clear())?;
                onward(table).into_iter().filter(|_| goes_on).for_each(|link| want(&mut wanted, link, &images));
            }
        }
        Ok(())
    }
}

/// Drops what cancels out, and the touches that were made already.
fn simplify(parents: &Parents, debts: &mut BTreeMap<Key, Debt>, touched: &mut Touched) {
    let recounted: BTreeSet<_> = debts.values().flat_map(|debt| &debt.recounts).copied().collect();
    debts.retain(|key, debt| {
        let mut is_new = |touching, version| touched.insert((parents.clone(), key.clone(), touching, version));
        debt.touch = debt.touch.filter(|&touching| is_new(touching, None));
        debt.versions.retain(|&version| is_new(Touching::Columns, Some(version)));
        for (counter, delta) in take(&mut debt.deltas) {
            if debt.recounts.contains(&counter) || (has_spellings(key) && recounted.contains(&counter)) {
                debt.recounts.insert(counter);
            } else if delta != 0 {
                debt.deltas.insert(counter, delta);
            }
        }
        debt.touch.is_some() || debt.changes()
    });
}

/// Whether another key may mean the same row.
fn has_spellings(key: &Key) -> bool {
    key.iter().any(|cell| matches!(cell, Cell::Text(_)))
}

/// Gathers the rows that one UPDATE can pay.
fn alike(debts: BTreeMap<Key, Debt>) -> Vec<(Debt, Vec<Key>)> {
    let mut groups: BTreeMap<_, Vec<Key>> = BTreeMap::new();
    for (key, debt) in debts.into_iter().filter(|(_, debt)| debt.touch.is_some() || debt.changes()) {
        // In one list, two spellings of a key would add their delta only once.
        let apart = (!debt.deltas.is_empty() && has_spellings(&key)).then(|| key.clone());
        groups.entry((debt, apart)).or_default().push(key);
    }
    groups.into_iter().map(|((debt, _), keys)| (debt, keys)).collect()
}

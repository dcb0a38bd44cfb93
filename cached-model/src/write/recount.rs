//! Counts children afresh, where a counter cannot be moved by a known amount.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::TryStreamExt;
use sea_orm::{DbBackend, DbErr};

use super::Key;
use super::pending::{Debt, Parents};
use super::spool::Spool;
use super::work::{Lock, Scope, Work, is_complete, read};
use crate::entity::LinkEffect;
use crate::schema::{Cell, ColumnId, Kind, Link, Table};
use crate::sql::{column_list, true_count};

impl<'a> Work<'a> {
    /// Repairs every counter of `table`, and returns how many rows were wrong.
    pub async fn recount(&mut self, table: &Table) -> Result<u64, DbErr> {
        let counters: BTreeSet<_> = self.counting(table, None).filter_map(Link::counter).collect();
        let is_wrong = |&counter: &ColumnId| {
            format!("COALESCE({}, -1) <> {}", table.columns[counter].sql, self.true_count(table, counter, false))
        };
        if counters.is_empty() {
            return Ok(0);
        }
        let condition = counters.iter().map(is_wrong).collect::<Vec<_>>().join(" OR ");
        let wrong = self.keys_where(table, &table.primary_key, &condition, false).await?;
        // Another repair may come between that scan and our locks.
        self.pending.past_snapshot.insert(table.id);
        for chunk in wrong.chunks() {
            for key in chunk? {
                for &counter in &counters {
                    self.pending.count(Parents::new(table, &table.primary_key), key.clone(), counter, None);
                }
            }
            self.limit_pending().await?;
        }
        Ok(wrong.len())
    }

    /// Scans for the rows in which a doubtful counter is wrong. Their children changed, so they are touched too.
    pub(super) async fn find_miscounts(&mut self) -> Result<(), DbErr> {
        let schema = self.schema;
        while let Some((table, counter)) = self.pending.miscounted.pop_first() {
            let table = &schema.tables[table];
            let counting: Vec<_> = self.counting(table, Some(counter)).collect();
            let is_beside = |link: &&Link| {
                counting.iter().any(|it| (it.child, it.parent, &it.from) == (link.child, link.parent, &link.from))
            };
            let versions = schema.links.iter().filter(is_beside).filter_map(|link| match link.effect {
                LinkEffect::Touch(version, _) => Some(version),
                LinkEffect::Count(_) => None,
            });
            let versions: Vec<_> = versions.collect();
            let parents = Parents::new(table, &table.primary_key);
            let locks = self.must_lock_to_count(table);
            let condition =
                format!("COALESCE({}, 0) <> {}", table.columns[counter].sql, self.true_count(table, counter, locks));
            let wrong = self.keys_where(table, &parents.by, &condition, locks).await?;
            for chunk in wrong.chunks() {
                for key in chunk? {
                    versions
                        .iter()
                        .for_each(|&version| self.pending.touch(parents.clone(), key.clone(), version, self.touching));
                    self.pending.count(parents.clone(), key, counter, None);
                }
                self.limit_pending().await?;
            }
        }
        Ok(())
    }

    /// Turns the recounts of locked rows into deltas.
    pub(super) async fn resolve_recounts(
        &self,
        parents: &Parents,
        debts: &mut BTreeMap<Key, Debt>,
    ) -> Result<(), DbErr> {
        let table = &self.schema.tables[parents.table];
        let mut keys: BTreeMap<ColumnId, Vec<Key>> = BTreeMap::new();
        for (key, debt) in debts.iter_mut() {
            std::mem::take(&mut debt.recounts)
                .into_iter()
                .for_each(|counter| keys.entry(counter).or_default().push(key.clone()));
        }
        let locks = self.must_lock_to_count(table);
        for (counter, keys) in keys {
            let columns = column_list(self.schema.backend, table, "", parents.by.iter().copied().chain([counter]));
            let count = self.true_count(table, counter, locks);
            let mut query = self.sql(format!("SELECT {columns}, {count} FROM {} AS parent WHERE ", table.sql));
            query.any_key(table, &parents.by, &keys).push(if locks { self.locking(Lock::Held) } else { "" });
            for row in self.db.query(query.finish()).await? {
                let [stored, counted] = [0, 1].map(|after| Kind::Int.read(&row, parents.by.len() + after));
                let number = |cell: &Cell| if let Cell::Int(number) = cell { *number as i64 } else { 0 };
                if stored != counted {
                    let debt = debts.entry(read(table, &row, parents.by.iter().copied())).or_default();
                    debt.deltas.insert(counter, number(&counted) - number(&stored));
                }
            }
        }
        Ok(())
    }

    /// Whether MySQL must count the latest children, which waits for their writers and may deadlock with them.
    ///
    /// In a snapshot taken after the statement, a counter is off by just what the statement changed. But the
    /// caller's transaction may have an older snapshot, or may not want one yet. And what triggers left owing,
    /// two may repair at once.
    fn must_lock_to_count(&self, table: &Table) -> bool {
        let has_triggers = self.counting(table, None).any(|link| self.schema.tables[link.child].is_triggered);
        has_triggers || self.scope != Scope::Own || self.pending.past_snapshot.contains(&table.id)
    }

    fn counting(&self, table: &Table, counter: Option<ColumnId>) -> impl Iterator<Item = &'a Link> + use<'a> {
        let table = table.id;
        let is_wanted = move |own| counter.is_none_or(|counter| counter == own);
        self.schema.links.iter().filter(move |link| link.parent == table && link.counter().is_some_and(is_wanted))
    }

    /// What `counter` should be in the row called `parent`.
    fn true_count(&self, table: &Table, counter: ColumnId, locks: bool) -> String {
        let lock = if locks && self.is_on(DbBackend::MySql) { " LOCK IN SHARE MODE" } else { "" };
        true_count(self.schema, table, counter, "parent", |child| child.sql.clone(), lock)
    }

    async fn keys_where(&self, table: &Table, by: &[ColumnId], condition: &str, locks: bool) -> Result<Spool, DbErr> {
        let columns = column_list(self.schema.backend, table, "", by.iter().copied());
        let order: Vec<_> = by.iter().map(|&id| format!("parent.{}", table.columns[id].sql)).collect();
        let lock = if locks { self.locking(Lock::Held) } else { "" };
        let query = format!(
            "SELECT {columns} FROM {} AS parent WHERE {condition} ORDER BY {}{lock}",
            table.sql,
            order.join(", ")
        );
        let (mut rows, mut keys) = (self.db.fetch(self.sql(query).finish(), false).await?, Spool::default());
        while let Some(row) = rows.try_next().await? {
            let key = read(table, &row, by.iter().copied());
            if is_complete(&key) {
                keys.push(key);
            }
        }
        Ok(keys)
    }
}

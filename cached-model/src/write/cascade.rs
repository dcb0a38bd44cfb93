//! The rows that foreign keys change along with their parents. They can be found only before the statement runs.

use foldhash::HashSet;
use sea_orm::DbErr;

use super::Image;
use super::record::Certainty;
use super::spool::Spool;
use super::work::{Lock, Work, key_in};
use crate::schema::{Action, Cell, ColumnId, Extent, ForeignKey, Reach, Schema, Table};

/// New values for some columns, as far as they are known beforehand.
pub(super) struct Changes(pub Vec<(ColumnId, Cell)>);

impl Changes {
    pub fn applied_to(&self, old: &Image) -> Image {
        let mut new = old.clone();
        self.0.iter().filter(|(id, _)| *id < old.len()).for_each(|(id, cell)| new[*id] = cell.clone());
        new
    }

    fn of(&self, column: ColumnId) -> Option<&Cell> {
        self.0.iter().find(|(id, _)| *id == column).map(|(_, cell)| cell)
    }
}

#[derive(Default)]
pub(super) struct Fallout<'a> {
    /// The children that each foreign key acts on, and how they change unless they are deleted.
    rows: Vec<(&'a Table, Spool, Option<Changes>)>,
    unknown: Reach,
}

fn acting<'a>(
    schema: &'a Schema,
    table: &'a Table,
    action: fn(&ForeignKey) -> Action,
) -> impl Iterator<Item = &'a ForeignKey> {
    table.referrers.iter().filter(move |key| action(key) != Action::Refuse && schema.tables[key.child].matters)
}

/// Whether deleting from `table` can change a watched table through foreign keys.
pub(super) fn follows_deletes(schema: &Schema, table: &Table) -> bool {
    acting(schema, table, |key| key.on_delete).next().is_some()
}

impl<'a> Work<'a> {
    /// `doomed` must be locked, so that it gains no children.
    pub(super) async fn foresee_cascades(&self, table: &'a Table, doomed: &Spool) -> Result<Fallout<'a>, DbErr> {
        let mut fallout = Fallout::default();
        let mut visited = HashSet::default();
        let mut tables = vec![table.id];
        fallout.rows = self.orphans(table, doomed, &mut fallout.unknown).await?;
        let mut next = 0;
        while let Some(&(table, ref rows, ref changes)) = fallout.rows.get(next) {
            next += 1;
            if changes.is_some() || !follows_deletes(self.schema, table) {
                continue;
            }
            // Rows can form a cycle only in a table that comes up again.
            let mut unvisited = None;
            if tables.contains(&table.id) {
                let unvisited = unvisited.insert(Spool::default());
                for chunk in rows.chunks() {
                    let is_new = |image: &Image| visited.insert((table.id, image.clone()));
                    chunk?.into_iter().filter(is_new).for_each(|image| unvisited.push(image));
                }
            } else {
                tables.push(table.id);
            }
            let children = self.orphans(table, unvisited.as_ref().unwrap_or(rows), &mut fallout.unknown).await?;
            fallout.rows.extend(children);
        }
        Ok(fallout)
    }

    async fn orphans(
        &self,
        table: &'a Table,
        doomed: &Spool,
        unknown: &mut Reach,
    ) -> Result<Vec<(&'a Table, Spool, Option<Changes>)>, DbErr> {
        let mut all = Vec::new();
        for key in acting(self.schema, table, |key| key.on_delete).filter(|_| !doomed.is_empty()) {
            let (lock, changes) = match key.on_delete {
                Action::Cascade => (Lock::Delete, None),
                Action::SetNull => (Lock::Update, Some(Changes(key.from.iter().map(|&id| (id, Cell::Null)).collect()))),
                _ => {
                    unknown.add(key.child, Extent::Removes);
                    (Lock::Update, Some(Changes(key.from.iter().map(|&id| (id, Cell::Unknown)).collect())))
                }
            };
            let rows = self.children(key, doomed, lock, unknown).await?;
            all.extend((!rows.is_empty()).then_some((&self.schema.tables[key.child], rows, changes)));
        }
        Ok(all)
    }

    /// The children that `ON UPDATE` will change. They serve only to touch parents: a changed key invalidates every
    /// table below it, and has those recounted.
    pub(super) async fn foresee_new_keys(
        &self,
        table: &'a Table,
        before: &Spool,
        changes: &Changes,
    ) -> Result<Fallout<'a>, DbErr> {
        let (mut fallout, mut followed) = (Fallout::default(), Vec::new());
        fallout.rows = self.followers(table, before, changes, &mut followed).await?;
        let mut next = 0;
        while let Some((table, rows, Some(changes))) = fallout.rows.get(next) {
            next += 1;
            let followers = self.followers(table, rows, changes, &mut followed).await?;
            fallout.rows.extend(followers);
        }
        Ok(fallout)
    }

    /// Each foreign key is `followed` once, so that a cycle ends.
    async fn followers(
        &self,
        table: &'a Table,
        parents: &Spool,
        changes: &Changes,
        followed: &mut Vec<&'a ForeignKey>,
    ) -> Result<Vec<(&'a Table, Spool, Option<Changes>)>, DbErr> {
        let mut all = Vec::new();
        for key in acting(self.schema, table, |key| key.on_update) {
            if key.to.iter().all(|&id| changes.of(id).is_none()) || followed.iter().any(|it| std::ptr::eq(*it, key)) {
                continue;
            }
            followed.push(key);
            let mut renamed = Spool::default();
            for chunk in parents.chunks() {
                let differs = |old: &Image| key.to.iter().any(|&id| changes.of(id).is_some_and(|new| *new != old[id]));
                chunk?.into_iter().filter(differs).for_each(|old| renamed.push(old));
            }
            let child = &self.schema.tables[key.child];
            let change = |(&from, &to): (&ColumnId, &ColumnId)| match key.on_update {
                Action::Cascade => Some((from, child.columns[from].kind.coerce(changes.of(to)?.clone()))),
                _ => Some((from, Cell::Unknown)),
            };
            let changes = Changes(key.from.iter().zip(&key.to).filter_map(change).collect());
            let rows = self.children(key, &renamed, Lock::Update, &mut Reach::default()).await?;
            all.extend((!rows.is_empty()).then_some((child, rows, Some(changes))));
        }
        Ok(all)
    }

    async fn children(
        &self,
        key: &ForeignKey,
        parents: &Spool,
        lock: Lock,
        unknown: &mut Reach,
    ) -> Result<Spool, DbErr> {
        let child = &self.schema.tables[key.child];
        // Cascades pass through row-level security, and our queries do not.
        let mut is_known = child.is_inspectable && !child.has_row_security;
        let mut rows = Spool::default();
        for chunk in parents.chunks() {
            let chunk = chunk?;
            is_known &= chunk.iter().all(|image| key.to.iter().all(|&id| image[id].is_known()));
            let keys: Vec<_> = chunk.iter().filter_map(|image| key_in(image, &key.to)).collect();
            if is_known && !keys.is_empty() {
                let mut query = self.select_where(child);
                query.any_key(child, &key.from, &keys);
                self.select_into(&mut rows, child, query, lock, false).await?;
            }
        }
        if !is_known {
            unknown.add(child.id, Extent::Removes);
        }
        Ok(rows)
    }

    /// What these rows have become. Those that `changes` leaves in doubt are read.
    pub(super) async fn changed(
        &self,
        table: &Table,
        before: &[Image],
        changes: &Changes,
    ) -> Result<Vec<Image>, DbErr> {
        let mut after: Vec<_> = before.iter().map(|old| changes.applied_to(old)).collect();
        self.complete(table, &mut after).await?;
        Ok(after)
    }

    /// A row may be reached twice, and a session may have foreign keys turned off, so no change here is exact.
    pub(super) async fn record_fallout(&mut self, fallout: Fallout<'_>) -> Result<(), DbErr> {
        self.unknown.merge(&fallout.unknown);
        for (table, rows, changes) in &fallout.rows {
            self.unknown.merge(&table.side_writes);
            let Some(changes) = changes else {
                self.record_deleted(table, rows, Certainty::Likely).await?;
                continue;
            };
            let columns = table.changed_by(changes.0.iter().map(|(id, _)| *id));
            let is_unseen = changes.0.iter().any(|(id, _)| *id >= table.tracked);
            for chunk in rows.chunks() {
                let chunk = chunk?;
                let after = self.changed(table, &chunk, changes).await?;
                for (old, new) in chunk.iter().zip(&after).filter(|(old, new)| is_unseen || old != new) {
                    self.record(table, (Some(old), Some(new)), columns, Certainty::Likely);
                }
                self.limit_pending().await?;
            }
        }
        Ok(())
    }
}

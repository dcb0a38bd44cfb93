//! The rows that a delete takes with it or orphans. They can be found only before it runs.

use foldhash::HashSet;
use sea_orm::DbErr;

use super::Image;
use super::record::Certainty;
use super::spool::Spool;
use super::work::{Lock, Work, key_in};
use crate::schema::{Action, Cell, Extent, ForeignKey, Reach, Schema, Table};

#[derive(Default)]
pub(super) struct Fallout<'a> {
    /// The children that each foreign key acts on.
    rows: Vec<(&'a ForeignKey, Spool)>,
    unknown: Reach,
}

fn acting<'a>(schema: &'a Schema, table: &'a Table) -> impl Iterator<Item = &'a ForeignKey> {
    table.referrers.iter().filter(|key| key.on_delete != Action::Refuse && schema.tables[key.child].matters)
}

/// Whether deleting from `table` can change a watched table through foreign keys.
pub(super) fn follows_deletes(schema: &Schema, table: &Table) -> bool {
    acting(schema, table).next().is_some()
}

impl<'a> Work<'a> {
    /// `doomed` must be locked, so that it gains no children.
    pub(super) async fn foresee_cascades(&self, table: &'a Table, doomed: &Spool) -> Result<Fallout<'a>, DbErr> {
        let mut fallout = Fallout::default();
        let mut visited = HashSet::default();
        let mut tables = vec![table.id];
        fallout.rows = self.children(table, doomed, &mut fallout.unknown).await?;
        let mut next = 0;
        while let Some((key, rows)) = fallout.rows.get(next) {
            next += 1;
            let table = &self.schema.tables[key.child];
            if key.on_delete != Action::Cascade || !follows_deletes(self.schema, table) {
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
            let children = self.children(table, unvisited.as_ref().unwrap_or(rows), &mut fallout.unknown).await?;
            fallout.rows.extend(children);
        }
        Ok(fallout)
    }

    async fn children(
        &self,
        table: &'a Table,
        parents: &Spool,
        unknown: &mut Reach,
    ) -> Result<Vec<(&'a ForeignKey, Spool)>, DbErr> {
        let mut all = Vec::new();
        for key in acting(self.schema, table).filter(|_| !parents.is_empty()) {
            let child = &self.schema.tables[key.child];
            // Cascades pass through row-level security, and our queries do not.
            let mut is_known = child.is_inspectable && !child.has_row_security && key.on_delete != Action::SetDefault;
            let mut rows = Spool::default();
            for chunk in parents.chunks() {
                let chunk = chunk?;
                is_known &= chunk.iter().all(|image| key.to.iter().all(|&id| image[id].is_known()));
                let keys: Vec<_> = chunk.iter().filter_map(|image| key_in(image, &key.to)).collect();
                if is_known && !keys.is_empty() {
                    let mut query = self.select_where(child);
                    query.any_key(child, &key.from, &keys);
                    let lock = if key.on_delete == Action::Cascade { Lock::Delete } else { Lock::Update };
                    self.select_into(&mut rows, child, query, lock, false).await?;
                }
            }
            if !is_known {
                unknown.add(child.id, Extent::Removes);
            }
            all.extend((!rows.is_empty()).then_some((key, rows)));
        }
        Ok(all)
    }

    /// A row may be reached twice, and a session may have foreign keys turned off, so no change here is exact.
    pub(super) async fn record_fallout(&mut self, fallout: Fallout<'_>) -> Result<(), DbErr> {
        self.unknown.merge(&fallout.unknown);
        for (key, rows) in &fallout.rows {
            let table = &self.schema.tables[key.child];
            self.unknown.merge(&table.side_writes);
            if key.on_delete == Action::Cascade {
                self.record_deleted(table, rows, Certainty::Likely).await?;
                continue;
            }
            let columns = table.changed_by(key.from.iter().copied());
            for chunk in rows.chunks() {
                for old in chunk? {
                    let cleared =
                        |(id, cell): (_, &Cell)| if key.from.contains(&id) { Cell::Null } else { cell.clone() };
                    let new: Image = old.iter().enumerate().map(cleared).collect();
                    self.record(table, (Some(&old), Some(&new)), columns, Certainty::Likely);
                }
                self.limit_pending().await?;
            }
        }
        Ok(())
    }
}

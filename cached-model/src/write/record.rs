//! Turns a changed row into tags, and into what its parents are owed.

use sea_orm::{DbBackend, DbErr, Value};

use super::Key;
use super::pending::Parents;
use super::spool::Spool;
use super::touching::Touching;
use super::work::{Lock, Work, key_in};
use crate::entity::LinkEffect;
use crate::schema::{Action, Cell, Extent, Link, Reach, Schema, Table, TableId};
use crate::sql::column_list;
use crate::tag::Columns;

/// How many parents may wait for the commit.
const MAX_PENDING: usize = 10_000;

/// How well a change is known.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Certainty {
    Exact,
    /// It may be reported twice, or may not have happened, so its parents are recounted.
    Likely,
    /// It may also have been another kind of write.
    Vague,
}

pub(super) enum Parent {
    None,
    Unknown,
    At(Key),
}

/// The parent that a child with this image has along `link`.
pub(super) fn parent_of(schema: &Schema, link: &Link, image: &[Cell]) -> Parent {
    let (child, parent) = (&schema.tables[link.child], &schema.tables[link.parent]);
    let cells = link.from.iter().zip(&link.to).map(|(&from, &to)| match parent.columns[to].kind {
        kind if kind == child.columns[from].kind => image[from].clone(),
        kind => kind.coerce(image[from].clone()),
    });
    match cells.collect::<Key>() {
        key if key.contains(&Cell::Null) => Parent::None,
        key if key.contains(&Cell::Unknown) => Parent::Unknown,
        key => Parent::At(key),
    }
}

impl Work<'_> {
    /// A row was inserted, deleted, or had `columns` updated.
    pub(super) fn record(
        &mut self,
        table: &Table,
        (old, new): (Option<&[Cell]>, Option<&[Cell]>),
        columns: Columns,
        certainty: Certainty,
    ) {
        match (old, new) {
            (Some(old), Some(new)) if old == new => self.invalidated.counted_row(table, new, columns),
            _ => old.into_iter().chain(new).for_each(|image| self.invalidated.counted_row(table, image, Columns::DATA)),
        }
        self.invalidated.counts.record(table, old, new, certainty == Certainty::Exact);
        let is_update = old.is_some() && new.is_some();
        if let (Some(old), Some(new)) = (old, new) {
            for key in table.referrers.iter().filter(|key| key.on_update != Action::Refuse) {
                if key.to.iter().any(|&id| old[id] != new[id]) {
                    self.unknown.add(key.child, Extent::Removes);
                }
            }
        }
        let schema = self.schema;
        // Its children may have come first, and been paid for when it was not there.
        if let (None, Some(new), true) = (old, new, self.pending.paid.contains(&table.id)) {
            for (counter, link) in schema.deferrable_counters().filter(|(_, link)| link.parent == table.id) {
                if let Some(key) = key_in(new, &link.to) {
                    self.pending.count(Parents::of(schema, link), key, counter, None);
                }
            }
        }
        for link in table.links.iter().map(|&id| &schema.links[id]) {
            let stays = old.zip(new).is_some_and(|(old, new)| link.from.iter().all(|&id| old[id] == new[id]));
            let sides = if stays { [(new, 0), (None, 0)] } else { [(old, -1), (new, 1)] };
            for (image, delta) in sides {
                let Some(image) = image else { continue };
                let is_wanted = match link.effect {
                    LinkEffect::Count(_) => delta != 0,
                    LinkEffect::Touch(_, on) => {
                        let by_kind = (on.update && is_update) || (on.insert && delta > 0) || (on.delete && delta < 0);
                        by_kind || (certainty == Certainty::Vague && on.update)
                    }
                };
                if is_wanted {
                    let delta = Some(delta).filter(|_| certainty == Certainty::Exact && !self.has_recounted);
                    self.owe_unless_triggered(link, image, delta);
                }
            }
        }
    }

    /// What triggers have paid needs only invalidating.
    fn owe_unless_triggered(&mut self, link: &Link, image: &[Cell], delta: Option<i64>) {
        if !self.schema.tables[link.child].is_triggered {
            return self.owe(link, image, delta);
        }
        // MySQL's triggers leave some counting to the carrier. A recount cannot count twice.
        let may_wait = self.is_on(DbBackend::MySql) && (delta.is_none() || link.child == link.parent);
        let touching = std::mem::replace(&mut self.touching, Touching::ByTriggers);
        match (link.counter(), parent_of(self.schema, link, image)) {
            (Some(counter), Parent::At(key)) => {
                self.pending.counted_by_triggers(Parents::of(self.schema, link), key, counter);
                if may_wait {
                    self.owe(link, image, None);
                }
            }
            _ => self.owe(link, image, None),
        }
        self.touching = touching;
    }

    /// Notes what `link` owes the parent of a child with this image.
    pub(super) fn owe(&mut self, link: &Link, image: &[Cell], delta: Option<i64>) {
        let parents = Parents::of(self.schema, link);
        match (parent_of(self.schema, link, image), link.effect) {
            (Parent::None, _) => {}
            (Parent::Unknown, LinkEffect::Touch(..)) => self.invalidated.versions_above(self.schema, link.child),
            (Parent::Unknown, LinkEffect::Count(_)) => self.pending.miscount(link),
            (Parent::At(key), LinkEffect::Touch(version, _)) => {
                self.pending.touch(parents, key, version, self.touching)
            }
            (Parent::At(key), LinkEffect::Count(counter)) => self.pending.count(parents, key, counter, delta),
        }
    }

    pub(super) async fn record_deleted(
        &mut self,
        table: &Table,
        rows: &Spool,
        certainty: Certainty,
    ) -> Result<(), DbErr> {
        for chunk in rows.chunks() {
            chunk?.iter().for_each(|old| self.record(table, (Some(old), None), Columns::DATA, certainty));
            self.limit_pending().await?;
        }
        Ok(())
    }

    pub(super) async fn record_inserted(
        &mut self,
        table: &Table,
        rows: &Spool,
        certainty: Certainty,
    ) -> Result<(), DbErr> {
        for chunk in rows.chunks() {
            let mut chunk = chunk?;
            self.complete(table, &mut chunk).await?;
            chunk.iter().for_each(|new| self.record(table, (None, Some(new)), Columns::DATA, certainty));
            self.limit_pending().await?;
        }
        Ok(())
    }

    /// Any row within `reach` may have changed.
    pub fn record_unknown(&mut self, reach: &Reach) {
        self.invalidated.reach(self.schema, reach);
        for (&table, _) in reach.tables.iter().filter(|(_, extent)| **extent > Extent::Edits) {
            self.schema.tables[table].links.iter().for_each(|&link| self.pending.miscount(&self.schema.links[link]));
        }
    }

    /// Owes a touch to every parent of tables that are about to be truncated.
    pub async fn record_emptying(&mut self, tables: &[TableId]) -> Result<(), DbErr> {
        let schema = self.schema;
        for link in schema.links.iter().filter(|link| tables.contains(&link.child)) {
            let table = &schema.tables[link.child];
            if !(table.is_inspectable && matches!(link.effect, LinkEffect::Touch(_, on) if on.delete)) {
                continue;
            }
            let columns = (0..table.tracked).map(|id| match link.from.contains(&id) {
                true => column_list(schema.backend, table, "", [id]),
                false => "NULL".to_owned(),
            });
            let query = format!("SELECT DISTINCT {} FROM {}", columns.collect::<Vec<_>>().join(", "), table.sql);
            let mut children = Spool::default();
            self.select_into(&mut children, table, self.sql(query), Lock::Held, false).await?;
            for chunk in children.chunks() {
                // TRUNCATE fires no trigger on MySQL.
                let owe = if self.is_on(DbBackend::MySql) { Self::owe } else { Self::owe_unless_triggered };
                chunk?.iter().for_each(|image| owe(self, link, image, None));
                self.limit_pending().await?;
            }
        }
        Ok(())
    }

    /// Owes a touch to one row, by its primary key.
    pub async fn touch(&mut self, table: &Table, primary_key: Vec<Value>) -> Result<(), DbErr> {
        let columns = || table.primary_key.iter().map(|&id| &table.columns[id]);
        let mut key: Key =
            columns().zip(&primary_key).map(|(column, value)| column.kind.coerce(Cell::of(value))).collect();
        if key.contains(&Cell::Unknown) {
            // Only the database can say how it writes such a value.
            let mut query = self.select_where(table);
            for (at, (column, value)) in columns().zip(primary_key).enumerate() {
                query.push(if at == 0 { "" } else { " AND " }).push(&column.sql).push(" = ");
                query.bind_as(column, value);
            }
            let mut found = Spool::default();
            self.lock_database(table).await?;
            self.select_into(&mut found, table, query, Lock::Update, true).await?;
            let Some(found) = found.to_vec()?.first().and_then(|image| key_in(image, &table.primary_key)) else {
                return Ok(());
            };
            key = found;
        }
        for version in table.versions.iter().copied().map(Some).chain([None]) {
            self.pending.touch(Parents::new(table, &table.primary_key), key.clone(), version, self.touching);
        }
        Ok(())
    }

    pub(super) async fn limit_pending(&mut self) -> Result<(), DbErr> {
        if self.pending.len() > MAX_PENDING {
            self.has_recounted |= self.pending.has_recounts();
            self.pay_known().await?;
        }
        Ok(())
    }
}

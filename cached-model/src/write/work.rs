//! The context of one write, and the queries that look at rows for it.

use foldhash::HashMap;
use futures_util::TryStreamExt;
use sea_orm::{DbBackend, DbErr, QueryResult};

use super::spool::Spool;
use super::touching::Touching;
use super::{Connection, Image, Invalidated, Key, Pending};
use crate::schema::{Cell, ColumnId, Reach, Schema, Table};
use crate::sql::{Sql, column_list};

/// Whose transaction a statement runs in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Scope {
    /// One that was begun for this statement alone.
    Own,
    Callers,
    /// One that raw SQL controls, so any statement may commit, or may have to wait for a COMMIT.
    Loose,
    Autocommit,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lock {
    /// The rows are locked already, but must be read as they are now.
    Held,
    Update,
    Delete,
}

pub(crate) struct Work<'a> {
    pub(super) db: Connection<'a>,
    pub(super) schema: &'a Schema,
    pub(super) scope: Scope,
    pub(super) touching: Touching,
    pub(super) invalidated: &'a mut Invalidated,
    pub(super) pending: &'a mut Pending,
    /// What the statement may have changed beyond its known rows, not yet followed through cascades.
    pub(super) unknown: Reach,
    /// Whether children were counted after the statement ran, so that its deltas must not be added too.
    pub(super) has_recounted: bool,
    /// Whether an error now would leave something half done.
    pub is_underway: bool,
    /// Whether the caller's own statement failed, rather than one of ours.
    pub has_statement_failed: bool,
}

impl<'a> Work<'a> {
    pub fn new(
        db: Connection<'a>,
        schema: &'a Schema,
        scope: Scope,
        touching: Touching,
        invalidated: &'a mut Invalidated,
        pending: &'a mut Pending,
    ) -> Self {
        let (unknown, has_recounted, is_underway, has_statement_failed) = Default::default();
        Self {
            db,
            schema,
            scope,
            touching,
            invalidated,
            pending,
            unknown,
            has_recounted,
            is_underway,
            has_statement_failed,
        }
    }

    pub(super) fn is_on(&self, backend: DbBackend) -> bool {
        self.schema.backend == backend
    }

    pub(super) fn sql(&self, text: impl Into<String>) -> Sql {
        Sql::new(self.schema.backend, text)
    }

    /// A query for the tracked columns of `table`, up to its condition.
    pub(super) fn select_where(&self, table: &Table) -> Sql {
        let columns = column_list(self.schema.backend, table, "", 0..table.tracked);
        self.sql(format!("SELECT {columns} FROM {} WHERE ", table.sql))
    }

    /// A plain read would give MySQL's snapshot, or take that snapshot earlier than the caller does.
    pub(super) fn locking(&self, lock: Lock) -> &'static str {
        match (self.schema.backend, lock) {
            (DbBackend::MySql, _) | (DbBackend::Postgres, Lock::Delete) => " FOR UPDATE",
            (DbBackend::Postgres, Lock::Update) => " FOR NO KEY UPDATE",
            _ => "",
        }
    }

    /// Adds the rows of a query for the tracked columns to `spool`.
    pub(super) async fn select_into(
        &self,
        spool: &mut Spool,
        table: &Table,
        mut query: Sql,
        lock: Lock,
        are_few: bool,
    ) -> Result<(), DbErr> {
        query.push(self.locking(lock));
        let mut rows = self.db.fetch(query.finish(), are_few).await?;
        while let Some(row) = rows.try_next().await? {
            spool.push(read(table, &row, 0..table.tracked));
        }
        Ok(())
    }

    /// The rows in which the unique columns `by` hold one of `keys`, locked in one order.
    pub(super) async fn select_by(
        &self,
        table: &Table,
        by: &[ColumnId],
        keys: &[Key],
        lock: Lock,
    ) -> Result<Vec<Image>, DbErr> {
        let mut query = self.select_where(table);
        query.any_key(table, by, keys);
        if keys.len() > 1 && lock != Lock::Held {
            let order: Vec<_> = by.iter().map(|&id| format!("{}.{}", table.sql, table.columns[id].sql)).collect();
            query.push(" ORDER BY ").push(&order.join(", "));
        }
        query.push(self.locking(lock));
        let rows = self.db.query(query.finish()).await?;
        Ok(rows.iter().map(|row| read(table, row, 0..table.tracked)).collect())
    }

    /// Reads what is unknown of rows that were just written, where their primary key is known.
    pub(super) async fn complete(&self, table: &Table, images: &mut [Image]) -> Result<(), DbErr> {
        let key_of = |image: &Image| key_in(image, &table.primary_key).filter(|_| !is_complete(image));
        let keys: Vec<_> = images.iter().filter_map(key_of).collect();
        if keys.is_empty() {
            return Ok(());
        }
        let mut found = self.select_by(table, &table.primary_key, &keys, Lock::Held).await?;
        // The statement may spell a key otherwise than the row does.
        if let ([image], [row]) = (&mut *images, &mut found[..]) {
            std::mem::swap(image, row);
            return Ok(());
        }
        let found: HashMap<_, _> = found.iter().map(|row| (key_in(row, &table.primary_key), row)).collect();
        for image in images {
            if let Some(row) = key_of(image).and_then(|key| found.get(&Some(key))) {
                image.clone_from(row);
            }
        }
        Ok(())
    }

    /// SQLite does not wait for the write lock in a transaction that has read, so a write takes it before we read.
    pub(super) async fn lock_database(&self, table: &Table) -> Result<(), DbErr> {
        if self.is_on(DbBackend::Sqlite) && self.scope != Scope::Own {
            self.db.command(&format!("DELETE FROM {} WHERE 0", table.sql)).await?;
        }
        Ok(())
    }
}

/// The cells of a row that has `columns`, in that order.
pub(super) fn read(table: &Table, row: &QueryResult, columns: impl IntoIterator<Item = ColumnId>) -> Vec<Cell> {
    columns.into_iter().enumerate().map(|(at, id)| table.columns[id].kind.read(row, at)).collect()
}

pub(super) fn is_complete(image: &[Cell]) -> bool {
    image.iter().all(Cell::is_known)
}

/// The cells of `columns`, if they can pick a row.
pub(super) fn key_in(image: &[Cell], columns: &[ColumnId]) -> Option<Key> {
    let cells = columns.iter().map(|&id| Some(image[id].clone()).filter(|cell| cell.is_known() && *cell != Cell::Null));
    cells.collect::<Option<Key>>().filter(|key| !key.is_empty())
}

/// Fills what `image` lacks from `other`.
pub(super) fn fill(image: &mut [Cell], other: &[Cell]) {
    for (cell, other) in image.iter_mut().zip(other).filter(|(cell, _)| !cell.is_known()) {
        cell.clone_from(other);
    }
}

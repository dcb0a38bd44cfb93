//! Finds the rows that a statement changed on PostgreSQL, from the versions that it left behind.
//!
//! A cursor sees the table as it was when the cursor was declared, and reads nothing until it is fetched from. So one
//! query, run after the statement both through such a cursor and afresh, differs by the statement's changes.

use foldhash::HashMap;
use futures_util::TryStreamExt;
use sea_orm::DbErr;

use super::record::Certainty;
use super::spool::Spool;
use super::touching::Touching;
use super::work::{Scope, Work, key_in, read};
use super::{Image, Key};
use crate::random::random;
use crate::schema::{Kind, Table, TableId};
use crate::sql::column_list;
use crate::tag::Columns;

/// Holds for every version that this transaction made or ended, and for few others.
///
/// `xmax` is a multixact where the row was also locked, and SQL cannot tell which it is.
const IS_RECENT: &str = "age(xmin) <= 0 OR age(xmax) <= 0 OR mxid_age(xmax) BETWEEN 0 AND 10000";

pub(super) struct Trace<'a> {
    table: &'a Table,
    cursor: String,
}

impl<'a> Work<'a> {
    pub(super) async fn begin_traces(&self, tables: &[TableId]) -> Result<Vec<Trace<'a>>, DbErr> {
        let mut traces = Vec::new();
        // A cursor needs a transaction that outlasts the statement.
        if matches!(self.scope, Scope::Own | Scope::Callers) && self.touching == Touching::Columns {
            for table in tables.iter().map(|&id| &self.schema.tables[id]) {
                // A write that was cancelled leaves its cursor open.
                let cursor = format!("cached_model_{:x}", random());
                self.db.command(&format!("DECLARE {cursor} NO SCROLL CURSOR FOR {}", self.recent_rows(table))).await?;
                traces.push(Trace { table, cursor });
            }
        }
        Ok(traces)
    }

    pub(super) async fn record_traces(&mut self, traces: Vec<Trace<'_>>) -> Result<(), DbErr> {
        // Recording may update parents, which a later trace would take for the statement's doing.
        let mut all = Vec::new();
        for Trace { table, cursor } in traces {
            let before = self.versions(table, format!("FETCH ALL FROM {cursor}")).await?;
            self.db.command(&format!("CLOSE {cursor}")).await?;
            all.push((table, before, self.versions(table, self.recent_rows(table)).await?));
        }
        for (table, before, after) in all {
            let key_of = |version: &Image| key_in(version, &table.primary_key).unwrap_or_else(|| version.clone());
            let mut before: HashMap<Key, Image> = before.to_vec()?.into_iter().map(|it| (key_of(&it), it)).collect();
            for chunk in after.chunks() {
                for new in chunk? {
                    let old = before.remove(&key_of(&new));
                    if old.as_ref() != Some(&new) {
                        let old = old.as_ref().map(|old| &old[..table.tracked]);
                        self.record(table, (old, Some(&new[..table.tracked])), Columns::DATA, Certainty::Likely);
                    }
                }
                self.limit_pending().await?;
            }
            let gone = before.into_values().map(|old| old[..table.tracked].to_vec());
            self.record_deleted(table, &gone.collect(), Certainty::Likely).await?;
        }
        Ok(())
    }

    fn recent_rows(&self, table: &Table) -> String {
        let columns = column_list(self.schema.backend, table, "", 0..table.tracked);
        format!("SELECT {columns}, concat(tableoid, ctid) FROM {} WHERE {IS_RECENT}", table.sql)
    }

    /// Each row's tracked columns, and then where its version is stored.
    async fn versions(&self, table: &Table, query: String) -> Result<Spool, DbErr> {
        let (mut rows, mut versions) = (self.db.fetch(self.sql(query).finish(), false).await?, Spool::default());
        while let Some(row) = rows.try_next().await? {
            let mut version = read(table, &row, 0..table.tracked);
            version.push(Kind::Text.read(&row, table.tracked));
            versions.push(version);
        }
        Ok(versions)
    }
}

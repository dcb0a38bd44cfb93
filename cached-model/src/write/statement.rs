//! Sends the caller's statement, and takes from its answer what can be learnt of its rows.

use futures_util::TryStreamExt;
use sea_orm::{DbBackend, DbErr, QueryResult, Value};

use super::record::Certainty;
use super::spool::Spool;
use super::work::{Scope, Work, is_complete};
use super::{Image, Invalidated, Method, Request, Response, cascade, insert};
use crate::schema::{Cell, ColumnId, Kind, Schema, Table};
use crate::sql::{Conflict, Constant, Part, Returning, RowWrite, Verb, Write};
use crate::tag::{Columns, Tag};

/// How often a statement is run before its rows are taken to be unknown.
const ATTEMPTS: usize = 5;

/// The caller's statement, for a write whose rows can be learnt.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub table: &'a Table,
    pub returning: &'a Returning,
    pub request: &'a Request,
    pub stamped: Option<&'a str>,
    /// Whether its text bounds the number of its rows.
    pub is_small: bool,
}

impl Subject<'_> {
    /// Whether its answer holds, or can be made to hold, all these columns.
    pub fn can_return(&self, mut columns: impl Iterator<Item = ColumnId>) -> bool {
        match self.returning {
            Returning::Star => columns.all(|id| self.table.columns[id].kind != Kind::Other),
            Returning::At(places) => columns.all(|id| places[id].is_some()),
            Returning::Addable(_) => true,
            Returning::Unavailable => false,
        }
    }

    /// Whether its answer can tell its rows, if need be with a query by their primary key.
    pub fn can_identify(&self) -> bool {
        match &self.table.primary_key[..] {
            [] => self.can_return(0..self.table.tracked),
            key => self.can_return(key.iter().copied()),
        }
    }

    fn places(&self, row: &QueryResult) -> Vec<Option<usize>> {
        let tracked = &self.table.columns[..self.table.tracked];
        match self.returning {
            Returning::At(places) => places.clone(),
            Returning::Star => {
                let names = row.column_names();
                let place = |name| names.iter().position(|returned| returned == name);
                tracked.iter().map(|column| place(&column.name).filter(|_| column.kind != Kind::Other)).collect()
            }
            Returning::Addable(_) | Returning::Unavailable => (0..tracked.len()).map(Some).collect(),
        }
    }
}

pub(super) struct Outcome {
    pub response: Response,
    /// The rows that it affected, as the database counts them.
    pub count: u64,
    pub returned: Option<Spool>,
}

impl Work<'_> {
    /// Runs a write, and records what it changed. The caller pays what is then owed.
    pub async fn write(&mut self, write: &Write, request: &Request) -> Result<Response, DbErr> {
        let stamped = write.stamped.as_deref();
        let response = match &write.rows {
            Some(RowWrite { table, verb, returning }) => {
                let table = &self.schema.tables[*table];
                let subject = Subject { table, returning, request, stamped, is_small: false };
                let response = match verb {
                    Verb::Insert(insertion) => self.insert(subject, insertion).await?,
                    Verb::Update(filter, assignments) => self.update(subject, filter, assignments).await?,
                    Verb::Delete(filter) => self.delete(subject, filter).await?,
                };
                self.unknown.merge(&table.side_writes);
                response
            }
            None => Box::pin(self.write_blindly(write, request)).await?,
        };
        let mut unknown = std::mem::take(&mut self.unknown);
        unknown = self.schema.spread(unknown);
        unknown.merge(&write.reach);
        self.record_unknown(&unknown);
        Ok(response)
    }

    /// Caches and counters rest on the write's reach alone. Whatever is learnt of its rows serves to touch parents.
    async fn write_blindly(&mut self, write: &Write, request: &Request) -> Result<Response, DbErr> {
        self.record_emptying(&write.emptied).await?;
        let mut foreseen = Vec::new();
        for Part { table, select, assignments } in &write.parts {
            let (table, assignments) = (&self.schema.tables[*table], assignments.as_ref());
            foreseen.push(self.foresee_rows(table, select, assignments, request.values(), false).await?);
        }
        let traces = self.begin_traces(&write.traced).await?;
        let response = self.db.send(request.reworded(write.stamped.as_deref())).await;
        // A statement of SQLite's may fail and keep its first rows.
        if response.is_err() && self.is_on(DbBackend::Sqlite) {
            self.record_unknown(&write.reach);
        }
        let response = self.note(response)?;
        for (Part { table, assignments, .. }, rows) in write.parts.iter().zip(foreseen) {
            let table = &self.schema.tables[*table];
            self.record_foreseen(table, rows, assignments.as_ref(), request.values(), Certainty::Likely).await?;
        }
        self.record_traces(traces).await?;
        Ok(response)
    }

    fn note<T>(&mut self, result: Result<T, DbErr>) -> Result<T, DbErr> {
        (self.is_underway, self.has_statement_failed) = (result.is_ok(), result.is_err());
        result
    }

    pub(super) async fn run(&mut self, subject: Subject<'_>, wants_rows: bool) -> Result<Outcome, DbErr> {
        let outcome = match subject.returning {
            Returning::Addable(sql) if wants_rows => self.run_returning(subject, Some(sql), false).await,
            Returning::Star | Returning::At(_) => self.run_returning(subject, subject.stamped, true).await,
            Returning::Addable(_) | Returning::Unavailable => {
                let mut request = subject.request.reworded(subject.stamped);
                if request.method.returns_rows() {
                    request.method = Method::Execute;
                }
                let done = self.db.send(request).await.map(Response::into_done);
                done.map(|done| Outcome { count: done.rows_affected(), response: Response::Done(done), returned: None })
            }
        };
        let mut outcome = self.note(outcome)?;
        if outcome.returned.is_some() && !subject.request.method.returns_rows() {
            let last_insert_id = self.db.standing_insert_id(self.schema.backend).await?;
            outcome.response = Response::done(last_insert_id, outcome.count);
        }
        Ok(outcome)
    }

    async fn run_returning(
        &self,
        subject: Subject<'_>,
        sql: Option<&str>,
        are_rows_asked: bool,
    ) -> Result<Outcome, DbErr> {
        let keep = match subject.request.method {
            Method::QueryAll if are_rows_asked => usize::MAX,
            Method::QueryOne if are_rows_asked => 1,
            _ => 0,
        };
        let statement = subject.request.reworded(sql).statement;
        let mut rows = self.db.fetch(statement, subject.is_small || keep == usize::MAX).await?;
        let (mut kept, mut returned, mut places) = (Vec::new(), Spool::default(), None);
        while let Some(row) = rows.try_next().await? {
            let places = places.get_or_insert_with(|| subject.places(&row)).iter().zip(&subject.table.columns);
            returned
                .push(places.map(|(at, column)| at.map_or(Cell::Unknown, |at| column.kind.read(&row, at))).collect());
            if kept.len() < keep {
                kept.push(row);
            }
        }
        Ok(Outcome { response: Response::Rows(kept), count: returned.len(), returned: Some(returned) })
    }

    /// Makes it possible to take a statement back, in case others change which rows it meets. Returns whether it did.
    ///
    /// SQLite has one writer, and MySQL's locks cover the gaps between rows.
    pub(super) async fn begin_attempt(&self, attempt: usize) -> Result<bool, DbErr> {
        let may_undo =
            self.is_on(DbBackend::Postgres) && matches!(self.scope, Scope::Own | Scope::Callers) && attempt < ATTEMPTS;
        if may_undo {
            self.db.command("SAVEPOINT cached_model").await?;
        }
        Ok(may_undo)
    }

    pub(super) async fn end_attempt(&self, keeps: bool) -> Result<(), DbErr> {
        let sql = if keeps { "RELEASE cached_model" } else { "ROLLBACK TO cached_model; RELEASE cached_model" };
        self.db.command(sql).await.map(drop)
    }
}

/// The cell that a column gets from a constant.
pub(super) fn cell_of(table: &Table, column: ColumnId, constant: Option<&Constant>, values: &[Value]) -> Cell {
    constant.map_or(Cell::Unknown, |constant| table.columns[column].kind.coerce(constant.cell(values)))
}

pub(super) fn image_of(table: &Table, constants: &[Option<Constant>], values: &[Value]) -> Image {
    constants.iter().enumerate().map(|(id, constant)| cell_of(table, id, constant.as_ref(), values)).collect()
}

/// The tags of a write that needs no statement beside it, and so no transaction.
///
/// All must be known beforehand: a writer that died after its commit would never bump the rest.
pub(crate) fn foresee(schema: &Schema, write: &Write, values: &[Value], row_limit: usize) -> Option<Vec<Tag>> {
    let reads_rows = !(write.emptied.is_empty() && write.parts.is_empty() && write.traced.is_empty());
    if reads_rows || schema.upsets_counters(&write.reach) {
        return None;
    }
    let mut invalidated = Invalidated::new(row_limit);
    if let Some(RowWrite { table, verb, .. }) = &write.rows {
        let table =
            Some(&schema.tables[*table]).filter(|table| table.links.is_empty() && table.side_writes.is_empty())?;
        let (images, columns) = match verb {
            Verb::Insert(insertion) if matches!(insertion.conflict, Conflict::Fail) => {
                (insert::given_rows(table, insertion, values)?, Columns::DATA)
            }
            Verb::Update(filter, assignments) if assignments.tracked.is_empty() => {
                (vec![image_of(table, &filter.pins, values)], assignments.columns)
            }
            Verb::Delete(filter) if !cascade::follows_deletes(schema, table) => {
                (vec![image_of(table, &filter.pins, values)], Columns::DATA)
            }
            _ => return None,
        };
        if !table.stored_counts.is_empty() && !matches!(verb, Verb::Update(..)) {
            return None;
        }
        for image in images {
            invalidated.row(table, Some(&image).filter(|image| is_complete(image))?, columns);
        }
    }
    invalidated.reach(schema, &write.reach);
    Some(invalidated.tags())
}

//! INSERT, where every row that it reports is new.

use sea_orm::{DbBackend, DbErr, Value};

use super::record::Certainty;
use super::spool::{CHUNK, Spool};
use super::statement::{Outcome, Subject, image_of};
use super::work::{Lock, Work, fill, is_complete};
use super::{Image, Response};
use crate::schema::{Cell, Extent, Table};
use crate::sql::{Conflict, Insertion};

/// The rows of VALUES, as far as they are constants.
pub(super) fn given_rows(table: &Table, insertion: &Insertion, values: &[Value]) -> Option<Vec<Image>> {
    let given = |constants: &Vec<_>| {
        let mut image = image_of(table, constants, values);
        for (cell, column) in image.iter_mut().zip(&table.columns) {
            // Either may ask for the next number.
            if column.is_auto_increment && matches!(cell, Cell::Null | Cell::Int(0)) {
                *cell = Cell::Unknown;
            }
        }
        image
    };
    Some(insertion.rows.as_ref()?.iter().map(given).collect())
}

impl Work<'_> {
    pub(super) async fn insert(&mut self, subject: Subject<'_>, insertion: &Insertion) -> Result<Response, DbErr> {
        let table = subject.table;
        let given = given_rows(table, insertion, subject.request.values());
        let subject = Subject { is_small: given.is_some(), ..subject };
        let is_mysql = self.is_on(DbBackend::MySql);
        if is_mysql {
            for chunk in given.as_deref().unwrap_or_default().chunks(CHUNK) {
                self.lock_parents(table, chunk).await?;
            }
        }
        let is_given = match insertion.conflict {
            Conflict::Fail => {
                !table.has_triggers && given.as_ref().is_some_and(|rows| rows.iter().all(|row| is_complete(row)))
            }
            // MySQL counts and returns the rows that it skips.
            Conflict::Skip if !is_mysql => false,
            _ => return self.upsert(subject, insertion).await,
        };

        let Outcome { response, count, returned } = self.run(subject, !is_given).await?;
        let rows = match (returned, given.filter(|given| given.len() as u64 == count)) {
            (Some(returned), Some(given)) => {
                let mut rows = returned.to_vec()?;
                rows.iter_mut().zip(&given).for_each(|(row, given)| fill(row, given));
                Some(rows.into_iter().collect())
            }
            (Some(returned), None) => Some(returned),
            (None, given) => self.numbered_rows(table, insertion, given, &response, count),
        };
        match rows {
            Some(rows) => self.record_inserted(table, &rows, Certainty::Exact).await?,
            None if count > 0 => drop(self.unknown.add(table.id, Extent::Moves)),
            None => {}
        }
        // Rows whose primary key was computed are known only by finding them.
        if let Some(conditions) = insertion.rivals.as_deref().filter(|_| is_mysql) {
            let found = self.rivals(subject, conditions, Lock::Held).await?;
            self.record_inserted(table, &found, Certainty::Likely).await?;
        }
        Ok(response)
    }

    /// The new rows of a statement that returned none, with the ids that follow from MySQL's first.
    fn numbered_rows(
        &self,
        table: &Table,
        insertion: &Insertion,
        given: Option<Vec<Image>>,
        response: &Response,
        count: u64,
    ) -> Option<Spool> {
        let server = &self.schema.server;
        let first = match response {
            Response::Done(done) if self.is_on(DbBackend::MySql) => done.last_insert_id(),
            _ => 0,
        };
        let is_in_turn = if given.is_some() { server.numbers_values_in_turn } else { server.numbers_selects_in_turn };
        let column = match count {
            1 => (0..table.tracked).find(|&id| table.columns[id].is_auto_increment),
            _ => insertion.numbered.filter(|_| is_in_turn && !(table.has_triggers && table.alters_keys)),
        };
        let Some(column) = column.filter(|_| first != 0) else { return given.map(Spool::from_iter) };
        let mut given = given.into_iter().flatten();
        let numbered = (0..count).map(|at| {
            let mut image = given.next().unwrap_or_else(|| vec![Cell::Unknown; table.tracked]);
            if !image[column].is_known() {
                image[column] = Cell::Int(i128::from(first) + i128::from(at));
            }
            image
        });
        Some(numbered.collect())
    }
}

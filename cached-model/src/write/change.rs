//! UPDATE and DELETE.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use sea_orm::{DbBackend, DbErr, Value};

use super::cascade::{self, Changes, Fallout};
use super::record::Certainty;
use super::spool::Spool;
use super::statement::{Outcome, Subject, cell_of, image_of};
use super::work::{Lock, Work, fill, is_complete, key_in};
use super::{Image, Response};
use crate::schema::{Extent, Table};
use crate::sql::{Assignments, Filter, Fragment};

/// The rows that a statement is about to meet, locked, and those that their foreign keys will change.
#[derive(Default)]
pub(super) struct Foreseen<'a> {
    before: Spool,
    fallout: Fallout<'a>,
}

/// A statement that ran after its rows were read and locked.
struct Observed<'a> {
    response: Response,
    rows: Foreseen<'a>,
    /// False if it met other rows than those.
    is_sure: bool,
}

impl<'a> Work<'a> {
    pub(super) async fn update(
        &mut self,
        subject: Subject<'_>,
        filter: &Filter,
        assignments: &Assignments,
    ) -> Result<Response, DbErr> {
        let (table, values) = (subject.table, subject.request.values());
        let pinned = image_of(table, &filter.pins, values);
        let subject = Subject { is_small: key_in(&pinned, &table.primary_key).is_some(), ..subject };

        if assignments.tracked.is_empty() && (subject.is_small || subject.can_identify()) {
            let Outcome { response, count, returned } =
                self.run(subject, !(subject.is_small && is_complete(&pinned))).await?;
            let rows = returned.unwrap_or_else(|| (0..count).map(|_| pinned.clone()).collect());
            for chunk in rows.chunks() {
                let mut chunk = chunk?;
                chunk.iter_mut().for_each(|image| fill(image, &pinned));
                self.complete(table, &mut chunk).await?;
                for image in &chunk {
                    self.record(table, (Some(image), Some(image)), assignments.columns, Certainty::Exact);
                }
                self.limit_pending().await?;
            }
            return Ok(response);
        }

        let Observed { response, rows, is_sure } = self.observe(subject, filter, Some(assignments)).await?;
        let certainty = if is_sure { Certainty::Exact } else { Certainty::Likely };
        self.record_foreseen(table, rows, Some(assignments), values, certainty).await?;
        if !is_sure {
            let is_assigned = |column| assignments.tracked.iter().any(|(id, _)| *id == column);
            self.unknown.add(table.id, self.schema.extent_of_update(table, is_assigned));
        }
        Ok(response)
    }

    pub(super) async fn delete(&mut self, subject: Subject<'_>, filter: &Filter) -> Result<Response, DbErr> {
        let table = subject.table;
        let pinned = image_of(table, &filter.pins, subject.request.values());
        let subject = Subject { is_small: key_in(&pinned, &table.primary_key).is_some(), ..subject };

        let is_given = subject.is_small && is_complete(&pinned);
        if !cascade::follows_deletes(self.schema, table) && (is_given || subject.can_return(0..table.tracked)) {
            let Outcome { response, count, returned } = self.run(subject, !is_given).await?;
            let rows = returned.filter(|_| !is_given).unwrap_or_else(|| (0..count).map(|_| pinned.clone()).collect());
            self.record_deleted(table, &rows, Certainty::Exact).await?;
            return Ok(response);
        }

        let Observed { response, rows, is_sure } = self.observe(subject, filter, None).await?;
        let certainty = if is_sure { Certainty::Exact } else { Certainty::Likely };
        self.record_foreseen(table, rows, None, &[], certainty).await?;
        if !is_sure {
            self.unknown.add(table.id, Extent::Removes);
        }
        Ok(response)
    }

    /// Runs an update, or without `assignments` a delete, and checks that it met the rows that were locked for it.
    async fn observe(
        &mut self,
        subject: Subject<'_>,
        filter: &Filter,
        assignments: Option<&Assignments>,
    ) -> Result<Observed<'a>, DbErr> {
        let (table, values) = (&self.schema.tables[subject.table.id], subject.request.values());
        let Some(select) = &filter.select else {
            let Outcome { response, count, .. } = self.run(subject, false).await?;
            return Ok(Observed { response, rows: Foreseen::default(), is_sure: count == 0 });
        };
        let keeps_key = assignments.is_none_or(|it| it.tracked.iter().all(|(id, _)| !table.primary_key.contains(id)));
        // Where a locked row can leave the set, as many others may have entered it.
        let compares_keys = !filter.is_stable && self.is_on(DbBackend::Postgres) && keeps_key && subject.can_identify();
        self.lock_database(table).await?;
        let mut attempt = 0;
        loop {
            attempt += 1;
            let rows = self.foresee_rows(table, select, assignments, values, subject.is_small).await?;
            let before = &rows.before;

            let is_settled = subject.is_small && before.len() == 1;
            let may_undo = !is_settled && self.begin_attempt(attempt).await?;
            let Outcome { response, count, returned } = self.run(subject, compares_keys).await?;
            let is_sure = match returned.filter(|_| compares_keys) {
                Some(returned) => count == before.len() && digest(table, &returned)? == digest(table, before)?,
                None => count == before.len(),
            };
            if may_undo {
                self.end_attempt(is_sure || count == 0).await?;
            }
            if count == 0 {
                // A trigger may have done something else with the rows, which its side writes cover.
                return Ok(Observed { response, rows: Foreseen::default(), is_sure: true });
            } else if is_sure || !may_undo {
                return Ok(Observed { response, rows, is_sure });
            }
        }
    }

    /// Without `assignments`, the rows are about to be deleted.
    pub(super) async fn foresee_rows(
        &mut self,
        table: &'a Table,
        select: &Fragment,
        assignments: Option<&Assignments>,
        values: &[Value],
        are_few: bool,
    ) -> Result<Foreseen<'a>, DbErr> {
        let (mut query, mut before) = (self.sql(""), Spool::default());
        query.fragment(select, values);
        let lock = if assignments.is_some() { Lock::Update } else { Lock::Delete };
        self.select_into(&mut before, table, query, lock, are_few).await?;
        let Some(assignments) = assignments else {
            return Ok(Foreseen { fallout: self.foresee_cascades(table, &before).await?, before });
        };
        let changes = changes_of(table, assignments, values);
        if self.is_on(DbBackend::MySql) && !assignments.tracked.is_empty() {
            for chunk in before.chunks() {
                let both = |old: Image| [changes.applied_to(&old), old];
                self.lock_parents(table, &chunk?.into_iter().flat_map(both).collect::<Vec<_>>()).await?;
            }
        }
        Ok(Foreseen { fallout: self.foresee_new_keys(table, &before, &changes).await?, before })
    }

    pub(super) async fn record_foreseen(
        &mut self,
        table: &Table,
        Foreseen { before, fallout }: Foreseen<'_>,
        assignments: Option<&Assignments>,
        values: &[Value],
        certainty: Certainty,
    ) -> Result<(), DbErr> {
        if let Some(assignments) = assignments {
            let changes = changes_of(table, assignments, values);
            for chunk in before.chunks() {
                let chunk = chunk?;
                for (old, new) in chunk.iter().zip(&self.changed(table, &chunk, &changes).await?) {
                    self.record(table, (Some(old), Some(new)), assignments.columns, certainty);
                }
                self.limit_pending().await?;
            }
        } else {
            self.record_deleted(table, &before, certainty).await?;
        }
        self.record_fallout(fallout).await
    }
}

fn changes_of(table: &Table, assignments: &Assignments, values: &[Value]) -> Changes {
    let change = |(id, constant): &(_, Option<_>)| (*id, cell_of(table, *id, constant.as_ref(), values));
    Changes(assignments.tracked.iter().map(change).collect())
}

/// A hash of the rows' primary keys, whatever their order.
fn digest(table: &Table, rows: &Spool) -> Result<u64, DbErr> {
    let hash = |image: &Image| FixedState::default().hash_one(key_in(image, &table.primary_key));
    rows.chunks().try_fold(0, |sum, chunk| Ok(chunk?.iter().map(hash).fold(sum, u64::wrapping_add)))
}

//! INSERT that may update, replace or skip rows, and does not say which it did.

use foldhash::HashMap;
use sea_orm::{DbBackend, DbErr};

use super::cascade::Fallout;
use super::insert::given_rows;
use super::record::Certainty;
use super::spool::{CHUNK, Spool};
use super::statement::{Outcome, Subject};
use super::work::{Lock, Scope, Work, key_in};
use super::{Image, Key, Response};
use crate::entity::LinkEffect;
use crate::schema::{Extent, Table};
use crate::sql::{Conflict, Fragment, Insertion};
use crate::tag::Columns;

/// The rows that the statement could run into, by primary key.
type Rivals = HashMap<Key, Image>;

impl Work<'_> {
    pub(super) async fn upsert(&mut self, subject: Subject<'_>, insertion: &Insertion) -> Result<Response, DbErr> {
        let (table, conflict) = (&self.schema.tables[subject.table.id], &insertion.conflict);
        let (rewrites_keys, extent) = match conflict {
            Conflict::Update(assignments) => {
                let is_assigned = |column| assignments.tracked.iter().any(|(id, _)| *id == column);
                (!assignments.tracked.is_empty(), self.schema.extent_of_update(table, is_assigned).max(Extent::Moves))
            }
            Conflict::Replace => (true, Extent::Removes),
            Conflict::Fail | Conflict::Skip => (false, Extent::Moves),
        };
        let looks_first = !table.primary_key.is_empty() && (rewrites_keys || self.must_tell_inserts(table, conflict));
        let Some(conditions) = insertion.rivals.as_deref().filter(|_| looks_first) else {
            let outcome = self.run(subject, true).await?;
            return self.record_unseen_upsert(subject, insertion, outcome, rewrites_keys.then_some(extent)).await;
        };

        self.lock_database(table).await?;
        let mut attempt = 0;
        loop {
            attempt += 1;
            let before = self.rivals(subject, conditions, Lock::Update).await?;
            let fallout = match conflict {
                Conflict::Replace => self.foresee_cascades(table, &before).await?,
                _ => Fallout::default(),
            };
            let before: Rivals =
                before.to_vec()?.into_iter().filter_map(|row| Some((key_in(&row, &table.primary_key)?, row))).collect();
            let may_undo = rewrites_keys && self.begin_attempt(attempt).await?;
            let Outcome { response, count, returned } = self.run(subject, true).await?;
            let (after, is_whole) = self.upserted(subject, insertion, count, returned).await?;
            let mut after = after.to_vec()?;
            for chunk in after.chunks_mut(CHUNK) {
                self.complete(table, chunk).await?;
            }
            // MySQL counts an updated row twice.
            let has_met_stranger = rewrites_keys
                && (count > (conditions.len() + before.len()) as u64
                    || self.has_updated_others(table, &before, &after).await?);
            if may_undo {
                self.end_attempt(!has_met_stranger).await?;
                if has_met_stranger {
                    continue;
                }
            }
            if has_met_stranger || !is_whole {
                self.unknown.add(table.id, extent);
            }
            if count > 0 {
                self.record_upserts(table, conflict, before, &after, extent);
                self.record_fallout(fallout).await?;
                self.limit_pending().await?;
            }
            return Ok(response);
        }
    }

    /// Whether a parent is owed one thing for a new row and another for an old one, and we may look.
    ///
    /// On MySQL, looking locks the gaps where rows are missing. That can deadlock, so only a transaction that we
    /// can retry does it.
    fn must_tell_inserts(&self, table: &Table, conflict: &Conflict) -> bool {
        let cares = |&link: &usize| match self.schema.links[link].effect {
            LinkEffect::Touch(_, on) => on.insert != on.update || matches!(conflict, Conflict::Skip),
            LinkEffect::Count(_) => true,
        };
        (table.links.iter().any(cares) || !table.stored_counts.is_empty())
            && (!self.is_on(DbBackend::MySql) || self.scope == Scope::Own)
    }

    pub(super) async fn rivals(
        &self,
        subject: Subject<'_>,
        conditions: &[Fragment],
        lock: Lock,
    ) -> Result<Spool, DbErr> {
        let mut rows = Spool::default();
        for chunk in conditions.chunks(CHUNK) {
            let mut query = self.select_where(subject.table);
            for (at, condition) in chunk.iter().enumerate() {
                query.push(if at == 0 { "(" } else { " OR (" }).fragment(condition, subject.request.values()).push(")");
            }
            self.select_into(&mut rows, subject.table, query, lock, true).await?;
        }
        Ok(rows)
    }

    /// The rows that it may have written, and whether none is missing.
    async fn upserted(
        &self,
        subject: Subject<'_>,
        insertion: &Insertion,
        count: u64,
        returned: Option<Spool>,
    ) -> Result<(Spool, bool), DbErr> {
        let (rows, is_whole) = match (returned.filter(|_| subject.can_identify()), &insertion.rivals) {
            (Some(returned), _) => (returned, true),
            (None, Some(conditions)) if count > 0 => {
                let rows = self.rivals(subject, conditions, Lock::Held).await?;
                let is_whole = rows.len() >= conditions.len() as u64;
                (rows, is_whole)
            }
            (None, _) => (Spool::default(), count == 0),
        };
        // Where no key finds the new rows, their values still name their parents.
        if rows.is_empty() && !is_whole && !matches!(insertion.conflict, Conflict::Update(_)) {
            let given = given_rows(subject.table, insertion, subject.request.values());
            return Ok((given.into_iter().flatten().collect(), false));
        }
        Ok((rows, is_whole))
    }

    /// Whether it updated a row that was committed after we looked. PostgreSQL leaves its lock on such a row.
    async fn has_updated_others(&self, table: &Table, before: &Rivals, after: &[Image]) -> Result<bool, DbErr> {
        if !self.is_on(DbBackend::Postgres) {
            return Ok(false);
        }
        let keys = after.iter().filter_map(|row| key_in(row, &table.primary_key));
        let keys: Vec<_> = keys.filter(|key| !before.contains_key(key)).collect();
        for keys in keys.chunks(CHUNK) {
            let mut query = self.sql(format!("SELECT 1 FROM {} WHERE CAST(xmax AS text) <> '0' AND ", table.sql));
            query.any_key(table, &table.primary_key, keys);
            if !self.db.query(query.finish()).await?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn record_upserts(
        &mut self,
        table: &Table,
        conflict: &Conflict,
        mut before: Rivals,
        after: &[Image],
        extent: Extent,
    ) {
        for new in after {
            let old = key_in(new, &table.primary_key).and_then(|key| before.remove(&key));
            match (old.as_deref(), conflict) {
                (Some(old), Conflict::Update(assignments)) => {
                    self.record(table, (Some(old), Some(new)), assignments.columns, Certainty::Likely);
                }
                (Some(_), Conflict::Fail | Conflict::Skip) => {}
                (old, _) => {
                    old.inspect(|old| self.record(table, (Some(old), None), Columns::DATA, Certainty::Vague));
                    self.record(table, (None, Some(new)), Columns::DATA, Certainty::Likely);
                }
            }
        }
        let rewrites_primary_key = match conflict {
            Conflict::Update(assignments) => assignments.tracked.iter().any(|(id, _)| table.primary_key.contains(id)),
            _ => false,
        };
        // The rest were passed over, or are gone from under their keys.
        if !before.is_empty() && (rewrites_primary_key || matches!(conflict, Conflict::Replace)) {
            before.values().for_each(|old| self.record(table, (Some(old), None), Columns::DATA, Certainty::Vague));
            if rewrites_primary_key && extent == Extent::Removes {
                self.unknown.add(table.id, extent);
            }
        }
    }

    /// `rewritten` says how far it goes, if it can change the keys of rows that we did not see.
    async fn record_unseen_upsert(
        &mut self,
        subject: Subject<'_>,
        insertion: &Insertion,
        Outcome { response, count, returned }: Outcome,
        rewritten: Option<Extent>,
    ) -> Result<Response, DbErr> {
        let table = subject.table;
        let (after, is_whole) = self.upserted(subject, insertion, count, returned).await?;
        if count > 0 && (rewritten.is_some() || !is_whole) {
            self.unknown.add(table.id, rewritten.unwrap_or(Extent::Moves));
        }
        match (&insertion.conflict, &insertion.rivals) {
            // MySQL counts an updated row twice, so none is new.
            (Conflict::Update(assignments), Some(conditions)) if count == 2 * conditions.len() as u64 => {
                for row in &after.to_vec()? {
                    self.record(table, (Some(row), Some(row)), assignments.columns, Certainty::Vague);
                }
            }
            _ => self.record_inserted(table, &after, Certainty::Vague).await?,
        }
        Ok(response)
    }
}

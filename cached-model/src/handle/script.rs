//! DDL, procedure calls and transaction control in raw SQL. They run as given, and may commit by themselves.

use std::sync::atomic::Ordering::Relaxed;

use sea_orm::{DbBackend, DbErr};

use super::session::Session;
use super::shared::close;
use crate::schema::{Reach, TableId};
use crate::sql::{Boundary, Savepoint, Script};
use crate::write::{Connection, Request, Response, Scope, failure};

impl Session {
    pub async fn script(
        &mut self,
        db: Connection<'_>,
        script: &Script,
        emptied: &[TableId],
        request: &Request,
    ) -> Result<Response, DbErr> {
        // It may commit the moves so far, or roll them back.
        self.invalidated.counts.doubt();
        if script.changes_session {
            self.shared.stop_caching();
        }
        // It may commit what came before, alter the tables that are owed something, or change what their names mean.
        match self.pay(db, false).await {
            Err(error) if !failure::is_aborted(&error) => return Err(error),
            _ => {}
        }
        if !script.changes_data() && script.boundary.is_none() {
            return db.send(request.clone()).await;
        }
        let tags = self.shared.tags;
        let ends_unseen_work = script.may_commit && (self.scope == Scope::Loose || script.boundary.is_some());
        self.invalidated.extend((script.changes_schema || ends_unseen_work).then(|| tags.everything()));
        self.invalidated.extend(script.changes_schema.then(|| tags.schema()));
        let reach = self.reach(script, request);
        self.invalidated.reach(self.state.snapshot.schema(), &reach);
        let is_final = script.may_commit || self.scope != Scope::Callers;
        let intent = if is_final { Some(self.shared.open(self.invalidated.tags()).await?) } else { None };

        (self.state.is_snapshot_stale, self.has_changed_schema) =
            (self.state.is_snapshot_stale || script.changes_schema, self.has_changed_schema || script.changes_schema);
        self.is_in_doubt = true;
        let mut response = self.work(db).record_emptying(emptied).await.map(|()| Response::Rows(Vec::new()));
        if response.is_ok() {
            response = db.send(request.clone()).await;
        }
        let response = self.conclude(response, false, true);
        if response.is_err() {
            self.state.pending = Default::default();
        }
        self.cross(db, script, response.is_ok());

        let followed = self.follow(db, script, request, is_final).await;
        if let Some(error) = followed.err().filter(|_| response.is_ok()) {
            let kind = std::mem::discriminant(&error);
            tracing::warn!(
                "counter caches may be wrong after raw SQL, as recounting failed ({kind:?}): call `recount`"
            );
        }
        let Some(mut intent) = intent else { return response };
        if script.changes_schema {
            self.shared.schemas.outdate();
        }
        intent.widen(self.invalidated.tags());
        close(intent, response).await
    }

    fn reach(&self, script: &Script, request: &Request) -> Reach {
        let schema = self.state.snapshot.schema();
        match script {
            Script { is_unbounded: true, .. } => schema.reach_of_anything(),
            Script { writes: true, .. } => schema.reach_of_text(&request.statement.sql),
            _ => Reach::default(),
        }
    }

    /// Notes what the script did to the transaction.
    fn cross(&mut self, db: Connection<'_>, script: &Script, has_succeeded: bool) {
        match (db, script.boundary) {
            (Connection::Pool(_), Some(Boundary::Begin)) if has_succeeded => self.shared.raw_depth.store(1, Relaxed),
            (Connection::Pool(_), Some(Boundary::End)) => self.shared.raw_depth.store(0, Relaxed),
            // A call may or may not have committed, which the next statement finds out.
            (Connection::Transaction(_), None) => self.may_have_ended |= script.may_commit,
            (Connection::Transaction(_), Some(_)) if script.may_commit => self.loosen(),
            _ => {}
        }
    }

    /// Recounts what the script may have changed, which it may have done even if it failed.
    async fn follow(
        &mut self,
        db: Connection<'_>,
        script: &Script,
        request: &Request,
        is_final: bool,
    ) -> Result<(), DbErr> {
        if !script.writes && !script.is_unbounded {
            return Ok(());
        }
        if self.is_stale() {
            self.reload(db).await?;
        }
        let reach = self.reach(script, request);
        self.work(db).record_unknown(&reach);
        if !is_final || self.state.pending.is_empty() {
            return Ok(());
        }
        if self.scope != Scope::Autocommit || self.shared.is_in_raw_transaction() {
            return self.pay(db, false).await;
        }
        let transaction = self.shared.begin().await?;
        self.scope = Scope::Own;
        self.may_have_ended = false;
        self.commit(transaction).await
    }

    /// SQLite's outermost savepoint is a transaction, and its release a commit.
    pub async fn loose_savepoint(
        &mut self,
        db: Connection<'_>,
        savepoint: &Savepoint,
        request: &Request,
    ) -> Result<Response, DbErr> {
        let may_commit = matches!(savepoint, Savepoint::Release(_));
        let intent = self.shared.open(Vec::from_iter(may_commit.then(|| self.shared.tags.everything()))).await?;
        let response = db.send(request.clone()).await;
        if response.is_ok() && self.shared.backend == DbBackend::Sqlite && matches!(db, Connection::Pool(_)) {
            let _ = self.shared.raw_depth.fetch_update(Relaxed, Relaxed, |depth| match savepoint {
                Savepoint::Set(_) => Some(depth + 1),
                Savepoint::Release(_) => depth.checked_sub(1),
                Savepoint::RollBack(_) => None,
            });
        }
        close(intent, response).await
    }
}

//! Statements that are sent outside any transaction.

use std::sync::Arc;
use std::time::Duration;

use sea_orm::{DatabaseTransaction, DbBackend, DbErr};

use super::finish::finish;
use super::report;
use super::schemas::Snapshot;
use super::session::{Session, Task};
use super::shared::{Shared, close};
use crate::clock::{nanos, now, sleep_until};
use crate::read::Recorder;
use crate::sql::{Analysis, Plan, changes_session_by_call};
use crate::write::{Connection, Method, Request, Response, Scope, failure, foresee};

/// How often a transaction of our own is tried, if it keeps losing deadlocks.
const ATTEMPTS: u32 = 10;
const BACKOFF: Duration = Duration::from_micros(500);

impl Shared {
    /// Whether `sql` can go straight to the database, for a caller that is not a cached method.
    #[inline]
    pub fn lets_pass(&self, sql: &str) -> bool {
        let snapshot = self.schemas.last();
        snapshot.analyzer.is_plainly_harmless(sql) && !self.schemas.is_outdated(&snapshot) && !snapshot.is_old()
    }

    /// Works out what a statement does, and tells the cached methods that it runs in.
    pub async fn analyze(
        &self,
        recorders: &[Arc<Recorder>],
        request: &Request,
    ) -> Result<(Arc<Snapshot>, Arc<Analysis>), DbErr> {
        let sql = &request.statement.sql;
        let mut snapshot = Arc::clone(&self.schemas.last());
        let mut analysis = snapshot.analyzer.analyze(sql);
        let is_current = analysis.missing.is_empty() && !self.schemas.is_outdated(&snapshot) && !snapshot.is_old();
        if analysis.depends_on_schema() && !is_current {
            let fresh = self.snapshot_with(|snapshot| snapshot.analyzer.analyze(sql).missing.clone()).await;
            // The method may make a value of the error, and that value read nothing we know of.
            snapshot =
                fresh.inspect_err(|_| recorders.iter().for_each(|it| it.refuse("the schema could not be read")))?;
            analysis = snapshot.analyzer.analyze(sql);
        }
        if changes_session_by_call(&request.statement) {
            self.stop_caching();
        }
        report::statement(recorders, self, snapshot.schema(), &analysis.plan, request);
        Ok((snapshot, analysis))
    }

    pub async fn run(
        self: &Arc<Self>,
        snapshot: Arc<Snapshot>,
        analysis: Arc<Analysis>,
        request: Request,
    ) -> Result<Response, DbErr> {
        let is_in_transaction = self.is_in_raw_transaction();
        match &analysis.plan {
            Plan::Read(_) | Plan::Unwatched => Connection::Pool(&self.connection).send(request).await,
            Plan::Write(write) if !is_in_transaction => {
                let row_limit = self.cache.settings().row_limit;
                let Some(tags) = foresee(snapshot.schema(), write, request.values(), row_limit) else {
                    return Box::pin(self.perform(snapshot, Task::Statement(analysis, request))).await;
                };
                let request =
                    if write.stamped.is_some() { request.reworded(write.stamped.as_deref()) } else { request };
                let shared = Arc::clone(self);
                let write = async move {
                    let intent = shared.open(tags).await?;
                    close(intent, Connection::Pool(&shared.connection).send(request).await).await
                };
                finish(write).await
            }
            Plan::Batch(..) if request.method == Method::Unprepared => {
                Box::pin(self.perform(snapshot, Task::Statement(analysis, request))).await
            }
            _ => self.perform_unwrapped(snapshot, Task::Statement(analysis, request)).await,
        }
    }

    fn perform_unwrapped(
        self: &Arc<Self>,
        snapshot: Arc<Snapshot>,
        task: Task,
    ) -> impl Future<Output = Result<Response, DbErr>> {
        let scope = if self.is_in_raw_transaction() { Scope::Loose } else { Scope::Autocommit };
        let (shared, mut session) = (Arc::clone(self), Session::new(self, snapshot, scope));
        finish(async move { session.perform(Connection::Pool(&shared.connection), &task).await })
    }

    /// Performs `task` in a transaction of our own. That is all or nothing, so it can be tried again unseen.
    pub async fn perform(self: &Arc<Self>, mut snapshot: Arc<Snapshot>, task: Task) -> Result<Response, DbErr> {
        if self.is_in_raw_transaction() {
            return self.perform_unwrapped(snapshot, task).await;
        }
        let (mut task, mut attempts) = (Arc::new(task), 1);
        loop {
            let transaction = self.begin().await?;
            // Of several statements, an earlier one may take the snapshot, as in the caller's own transaction.
            let session =
                Session::new(self, Arc::clone(&snapshot), if task.is_batch() { Scope::Callers } else { Scope::Own });
            let (error, is_undone) = match finish(attempt(session, transaction, Arc::clone(&task))).await {
                Ok(response) => return Ok(response),
                Err(failed) => failed,
            };
            if !is_undone || attempts == ATTEMPTS {
                return Err(error);
            } else if failure::is_conflict(&error) {
                sleep_until(now() + fastrand::u64(..nanos(BACKOFF) << attempts.min(6))).await;
            } else {
                // A statement of ours may have failed on a schema that was changed past the handle.
                let fresh =
                    self.snapshot().await.ok().filter(|fresh| !Arc::ptr_eq(&fresh.analyzer, &snapshot.analyzer));
                snapshot = fresh.ok_or(error)?;
                if let Task::Statement(_, request) = &*task {
                    task =
                        Arc::new(Task::Statement(snapshot.analyzer.analyze(&request.statement.sql), request.clone()));
                }
            }
            attempts += 1;
        }
    }
}

/// An error comes with whether the attempt is sure to have changed nothing.
async fn attempt(
    mut session: Session,
    transaction: DatabaseTransaction,
    task: Arc<Task>,
) -> Result<Response, (DbErr, bool)> {
    let error = match session.perform(Connection::Transaction(&transaction), &task).await {
        Ok(response) => {
            let committed = session.commit(transaction).await;
            return committed.map(|()| response).map_err(|error| (error.clone(), !failure::leaves_doubt(&error)));
        }
        Err(error) => error,
    };
    // Elsewhere than on PostgreSQL, what ran before an error stays.
    let keeps_start = match session.shared.backend {
        DbBackend::Postgres => false,
        DbBackend::MySql => task.is_batch(),
        _ => task.is_batch() || !session.invalidated.tags().is_empty(),
    };
    let keeps_start = keeps_start && !session.is_half_done() && !failure::is_conflict(&error);
    drop(if keeps_start { session.commit(transaction).await } else { transaction.rollback().await });
    Err((error, !keeps_start))
}

//! What ties a transaction to those nested in it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use sea_orm::{DatabaseTransaction, DbErr};
use tokio::sync::{Mutex, MutexGuard};

use super::report;
use super::session::Session;
use super::shared::Shared;
use crate::read::{Recorder, Recorders};
use crate::sql::Analysis;
use crate::write::{Connection, Request, Touching};

/// What a transaction shares with those nested in it.
pub(super) struct Family {
    pub shared: Arc<Shared>,
    pub session: Mutex<Session>,
    /// The cached methods that it was begun in. Any other may be newer than its snapshot.
    pub recorders: Recorders,
    /// Facts from places that cannot wait for the session's lock.
    rollbacks: AtomicUsize,
    pub has_stream_failed: AtomicBool,
}

/// One level of nesting. Like the driver, it goes by depth: whichever handle ends, the innermost level does.
pub(super) struct Level {
    pub family: Arc<Family>,
    pub is_committed: bool,
}

impl Level {
    pub fn outermost(session: Session, recorders: Recorders) -> Self {
        let (shared, (rollbacks, has_stream_failed)) = (Arc::clone(&session.shared), Default::default());
        Self::of(Arc::new(Family { shared, session: Mutex::new(session), recorders, rollbacks, has_stream_failed }))
    }

    pub fn of(family: Arc<Family>) -> Self {
        Self { family, is_committed: false }
    }
}

impl Drop for Level {
    fn drop(&mut self) {
        self.family.rollbacks.fetch_add(usize::from(!self.is_committed), Relaxed);
    }
}

impl Family {
    pub async fn enter(&self, transaction: &DatabaseTransaction) -> MutexGuard<'_, Session> {
        let mut session = self.session.lock().await;
        for _ in 0..self.rollbacks.swap(0, Relaxed) {
            if let Some(state) = session.unnest() {
                session.roll_back_to(state);
            }
        }
        session.may_have_ended |= self.has_stream_failed.swap(false, Relaxed);
        session.touching = Touching::current();
        session.recover(Connection::Transaction(transaction)).await;
        session
    }

    /// Readies the session for a statement. Returns its analysis, unless it can go straight to the database.
    pub async fn admit(
        &self,
        session: &mut Session,
        db: Connection<'_>,
        request: &Request,
    ) -> Result<Option<Arc<Analysis>>, DbErr> {
        let (sql, recorders) = (&request.statement.sql, self.recorders());
        if recorders.is_empty() && session.state.snapshot.analyzer.is_plainly_harmless(sql) && !session.is_stale() {
            return session.prepare_for(db, sql).await.map(|()| None);
        }
        let analysis = session.analyze(db, sql).await;
        let analysis =
            analysis.inspect_err(|_| recorders.iter().for_each(|it| it.refuse("the schema could not be read")))?;
        report::statement(&recorders, &self.shared, session.state.snapshot.schema(), &analysis.plan, request);
        Ok(Some(analysis))
    }

    pub fn recorders(&self) -> Recorders {
        let mut recorders: Recorders = self.recorders.iter().filter(|it| it.is_running()).cloned().collect();
        if let Some(ambient) =
            Recorder::current().filter(|ambient| !recorders.iter().any(|it| Arc::ptr_eq(it, ambient)))
        {
            ambient.refuse("it reads through a transaction that began before it: pass that as the method's connection");
            recorders.push(ambient);
        }
        recorders
    }
}

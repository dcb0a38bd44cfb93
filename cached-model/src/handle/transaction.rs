//! The transaction handle.

use std::fmt::{self, Debug};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use sea_orm::{
    ConnectionTrait, DatabaseConnection, DatabaseTransaction, DbBackend, DbErr, ExecResult, IsolationLevel,
    QueryResult, Statement, StreamTrait, TransactionOptions, TransactionSession, TransactionTrait, Value,
};

use super::family::{Family, Level};
use super::finish::finish;
use super::report;
use super::session::{Session, Task};
use super::shared::Shared;
use crate::cache::Cache;
use crate::clock::Nanos;
use crate::entity::{Record, TableName};
use crate::error::Error;
use crate::read::{CachedConnection, Mode, Origin, Recorder, Recorders, Sealed, Source};
use crate::sql::Plan;
use crate::tag::{DatabaseTags, Tag};
use crate::write::{Connection, Method, Request, Response, Scope, Touching};

/// A transaction of a [`CachedDb`](crate::CachedDb), or a savepoint in one. Dropping it rolls it back.
///
/// Cached methods that are given one run their bodies and store nothing. Its touches and its invalidation wait for
/// the outermost commit.
pub struct CachedTransaction {
    cache: Cache,
    transaction: DatabaseTransaction,
    /// `None` on a mock.
    level: Option<Level>,
}

impl CachedTransaction {
    pub(super) async fn begin_on(
        cache: &Cache,
        connection: &DatabaseConnection,
        shared: Option<&Arc<Shared>>,
        recorders: Recorders,
        options: TransactionOptions,
    ) -> Result<Self, DbErr> {
        let mut level = None;
        if let Some(shared) = shared {
            if options.isolation_level == Some(IsolationLevel::ReadUncommitted) {
                recorders.iter().for_each(|it| it.refuse("it sees uncommitted rows: use a stricter isolation level"));
            }
            let scope = if shared.is_in_raw_transaction() { Scope::Loose } else { Scope::Callers };
            level = Some(Level::outermost(Session::new(shared, shared.snapshot().await?, scope), recorders));
        }
        Ok(Self { cache: cache.clone(), transaction: connection.begin_with_options(options).await?, level })
    }

    /// Commits, and returns when no process can serve what the transaction invalidated.
    ///
    /// Once polled, it finishes even if its future is dropped.
    ///
    /// # Errors
    /// If the commit fails, or one of the touches or counter updates before it. Nothing is committed then.
    pub async fn commit(self) -> Result<(), DbErr> {
        let Self { transaction, level, .. } = self;
        let Some(mut level) = level else { return transaction.commit().await };
        let touching = Touching::current();
        let commit = async move {
            level.is_committed = true;
            let mut session = level.family.enter(&transaction).await;
            session.touching = touching;
            let Some(start) = session.unnest() else { return session.commit(transaction).await };
            let released = transaction.commit().await;
            if released.is_err() {
                session.roll_back_to(start);
                session.may_have_ended = true;
            }
            released
        };
        finish(commit).await
    }

    /// Rolls back.
    ///
    /// # Errors
    /// If the database fails.
    pub async fn rollback(self) -> Result<(), DbErr> {
        drop(self.level);
        self.transaction.rollback().await
    }

    /// Begins a nested transaction.
    pub(super) async fn start(&self, options: TransactionOptions) -> Result<Self, DbErr> {
        let cache = self.cache.clone();
        let Some(family) = self.family() else {
            return Ok(Self { cache, transaction: self.transaction.begin_with_options(options).await?, level: None });
        };
        let mut session = family.enter(&self.transaction).await;
        let transaction = self.transaction.begin_with_options(options).await;
        let transaction = transaction.inspect_err(|error| session.fail_to_nest(error))?;
        session.nest();
        Ok(Self { cache, transaction, level: Some(Level::of(Arc::clone(family))) })
    }

    fn family(&self) -> Option<&Arc<Family>> {
        self.level.as_ref().map(|level| &level.family)
    }

    async fn run(&self, statement: Statement, method: Method) -> Result<Response, DbErr> {
        let (db, request) = (Connection::Transaction(&self.transaction), Request { statement, method });
        let Some(family) = self.family() else { return db.send(request).await };
        let mut session = family.enter(&self.transaction).await;
        let response = match family.admit(&mut session, db, &request).await {
            Ok(None) => db.send(request).await,
            Ok(Some(analysis)) => Box::pin(session.perform(db, &Task::Statement(analysis, request))).await,
            Err(error) => Err(error),
        };
        session.may_have_ended |= response.is_err();
        response.map_err(|error| method.disguise(error))
    }
}

impl Debug for CachedTransaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CachedTransaction").finish_non_exhaustive()
    }
}

#[async_trait]
impl ConnectionTrait for CachedTransaction {
    fn get_database_backend(&self) -> DbBackend {
        ConnectionTrait::get_database_backend(&self.transaction)
    }

    async fn execute_raw(&self, statement: Statement) -> Result<ExecResult, DbErr> {
        self.run(statement, Method::Execute).await.map(Response::into_done)
    }

    async fn execute_unprepared(&self, sql: &str) -> Result<ExecResult, DbErr> {
        let statement = Statement::from_string(ConnectionTrait::get_database_backend(self), sql);
        self.run(statement, Method::Unprepared).await.map(Response::into_done)
    }

    async fn query_one_raw(&self, statement: Statement) -> Result<Option<QueryResult>, DbErr> {
        self.run(statement, Method::QueryOne).await.map(Response::into_row)
    }

    async fn query_all_raw(&self, statement: Statement) -> Result<Vec<QueryResult>, DbErr> {
        self.run(statement, Method::QueryAll).await.map(Response::into_rows)
    }

    fn support_returning(&self) -> bool {
        self.transaction.support_returning()
    }

    fn is_mock_connection(&self) -> bool {
        self.transaction.is_mock_connection()
    }
}

impl StreamTrait for CachedTransaction {
    type Stream<'a> = BoxStream<'a, Result<QueryResult, DbErr>>;

    fn get_database_backend(&self) -> DbBackend {
        ConnectionTrait::get_database_backend(self)
    }

    fn stream_raw<'a>(&'a self, statement: Statement) -> BoxFuture<'a, Result<Self::Stream<'a>, DbErr>> {
        Box::pin(async move {
            let Some(family) = self.family() else { return Ok(self.transaction.stream_raw(statement).await?.boxed()) };
            let (db, request) =
                (Connection::Transaction(&self.transaction), Request { statement, method: Method::QueryAll });
            let mut session = family.enter(&self.transaction).await;
            match family.admit(&mut session, db, &request).await? {
                Some(analysis) if !matches!(analysis.plan, Plan::Read(_)) => {
                    return Ok(rows_or_error(Box::pin(session.perform(db, &Task::Statement(analysis, request))).await));
                }
                _ => session.prepare_for(db, &request.statement.sql).await?,
            }
            let rows = self.transaction.stream_raw(request.statement).await?;
            Ok(rows.inspect_err(|_| family.has_stream_failed.store(true, Relaxed)).boxed())
        })
    }
}

/// A stream reports a statement's error as its first item.
pub(super) fn rows_or_error(response: Result<Response, DbErr>) -> BoxStream<'static, Result<QueryResult, DbErr>> {
    match response {
        Ok(response) => stream::iter(response.into_rows()).map(Ok).boxed(),
        Err(error) => stream::iter([Err(Method::QueryAll.disguise(error))]).boxed(),
    }
}

#[async_trait]
impl TransactionSession for CachedTransaction {
    async fn commit(self) -> Result<(), DbErr> {
        self.commit().await
    }

    async fn rollback(self) -> Result<(), DbErr> {
        self.rollback().await
    }
}

impl Sealed for CachedTransaction {}

impl CachedConnection for CachedTransaction {
    fn __source(&self) -> Source<'_> {
        let identity = self.family().map_or(0, |family| family.shared.identity);
        Source { cache: &self.cache, identity, mode: Mode::Bypass, checked_until: Nanos::MAX, origin: self }
    }
}

#[async_trait]
impl Origin for CachedTransaction {
    async fn standing_tags(
        &self,
        record: Option<&dyn Record>,
        reads: &[fn() -> TableName],
    ) -> Result<Vec<Tag>, String> {
        let Some(family) = self.family() else { return Ok(Vec::new()) };
        report::standing_tags(family.session.lock().await.state.snapshot.schema(), record, reads)
    }

    async fn invalidate(&self, tags: Vec<Tag>) -> Result<(), Error> {
        let Some(family) = self.family() else { return Ok(()) };
        let mut session = family.enter(&self.transaction).await;
        session.invalidated.extend(tags.iter().copied());
        if session.scope == Scope::Loose { self.cache.ledger().bump(tags).await } else { Ok(()) }
    }

    async fn touch(&self, table: TableName, key: Vec<Value>) -> Result<(), DbErr> {
        let Some(family) = self.family() else { return Ok(()) };
        family.recorders().iter().for_each(|recorder| report::refuse_write(recorder));
        let (mut session, db) = (family.enter(&self.transaction).await, Connection::Transaction(&self.transaction));
        session.refresh(db, |snapshot| report::missing(snapshot.schema(), [table.clone()].into_iter())).await?;
        Box::pin(session.perform(db, &Task::Touch(table, key))).await.map(drop)
    }

    fn everything(&self) -> Tag {
        self.family().map_or(DatabaseTags::default(), |family| family.shared.tags).everything()
    }

    fn captured_recorder(&self) -> Option<&Arc<Recorder>> {
        self.family()?.recorders.first()
    }
}

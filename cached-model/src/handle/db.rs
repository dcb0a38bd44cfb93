//! The connection handle.

use std::fmt::{self, Debug};
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use futures_util::stream::{BoxStream, StreamExt};
use sea_orm::{
    ConnectionTrait, DatabaseConnection, DatabaseConnectionType, DbBackend, DbErr, EntityTrait, ExecResult,
    QueryResult, Statement, StreamTrait, TransactionOptions, Value,
};

use super::report;
use super::session::Task;
use super::shared::Shared;
use super::transaction::{CachedTransaction, rows_or_error};
use crate::cache::Cache;
use crate::clock::Nanos;
use crate::entity::{REGISTRY, Record, TableName, table_of};
use crate::error::Error;
use crate::read::{CachedConnection, Mode, Origin, Recorder, Sealed, Source};
use crate::sql::{Analyzer, Plan};
use crate::tag::{DatabaseTags, Tag};
use crate::write::{Method, Request, Response};

/// A database connection that keeps the cache, touches and counter caches right. [`Cache::attach`] makes one.
///
/// Use it wherever SeaORM takes a connection. Statements give the same rows, counts and errors as on the
/// [`DatabaseConnection`] inside. Clones are cheap, and share its pool.
pub struct CachedDb {
    cache: Cache,
    connection: DatabaseConnection,
    /// `None` for a mock, whose scripted answers leave no room for statements of ours.
    shared: Option<Arc<Shared>>,
    recorder: Option<Arc<Recorder>>,
}

impl Cache {
    /// Wraps a database connection. It reads the schema, whose tables need not exist yet.
    ///
    /// A `MockDatabase` gets exactly the caller's statements, and nothing is cached on it.
    ///
    /// # Errors
    /// If a `#[touch]` or `#[counter_cache]` is on a relation that cannot have one, the installed
    /// [`triggers`](crate::triggers) no longer match the entities, or the database fails.
    pub async fn attach(&self, connection: DatabaseConnection) -> Result<CachedDb, Error> {
        if let Some(mistake) = REGISTRY.mistakes.first() {
            return Err(Error::Invalid(mistake.clone()));
        } else if matches!(connection.inner, DatabaseConnectionType::Disconnected) {
            return Err(Error::Invalid("the connection is disconnected: attach one from `Database::connect`".into()));
        }
        let is_mock = connection.is_mock_connection();
        let shared = if is_mock { None } else { Some(Arc::new(Shared::new(self, connection.clone()).await?)) };
        let db = CachedDb { cache: self.clone(), connection, shared, recorder: None };
        match db.carry_outbox().await {
            Ok(()) | Err(Error::Store(_) | Error::Database(DbErr::ConnectionAcquire(_))) => Ok(db),
            Err(error) => Err(error),
        }
    }
}

impl CachedDb {
    /// The cache that this handle is attached to.
    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    /// The bare connection, for migrations. The cache does not see what is written through it.
    ///
    /// The handle reads the schema again before its next statement. Call [`Self::schema_changed`] after a
    /// migration, so that other processes do too.
    pub fn inner(&self) -> &DatabaseConnection {
        self.shared.iter().for_each(|shared| shared.schemas.outdate());
        &self.connection
    }

    /// Invalidates every entry of this database, and has every process read its schema again.
    ///
    /// # Errors
    /// If the database fails, or the store is down and unrecorded writes are refused.
    pub async fn schema_changed(&self) -> Result<(), Error> {
        let Some(shared) = &self.shared else { return Ok(()) };
        shared.schemas.outdate();
        self.cache.ledger().bump(vec![shared.tags.everything(), shared.tags.schema()]).await?;
        Ok(shared.snapshot().await.map(drop)?)
    }

    /// Sets the counter caches in `E`'s table to the number of children, and returns how many rows were wrong.
    ///
    /// It scans the table, locks only the wrong rows, and is safe beside other writers.
    ///
    /// # Errors
    /// If the database fails.
    pub async fn recount<E: EntityTrait>(&self) -> Result<u64, DbErr> {
        let fixed = self.perform(table_of::<E>(), Task::Recount(table_of::<E>())).await?;
        Ok(fixed.into_done().rows_affected())
    }

    /// Invalidates at once what [`triggers`](crate::triggers) have noted, and pays what they left owing.
    ///
    /// Cached calls and an idle timer do this by themselves. With an `outbox_lag`, it lets a caller see its own write.
    ///
    /// # Errors
    /// If the database or the store fails, or the triggers no longer match the entities.
    pub async fn carry_outbox(&self) -> Result<(), Error> {
        match self.shared.as_ref().filter(|shared| shared.schemas.has_triggers()) {
            Some(shared) => shared.carry_now().await,
            None => Ok(()),
        }
    }

    /// Which database this is.
    pub fn get_database_backend(&self) -> DbBackend {
        self.connection.get_database_backend()
    }

    /// Checks that the database answers.
    ///
    /// # Errors
    /// If it does not.
    pub async fn ping(&self) -> Result<(), DbErr> {
        self.connection.ping().await
    }

    /// Closes the pool, for every clone.
    ///
    /// # Errors
    /// If the driver fails to.
    pub async fn close(self) -> Result<(), DbErr> {
        self.connection.close().await
    }

    pub(super) async fn start(&self, options: TransactionOptions) -> Result<CachedTransaction, DbErr> {
        let recorders = Recorder::around(self.recorder.as_ref());
        CachedTransaction::begin_on(&self.cache, &self.connection, self.shared.as_ref(), recorders, options).await
    }

    /// The shared state, unless `sql` can go straight to the database.
    #[inline]
    fn interest_in(&self, sql: &str) -> Option<&Arc<Shared>> {
        let shared = self.shared.as_ref()?;
        (!shared.lets_pass(sql) || !Recorder::around(self.recorder.as_ref()).is_empty()).then_some(shared)
    }

    /// Boxed, so that statements that pass straight through do not carry its state.
    fn run<'a>(
        &'a self,
        shared: &'a Arc<Shared>,
        statement: Statement,
        method: Method,
    ) -> BoxFuture<'a, Result<Response, DbErr>> {
        Box::pin(async move {
            let request = Request { statement, method };
            let response = async {
                let (snapshot, analysis) = shared.analyze(&Recorder::around(self.recorder.as_ref()), &request).await?;
                shared.run(snapshot, analysis, request).await
            };
            response.await.map_err(|error| method.disguise(error))
        })
    }

    /// The schema as it was last read. A mock has none.
    pub(crate) fn last_schema(&self) -> Option<Arc<Analyzer>> {
        self.shared.as_ref().map(|shared| Arc::clone(&shared.schemas.last().analyzer))
    }

    /// The current schema, which has `table` if the database does.
    pub(crate) async fn fresh_schema(&self, table: &TableName) -> Result<Option<Arc<Analyzer>>, DbErr> {
        let Some(shared) = &self.shared else { return Ok(None) };
        let snapshot = shared.snapshot_with(|it| report::missing(it.schema(), [table.clone()].into_iter())).await?;
        Ok(Some(Arc::clone(&snapshot.analyzer)))
    }

    async fn perform(&self, table: TableName, task: Task) -> Result<Response, DbErr> {
        let Some(shared) = &self.shared else { return Ok(Response::done(0, 0)) };
        Recorder::around(self.recorder.as_ref()).iter().for_each(|recorder| report::refuse_write(recorder));
        let snapshot = shared.snapshot_with(|it| report::missing(it.schema(), [table.clone()].into_iter())).await?;
        Box::pin(shared.perform(snapshot, task)).await
    }
}

impl Clone for CachedDb {
    /// A clone that is made inside a cached method counts its reads toward that method, from any task.
    fn clone(&self) -> Self {
        let recorder = Recorder::current().or_else(|| self.recorder.clone()).filter(|recorder| recorder.is_running());
        Self { cache: self.cache.clone(), connection: self.connection.clone(), shared: self.shared.clone(), recorder }
    }
}

impl Debug for CachedDb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let backend = self.get_database_backend();
        f.debug_struct("CachedDb").field("backend", &backend).field("cache", &self.cache).finish_non_exhaustive()
    }
}

#[async_trait]
impl ConnectionTrait for CachedDb {
    fn get_database_backend(&self) -> DbBackend {
        self.connection.get_database_backend()
    }

    async fn execute_raw(&self, statement: Statement) -> Result<ExecResult, DbErr> {
        match self.interest_in(&statement.sql) {
            Some(shared) => self.run(shared, statement, Method::Execute).await.map(Response::into_done),
            None => self.connection.execute_raw(statement).await,
        }
    }

    async fn execute_unprepared(&self, sql: &str) -> Result<ExecResult, DbErr> {
        let Some(shared) = self.interest_in(sql) else { return self.connection.execute_unprepared(sql).await };
        self.run(shared, Statement::from_string(shared.backend, sql), Method::Unprepared).await.map(Response::into_done)
    }

    async fn query_one_raw(&self, statement: Statement) -> Result<Option<QueryResult>, DbErr> {
        match self.interest_in(&statement.sql) {
            Some(shared) => self.run(shared, statement, Method::QueryOne).await.map(Response::into_row),
            None => self.connection.query_one_raw(statement).await,
        }
    }

    async fn query_all_raw(&self, statement: Statement) -> Result<Vec<QueryResult>, DbErr> {
        match self.interest_in(&statement.sql) {
            Some(shared) => self.run(shared, statement, Method::QueryAll).await.map(Response::into_rows),
            None => self.connection.query_all_raw(statement).await,
        }
    }

    fn support_returning(&self) -> bool {
        self.connection.support_returning()
    }

    fn is_mock_connection(&self) -> bool {
        self.connection.is_mock_connection()
    }
}

impl StreamTrait for CachedDb {
    type Stream<'a> = BoxStream<'static, Result<QueryResult, DbErr>>;

    fn get_database_backend(&self) -> DbBackend {
        self.connection.get_database_backend()
    }

    fn stream_raw<'a>(&'a self, statement: Statement) -> BoxFuture<'a, Result<Self::Stream<'a>, DbErr>> {
        Box::pin(async move {
            let request = Request { statement, method: Method::QueryAll };
            if let Some(shared) = self.interest_in(&request.statement.sql) {
                let (snapshot, analysis) = shared.analyze(&Recorder::around(self.recorder.as_ref()), &request).await?;
                // A write must be complete, and its invalidation sent, whether or not the stream is read.
                if !matches!(analysis.plan, Plan::Read(_) | Plan::Unwatched) {
                    let rows = Box::pin(shared.run(snapshot, analysis, request)).await;
                    return Ok(rows_or_error(rows));
                }
            }
            Ok(self.connection.stream_raw(request.statement).await?.boxed())
        })
    }
}

impl Sealed for CachedDb {}

impl CachedConnection for CachedDb {
    #[inline]
    fn __source(&self) -> Source<'_> {
        let of = |shared: &Arc<Shared>| (shared.identity, shared.mode(), shared.checked_until());
        let (identity, mode, checked_until) = self.shared.as_ref().map_or((0, Mode::Bypass, Nanos::MAX), of);
        Source { cache: &self.cache, identity, mode, checked_until, origin: self }
    }
}

#[async_trait]
impl Origin for CachedDb {
    async fn standing_tags(
        &self,
        record: Option<&dyn Record>,
        reads: &[fn() -> TableName],
    ) -> Result<Vec<Tag>, String> {
        let Some(shared) = &self.shared else { return Ok(Vec::new()) };
        let tables = || record.map(Record::__table).into_iter().chain(reads.iter().map(|table| table()));
        let snapshot = shared.snapshot_with(|snapshot| report::missing(snapshot.schema(), tables())).await;
        report::standing_tags(snapshot.map_err(|_| "the schema could not be read")?.schema(), record, reads)
    }

    async fn invalidate(&self, tags: Vec<Tag>) -> Result<(), Error> {
        self.cache.ledger().bump(tags).await
    }

    async fn touch(&self, table: TableName, key: Vec<Value>) -> Result<(), DbErr> {
        self.perform(table.clone(), Task::Touch(table, key)).await.map(drop)
    }

    async fn check_outbox(&self, started: Nanos) -> bool {
        match &self.shared {
            Some(shared) => shared.check_outbox(started).await,
            None => true,
        }
    }

    fn everything(&self) -> Tag {
        self.shared.as_ref().map_or(DatabaseTags::default(), |shared| shared.tags).everything()
    }

    fn captured_recorder(&self) -> Option<&Arc<Recorder>> {
        self.recorder.as_ref()
    }
}

//! A statement with the way it was sent, its answer, and where it goes.

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use sea_orm::{
    ConnectionTrait, DatabaseConnection, DatabaseTransaction, DbBackend, DbErr, ExecResult, MockDatabase,
    MockDatabaseTrait, MockExecResult, QueryResult, Statement, StreamTrait, Value,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Method {
    Execute,
    Unprepared,
    QueryOne,
    QueryAll,
}

impl Method {
    pub fn returns_rows(self) -> bool {
        matches!(self, Self::QueryOne | Self::QueryAll)
    }

    /// The error as a bare connection would give it, whichever of our statements met it.
    pub fn disguise(self, error: DbErr) -> DbErr {
        match error {
            DbErr::Exec(error) if self.returns_rows() => DbErr::Query(error),
            DbErr::Query(error) if !self.returns_rows() => DbErr::Exec(error),
            error => error,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Request {
    pub statement: Statement,
    pub method: Method,
}

impl Request {
    pub fn values(&self) -> &[Value] {
        self.statement.values.as_ref().map_or(&[], |values| &values.0)
    }

    /// The same request, in other words if there are any.
    pub fn reworded(&self, sql: Option<&str>) -> Self {
        let Statement { sql: own, values, db_backend } = &self.statement;
        let statement =
            Statement { sql: sql.unwrap_or(own).to_owned(), values: values.clone(), db_backend: *db_backend };
        Self { statement, method: self.method }
    }
}

pub(crate) enum Response {
    Done(ExecResult),
    Row(Option<QueryResult>),
    Rows(Vec<QueryResult>),
}

impl Response {
    pub fn done(last_insert_id: u64, rows_affected: u64) -> Self {
        // Without a driver, only a mock can make one.
        let mut mock = MockDatabase::new(DbBackend::Sqlite)
            .append_exec_results([MockExecResult { last_insert_id, rows_affected }]);
        Self::Done(mock.execute(0, Statement::from_string(DbBackend::Sqlite, "")).expect("the mock has one result"))
    }

    pub fn into_done(self) -> ExecResult {
        match self {
            Self::Done(done) => done,
            rows => Self::done(0, rows.into_rows().len() as u64).into_done(),
        }
    }

    pub fn into_row(self) -> Option<QueryResult> {
        match self {
            Self::Row(row) => row,
            other => other.into_rows().into_iter().next(),
        }
    }

    pub fn into_rows(self) -> Vec<QueryResult> {
        match self {
            Self::Done(_) => Vec::new(),
            Self::Row(row) => row.into_iter().collect(),
            Self::Rows(rows) => rows,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Connection<'a> {
    Pool(&'a DatabaseConnection),
    Transaction(&'a DatabaseTransaction),
}

impl<'a> Connection<'a> {
    pub async fn send(self, request: Request) -> Result<Response, DbErr> {
        async fn send(db: &impl ConnectionTrait, Request { statement, method }: Request) -> Result<Response, DbErr> {
            match method {
                Method::Execute => db.execute_raw(statement).await.map(Response::Done),
                Method::Unprepared => db.execute_unprepared(&statement.sql).await.map(Response::Done),
                Method::QueryOne => db.query_one_raw(statement).await.map(Response::Row),
                Method::QueryAll => db.query_all_raw(statement).await.map(Response::Rows),
            }
        }
        match self {
            Self::Pool(db) => send(db, request).await,
            Self::Transaction(db) => send(db, request).await,
        }
    }

    pub async fn execute(self, statement: Statement) -> Result<ExecResult, DbErr> {
        self.send(Request { statement, method: Method::Execute }).await.map(Response::into_done)
    }

    pub async fn query(self, statement: Statement) -> Result<Vec<QueryResult>, DbErr> {
        self.send(Request { statement, method: Method::QueryAll }).await.map(Response::into_rows)
    }

    pub async fn command(self, sql: &str) -> Result<ExecResult, DbErr> {
        match self {
            Self::Pool(db) => db.execute_unprepared(sql).await,
            Self::Transaction(db) => db.execute_unprepared(sql).await,
        }
    }

    /// What a bare connection reports as the insert id of a statement that we sent in another form.
    pub async fn standing_insert_id(self, backend: DbBackend) -> Result<u64, DbErr> {
        if backend != DbBackend::Sqlite {
            return Ok(0);
        }
        let rows = self.query(Statement::from_string(backend, "SELECT last_insert_rowid()")).await?;
        rows.first().map_or(Ok(0), |row| row.try_get_by_index(0).map(i64::cast_unsigned))
    }

    /// The statement's rows. Only a stream bounds the memory, and only a plain query has SeaORM's spans.
    pub async fn fetch(
        self,
        statement: Statement,
        are_few: bool,
    ) -> Result<BoxStream<'a, Result<QueryResult, DbErr>>, DbErr> {
        Ok(match self {
            _ if are_few => futures_util::stream::iter(self.query(statement).await?).map(Ok).boxed(),
            Self::Pool(db) => db.stream_raw(statement).await?.boxed(),
            Self::Transaction(db) => db.stream_raw(statement).await?.boxed(),
        })
    }
}

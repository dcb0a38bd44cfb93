//! Caches a SeaORM select under its own SQL and values.

use std::any::type_name;
use std::sync::OnceLock;

use async_trait::async_trait;
use futures_util::FutureExt;
use sea_orm::{
    ConnectionTrait, DbBackend, DbErr, EntityTrait, ExecResult, PaginatorTrait, QueryResult, QueryTrait, Select,
    SelectFive, SelectFiveModel, SelectFour, SelectFourModel, SelectModel, SelectSix, SelectSixModel, SelectThree,
    SelectThreeModel, SelectTwo, SelectTwoMany, SelectTwoModel, SelectTwoRequired, SelectTwoRequiredModel, Selector,
    SelectorRaw, SelectorTrait, Statement, Topology,
};

use super::options::Options;
use crate::read::{CachedConnection, Call, Entry, Method};
use crate::value::Cacheable;

static ONE: Method = Method::named("one");
static ALL: Method = Method::named("all");
static COUNT: Method = Method::named("count");

/// Adds [`cached`](Self::cached) to SeaORM's selects.
///
/// ```no_run
/// # use sea_orm::entity::prelude::*;
/// # #[derive(Clone, Debug, PartialEq, DeriveEntityModel, serde::Serialize, serde::Deserialize)]
/// # #[sea_orm(table_name = "users")]
/// # pub struct Model { #[sea_orm(primary_key)] pub id: i32, pub city: String }
/// # #[derive(Copy, Clone, Debug, EnumIter, DeriveRelation)] pub enum Relation {}
/// # impl ActiveModelBehavior for ActiveModel {}
/// # async fn list(db: &cached_model::CachedDb) -> Result<(), DbErr> {
/// use std::time::Duration;
///
/// use cached_model::CachedQuery;
///
/// let users = Entity::find().filter(Column::City.eq("Oslo")).cached(Duration::from_secs(300)).all(db).await?;
/// # Ok(()) }
/// # fn main() {}
/// ```
pub trait CachedQuery: Sized {
    /// The query in the form that is run.
    type Query;

    /// Makes `one`, `all` and `count` use the cache. Writes to what the query reads invalidate the result.
    fn cached(self, options: impl Into<Options>) -> CachedSelect<Self::Query>;
}

/// A select that answers from the cache. [`CachedQuery::cached`] makes it.
#[derive(Debug)]
#[must_use]
pub struct CachedSelect<Q> {
    query: Q,
    options: Options,
}

macro_rules! selects {
    ($($select:ident<$($entity:ident),* $(; $topology:ident)?> => $rows:ident,)*) => {$(
        impl<$($entity: EntityTrait),* $(, $topology: Topology)?> CachedQuery for $select<$($entity),* $(, $topology)?> {
            type Query = Selector<$rows<$($entity::Model),*>>;

            fn cached(self, options: impl Into<Options>) -> CachedSelect<Self::Query> {
                self.into_model().cached(options)
            }
        }
    )*};
}

selects! {
    Select<A> => SelectModel,
    SelectTwo<A, B> => SelectTwoModel,
    SelectTwoRequired<A, B> => SelectTwoRequiredModel,
    SelectThree<A, B, C; T> => SelectThreeModel,
    SelectFour<A, B, C, D; T> => SelectFourModel,
    SelectFive<A, B, C, D, E; T> => SelectFiveModel,
    SelectSix<A, B, C, D, E, F; T> => SelectSixModel,
}

macro_rules! selectors {
    ($($selector:ident),*) => {$(
        impl<S: SelectorTrait> CachedQuery for $selector<S> {
            type Query = Self;

            fn cached(self, options: impl Into<Options>) -> CachedSelect<Self> {
                CachedSelect { query: self, options: options.into() }
            }
        }

        /// Each method answers as SeaORM's of that name, and fails only as that does.
        #[allow(clippy::missing_errors_doc)]
        impl<S: SelectorTrait + Send + Sync> CachedSelect<$selector<S>> {
            /// The first row, if any.
            pub async fn one(self, db: &(impl ConnectionTrait + CachedConnection)) -> Result<Option<S::Item>, DbErr>
            where
                S::Item: Cacheable,
            {
                let sql = Capture::of(db, |capture| self.query.one(capture).now_or_never().map(drop))?;
                let call = describe::<S>(db, &ONE, &sql, &self.options);
                run(call, async { db.query_one_raw(sql).await?.map(S::from_raw_query_result).transpose() }).await
            }

            /// Every row.
            pub async fn all(self, db: &(impl ConnectionTrait + CachedConnection)) -> Result<Vec<S::Item>, DbErr>
            where
                S::Item: Cacheable,
            {
                let sql = Capture::of(db, |capture| self.query.all(capture).now_or_never().map(drop))?;
                let call = describe::<S>(db, &ALL, &sql, &self.options);
                run(call, async { db.query_all_raw(sql).await?.into_iter().map(S::from_raw_query_result).collect() }).await
            }

            /// The number of rows.
            pub async fn count(self, db: &(impl ConnectionTrait + CachedConnection)) -> Result<u64, DbErr> {
                let sql = Capture::of(db, |capture| self.query.count(capture).now_or_never().map(drop))?;
                let call = describe::<S>(db, &COUNT, &sql, &self.options);
                let count = |row: QueryResult| row.try_get_by_index(0).map(i64::cast_unsigned);
                run(call, async { db.query_one_raw(sql).await?.map_or(Ok(0), count) }).await
            }
        }
    )*};
}

selectors!(Selector, SelectorRaw);

impl<A: EntityTrait, B: EntityTrait> CachedQuery for SelectTwoMany<A, B> {
    type Query = Self;

    fn cached(self, options: impl Into<Options>) -> CachedSelect<Self> {
        CachedSelect { query: self, options: options.into() }
    }
}

impl<A: EntityTrait<Model: Cacheable>, B: EntityTrait<Model: Cacheable>> CachedSelect<SelectTwoMany<A, B>> {
    /// Every row, with its related rows.
    ///
    /// # Errors
    /// As SeaORM's `all`.
    pub async fn all(
        self,
        db: &(impl ConnectionTrait + CachedConnection),
    ) -> Result<Vec<(A::Model, Vec<B::Model>)>, DbErr> {
        let sql = self.query.build(db.get_database_backend());
        run(describe::<SelectTwoMany<A, B>>(db, &ALL, &sql, &self.options), self.query.all(db)).await
    }
}

/// `Rows` is the type that turns rows into the value.
fn describe<'a, Rows>(
    db: &'a impl CachedConnection,
    method: &'static Method,
    sql: &Statement,
    options: &Options,
) -> Call<'a> {
    let mut call = Call::new("cached_model::query", method, db.__source());
    call.key().text(b'q', sql.sql.as_bytes());
    sql.values.iter().flat_map(|values| &values.0).for_each(|value| call.key().value(value));
    call.key().text(b'T', type_name::<Rows>().as_bytes());
    call.end_arguments();
    options.apply(&mut call);
    call
}

fn run<T: Cacheable>(
    call: Call,
    body: impl Future<Output = Result<T, DbErr>>,
) -> impl Future<Output = Result<T, DbErr>> {
    Entry::<T, _>::new(call, body).fetch()
}

/// A connection that runs nothing and keeps the statement, which SeaORM's selectors do not otherwise give up.
struct Capture {
    backend: DbBackend,
    statement: OnceLock<Statement>,
}

impl Capture {
    fn of(db: &impl ConnectionTrait, send: impl FnOnce(&Self) -> Option<()>) -> Result<Statement, DbErr> {
        let capture = Self { backend: db.get_database_backend(), statement: OnceLock::new() };
        send(&capture);
        capture.statement.into_inner().ok_or_else(not_a_query)
    }
}

fn not_a_query() -> DbErr {
    DbErr::Custom("cached-model: only a select can be cached".into())
}

#[async_trait]
impl ConnectionTrait for Capture {
    fn get_database_backend(&self) -> DbBackend {
        self.backend
    }

    async fn execute_raw(&self, _: Statement) -> Result<ExecResult, DbErr> {
        Err(not_a_query())
    }

    async fn execute_unprepared(&self, _: &str) -> Result<ExecResult, DbErr> {
        Err(not_a_query())
    }

    async fn query_one_raw(&self, statement: Statement) -> Result<Option<QueryResult>, DbErr> {
        self.statement.get_or_init(|| statement);
        Ok(None)
    }

    async fn query_all_raw(&self, statement: Statement) -> Result<Vec<QueryResult>, DbErr> {
        self.statement.get_or_init(|| statement);
        Ok(Vec::new())
    }
}

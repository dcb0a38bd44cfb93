//! Walks the primary keys of a job's records, and loads them by the page.

use std::hash::{Hash, Hasher};

use sea_orm::sea_query::{Asterisk, Expr, ExprTrait, Func, IntoValueTuple, Order, Query, SelectStatement, ValueTuple};
use sea_orm::{
    ColumnTrait, ConnectionTrait, DbErr, EntityTrait, Iterable, PrimaryKeyToColumn, QueryFilter, QueryTrait, Select,
    TryGetableMany,
};
use xxhash_rust::xxh3::Xxh3;

use crate::data::Key;
use crate::handle::CachedDb;

const ALIAS: &str = "records";

pub(super) enum Records {
    Query(Box<SelectStatement>),
    Listed(Vec<ValueTuple>),
}

/// How far a walk has come.
#[derive(Default)]
pub(super) struct Cursor {
    passed: usize,
    last: Option<ValueTuple>,
}

fn key_columns<E: EntityTrait>() -> impl Iterator<Item = E::Column> {
    E::PrimaryKey::iter().map(PrimaryKeyToColumn::into_column)
}

impl Records {
    pub fn of<E: EntityTrait>(select: Select<E>, db: &CachedDb) -> Self {
        let mut query = select.into_query();
        let is_cut = *query.clone().reset_limit().reset_offset() != query;
        // An order that does not choose rows would only make the database sort them all for every page.
        if !is_cut && !db.get_database_backend().build(&query).sql.contains("DISTINCT ON") {
            query.clear_order_by();
        }
        Self::Query(Box::new(query))
    }

    pub fn fingerprint(&self, db: &CachedDb, table: &str) -> u64 {
        let mut hasher = Xxh3::new();
        table.hash(&mut hasher);
        match self {
            Self::Query(query) => {
                let statement = db.get_database_backend().build(&**query);
                (statement.sql, statement.values.map(|values| values.0)).hash(&mut hasher);
            }
            Self::Listed(keys) => keys.hash(&mut hasher),
        }
        hasher.finish()
    }

    pub async fn count<E: EntityTrait>(&self, db: &CachedDb) -> Result<u64, DbErr> {
        let keys = match self {
            Self::Query(query) => keys_of::<E>(query),
            Self::Listed(keys) => return Ok(keys.len() as u64),
        };
        let count = Query::select().expr(Func::count(Expr::col(Asterisk))).from_subquery(keys, "counted").take();
        crate::data::count(db, &count).await
    }

    /// Empty at the end.
    pub async fn next_keys<E: EntityTrait>(
        &self,
        db: &CachedDb,
        cursor: &mut Cursor,
        limit: usize,
    ) -> Result<Vec<ValueTuple>, DbErr> {
        let keys: Vec<ValueTuple> = match self {
            Self::Listed(keys) => keys[cursor.passed..].iter().take(limit).cloned().collect(),
            Self::Query(query) => {
                let mut page = keys_of::<E>(query);
                page.and_where_option(cursor.last.clone().and_then(after::<E>)).limit(limit as u64);
                page.order_by_columns(key_columns::<E>().map(|column| ((ALIAS, column), Order::Asc)));
                let rows = db.query_all(&page).await?;
                let keys = rows.iter().map(|row| Ok(Key::<E>::try_get_many_by_index(row)?.into_value_tuple()));
                let keys = keys.collect::<Result<Vec<_>, DbErr>>()?;
                if cursor.last.as_ref().is_some_and(|last| keys.contains(last)) {
                    let why = "cached-model: a primary key does not equal itself once read, so it cannot be paged by";
                    return Err(DbErr::Custom(why.into()));
                }
                keys
            }
        };
        (cursor.passed, cursor.last) = (cursor.passed + keys.len(), keys.last().cloned());
        Ok(keys)
    }
}

/// As a subquery, so that the user's joins, grouping and limit keep their meaning.
fn keys_of<E: EntityTrait>(query: &SelectStatement) -> SelectStatement {
    let columns = key_columns::<E>().map(|column| (ALIAS, column));
    Query::select().distinct().columns(columns).from_subquery(query.clone(), ALIAS).take()
}

/// `a >= x AND (a > x OR b > y)`, which every database can serve from the index.
fn after<E: EntityTrait>(last: ValueTuple) -> Option<Expr> {
    let pairs: Vec<_> = key_columns::<E>().map(|column| Expr::col((ALIAS, column))).zip(last).collect();
    pairs.into_iter().rfold(None, |rest, (column, value)| {
        let is_past = column.clone().gt(value.clone());
        Some(match rest {
            None => is_past,
            Some(rest) => column.gte(value).and(is_past.or(rest)),
        })
    })
}

pub(super) async fn load<E: EntityTrait>(db: &CachedDb, keys: Vec<ValueTuple>) -> Result<Vec<E::Model>, DbErr> {
    if keys.is_empty() {
        return Ok(Vec::new());
    }
    let row = |mut parts: Vec<Expr>| if parts.len() == 1 { parts.remove(0) } else { Expr::tuple(parts) };
    let bound =
        |key| row(key_columns::<E>().zip(key).map(|(column, value)| column.save_as(Expr::val(value))).collect());
    let columns = row(key_columns::<E>().map(ColumnTrait::into_expr).collect());
    E::find().filter(columns.is_in(keys.into_iter().map(bound))).all(db).await
}

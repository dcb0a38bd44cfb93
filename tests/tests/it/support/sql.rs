//! One text for the three databases, and rows of any shape.

use cached_model::cached;
use sea_orm::prelude::{DateTimeUtc, Decimal};
use sea_orm::{ConnectionTrait, DbBackend, DbErr, QueryResult, Statement, TryGetable, Value};
use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub enum Bound {
    Int(i32),
    BigInt(i64),
    Text(String),
}

/// A statement with `?` for its values, and double quotes around names.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Sql {
    pub text: String,
    pub values: Vec<Bound>,
}

impl Sql {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), values: Vec::new() }
    }

    pub fn statement(&self, backend: DbBackend) -> Statement {
        let text = match backend {
            DbBackend::MySql => self.text.replace('"', "`"),
            DbBackend::Postgres => {
                (1..=self.values.len()).fold(self.text.clone(), |text, at| text.replacen('?', &format!("${at}"), 1))
            }
            _ => self.text.clone(),
        };
        let values = self.values.iter().map(|value| match value {
            Bound::Int(number) => Value::from(*number),
            Bound::BigInt(number) => Value::from(*number),
            Bound::Text(text) => Value::from(text),
        });
        Statement::from_sql_and_values(backend, text, values)
    }

    /// The rows as text, sorted.
    pub async fn rows(&self, db: &impl ConnectionTrait) -> Result<Vec<String>, DbErr> {
        let rows = db.query_all_raw(self.statement(db.get_database_backend())).await?;
        let mut rows = rows.iter().map(row_text).collect::<Result<Vec<_>, _>>()?;
        rows.sort();
        Ok(rows)
    }
}

#[cached]
pub async fn cached_rows(db: &impl ConnectionTrait, query: &Sql) -> Result<Vec<String>, DbErr> {
    query.rows(db).await
}

fn row_text(row: &QueryResult) -> Result<String, DbErr> {
    fn cell<T: TryGetable + ToString>(row: &QueryResult, at: usize) -> Result<String, DbErr> {
        Ok(row.try_get_by_index::<Option<T>>(at)?.map_or_else(|| "NULL".to_owned(), |value| value.to_string()))
    }
    let cells = (0..row.column_names().len()).map(|at| {
        cell::<i32>(row, at)
            .or_else(|_| cell::<i64>(row, at))
            .or_else(|_| cell::<String>(row, at))
            .or_else(|_| cell::<DateTimeUtc>(row, at))
            .or_else(|_| cell::<Decimal>(row, at))
    });
    Ok(cells.collect::<Result<Vec<_>, _>>()?.join(" "))
}

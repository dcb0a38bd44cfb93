//! Writes the library's own statements. Values are always bound.

use std::fmt::Write;
use std::hash::{DefaultHasher, Hash, Hasher};

use sea_orm::{DbBackend, Statement, Value};
use uuid::Uuid;

use crate::schema::{Cell, Column, ColumnId, Kind, Link, Schema, Table};

/// A part of the user's statement.
#[derive(Debug, Default)]
pub(crate) struct Fragment {
    text: String,
    /// Where in the text a value goes, and which of the statement's values it is.
    values: Vec<(usize, usize)>,
}

impl Fragment {
    pub fn push(&mut self, text: &str) {
        self.text.push_str(text);
    }

    pub fn push_value(&mut self, index: usize) {
        self.values.push((self.text.len(), index));
    }

    pub fn append(&mut self, other: &Self) {
        self.values.extend(other.values.iter().map(|&(at, index)| (self.text.len() + at, index)));
        self.push(&other.text);
    }
}

pub(crate) struct Sql {
    backend: DbBackend,
    text: String,
    values: Vec<Value>,
    /// A hash of the types of the user's values.
    types: Option<DefaultHasher>,
}

impl Sql {
    pub fn new(backend: DbBackend, text: impl Into<String>) -> Self {
        Self { backend, text: text.into(), values: Vec::new(), types: None }
    }

    pub fn push(&mut self, text: &str) -> &mut Self {
        self.text.push_str(text);
        self
    }

    pub fn bind(&mut self, value: impl Into<Value>) -> &mut Self {
        self.values.push(value.into());
        if self.backend == DbBackend::Postgres {
            let _ = write!(self.text, "${}", self.values.len());
        } else {
            self.text.push('?');
        }
        self
    }

    pub fn fragment(&mut self, fragment: &Fragment, values: &[Value]) -> &mut Self {
        let mut copied = 0;
        for &(at, index) in &fragment.values {
            let value = values.get(index).cloned().unwrap_or(Value::String(None));
            value.as_null().hash(self.types.get_or_insert_default());
            self.push(&fragment.text[copied..at]).bind(value);
            copied = at;
        }
        self.push(&fragment.text[copied..])
    }

    /// A condition that `columns` hold one of `keys`, of which there is at least one.
    pub fn any_key<K: AsRef<[Cell]>>(&mut self, table: &Table, columns: &[ColumnId], keys: &[K]) -> &mut Self {
        if let [column] = *columns {
            let column = &table.columns[column];
            self.push(&column.sql).push(" IN (");
            for (at, key) in keys.iter().enumerate() {
                self.push(if at == 0 { "" } else { ", " }).cell(column, &key.as_ref()[0]);
            }
            return self.push(")");
        }
        for (at, key) in keys.iter().enumerate() {
            self.push(if at == 0 { "(" } else { " OR " });
            for (at, (&column, cell)) in columns.iter().zip(key.as_ref()).enumerate() {
                let column = &table.columns[column];
                self.push(if at == 0 { "" } else { " AND " }).push(&column.sql).push(" = ").cell(column, cell);
            }
        }
        self.push(")")
    }

    fn cell(&mut self, column: &Column, cell: &Cell) -> &mut Self {
        let value = match cell {
            Cell::Int(number) => match i64::try_from(*number) {
                Err(_) if self.backend == DbBackend::MySql => u64::try_from(*number).ok().into(),
                number => number.ok().into(),
            },
            Cell::Text(text) => text.into(),
            Cell::Bytes(bytes) if column.kind == Kind::Uuid => Uuid::from_slice(bytes).ok().into(),
            Cell::Bytes(bytes) => Value::from(bytes.clone()),
            Cell::Unknown | Cell::Null => return self.push("NULL"),
        };
        let is_native = matches!((column.kind, cell), (Kind::Int, Cell::Int(_)) | (Kind::Uuid, Cell::Bytes(_)));
        if is_native { self.bind(value) } else { self.bind_as(column, value) }
    }

    /// Binds a value to be compared as `column` compares.
    pub fn bind_as(&mut self, column: &Column, value: Value) -> &mut Self {
        if self.backend == DbBackend::Postgres {
            value.as_null().hash(self.types.get_or_insert_default());
            self.push("CAST(").bind(value).push(" AS ").push(&column.sql_type).push(")")
        } else {
            self.bind(value)
        }
    }

    pub fn finish(mut self) -> Statement {
        // sqlx finds a prepared statement by its text alone, and PostgreSQL has fixed its types by then.
        if self.backend == DbBackend::Postgres {
            let types = self.types.map_or(0, |types| types.finish() as u32);
            let _ = write!(self.text, " /* cached-model {types:x} */");
        }
        Statement::from_sql_and_values(self.backend, self.text, self.values)
    }
}

/// A select list of these columns, in the form that [`Kind::read`] takes. `qualifier` ends in a dot or is empty.
pub(crate) fn column_list(
    backend: DbBackend,
    table: &Table,
    qualifier: &str,
    columns: impl IntoIterator<Item = ColumnId>,
) -> String {
    let text = if backend == DbBackend::MySql { "CHAR" } else { "text" };
    let items = columns.into_iter().map(|id| match &table.columns[id] {
        Column { kind: Kind::Other, sql, .. } => format!("CAST({qualifier}{sql} AS {text})"),
        Column { sql, .. } => format!("{qualifier}{sql}"),
    });
    Some(items.collect::<Vec<_>>().join(", ")).filter(|list| !list.is_empty()).unwrap_or_else(|| "1".to_owned())
}

/// What `counter` should be in the row of `table` that is called `parent`. `lock` ends each subquery.
pub(crate) fn true_count(
    schema: &Schema,
    table: &Table,
    counter: ColumnId,
    parent: &str,
    name_of: impl Fn(&Table) -> String,
    lock: &str,
) -> String {
    let count = |link: &Link| {
        let child = &schema.tables[link.child];
        let pair = |(&from, &to): (&ColumnId, &ColumnId)| {
            format!("{parent}.{} = counted_child.{}", table.columns[to].sql, child.columns[from].sql)
        };
        let pairs: Vec<_> = link.from.iter().zip(&link.to).map(pair).collect();
        format!("(SELECT COUNT(*) FROM {} AS counted_child WHERE {}{lock})", name_of(child), pairs.join(" AND "))
    };
    let counting = schema.links.iter().filter(|link| link.parent == table.id && link.counter() == Some(counter));
    let mut counts: Vec<_> = counting.map(count).collect();
    counts.sort();
    counts.join(" + ")
}

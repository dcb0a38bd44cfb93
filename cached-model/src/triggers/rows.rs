//! Sets of rows as a trigger's SQL names them, and the notes about them.

use sea_orm::DbBackend;

use super::mysql::NEXT_ID;
use crate::outbox::{self, Fact, OUTBOX};
use crate::schema::{ColumnId, Schema, Table};

/// Above this many rows, a note of PostgreSQL's is about the whole table.
const ROW_LIMIT: usize = 1000;

/// Some rows of one table.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Rows {
    pub from: Vec<String>,
    pub conditions: Vec<String>,
    /// What goes before a column's name.
    pub qualifier: String,
}

impl Rows {
    /// `OLD` or `NEW`.
    pub fn one(record: &str) -> Self {
        Self { qualifier: format!("{record}."), ..Self::default() }
    }

    pub fn all_of(relation: &str) -> Self {
        Self { from: vec![format!("{relation} AS r0")], conditions: Vec::new(), qualifier: "r0.".to_owned() }
    }

    pub fn when(mut self, condition: impl Into<String>) -> Self {
        self.conditions.push(condition.into());
        self
    }

    pub fn values(&self, table: &Table, columns: &[ColumnId]) -> Vec<String> {
        columns.iter().map(|&id| format!("{}{}", self.qualifier, table.columns[id].sql)).collect()
    }

    /// The rows of `other` whose `columns` hold `values`, which are of these rows.
    pub fn join(&self, schema: &Schema, values: &[String], other: &Table, columns: &[ColumnId]) -> Self {
        let alias = format!("r{}", self.from.len());
        let mut joined = Self { qualifier: format!("{alias}."), ..self.clone() };
        joined.from.push(format!("{} AS {alias}", name_of(schema, other)));
        let condition = equal(&joined.values(other, columns), values);
        joined.when(condition)
    }

    /// These rows of `table`, and all that they lead to by steps from the first columns to rows with the second.
    pub fn closure(
        &self,
        schema: &Schema,
        table: &Table,
        steps: &[(&[ColumnId], &[ColumnId])],
        kept: &[ColumnId],
    ) -> Self {
        let (reached, next) = (Self::one("reached"), Self::one("step"));
        let steps = steps.iter().map(|(from, to)| equal(&next.values(table, to), &reached.values(table, from)));
        Self::all_of(&format!(
            "(WITH RECURSIVE reached AS ({} UNION SELECT {} FROM reached JOIN {} AS step ON {}) SELECT * FROM reached)",
            self.select(schema, &self.values(table, kept).join(", ")),
            next.values(table, kept).join(", "),
            name_of(schema, table),
            any(steps),
        ))
    }

    pub fn select(&self, schema: &Schema, list: &str) -> String {
        let from = match &self.from[..] {
            [] if schema.backend == DbBackend::MySql => " FROM DUAL".to_owned(),
            [] => String::new(),
            from => format!(" FROM {}", from.join(", ")),
        };
        let filter = if self.conditions.is_empty() { "" } else { " WHERE " };
        format!("SELECT {list}{from}{filter}{}", self.conditions.join(" AND "))
    }

    /// The SQL for these columns in a note.
    pub fn listed(&self, schema: &Schema, table: &Table, columns: impl IntoIterator<Item = ColumnId>) -> Listed {
        let columns = columns.into_iter().map(|id| &table.columns[id]);
        Listed { keys: outbox::row_sql(schema.backend, &self.qualifier, columns), rows: self.clone() }
    }

    /// The same, for the columns that a note of a change has.
    pub fn tracked(&self, schema: &Schema, table: &Table) -> Listed {
        self.listed(schema, table, 0..table.tracked)
    }

    /// For a note about the whole table, if there are any of these rows.
    pub fn unlisted(&self) -> Listed {
        Listed { keys: "NULL".to_owned(), rows: self.clone() }
    }
}

#[derive(PartialEq)]
pub(super) struct Listed {
    rows: Rows,
    keys: String,
}

/// The statement that leaves a note. `changed` is SQL for the flags of its columns, or NULL.
pub(super) fn note(schema: &Schema, fact: Fact, table: &Table, changed: &str, listed: &[Listed]) -> String {
    note_with(Repeats::Many, schema, fact, table, changed, listed)
}

/// How often a key may come up among a trigger's rows. Merging the repeats costs more than the rest of a small write.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Repeats {
    Few,
    Many,
}

pub(super) fn note_with(
    repeats: Repeats,
    schema: &Schema,
    fact: Fact,
    table: &Table,
    changed: &str,
    listed: &[Listed],
) -> String {
    let (distinct, union) = if repeats == Repeats::Many { ("DISTINCT ", " UNION ") } else { ("", " UNION ALL ") };
    let (id, next_id) = match schema.backend {
        DbBackend::MySql => ("id, ", format!("{NEXT_ID}, ")),
        _ => ("", String::new()),
    };
    let head = format!("{next_id}'{}', '{}', {changed}", fact.letter(), outbox::source(schema.backend, table));
    let selects =
        listed.iter().map(|Listed { rows, keys }| rows.select(schema, &format!("{distinct}{keys} AS row_keys")));
    let union = selects.collect::<Vec<_>>().join(union);
    let select = match listed {
        _ if schema.backend == DbBackend::Postgres => format!(
            "SELECT {head}, CASE WHEN count(*) <= {ROW_LIMIT} THEN string_agg(n.row_keys, '') END \
             FROM ({union} LIMIT {ROW_LIMIT} + 1) AS n HAVING count(*) > 0"
        ),
        [Listed { rows, keys }] if rows.from.is_empty() => rows.select(schema, &format!("{head}, {keys}")),
        _ => format!("SELECT {head}, n.row_keys FROM ({union}) AS n"),
    };
    format!("INSERT INTO {OUTBOX} ({id}fact, source, changed, row_keys) {select}")
}

/// The name of a table, whoever's search path is in force.
pub(super) fn name_of(schema: &Schema, table: &Table) -> String {
    match schema.backend {
        DbBackend::Postgres => format!("{}.{}", schema.quote(&table.schema), schema.quote(&table.name)),
        _ => table.sql.clone(),
    }
}

/// SQLite compares by the collation of the left side.
pub(super) fn equal(left: &[String], right: &[String]) -> String {
    let pairs = left.iter().zip(right).map(|(left, right)| format!("{left} = {right}"));
    pairs.collect::<Vec<_>>().join(" AND ")
}

pub(super) fn any(conditions: impl IntoIterator<Item = String>) -> String {
    let conditions: Vec<_> = conditions.into_iter().collect();
    if conditions.is_empty() { "1 = 0".to_owned() } else { format!("({})", conditions.join(" OR ")) }
}

/// A condition that one of `columns` differs between `OLD` and `NEW` in any way, whatever its collation.
pub(super) fn differs(schema: &Schema, table: &Table, columns: impl IntoIterator<Item = ColumnId>) -> String {
    any(columns.into_iter().map(|id| {
        let column = &table.columns[id].sql;
        match schema.backend {
            DbBackend::Postgres => format!("record_image_ne(ROW(was.{column}), ROW(now.{column}))"),
            DbBackend::MySql => format!(
                "(NOT (OLD.{column} <=> NEW.{column} AND CAST(OLD.{column} AS BINARY) <=> CAST(NEW.{column} AS BINARY)))"
            ),
            _ => format!("OLD.{column} IS NOT NEW.{column} COLLATE BINARY"),
        }
    }))
}

/// The SQL for a note's flags. `is_changed` gives the condition for a column.
pub(super) fn flags(schema: &Schema, table: &Table, is_changed: impl Fn(ColumnId) -> String) -> String {
    let flag = |id| format!("CASE WHEN {} THEN '1' ELSE '0' END", is_changed(id));
    outbox::concat(schema.backend, outbox::compared(table).map(flag))
}

/// Lays statements out as the inside of a block.
pub(super) fn block(statements: impl IntoIterator<Item = String>) -> String {
    statements.into_iter().map(|statement| format!("  {};\n", statement.replace(";\n", ";\n  "))).collect()
}

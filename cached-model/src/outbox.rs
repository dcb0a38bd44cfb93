//! The notes that triggers leave in the outbox table. They hold facts rather than tags, and are a stored format.

use std::fmt::Write;

use foldhash::HashMap;
use sea_orm::{DbBackend, DbErr, QueryResult};
use xxhash_rust::xxh3::xxh3_64;

use crate::schema::{Cell, Column, ColumnId, Kind, Schema, Table, TableId};

pub(crate) const OUTBOX: &str = "cached_model_outbox";
/// About how many notes the table holds before triggers fold up the older ones.
pub(crate) const BACKLOG: usize = 10_000;

/// What a note says of its rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fact {
    Changed,
    Touched,
    /// MySQL would not let the trigger update them.
    OwedTouch,
    OwedCount,
}

impl Fact {
    pub fn letter(self) -> &'static str {
        match self {
            Self::Changed => "c",
            Self::Touched => "t",
            Self::OwedTouch => "o",
            Self::OwedCount => "r",
        }
    }
}

/// A row of the outbox.
pub(crate) struct Entry {
    pub id: i64,
    fact: String,
    source: String,
    /// A 0 or 1 for each of the table's [`compared`] columns.
    changed: Option<String>,
    /// Rows end in `;`, and their cells in `,`.
    pub row_keys: Option<String>,
}

impl Entry {
    pub const COLUMNS: &str = "id, fact, source, changed, row_keys";

    pub fn read(row: &QueryResult) -> Result<Self, DbErr> {
        Ok(Self {
            id: row.try_get_by_index(0)?,
            fact: row.try_get_by_index(1)?,
            source: row.try_get_by_index(2)?,
            changed: row.try_get_by_index(3)?,
            row_keys: row.try_get_by_index(4)?,
        })
    }

    fn fact(&self) -> Option<Fact> {
        [Fact::Changed, Fact::Touched, Fact::OwedTouch, Fact::OwedCount].into_iter().find(|it| it.letter() == self.fact)
    }

    pub fn is_debt(&self) -> bool {
        matches!(self.fact(), Some(Fact::OwedTouch | Fact::OwedCount))
    }
}

pub(crate) struct Note<'a> {
    pub fact: Fact,
    pub table: &'a Table,
    /// The columns that changed or are owed. `None` if rows came, went or changed their keys.
    pub columns: Option<Vec<ColumnId>>,
    /// The tracked columns of changed rows, and the primary keys of others. `None` for any row.
    pub rows: Option<Vec<Vec<Cell>>>,
}

/// The tables that notes can be about.
#[derive(Debug)]
pub(crate) struct Sources(HashMap<String, TableId>);

impl Sources {
    pub fn of(schema: &Schema) -> Self {
        let described = schema.tables.iter().filter(|table| table.columns.iter().any(|column| column.is_declared));
        Self(described.map(|table| (source(schema.backend, table), table.id)).collect())
    }

    /// `None` if it was left by an installation, or by triggers for other entities than these.
    pub fn note<'a>(&self, schema: &'a Schema, entry: &Entry) -> Option<Note<'a>> {
        let (fact, table) = (entry.fact()?, &schema.tables[*self.0.get(&entry.source)?]);
        let ids = if fact == Fact::Changed { (0..table.tracked).collect() } else { table.primary_key.clone() };
        let row = |row: &str| {
            let mut cells = row.split(',');
            ids.iter().map(|&id| decode(table.columns[id].kind, cells.next().unwrap_or_default())).collect()
        };
        let flagged = |flags: &str| {
            compared(table).zip(flags.chars()).filter(|(_, flag)| *flag != '0').map(|(id, _)| id).collect()
        };
        let rows = entry.row_keys.as_deref().map(|rows| rows.split_terminator(';').map(row).collect());
        Some(Note { fact, table, columns: entry.changed.as_deref().map(flagged), rows })
    }
}

/// The columns whose old and new values an update's trigger compares. Any other may have changed.
pub(crate) fn compared(table: &Table) -> impl Iterator<Item = ColumnId> {
    (0..table.columns.len()).filter(|&id| table.columns[id].is_declared && !table.columns[id].is_generated)
}

/// Names a table together with the layout of its notes.
pub(crate) fn source(backend: DbBackend, table: &Table) -> String {
    let schema = if backend == DbBackend::MySql && table.is_visible { "" } else { &table.schema };
    let mut layout = format!("{schema:?} {:?} {:?}", table.name, table.primary_key);
    for id in (0..table.tracked).chain(compared(table)) {
        let _ = write!(layout, " {id} {:?}", table.columns[id].name);
    }
    format!("{:016x}", xxh3_64(layout.as_bytes()))
}

/// The SQL for one row of a note.
pub(crate) fn row_sql<'a>(backend: DbBackend, qualifier: &str, columns: impl Iterator<Item = &'a Column>) -> String {
    let cells = columns.flat_map(|column| [cell_sql(backend, qualifier, column), "','".to_owned()]);
    concat(backend, cells.chain(["';'".to_owned()]))
}

pub(crate) fn concat(backend: DbBackend, parts: impl Iterator<Item = String>) -> String {
    let parts: Vec<_> = parts.collect();
    match backend {
        _ if parts.is_empty() => "''".to_owned(),
        DbBackend::MySql => format!("CONCAT({})", parts.join(", ")),
        _ => parts.join(" || "),
    }
}

fn cell_sql(backend: DbBackend, qualifier: &str, column: &Column) -> String {
    let value = format!("{qualifier}{}", column.sql);
    let cell = match (backend, column.kind) {
        (DbBackend::Postgres, Kind::Int) => format!("'i' || {value}::text"),
        (DbBackend::Postgres, Kind::Bytes) => format!("'b' || encode({value}, 'hex')"),
        (DbBackend::Postgres, _) => format!("'t' || encode(convert_to({value}::text, 'UTF8'), 'hex')"),
        (DbBackend::MySql, Kind::Int) => format!("CONCAT('i', {value})"),
        (DbBackend::MySql, Kind::Bytes) => format!("CONCAT('b', HEX({value}))"),
        (DbBackend::MySql, _) => format!("CONCAT('t', HEX(CONVERT({value} USING utf8mb4)))"),
        // A column of SQLite's holds any type, and a database may be in UTF-16.
        _ => format!(
            "CASE typeof({value}) WHEN 'integer' THEN 'i' || {value} WHEN 'blob' THEN 'b' || hex({value}) \
             WHEN 'text' THEN iif(hex('a') = '61', 't', '?') || hex({value}) WHEN 'real' THEN '?' END"
        ),
    };
    format!("COALESCE({cell}, 'n')")
}

fn decode(kind: Kind, cell: &str) -> Cell {
    let bytes = |hex: &str| -> Option<Vec<u8>> {
        (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok()).collect()
    };
    let cell = match cell.split_at_checked(1) {
        Some(("n", _)) => Some(Cell::Null),
        Some(("i", digits)) => digits.parse().ok().map(Cell::Int),
        Some(("b", hex)) => bytes(hex).map(Cell::Bytes),
        Some(("t", hex)) => bytes(hex).and_then(|bytes| String::from_utf8(bytes).ok()).map(Cell::Text),
        _ => None,
    };
    match cell {
        Some(text @ Cell::Text(_)) if kind == Kind::Other => text,
        cell => cell.map_or(Cell::Unknown, |cell| kind.coerce(cell)),
    }
}

//! The tags that a query's result depends on.

mod confine;
mod mentions;
mod survey;

use sea_orm::Value;
use sqlparser::ast::Query;

use crate::schema::{Cell, ColumnId, Schema, Table, TableId};
use crate::tag::{Columns, Tag};
use confine::Operand;

/// Past this many values of a key, a read depends on the whole table.
const MAX_VALUES: usize = 500;

#[derive(Debug, Default)]
pub(crate) struct ReadPlan {
    scans: Vec<Scan>,
    opaque: Option<String>,
}

/// One mention of a table in a query.
#[derive(Debug)]
struct Scan {
    table: TableId,
    columns: Columns,
    /// Only rows whose key has one of these values can affect the result. Any one of them will do; the best is first.
    bounds: Vec<(ColumnId, Vec<Operand>)>,
}

impl ReadPlan {
    pub fn of(query: &Query, schema: &Schema) -> Self {
        survey::plan(query, schema)
    }

    /// At most `room` of them name rows: see `Recorder::room`.
    pub fn tags(&self, values: &[Value], schema: &Schema, mut room: usize) -> Vec<Tag> {
        let mut tags = Vec::with_capacity(2 * self.scans.len());
        for scan in &self.scans {
            let table = &schema.tables[scan.table];
            match scan.rows(table, values, &mut room) {
                Some((_, rows)) => tags.extend(rows.into_iter().map(|(_, tag)| tag).chain([table.tags.narrowed()])),
                None => tags.push(table.tags.any_row(scan.columns)),
            }
        }
        tags
    }

    /// The same tags, each with what it stands for: see `Recorder::describe`.
    pub fn describe(&self, values: &[Value], schema: &Schema, mut room: usize) -> Vec<(Tag, String)> {
        let mut described = Vec::new();
        for scan in &self.scans {
            let table = &schema.tables[scan.table];
            let name = &table.name;
            let Some((key, rows)) = scan.rows(table, values, &mut room) else {
                described.push((table.tags.any_row(scan.columns), format!("any row of `{name}`")));
                continue;
            };
            let key = &table.columns[key].name;
            described.extend(
                rows.into_iter().map(|(cell, tag)| (tag, format!("`{name}` where `{key}` is {}", show(&cell)))),
            );
            described.push((table.tags.narrowed(), format!("a bulk write to `{name}`")));
        }
        described
    }

    /// Why the tags may not cover all that the query reads.
    pub fn opaque(&self) -> Option<&str> {
        self.opaque.as_deref()
    }
}

impl Scan {
    fn rows(&self, table: &Table, values: &[Value], room: &mut usize) -> Option<(ColumnId, Vec<(Cell, Tag)>)> {
        let (key, rows) = self.bounds.iter().find_map(|(key, operands)| {
            let limit = MAX_VALUES.min(*room);
            let cells: Vec<Cell> = operands.iter().flat_map(|operand| operand.cells(values)).take(limit + 1).collect();
            let is_few = cells.len() <= limit;
            // Nothing equals NULL.
            let cells = is_few.then(|| cells.into_iter().filter(|cell| *cell != Cell::Null))?;
            let rows = cells.map(|cell| table.rows_tag(*key, &cell, self.columns).map(|tag| (cell, tag)));
            Some((*key, rows.collect::<Option<Vec<_>>>()?))
        })?;
        *room -= rows.len();
        Some((key, rows))
    }
}

fn show(cell: &Cell) -> String {
    match cell {
        Cell::Int(number) => number.to_string(),
        Cell::Text(text) => format!("{text:?}"),
        Cell::Bytes(bytes) if let Ok(uuid) = uuid::Uuid::from_slice(bytes) => uuid.to_string(),
        other => format!("{other:?}"),
    }
}

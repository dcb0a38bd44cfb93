//! Tells which records have changed, from the ledger. A commit is recorded there however late it comes.

use sea_orm::sea_query::ValueTuple;

use crate::entity::TableName;
use crate::error::Error;
use crate::handle::CachedDb;
use crate::ledger::Mark;
use crate::schema::Cell;
use crate::tag::Columns;

/// Keeps the keys of records that may have been written or touched since `mark`.
pub(super) async fn retain_changed(
    db: &CachedDb,
    name: &TableName,
    mark: Mark,
    keys: &mut Vec<ValueTuple>,
) -> Result<(), Error> {
    let Some(known) = db.fresh_schema(name).await? else { return Ok(()) };
    let schema = &known.schema;
    // The ledger cannot answer for a table that is not watched.
    let Some(table) = schema.entity_table(name).filter(|table| table.opacity().is_none()) else { return Ok(()) };
    let has_changed = |tag| db.cache().ledger().may_have_changed(mark, tag);
    if [schema.tags.everything(), table.tags.narrowed()].into_iter().any(has_changed) {
        return Ok(());
    }
    keys.retain(|key| {
        let cells: Vec<_> = key.iter().map(Cell::of).collect();
        let rows =
            table.primary_key.iter().zip(&cells).filter_map(|(&id, cell)| table.rows_tag(id, cell, Columns::DATA));
        // A write to a row bumps the table, and the value of each of its key columns.
        let was_written = rows.chain([table.tags.any_row(Columns::DATA)]).all(has_changed);
        was_written || table.version_held(&cells).into_iter().any(has_changed)
    });
    Ok(())
}

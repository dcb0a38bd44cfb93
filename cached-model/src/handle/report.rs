//! Tells the running cached methods what a statement reads, or why they cannot be cached.

use std::sync::Arc;

use super::shared::Shared;
use crate::entity::{Record, TableName};
use crate::read::{Mode, Recorder};
use crate::schema::{Cell, Schema};
use crate::sql::Plan;
use crate::tag::{Columns, Tag};
use crate::write::Request;

pub(super) fn statement(recorders: &[Arc<Recorder>], shared: &Shared, schema: &Schema, plan: &Plan, request: &Request) {
    for recorder in recorders {
        match shared.mode() {
            Mode::Caching => {}
            Mode::NoFills => recorder.refuse("it reads from a replica or sees uncommitted rows: read from the primary"),
            Mode::Bypass => recorder.refuse("it reads through a handle whose session was changed by raw SQL"),
        }
        match plan {
            Plan::Read(Some(plan)) => {
                let (values, room) = (request.values(), recorder.room());
                if recorder.is_explaining() {
                    plan.describe(values, schema, room).iter().for_each(|(tag, words)| recorder.describe(*tag, words));
                }
                let tags = plan.tags(values, schema, room);
                recorder.read(&shared.cache, tags.into_iter().chain([shared.tags.everything()]));
                plan.opaque().inspect(|why| recorder.opaque(why));
            }
            Plan::Script(script, _) if script.changes_data() || script.changes_session => refuse_write(recorder),
            Plan::Read(None) | Plan::Script(..) => {
                recorder.read(&shared.cache, [shared.tags.everything()]);
                recorder.opaque("it runs SQL that is not understood: name what that reads in `#[cached(reads(..))]`");
            }
            Plan::Unwatched | Plan::Write(_) | Plan::Batch(..) => refuse_write(recorder),
            Plan::Savepoint(_) => {}
        }
    }
}

pub(super) fn refuse_write(recorder: &Recorder) {
    recorder.refuse("it writes, which a hit would skip: move the write out of the cached method");
}

/// The tags that an entry holds whatever its body reads.
pub(super) fn standing_tags(
    schema: &Schema,
    record: Option<&dyn Record>,
    reads: &[fn() -> TableName],
) -> Result<Vec<Tag>, String> {
    let mut tags = vec![schema.tags.everything()];
    if let Some(record) = record
        && let Some(table) = schema.entity_table(&record.__table())
    {
        let key: Vec<_> = record.__primary_key().iter().map(Cell::of).collect();
        tags.extend(table.version_held(&key));
    }
    for name in reads.iter().map(|name| name()) {
        let Some(table) = schema.entity_table(&name).filter(|table| table.is_watched && !table.is_view) else {
            return Err(format!(
                "`reads(..)` names `{}`, which is not a watched table: derive `CachedModel`",
                name.name
            ));
        };
        tags.push(table.tags.any_row(Columns::DATA));
    }
    Ok(tags)
}

/// Those of `tables` that the schema lacks.
pub(super) fn missing(schema: &Schema, tables: impl Iterator<Item = TableName>) -> Vec<String> {
    tables.filter(|table| schema.entity_table(table).is_none()).map(|table| table.name.to_owned()).collect()
}

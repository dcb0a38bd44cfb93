//! SQLite: triggers that run for each row.
//!
//! One does not fire itself, so notes and payments have separate triggers: our updates must be noted too.

use super::claims::{self, Claim};
use super::payment::{is_rekeyed, payments, recount};
use super::plan::{PREFIX, Trigger};
use super::rows::{Repeats, Rows, any, block, differs, equal, flags, note};
use crate::outbox::{self, BACKLOG, Fact, OUTBOX};
use crate::schema::{ColumnId, Schema, Table};

/// A new outbox starts at a random number, so that no process takes it for the last one.
pub(super) const UNUSED_ID: &str = "COALESCE((SELECT max(id) + 1 FROM cached_model_outbox), random() & 0xFFFFFFFFFFFF)";

pub(super) fn outbox() -> Vec<String> {
    let columns = "id INTEGER PRIMARY KEY, fact TEXT NOT NULL, source TEXT NOT NULL, changed TEXT, row_keys TEXT";
    vec![format!("CREATE TABLE {OUTBOX} ({columns})")]
}

pub(super) fn triggers(schema: &Schema, tables: &[&Table]) -> Vec<Trigger> {
    let trim = format!("DELETE FROM {OUTBOX} WHERE id <= NEW.id - {BACKLOG}");
    let trim = body(Some(format!("NEW.id % {} = 0", BACKLOG / 10)), vec![trim]);
    let mut triggers = Vec::from_iter(trim.map(|body| Trigger::on_named(OUTBOX, OUTBOX, "AFTER INSERT", body)));
    for table in tables {
        let mut bodies = rekeyings(schema, table);
        if table.is_watched {
            bodies.extend(writes(schema, table));
            bodies.extend(replacements(schema, table));
            let (scratch, gone) = (scratch_of(schema, table), body(None, arrival(schema, table, "OLD", -1)));
            triggers.extend(gone.map(|body| Trigger::on_named(&scratch, &scratch, "AFTER UPDATE", body)));
        }
        let bodies = bodies.into_iter().filter_map(|(event, body)| Some((event, body?)));
        triggers.extend(bodies.map(|(event, body)| Trigger::on(schema, table, &event, body)));
    }
    triggers
}

type Bodies = Vec<(String, Option<String>)>;

fn body(when: Option<String>, statements: Vec<String>) -> Option<String> {
    let when = when.map(|condition| format!("WHEN {condition}\n")).unwrap_or_default();
    (!statements.is_empty()).then(|| format!("{when}BEGIN\n{}END", block(statements)))
}

fn pay<'a>(schema: &'a Schema, table: &Table, claims: Vec<Claim<'a>>) -> Vec<String> {
    let payments = payments(schema, table, claims);
    payments
        .iter()
        .flat_map(|payment| payment.update(&[]).into_iter().chain(payment.note_touches(Repeats::Many)))
        .collect()
}

fn arrival(schema: &Schema, table: &Table, record: &str, delta: i64) -> Vec<String> {
    let row = Rows::one(record);
    let noted = note(schema, Fact::Changed, table, "NULL", &[row.tracked(schema, table)]);
    [vec![noted], pay(schema, table, claims::of_arrivals(schema, table, &row, delta))].concat()
}

fn writes(schema: &Schema, table: &Table) -> Bodies {
    let (old, new) = (Rows::one("OLD"), Rows::one("NEW"));
    let is_rekeyed = differs(schema, table, 0..table.tracked);
    let changed =
        format!("CASE WHEN NOT ({is_rekeyed}) THEN {} END", flags(schema, table, |id| differs(schema, table, [id])));
    let noted = vec![
        note(schema, Fact::Changed, table, &changed, &[new.tracked(schema, table)]),
        note(schema, Fact::Changed, table, "NULL", &[old.when(is_rekeyed).tracked(schema, table)]),
    ];
    let is_moved = differs(schema, table, claims::ties(schema, table));
    let is_edited = format!("{} AND NOT {is_moved}", differs(schema, table, claims::edited(schema, table)));
    let ties: Vec<_> = claims::ties(schema, table).collect();
    let mut inserted = arrival(schema, table, "NEW", 1);
    let awaited = schema.deferrable_counters().filter(|(_, link)| link.parent == table.id);
    inserted.extend(awaited.map(|(counter, link)| recount_new(schema, table, counter, &link.to)));
    vec![
        ("AFTER INSERT".into(), body(None, inserted)),
        ("AFTER DELETE".into(), body(None, arrival(schema, table, "OLD", -1))),
        ("AFTER UPDATE".into(), body(None, noted)),
        ("AFTER UPDATE".into(), body(Some(is_edited), pay(schema, table, claims::of_edits(schema, table, &new)))),
        (
            on_update("AFTER", table, &ties),
            body(Some(is_moved), pay(schema, table, claims::of_one_move(schema, table))),
        ),
    ]
}

/// The event of an update that may change one of `columns`.
fn on_update(time: &str, table: &Table, columns: &[ColumnId]) -> String {
    if columns.iter().any(|&id| table.columns[id].is_generated) {
        return format!("{time} UPDATE");
    }
    let names = (0..table.columns.len()).filter(|id| columns.contains(id)).map(|id| &*table.columns[id].sql);
    format!("{time} UPDATE OF {}", names.chain(["rowid", "_rowid_", "oid"]).collect::<Vec<_>>().join(", "))
}

/// Children that follow their parent to its new key seem to move, though its counter has them already.
fn rekeyings(schema: &Schema, table: &Table) -> Bodies {
    let links = schema.links.iter().filter(|link| link.parent == table.id && is_rekeyed(schema, link));
    let rekeying = |(counter, by): (ColumnId, &Vec<ColumnId>)| {
        let when = Some(differs(schema, table, by.iter().copied()));
        (on_update("AFTER", table, by), body(when, vec![recount_new(schema, table, counter, by)]))
    };
    links.filter_map(|link| Some((link.counter()?, &link.to))).map(rekeying).collect()
}

fn recount_new(schema: &Schema, table: &Table, counter: ColumnId, by: &[ColumnId]) -> String {
    let own = equal(&Rows::one(&table.sql).values(table, by), &Rows::one("NEW").values(table, by));
    recount(schema, table, counter, &own)
}

/// The underscore hides it from `sea-orm-cli`, which would make of it an entity that does not compile.
fn scratch_of(schema: &Schema, table: &Table) -> String {
    format!("_{PREFIX}{}_rivals", outbox::source(schema.backend, table))
}

pub(super) fn is_scratch(name: &str) -> bool {
    name.trim_start_matches('_').starts_with(PREFIX) && name.ends_with("_rivals")
}

/// REPLACE deletes rows without firing a trigger. So the rows that a write conflicts with are put aside before it,
/// and those that are gone after it are marked, which fires the scratch table's trigger.
fn replacements(schema: &Schema, table: &Table) -> Bodies {
    let keys = table.unique_keys.iter().flatten().filter(|key| key.iter().all(|&id| table.columns[id].is_declared));
    let mut keys: Vec<_> = keys.chain([&table.primary_key]).filter(|key| !key.is_empty()).collect();
    keys.sort();
    keys.dedup();
    let (scratch, stored) = (scratch_of(schema, table), Rows::all_of(&table.sql));
    let same = |left: &Rows, right: &str, key: &[ColumnId]| {
        equal(&left.values(table, key), &Rows::one(right).values(table, key))
    };
    let is = |left: &Rows, right: &str| format!("({})", same(left, right, &table.primary_key));
    if table.primary_key.is_empty() {
        return Vec::new();
    }

    let rivals = stored.clone().when(any(keys.iter().map(|key| same(&stored, "NEW", key))));
    let put_aside = |rivals: Rows| {
        let list = rivals.values(table, &(0..table.tracked).collect::<Vec<_>>()).join(", ");
        let select = rivals.select(schema, &format!("{list}, 0"));
        body(None, vec![format!("DELETE FROM {scratch} WHERE 1"), format!("INSERT INTO {scratch} {select}")])
    };
    let survivor = stored.clone().when(is(&stored, &scratch)).when(format!("NOT {}", is(&stored, "NEW")));
    let mark =
        format!("UPDATE {scratch} SET cached_model_gone = 1 WHERE NOT EXISTS ({})", survivor.select(schema, "1"));
    let mark = || body(None, vec![mark.clone()]);
    // With `recursive_triggers`, the table's own trigger has seen the row go.
    let forget = format!("DELETE FROM {scratch} WHERE {}", is(&Rows::one(&scratch), "OLD"));
    let unique: Vec<_> = keys.into_iter().flatten().copied().collect();
    vec![
        ("BEFORE INSERT".into(), put_aside(rivals.clone())),
        (on_update("BEFORE", table, &unique), put_aside(rivals.when(format!("NOT {}", is(&stored, "OLD"))))),
        ("AFTER INSERT".into(), mark()),
        (on_update("AFTER", table, &unique), mark()),
        ("AFTER DELETE".into(), body(None, vec![forget])),
    ]
}

/// Drops the scratch tables that `wanted` has no trigger on, and creates those that are missing.
pub(super) fn scratch_tables(schema: &Schema, wanted: &[Trigger]) -> Vec<String> {
    let is_wanted = |name: &str| wanted.iter().any(|trigger| trigger.table.0 == name);
    let surplus = schema.tables.iter().filter(|table| is_scratch(&table.name) && !is_wanted(&table.name));
    let missing = schema.tables.iter().filter(|table| table.is_watched).filter_map(|table| {
        let scratch =
            Some(scratch_of(schema, table)).filter(|name| is_wanted(name) && schema.find(None, name).is_none())?;
        let columns: String = table.columns[..table.tracked].iter().map(|column| format!("{}, ", column.sql)).collect();
        Some(format!("CREATE TABLE {scratch} ({columns}cached_model_gone)"))
    });
    surplus.map(|table| format!("DROP TABLE {}", table.sql)).chain(missing).collect()
}

//! MySQL and MariaDB: triggers that run for each row.
//!
//! A trigger may not update a table that its statement uses. What it owes such a table it leaves to the carrier.

use super::cascades;
use super::claims::{self, Claim};
use super::payment::{Payment, is_rekeyed, payments};
use super::plan::Trigger;
use super::rows::{Repeats, Rows, block, differs, flags, note};
use crate::outbox::{BACKLOG, Fact, OUTBOX};
use crate::schema::{Schema, Table};

/// Unlike AUTO_INCREMENT, it never makes one writer wait for another.
pub(super) const NEXT_ID: &str = "UUID_SHORT() & (~0 >> 1)";

const TABLE_IN_USE: u32 = 1442;
const NO_SUCH_COLUMN: u32 = 1054;

pub(super) fn outbox() -> Vec<String> {
    vec![
        format!(
            "CREATE TABLE IF NOT EXISTS {OUTBOX} (id BIGINT PRIMARY KEY, fact VARCHAR(1) NOT NULL, \
             source VARCHAR(16) NOT NULL, changed TEXT, row_keys LONGTEXT) ENGINE = InnoDB CHARACTER SET utf8mb4"
        ),
        format!("INSERT IGNORE INTO {OUTBOX} (id, fact, source) VALUES (0, '', 'carrier')"),
    ]
}

pub(super) fn triggers(schema: &Schema, tables: &[&Table]) -> Vec<Trigger> {
    let mut triggers = Vec::new();
    for table in tables {
        let new = Rows::one("NEW");
        let is_moved = differs(schema, table, claims::ties(schema, table));
        let lock_for_move = when(&is_moved, lock(schema, table, claims::of_one_move(schema, table)));
        let mut bodies = vec![
            ("BEFORE INSERT", lock(schema, table, claims::of_arrivals(schema, table, &new, 1))),
            ("BEFORE UPDATE", lock_for_move.into_iter().chain(cascades::of_update(schema, table)).collect()),
            ("BEFORE DELETE", Vec::from_iter(cascades::of_delete(schema, table))),
        ];
        if table.is_watched {
            bodies.extend([
                ("AFTER INSERT", arrival(schema, table, "NEW", 1)),
                ("AFTER UPDATE", update(schema, table)),
                ("AFTER DELETE", arrival(schema, table, "OLD", -1)),
            ]);
        }
        for (event, mut statements) in bodies.into_iter().filter(|(_, statements)| !statements.is_empty()) {
            statements.extend((event.starts_with("AFTER") || !table.is_watched).then(fold_backlog));
            triggers.push(Trigger::on(schema, table, event, compound(statements)));
        }
    }
    triggers
}

fn compound(statements: impl IntoIterator<Item = String>) -> String {
    format!("BEGIN\n{}END", block(statements))
}

pub(super) fn when(condition: &str, statements: Vec<String>) -> Option<String> {
    (!statements.is_empty()).then(|| format!("IF {condition} THEN\n{}END IF", block(statements)))
}

/// Runs `statement`, or `instead` if that fails with `error`.
fn attempt(statement: String, error: u32, instead: Vec<String>) -> String {
    compound([format!("DECLARE EXIT HANDLER FOR {error} {}", compound(instead)), statement])
}

/// A foreign key's check takes a shared lock on the parent. Two writers that held one could not both update it.
fn lock<'a>(schema: &'a Schema, table: &Table, claims: Vec<Claim<'a>>) -> Vec<String> {
    let payments = payments(schema, table, claims);
    let locks = payments.iter().filter(|payment| payment.table.id != table.id).filter_map(Payment::lock);
    let lock = |lock| attempt(format!("SET cached_model_locked = (SELECT COUNT(*) {lock})"), TABLE_IN_USE, Vec::new());
    let locks: Vec<_> = locks.map(lock).collect();
    let declared = "DECLARE cached_model_locked BIGINT".to_owned();
    Vec::from_iter((!locks.is_empty()).then(|| compound([declared].into_iter().chain(locks))))
}

/// With `is_sure` false the statement may yet skip the rows, so the carrier counts again.
pub(super) fn pay<'a>(schema: &'a Schema, table: &Table, claims: Vec<Claim<'a>>, is_sure: bool) -> Vec<String> {
    let mut statements = Vec::new();
    for payment in payments(schema, table, claims) {
        let (mut deferred, recounts) = (payment.defer_touches(), payment.defer_counts());
        if is_sure {
            deferred.extend(recounts)
        } else {
            statements.extend(recounts)
        }
        if payment.table.id == table.id {
            statements.extend(deferred);
        } else {
            statements.extend(payment.update(&[]).map(|update| attempt(update, TABLE_IN_USE, deferred)));
            statements.extend(payment.note_touches(Repeats::Many));
        }
    }
    statements
}

fn arrival(schema: &Schema, table: &Table, record: &str, delta: i64) -> Vec<String> {
    let row = Rows::one(record);
    let noted = note(schema, Fact::Changed, table, "NULL", &[row.tracked(schema, table)]);
    [vec![noted], pay(schema, table, claims::of_arrivals(schema, table, &row, delta), true)].concat()
}

fn update(schema: &Schema, table: &Table) -> Vec<String> {
    let (old, new) = (Rows::one("OLD"), Rows::one("NEW"));
    let compare = format!(
        "SET cached_model_changed = {}, cached_model_is_edited = {}",
        flags(schema, table, |id| differs(schema, table, [id])),
        differs(schema, table, claims::edited(schema, table)),
    );
    let mut rekeyed = vec![
        "SET cached_model_changed = NULL".to_owned(),
        note(schema, Fact::Changed, table, "NULL", &[old.tracked(schema, table)]),
    ];
    // A foreign key may have taken the children away from the row.
    if schema.links.iter().any(|link| link.parent == table.id && link.counter().is_some() && is_rekeyed(schema, link)) {
        let is_rekeyed = differs(schema, table, table.primary_key.iter().copied());
        let own = new.clone().when(is_rekeyed).listed(schema, table, table.primary_key.iter().copied());
        rekeyed.push(note(schema, Fact::OwedCount, table, "NULL", &[own]));
    }
    let is_moved = differs(schema, table, claims::ties(schema, table));
    let edits = pay(schema, table, claims::of_edits(schema, table, &new), true);
    let statements = [
        Some("DECLARE cached_model_changed TEXT".to_owned()),
        Some("DECLARE cached_model_is_edited BOOL".to_owned()),
        Some(attempt(compare, NO_SUCH_COLUMN, Vec::new())),
        when(&differs(schema, table, 0..table.tracked), rekeyed),
        Some(note(schema, Fact::Changed, table, "cached_model_changed", &[new.tracked(schema, table)])),
        when(&is_moved, pay(schema, table, claims::of_one_move(schema, table), true)),
        when(&format!("cached_model_is_edited AND NOT {is_moved}"), edits),
    ];
    statements.into_iter().flatten().collect()
}

/// Now and then, replaces old notes with one for each table. It waits for no lock.
///
/// The user variables only spare a long statement from passing over the notes that it has deleted already.
fn fold_backlog() -> String {
    let old = format!(
        "SELECT o.id, o.fact, o.source FROM {OUTBOX} AS o FORCE INDEX (PRIMARY) \
         WHERE o.id > cached_model_id AND o.id < cached_model_end FOR UPDATE SKIP LOCKED"
    );
    let fold = [
        "FETCH cached_model_old INTO cached_model_id, cached_model_fact, cached_model_source".to_owned(),
        format!("DELETE FROM {OUTBOX} WHERE id = cached_model_id"),
        format!(
            "IF LOCATE(CONCAT(cached_model_fact, cached_model_source, ' '), cached_model_folded) = 0 THEN \
             SET cached_model_folded = CONCAT(cached_model_folded, cached_model_fact, cached_model_source, ' '); \
             INSERT INTO {OUTBOX} (id, fact, source) VALUES ({NEXT_ID}, cached_model_fact, cached_model_source); END IF"
        ),
    ];
    let statements = [
        "DECLARE cached_model_id BIGINT DEFAULT IF(@cached_model_statement <=> NOW(6), @cached_model_folded, 0)".into(),
        format!("DECLARE cached_model_end BIGINT DEFAULT ({NEXT_ID}) - {BACKLOG}"),
        "DECLARE cached_model_fact, cached_model_source, cached_model_folded LONGTEXT CHARACTER SET ascii DEFAULT ''".into(),
        format!("DECLARE cached_model_old CURSOR FOR {old}"),
        "DECLARE EXIT HANDLER FOR NOT FOUND SET @cached_model_statement = NOW(6), @cached_model_folded = cached_model_id".into(),
        "OPEN cached_model_old".into(),
        format!("LOOP\n{}END LOOP", block(fold)),
    ];
    // A prime, so that no stride of the numbers keeps missing it.
    format!("IF UUID_SHORT() % 1009 = 0 THEN {};\nEND IF", compound(statements))
}

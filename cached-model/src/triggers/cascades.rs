//! MySQL's foreign keys fire no triggers, so a parent's trigger answers for the rows that they are about to change.

use std::collections::BTreeMap;

use super::claims::{self, Claim};
use super::mysql::{pay, when};
use super::rows::{Rows, differs, note};
use crate::outbox::Fact;
use crate::schema::{Action, ColumnId, ForeignKey, Schema, Table, TableId};

const KEYS_ACT: &str = "@@foreign_key_checks";

/// The foreign keys of `table` that lead to a watched table, in an order that every account sees alike.
fn acting<'a>(schema: &'a Schema, table: &'a Table, action: fn(&ForeignKey) -> Action) -> Vec<&'a ForeignKey> {
    let keys = table.referrers.iter().filter(|key| action(key) != Action::Refuse && schema.tables[key.child].matters);
    let mut keys: Vec<_> = keys.collect();
    keys.sort_by_key(|key| (&schema.tables[key.child].name, &key.from));
    keys
}

fn children(schema: &Schema, table: &Table, parents: &Rows, key: &ForeignKey) -> Rows {
    parents.join(schema, &parents.values(table, &key.to), &schema.tables[key.child], &key.from)
}

/// What a delete does beyond its own row.
#[derive(Default)]
struct Fallout<'a> {
    /// By the table's name, once for each way that leads there.
    deleted: BTreeMap<&'a str, (TableId, Vec<Rows>)>,
    orphaned: Vec<(&'a ForeignKey, Rows)>,
    /// Where several tables form a cycle, which is not followed.
    unknown: Vec<(TableId, Rows)>,
}

impl<'a> Fallout<'a> {
    fn add_children(&mut self, schema: &'a Schema, table: &'a Table, parents: &Rows, passed: &[TableId]) {
        for key in acting(schema, table, |key| key.on_delete) {
            let rows = children(schema, table, parents, key);
            match key.on_delete {
                Action::Cascade if key.child == table.id && !parents.from.is_empty() => {}
                Action::Cascade if passed.contains(&key.child) => self.unknown.push((key.child, rows)),
                Action::Cascade => self.add_deleted(schema, &schema.tables[key.child], rows, passed),
                _ => self.orphaned.push((key, rows)),
            }
        }
    }

    fn add_deleted(&mut self, schema: &'a Schema, table: &'a Table, mut rows: Rows, passed: &[TableId]) {
        let own = table.referrers.iter().filter(|key| key.child == table.id && key.on_delete == Action::Cascade);
        let steps: Vec<_> = own.map(|key| (&key.to[..], &key.from[..])).collect();
        if !steps.is_empty() {
            rows = rows.closure(schema, table, &steps, &tracked(table));
        }
        self.add_children(schema, table, &rows, &[passed, &[table.id]].concat());
        self.deleted.entry(&table.name).or_insert((table.id, Vec::new())).1.push(rows);
    }
}

fn tracked(table: &Table) -> Vec<ColumnId> {
    (0..table.tracked).collect()
}

pub(super) fn of_delete(schema: &Schema, fired: &Table) -> Option<String> {
    let mut fallout = Fallout::default();
    fallout.add_children(schema, fired, &Rows::one("OLD"), &[]);
    let (mut notes, mut claims) = (Vec::new(), Vec::new());
    for (table, ways) in fallout.deleted.into_values().map(|(id, ways)| (&schema.tables[id], ways)) {
        let selects = ways.iter().map(|rows| rows.select(schema, &rows.values(table, &tracked(table)).join(", ")));
        let rows = Rows::all_of(&format!("({})", selects.collect::<Vec<_>>().join(" UNION ")));
        notes.extend(
            table.is_watched.then(|| note(schema, Fact::Changed, table, "NULL", &[rows.tracked(schema, table)])),
        );
        claims.extend(claims::of_arrivals(schema, table, &rows, -1));
    }
    for (key, rows) in fallout.orphaned {
        let table = &schema.tables[key.child];
        notes.extend(
            table.is_watched.then(|| note(schema, Fact::Changed, table, "NULL", &[rows.tracked(schema, table)])),
        );
        claims.extend(claims::of_edits(schema, table, &rows));
    }
    for (table, rows) in fallout.unknown {
        notes.extend(anything_below(schema, table, &rows, |key| key.on_delete, true));
    }
    // The row that is being deleted is owed nothing.
    let claims = claims.into_iter().map(|claim| sparing_old(schema, fired, claim)).collect();
    when(KEYS_ACT, [notes, pay(schema, fired, claims, false)].concat())
}

fn sparing_old<'a>(schema: &Schema, fired: &Table, claim: Claim<'a>) -> Claim<'a> {
    if claim.link.parent != fired.id {
        return claim;
    }
    let (key, old) = (claim.key(schema).join(", "), Rows::one("OLD").values(fired, &claim.link.to).join(", "));
    Claim { children: claim.children.when(format!("(NOT (({key}) <=> ({old})))")), ..claim }
}

/// A change of key is rare, so its notes are about whole tables.
pub(super) fn of_update(schema: &Schema, fired: &Table) -> Vec<String> {
    let follow = |key: &ForeignKey| {
        let rows = children(schema, fired, &Rows::one("OLD"), key);
        let claims = claims::of_edits(schema, &schema.tables[key.child], &rows);
        let notes = anything_below(schema, key.child, &rows, |key| key.on_update, false);
        let condition = format!("{KEYS_ACT} AND {}", differs(schema, fired, key.to.iter().copied()));
        when(&condition, [notes, pay(schema, fired, claims, false)].concat())
    };
    acting(schema, fired, |key| key.on_update).into_iter().filter_map(follow).collect()
}

/// If there are any `rows`, notes that any row may have changed in `top` and wherever its foreign keys lead.
fn anything_below(
    schema: &Schema,
    top: TableId,
    rows: &Rows,
    action: fn(&ForeignKey) -> Action,
    recounts: bool,
) -> Vec<String> {
    let (mut tables, mut notes, mut next) = (vec![top], Vec::new(), 0);
    while let Some(table) = tables.get(next).map(|&id| &schema.tables[id]) {
        next += 1;
        for key in acting(schema, table, action) {
            tables.extend((!tables.contains(&key.child)).then_some(key.child));
        }
        let whole = |fact, table| note(schema, fact, table, "NULL", &[rows.unlisted()]);
        notes.extend(table.is_watched.then(|| whole(Fact::Changed, table)));
        let counted = claims::links(schema, table).into_iter().filter(|link| recounts && link.counter().is_some());
        notes.extend(counted.map(|link| whole(Fact::OwedCount, &schema.tables[link.parent])));
    }
    notes
}

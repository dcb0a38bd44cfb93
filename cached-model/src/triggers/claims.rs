//! What the rows that a statement wrote owe their parents, up the chain.
//!
//! A trigger walks the whole chain itself. Its updates change only counters and versions, and such an update claims
//! nothing, so every chain ends.

use sea_orm::DbBackend;

use super::rows::{Rows, differs};
use crate::entity::LinkEffect;
use crate::outbox;
use crate::schema::{ColumnId, Link, Schema, Table, TableId};

/// The parents of `children` along `link` are owed its touch, or `delta` for each child.
#[derive(Clone)]
pub(super) struct Claim<'a> {
    pub link: &'a Link,
    pub children: Rows,
    pub delta: i64,
}

impl Claim<'_> {
    pub fn key(&self, schema: &Schema) -> Vec<String> {
        self.children.values(&schema.tables[self.link.child], &self.link.from)
    }

    pub fn is_touch(&self) -> bool {
        self.link.counter().is_none()
    }

    pub fn parents(&self, schema: &Schema) -> Rows {
        self.children.join(schema, &self.key(schema), &schema.tables[self.link.parent], &self.link.to)
    }
}

/// A table's links, in an order that does not depend on how the program was linked.
pub(super) fn links<'a>(schema: &'a Schema, table: &Table) -> Vec<&'a Link> {
    let mut links: Vec<_> = table.links.iter().map(|&id| &schema.links[id]).collect();
    links.sort_by_cached_key(|link| {
        (schema.tables[link.parent].rank, &link.from, &link.to, format!("{:?}", link.effect))
    });
    links
}

/// The columns that tie a row to its parents.
pub(super) fn ties(schema: &Schema, table: &Table) -> impl Iterator<Item = ColumnId> {
    (0..table.tracked).filter(|id| table.links.iter().any(|&link| schema.links[link].from.contains(id)))
}

/// The columns whose change is an edit, which touches the row's parents.
pub(super) fn edited(schema: &Schema, table: &Table) -> impl Iterator<Item = ColumnId> {
    let is_kept = |id| {
        table.versions.contains(&id)
            || schema.links.iter().any(|link| link.parent == table.id && link.column() == Some(id))
    };
    outbox::compared(table).filter(move |&id| !is_kept(id) && !table.columns[id].changes_on_update)
}

/// For rows that were inserted, with a `delta` of 1, or deleted, with -1.
pub(super) fn of_arrivals<'a>(schema: &'a Schema, table: &Table, rows: &Rows, delta: i64) -> Vec<Claim<'a>> {
    let wanted = links(schema, table).into_iter().filter(|link| follows_arrivals(link, delta));
    wanted.map(|link| Claim { link, children: rows.clone(), delta }).collect()
}

pub(super) fn follows_arrivals(link: &Link, delta: i64) -> bool {
    match link.effect {
        LinkEffect::Touch(_, on) if delta > 0 => on.insert,
        LinkEffect::Touch(_, on) => on.delete,
        LinkEffect::Count(_) => true,
    }
}

/// For rows that were edited, and kept their parents.
pub(super) fn of_edits<'a>(schema: &'a Schema, table: &Table, rows: &Rows) -> Vec<Claim<'a>> {
    let wanted = links(schema, table).into_iter().filter(|link| link.passes_touches());
    wanted.map(|link| Claim { link, children: rows.clone(), delta: 0 }).collect()
}

/// For an update that gave rows other parents. `moved` narrows the first rows to those that a link ties otherwise
/// than the second.
pub(super) fn of_moves<'a>(
    schema: &'a Schema,
    table: &Table,
    [old, new]: [&Rows; 2],
    moved: impl Fn(&Link, &Rows, &Rows) -> Rows,
) -> Vec<Claim<'a>> {
    let mut claims = Vec::new();
    for link in links(schema, table) {
        for (rows, other, delta) in [(old, new, -1), (new, old, 1)] {
            if link.passes_touches() {
                claims.push(Claim { link, children: rows.clone(), delta });
            } else if follows_arrivals(link, delta) {
                claims.push(Claim { link, children: moved(link, rows, other), delta });
            }
        }
    }
    claims
}

/// As [`of_moves`], for a trigger that runs for each row.
pub(super) fn of_one_move<'a>(schema: &'a Schema, table: &Table) -> Vec<Claim<'a>> {
    let moved = |link: &Link, row: &Rows, _: &Rows| row.clone().when(differs(schema, table, link.from.iter().copied()));
    of_moves(schema, table, [&Rows::one("OLD"), &Rows::one("NEW")], moved)
}

/// Adds the touches that go on from the touched parents. `fired` is the trigger's table.
pub(super) fn with_chains<'a>(schema: &'a Schema, fired: &Table, mut claims: Vec<Claim<'a>>) -> Vec<Claim<'a>> {
    // MySQL leaves touches of that table to the carrier, which goes on from there.
    let barred = Vec::from_iter((schema.backend == DbBackend::MySql).then_some(fired.id));
    let mut onward = Vec::new();
    claims.iter().filter(|claim| claim.is_touch()).for_each(|claim| extend(schema, claim, &barred, &mut onward));
    claims.extend(onward);
    claims
}

fn extend<'a>(schema: &'a Schema, claim: &Claim, passed: &[TableId], claims: &mut Vec<Claim<'a>>) {
    let table = &schema.tables[claim.link.parent];
    if passed.contains(&table.id) {
        return;
    }
    let mut touched = claim.parents(schema);
    let own = links(schema, table).into_iter().filter(|link| link.passes_touches() && link.parent == table.id);
    let steps: Vec<_> = own.map(|link| (&link.from[..], &link.to[..])).collect();
    if !steps.is_empty() {
        touched = touched.closure(schema, table, &steps, &ties(schema, table).collect::<Vec<_>>());
    }
    for claim in of_edits(schema, table, &touched) {
        extend(schema, &claim, &[passed, &[table.id]].concat(), claims);
        claims.push(claim);
    }
}

//! The SQL that pays claims: one UPDATE for each table of parents, children's tables first.

use std::collections::{BTreeMap, BTreeSet};

use sea_orm::DbBackend;

use super::claims::{Claim, with_chains};
use super::rows::{Listed, Repeats, Rows, any, equal, name_of, note, note_with};
use crate::outbox::{self, Fact};
use crate::schema::{Action, ColumnId, Link, Schema, Table};
use crate::sql::{next_version, true_count};

/// The claims on the rows of `table` that are referred to by the columns `by`.
pub(super) struct Payment<'a> {
    schema: &'a Schema,
    pub table: &'a Table,
    by: &'a [ColumnId],
    claims: Vec<Claim<'a>>,
}

/// Children, the key of their parents, and how far each of them moves the parent's columns.
type Share<'a> = (&'a Rows, Vec<String>, BTreeMap<ColumnId, i64>);

pub(super) fn payments<'a>(schema: &'a Schema, fired: &Table, claims: Vec<Claim<'a>>) -> Vec<Payment<'a>> {
    let mut payments = BTreeMap::new();
    for claim in with_chains(schema, fired, claims) {
        let (table, by) = (&schema.tables[claim.link.parent], &claim.link.to[..]);
        let payment = payments.entry((table.rank, by)).or_insert(Payment { schema, table, by, claims: Vec::new() });
        payment.claims.push(claim);
    }
    payments.into_values().collect()
}

impl Payment<'_> {
    fn shares(&self) -> Vec<Share<'_>> {
        let mut shares: Vec<Share> = Vec::new();
        for (claim, column) in self.claims.iter().filter_map(|claim| Some((claim, claim.link.column()?))) {
            let key = claim.key(self.schema);
            let at = shares.iter().position(|(rows, known, _)| **rows == claim.children && *known == key);
            let share = match at {
                Some(at) => &mut shares[at],
                None => shares.push_mut((&claim.children, key, BTreeMap::new())),
            };
            *share.2.entry(column).or_default() += if claim.is_touch() { 1 } else { claim.delta };
        }
        shares
    }

    fn is_counter(&self, column: ColumnId) -> bool {
        self.claims.iter().any(|claim| claim.link.counter() == Some(column))
    }

    fn own_key(&self) -> Vec<String> {
        Rows::one("parent").values(self.table, self.by)
    }

    fn owed_key(&self) -> Vec<String> {
        (0..self.by.len()).map(|at| format!("owed.k{at}")).collect()
    }

    /// A table with the key `k0, k1..` of each parent, in order, and how far each column moves.
    fn owed(&self, shares: &[Share], repeats: Repeats) -> String {
        let columns: BTreeSet<_> = shares.iter().flat_map(|(.., moves)| moves.keys()).collect();
        let named =
            |key: &[String]| -> Vec<_> { key.iter().enumerate().map(|(at, it)| format!("{it} AS k{at}")).collect() };
        let selects = shares.iter().map(|(rows, key, moves)| {
            let moves = columns.iter().map(|id| format!("{} AS by{id}", moves.get(id).unwrap_or(&0)));
            rows.select(self.schema, &named(key).into_iter().chain(moves).collect::<Vec<_>>().join(", "))
        });
        let mut from = format!("({}) AS owed", selects.collect::<Vec<_>>().join(" UNION ALL "));
        // One child gives a counter one row, and a version moves once however many it gets.
        if repeats == Repeats::Few && shares.len() == 1 {
            return from;
        }
        let mut key = self.owed_key();
        // Only the parent's collation knows which spellings are one key. MySQL's foreign keys share it.
        if self.schema.backend != DbBackend::MySql && self.by.iter().any(|&id| !self.table.columns[id].kind.is_exact())
        {
            from +=
                &format!(" JOIN {} AS parent ON {}", name_of(self.schema, self.table), equal(&self.own_key(), &key));
            key = self.own_key();
        }
        let sums = columns.iter().map(|id| format!("SUM(owed.by{id}) AS by{id}"));
        let (list, key) = (named(&key).into_iter().chain(sums).collect::<Vec<_>>().join(", "), key.join(", "));
        format!("(SELECT {list} FROM {from} GROUP BY {key} ORDER BY {key}) AS owed")
    }

    /// `moves` holds SQL for how far each column moves. A version moves if that is not zero.
    fn assignments(&self, qualifier: &str, moves: &BTreeMap<ColumnId, String>) -> String {
        let backend = self.schema.backend;
        let target = if backend == DbBackend::MySql { qualifier } else { "" };
        let assigned = moves.iter().map(|(&id, by)| {
            let column = &self.table.columns[id];
            let (name, old) = (&column.sql, format!("{qualifier}{}", column.sql));
            let new = match (self.is_counter(id), backend) {
                (false, _) if by == "1" => next_version(backend, column, qualifier),
                (false, _) => {
                    format!("CASE WHEN {by} <> 0 THEN {} ELSE {old} END", next_version(backend, column, qualifier))
                }
                (true, DbBackend::Postgres) => format!("GREATEST(COALESCE({old}, 0) + {by}, 0)"),
                (true, DbBackend::MySql) => format!("GREATEST(CAST(COALESCE({old}, 0) AS SIGNED) + {by}, 0)"),
                (true, _) => format!("max(COALESCE({old}, 0) + {by}, 0)"),
            };
            format!("{target}{name} = {new}")
        });
        let only_counts = moves.keys().all(|&id| self.is_counter(id));
        let still = self.table.columns.iter().filter(|column| column.changes_on_update && only_counts);
        assigned.chain(still.map(|it| format!("{target}{0} = {qualifier}{0}", it.sql))).collect::<Vec<_>>().join(", ")
    }

    /// `None` if the claims are for versions in the ledger alone. `filter` holds conditions on `parent`.
    pub fn update(&self, filter: &[String]) -> Option<String> {
        self.update_with(Repeats::Many, filter)
    }

    /// `Few` is for a statement that wrote one row.
    pub fn update_with(&self, repeats: Repeats, filter: &[String]) -> Option<String> {
        let (shares, table) = (self.shares(), name_of(self.schema, self.table));
        if let [(rows, key, moves)] = &shares[..]
            && rows.from.is_empty()
        {
            let moves = moves.iter().map(|(&id, by)| (id, by.to_string())).collect();
            let condition = equal(&Rows::one(&table).values(self.table, self.by), key);
            let conditions = [&[condition][..], &rows.conditions].concat().join(" AND ");
            return Some(format!(
                "UPDATE {table} SET {} WHERE {conditions}",
                self.assignments(&format!("{table}."), &moves)
            ));
        }
        let moves: BTreeMap<_, _> =
            shares.iter().flat_map(|it| it.2.keys()).map(|&id| (id, format!("owed.by{id}"))).collect();
        let is_due = any(moves.values().map(|by| format!("{by} <> 0")));
        // A trigger of SQLite's cannot give the table that it updates an alias.
        let qualifier = if self.schema.backend == DbBackend::Sqlite { &table } else { "parent" };
        let matched = equal(&Rows::one(qualifier).values(self.table, self.by), &self.owed_key());
        let conditions = [&[matched, is_due][..], filter].concat().join(" AND ");
        let (owed, set) = (self.owed(&shares, repeats), self.assignments(&format!("{qualifier}."), &moves));
        (!shares.is_empty()).then(|| match self.schema.backend {
            DbBackend::Postgres => format!("UPDATE {table} AS parent SET {set} FROM {owed} WHERE {conditions}"),
            DbBackend::MySql => format!("UPDATE {owed} STRAIGHT_JOIN {table} AS parent SET {set} WHERE {conditions}"),
            _ => format!("UPDATE {table} SET {set} FROM {owed} WHERE {conditions}"),
        })
    }

    /// Whether one child can have several of these parents.
    pub fn is_plural(&self) -> bool {
        self.shares().len() > 1 || self.claims.iter().any(|claim| claim.link.child == claim.link.parent)
    }

    /// A query, from after its select list, that locks the parents in the order of their keys.
    pub fn lock(&self) -> Option<String> {
        let (shares, table, own) = (self.shares(), name_of(self.schema, self.table), self.own_key());
        let (owed, matched) = (self.owed(&shares, Repeats::Many), equal(&own, &self.owed_key()));
        Some(match &shares[..] {
            [] => return None,
            _ if self.schema.backend == DbBackend::Postgres => {
                let order = own.join(", ");
                format!("FROM {table} AS parent, {owed} WHERE {matched} ORDER BY {order} FOR NO KEY UPDATE OF parent")
            }
            [(rows, key, _)] if rows.from.is_empty() => {
                let conditions = [&[equal(&own, key)][..], &rows.conditions].concat().join(" AND ");
                format!("FROM {table} AS parent WHERE {conditions} FOR UPDATE")
            }
            _ => format!("FROM {owed} STRAIGHT_JOIN {table} AS parent WHERE {matched} FOR UPDATE"),
        })
    }

    /// Conditions that no cascade is about to delete `parent`. PostgreSQL would fail the update of such a row.
    pub fn survivors(&self) -> Vec<String> {
        let (schema, mut conditions) = (self.schema, Vec::new());
        for owner in &schema.tables {
            for key in owner.referrers.iter().filter(|it| it.child == self.table.id && it.on_delete == Action::Cascade)
            {
                let own = Rows::one("parent").values(self.table, &key.from);
                let found = Rows::default().join(schema, &own, owner, &key.to).select(schema, "1");
                let unset = own.iter().map(|value| format!("{value} IS NULL"));
                conditions.push(any(unset.chain([format!("EXISTS ({found})")])));
            }
        }
        conditions.sort();
        conditions
    }

    /// The primary keys of the parents of some claims. It reads them only if it must, as MySQL locks what it reads.
    fn primary_keys(&self, is_wanted: impl Fn(&Claim) -> bool) -> Option<Vec<Listed>> {
        let (schema, mut all) = (self.schema, Vec::new());
        for claim in self.claims.iter().filter(|claim| is_wanted(claim)) {
            let listed = match self.by == self.table.primary_key {
                true => {
                    claim.children.listed(schema, &schema.tables[claim.link.child], claim.link.from.iter().copied())
                }
                false => claim.parents(schema).listed(schema, self.table, self.table.primary_key.iter().copied()),
            };
            if !all.contains(&listed) {
                all.push(listed);
            }
        }
        (!all.is_empty()).then_some(all)
    }

    pub fn note_touches(&self, repeats: Repeats) -> Option<String> {
        let touched = self.primary_keys(|claim| claim.is_touch() && self.table.is_watched)?;
        Some(note_with(repeats, self.schema, Fact::Touched, self.table, "NULL", &touched))
    }

    /// Leaves the touches to the carrier.
    pub fn defer_touches(&self) -> Vec<String> {
        let versions: BTreeSet<_> =
            self.claims.iter().filter(|claim| claim.is_touch()).map(|claim| claim.link.column()).collect();
        let defer = |version| {
            let owed = self.primary_keys(|claim| claim.is_touch() && claim.link.column() == version)?;
            let flags: String =
                outbox::compared(self.table).map(|id| if Some(id) == version { '1' } else { '0' }).collect();
            Some(note(self.schema, Fact::OwedTouch, self.table, &format!("'{flags}'"), &owed))
        };
        versions.into_iter().filter_map(defer).collect()
    }

    /// Has the carrier count the parents' children.
    pub fn defer_counts(&self) -> Option<String> {
        Some(note(self.schema, Fact::OwedCount, self.table, "NULL", &self.primary_keys(|claim| !claim.is_touch())?))
    }
}

/// Sets `counter` to the number of children, in the rows of `table` that meet `condition`.
pub(super) fn recount(schema: &Schema, table: &Table, counter: ColumnId, condition: &str) -> String {
    let name = name_of(schema, table);
    let count = true_count(schema, table, counter, &name, |child| name_of(schema, child), "");
    let counter = &table.columns[counter].sql;
    format!("UPDATE {name} SET {counter} = {count} WHERE {condition} AND COALESCE({name}.{counter}, 0) <> {count}")
}

/// Whether a foreign key rewrites the children along `link` when their parent's key changes.
pub(super) fn is_rekeyed(schema: &Schema, link: &Link) -> bool {
    schema.foreign_keys(link).any(|key| key.on_update != Action::Refuse)
}

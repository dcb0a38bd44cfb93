//! Random queries, whose sorted rows depend on the tables' contents alone.

use super::dice::{Dice, Table};
use crate::support::Backend;

/// An item of FROM, and the name that it goes by. An empty name leaves its columns unqualified.
#[derive(Clone)]
pub struct Source {
    pub table: &'static Table,
    pub name: String,
}

/// Makes the conditions of queries and of writes.
pub struct Grammar<'a> {
    pub dice: &'a Dice,
    /// A write must not read a counter, which only one of the two databases keeps.
    pub reads_counters: bool,
}

impl Grammar<'_> {
    fn column(&self, source: &Source, column: &str) -> String {
        let separator = if source.name.is_empty() { "" } else { "." };
        format!("{}{separator}{}", source.name, self.dice.spelled(column))
    }

    /// An integer column, most often a key.
    fn integer(&self, scope: &[Source]) -> String {
        let source = self.dice.pick(scope);
        let Table { keys, amount, kept, .. } = source.table;
        let kept = kept.iter().filter(|column| self.reads_counters && **column != "updated_at");
        let columns: Vec<_> = keys.iter().chain(*keys).chain(*keys).chain(amount).chain(kept).copied().collect();
        self.column(&source, self.dice.pick(&columns))
    }

    fn any_column(&self, scope: &[Source]) -> String {
        let source = self.dice.pick(scope);
        let columns = [&source.table.written()[..], source.table.kept, source.table.texts].concat();
        self.column(&source, self.dice.pick(&columns))
    }

    fn equality(&self, scope: &[Source]) -> String {
        let (dice, source) = (self.dice, self.dice.pick(scope));
        match source.table.tag.filter(|_| !dice.one_in(3)) {
            Some(tag) => format!("{} = {}", self.column(&source, tag), dice.tag()),
            None if dice.one_in(5) => format!("{} = {}", dice.number(), self.integer(scope)),
            None => format!("{} = {}", self.integer(scope), dice.number()),
        }
    }

    pub fn condition(&self, scope: &[Source], depth: usize) -> String {
        let dice = self.dice;
        let (column, inner) = (self.integer(scope), || self.condition(scope, depth.saturating_sub(1)));
        let not = || dice.pick(&["", "", "NOT "]);
        match dice.below(if depth == 0 { 11 } else { 24 }) {
            0..=5 => self.equality(scope),
            6 | 7 => format!("{column} {}IN ({}, {})", not(), dice.number(), dice.number()),
            8 => format!("{column} {} {}", dice.pick(&["<", ">=", "<>"]), dice.number()),
            9 => format!("{column} IS {}NULL", not()),
            10 => format!("{column} = {}", self.integer(scope)),
            11..=13 => format!("{} AND {}", inner(), inner()),
            14 => format!("{} OR {}", inner(), inner()),
            15 => format!("({} OR {})", inner(), inner()),
            16 => format!("({column} = {} OR {column} = {})", dice.number(), dice.number()),
            17 => format!("NOT {}", inner()),
            18 => format!("({}) {}", inner(), dice.pick(&["IS NOT TRUE", "IS FALSE", "IS NULL", "= FALSE"])),
            19 => format!("({column}, {}) {}IN (({}, {}))", self.integer(scope), not(), dice.id(), dice.id()),
            20 => format!("{column} {}BETWEEN {} AND {}", not(), dice.id(), dice.id()),
            21 => format!("{column} {}IN ({})", not(), self.integers(&[], depth - 1)),
            22 => format!("{}EXISTS ({})", not(), self.integers(scope, depth - 1)),
            _ => format!("CASE WHEN {} THEN 0 ELSE {column} END = {}", inner(), dice.id()),
        }
    }

    /// A table or, at times, a derived table that holds some of its rows. Names repeat, so inner ones hide outer ones.
    fn source(&self, taken: &[Source], depth: usize) -> (Source, String) {
        let (dice, table) = (self.dice, self.dice.table());
        let names = ["a", "b", "c", "d", table.name, dice.table().name];
        let free: Vec<_> = names.into_iter().filter(|name| taken.iter().all(|other| other.name != *name)).collect();
        let source = Source { table, name: dice.pick(&free).to_owned() };
        let text = if depth > 0 && dice.one_in(5) {
            format!("({}) {}", self.some_rows(table, depth - 1), source.name)
        } else if source.name == table.name {
            source.name.clone()
        } else {
            format!("{} {}{}", dice.name_of(table), dice.pick(&["", "AS "]), source.name)
        };
        (source, text)
    }

    /// A query with the columns of `table`, whose keys may hold other values than the table's.
    fn some_rows(&self, table: &'static Table, depth: usize) -> String {
        let (dice, own) = (self.dice, [Source { table, name: String::new() }]);
        let columns = [&table.written()[..], table.kept, table.texts].concat();
        let columns = columns.iter().map(|column| match table.keys.contains(column) && dice.one_in(5) {
            true => format!("{} AS {column}", self.integer(&own)),
            false => (*column).to_owned(),
        });
        let select = format!("SELECT {} FROM {}", columns.collect::<Vec<_>>().join(", "), table.name);
        let order: Vec<_> = table.primary_key.iter().map(|column| format!("{}.{column} DESC", table.name)).collect();
        match dice.below(2) {
            0 => format!("{select} ORDER BY {} LIMIT {}", order.join(", "), dice.id()),
            _ => format!("{select} WHERE {}", self.condition(&own, depth)),
        }
    }

    /// The FROM and WHERE of a SELECT, and its sources.
    fn rows(&self, outer: &[Source], depth: usize) -> (Vec<Source>, String) {
        let dice = self.dice;
        let (first, mut text) = self.source(&[], depth);
        let mut own = vec![first];
        for _ in 0..dice.pick(&[0, 0, 1, 1, 2]).min(depth + 1) {
            let (source, joined) = self.source(&own, depth);
            let tags = source.table.tag.zip(own.iter().find_map(|left| Some(self.column(left, left.table.tag?))));
            let mut on = match tags {
                Some((right, left)) => format!("{left} = {}", self.column(&source, right)),
                None => format!("{} = {}", self.integer(&own), self.integer(std::slice::from_ref(&source))),
            };
            own.push(source);
            if dice.one_in(2) {
                on = format!("{on} AND ({})", self.condition(&own, 0));
            }
            let full = if dice.backend == Backend::MariaDb { "LEFT OUTER" } else { "FULL" };
            text += &format!(" {} JOIN {joined} ON {on}", dice.pick(&["", "INNER", "LEFT", "LEFT", "RIGHT", full]));
        }
        let is_visible = |source: &&Source| !source.name.is_empty() && own.iter().all(|own| own.name != source.name);
        let scope: Vec<_> = own.iter().chain(outer.iter().filter(is_visible)).cloned().collect();
        if !dice.one_in(6) {
            text += &format!(" WHERE {}", self.condition(&scope, depth));
        }
        (own, format!("FROM {text}"))
    }

    /// A SELECT of one integer column, `n`.
    pub fn integers(&self, outer: &[Source], depth: usize) -> String {
        let (scope, rows) = self.rows(outer, depth);
        format!("SELECT {} AS n {rows}", self.integer(&scope))
    }

    pub fn query(&self) -> String {
        let dice = self.dice;
        let (scope, rows) = self.rows(&[], dice.below(3));
        let (integer, column) = (|| self.integer(&scope), || self.any_column(&scope));
        match dice.below(16) {
            0..=3 => format!("SELECT {}, {} {rows}", column(), column()),
            4 => format!("SELECT {}.* {rows}", dice.pick(&scope).name),
            5 => format!("SELECT COUNT(*) {rows}"),
            6 => format!("SELECT COUNT(*) AS num_items FROM (SELECT {} {rows}) AS sub_query", column()),
            7 => format!("SELECT COUNT(*) AS num_items FROM (SELECT DISTINCT {} {rows}) AS sub_query", integer()),
            8 => format!("SELECT {}, SUM({}) {rows} GROUP BY 1 HAVING MAX({}) > 1", integer(), integer(), integer()),
            9 => format!("SELECT {} {rows} ORDER BY {} DESC, 1 LIMIT 2", integer(), integer()),
            10 => format!("SELECT {}, (SELECT MAX(n) FROM ({}) s) {rows}", column(), self.integers(&[], 1)),
            11 => {
                let operator = dice.pick(&["UNION", "UNION ALL", "EXCEPT", "INTERSECT"]);
                format!("SELECT {} {rows} {operator} {}", integer(), self.integers(&[], 1))
            }
            12 => {
                let window = format!("COUNT(*) OVER (PARTITION BY {} ORDER BY {})", integer(), integer());
                format!(
                    "SELECT id, n FROM (SELECT {} AS id, {window} AS n {rows}) w WHERE id = {}",
                    integer(),
                    dice.id()
                )
            }
            13 => {
                // The CTE hides a table, and is read under that table's name.
                let (table, id) = (dice.table().name, dice.id());
                let name = if rows.contains(table) || rows.contains(&table.to_uppercase()) { "recent" } else { table };
                format!(
                    "WITH {name} AS (SELECT {} AS id {rows}) SELECT COUNT(*) FROM {name} WHERE id = {id}",
                    integer()
                )
            }
            14 => format!(
                "WITH RECURSIVE up (id) AS (SELECT parent_id FROM blog_topics WHERE id = {} \
                 UNION SELECT t.parent_id FROM blog_topics t JOIN up ON t.id = up.id) SELECT id FROM up",
                dice.number()
            ),
            _ => {
                let own = [Source { table: dice.table(), name: String::new() }];
                let table = dice.name_of(own[0].table);
                format!("SELECT {} FROM {table} WHERE {}", self.any_column(&own), self.equality(&own))
            }
        }
    }
}

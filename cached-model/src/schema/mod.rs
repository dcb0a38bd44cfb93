//! What the database's catalog and the entities together say about each table.

mod build;
mod catalog;
mod cell;
mod reach;
mod stored_count;
mod table;
pub(crate) mod words;

use foldhash::HashMap;
use sea_orm::DbBackend;
use sqlparser::ast::{Ident, ObjectName};

pub(crate) use self::catalog::{Catalog, Server, identity};
pub(crate) use self::cell::{Cell, Kind};
pub(crate) use self::reach::{Extent, Reach};
pub(crate) use self::stored_count::CountPlace;
pub(crate) use self::table::{Action, Clock, Column, ColumnId, ForeignKey, Link, OwnObject, Table, TableId};
use crate::entity::{LinkEffect, TableName};
use crate::tag::DatabaseTags;

#[derive(Debug)]
pub(crate) struct Schema {
    pub backend: DbBackend,
    pub server: Server,
    pub tags: DatabaseTags,
    pub tables: Vec<Table>,
    pub links: Vec<Link>,
    pub own_objects: Vec<OwnObject>,
    /// By lowercase name.
    named: HashMap<String, Vec<TableId>>,
    /// What each of the user's functions and procedures may write, by lowercase name.
    routines: HashMap<String, Reach>,
    has_writing_routines: bool,
}

impl Schema {
    /// The table that a statement means by `name`.
    pub fn table(&self, name: &ObjectName) -> Option<&Table> {
        let mut parts = name.0.iter().rev().map(|part| part.as_ident().map(|ident| self.fold(ident)));
        let table = parts.next()??;
        match parts.next() {
            Some(schema) => self.find(Some(&schema?), &table),
            None => self.find(None, &table),
        }
    }

    pub fn entity_table(&self, name: &TableName) -> Option<&Table> {
        self.find(name.schema.as_deref(), name.name)
    }

    /// Looks a table up by the names that a statement would quote.
    pub fn find(&self, schema: Option<&str>, name: &str) -> Option<&Table> {
        let same = |a: &str, b: &str| a == b || (self.server.ignores_table_case && a.eq_ignore_ascii_case(b));
        let mut namesakes = self.namesakes(&words::lowercase(name));
        namesakes.find(|table| {
            same(&table.name, name) && schema.map_or(table.is_visible, |schema| same(&table.schema, schema))
        })
    }

    /// The column of `table` that a statement means by `name`.
    pub fn column(&self, table: &Table, name: &Ident) -> Option<ColumnId> {
        self.find_column(table, &self.fold(name))
    }

    fn find_column(&self, table: &Table, name: &str) -> Option<ColumnId> {
        table.columns.iter().position(|column| same_column(self.backend, &column.name, name))
    }

    /// The name that an identifier stands for. Only PostgreSQL changes it.
    pub fn fold(&self, ident: &Ident) -> String {
        match ident.quote_style {
            Some(quote) => ident.value.replace(&format!("{quote}{quote}"), &quote.to_string()),
            None if self.backend == DbBackend::Postgres => ident.value.to_ascii_lowercase(),
            None => ident.value.clone(),
        }
    }

    pub fn quote(&self, name: &str) -> String {
        quote(self.backend, name)
    }

    /// A table, then the one that it is a partition or an heir of, and so on.
    pub fn lineage(&self, table: TableId) -> impl Iterator<Item = &Table> {
        let parent = |table: &&Table| table.heir_of.map(|id| &self.tables[id]);
        std::iter::successors(Some(&self.tables[table]), parent).take(self.tables.len())
    }

    /// The touches that lead up from `table`, each once.
    pub fn touches_above(&self, table: TableId) -> Vec<&Link> {
        let (mut chain, mut touches, mut next) = (vec![table], Vec::new(), 0);
        while let Some(&child) = chain.get(next) {
            next += 1;
            let links = self.tables[child].links.iter().map(|&id| &self.links[id]);
            for link in links.filter(|link| matches!(link.effect, LinkEffect::Touch(..))) {
                touches.push(link);
                chain.extend((!chain.contains(&link.parent)).then_some(link.parent));
            }
        }
        touches
    }

    /// The foreign keys that the database has along `link`.
    pub fn foreign_keys<'a>(&'a self, link: &'a Link) -> impl Iterator<Item = &'a ForeignKey> {
        self.tables[link.parent].referrers.iter().filter(|key| key.child == link.child && key.from == link.from)
    }

    /// The counters whose children may be written before their parent, with their links.
    pub fn deferrable_counters(&self) -> impl Iterator<Item = (ColumnId, &Link)> {
        let links = self.links.iter().filter(|link| self.foreign_keys(link).any(|key| key.is_deferrable));
        links.filter_map(|link| Some((link.counter()?, link)))
    }

    /// Whether the user defined a function or procedure of this name that may read or write tables.
    pub fn is_routine(&self, name: &str) -> bool {
        self.routines.contains_key(&*words::lowercase(name))
    }

    /// Whether running `sql` may involve a table for which `is_wanted` holds.
    pub fn may_involve(&self, sql: &str, is_wanted: impl Fn(TableId) -> bool) -> bool {
        let sql = sql.to_lowercase();
        let words = words::split(&sql);
        words.iter().any(|word| self.routines.contains_key(*word))
            || self.named_in(&words).any(|table| is_wanted(table.id) || table.is_view || table.has_triggers)
    }

    fn namesakes(&self, lowercase: &str) -> impl Iterator<Item = &Table> + use<'_> {
        self.named.get(lowercase).into_iter().flatten().map(|&id| &self.tables[id])
    }

    fn named_in<'a>(&'a self, words: &'a [&str]) -> impl Iterator<Item = &'a Table> {
        words.iter().flat_map(|word| self.namesakes(word))
    }
}

fn same_column(backend: DbBackend, a: &str, b: &str) -> bool {
    a == b || (backend != DbBackend::Postgres && words::lowercase(a) == words::lowercase(b))
}

fn quote(backend: DbBackend, name: &str) -> String {
    // SQLite reads an unknown name in double quotes as a string, and one in backticks as a mistake.
    let quote = if backend == DbBackend::Postgres { "\"" } else { "`" };
    format!("{quote}{}{quote}", name.replace(quote, &quote.repeat(2)))
}

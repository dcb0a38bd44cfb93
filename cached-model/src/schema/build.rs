//! Joins the catalog with the entities' declarations.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use sea_orm::DbBackend;

use super::catalog::{Catalog, ColumnRecord, ForeignKeyPart, Place, ProgramSort, TableRecord};
use super::{
    Action, Column, ColumnId, Extent, ForeignKey, Kind, Link, OwnObject, Reach, Schema, Table, TableId, quote,
    same_column, words,
};
use crate::entity::{EntityDescription, LinkDescription, LinkEffect, Registry};
use crate::tag::{Columns, DatabaseTags};

/// What is said of one table, by name.
#[derive(Default)]
struct Facts<'a> {
    entities: Vec<&'a EntityDescription>,
    columns: Vec<&'a ColumnRecord>,
    primary_key: Vec<&'a str>,
    unique_keys: Vec<Vec<&'a str>>,
    /// The columns that refer to other tables.
    referring: Vec<&'a str>,
    /// The columns that a link or a cascade follows.
    followed: Vec<&'a str>,
    stored_counts: BTreeSet<&'a [String]>,
}

impl Schema {
    pub fn build(catalog: &Catalog, registry: &Registry) -> Self {
        let mut schema = Self {
            backend: catalog.backend,
            server: catalog.server.clone(),
            tags: DatabaseTags::new(&catalog.server.database),
            tables: Vec::new(),
            links: Vec::new(),
            own_objects: Vec::new(),
            named: HashMap::default(),
            routines: HashMap::default(),
            has_writing_routines: false,
        };
        catalog.tables.iter().for_each(|record| schema.add_table(record));
        for (id, facts) in schema.gather(catalog, registry).iter().enumerate() {
            schema.describe(id, facts);
        }
        for parts in catalog.foreign_keys.chunk_by(|a, b| (&a.place, &a.key) == (&b.place, &b.key)) {
            schema.add_foreign_key(parts);
        }
        for link in &registry.links {
            schema.add_link(link);
        }
        for table in schema.tables.iter_mut().filter(|table| table.versions.is_empty()) {
            table.versions.extend(schema.links.iter().filter_map(|link| match link.effect {
                LinkEffect::Touch(version, _) if link.parent == table.id => version,
                _ => None,
            }));
        }
        schema.read_routines(catalog);
        schema.read_side_writes(catalog);
        schema.settle();
        schema.rank();
        schema
    }

    fn id_at(&self, (schema, name): &Place) -> Option<TableId> {
        self.find(Some(schema), name).map(|table| table.id)
    }

    pub fn column_ids(&self, table: TableId, names: impl IntoIterator<Item: AsRef<str>>) -> Option<Vec<ColumnId>> {
        names.into_iter().map(|name| self.find_column(&self.tables[table], name.as_ref())).collect()
    }

    fn add_table(&mut self, record: &TableRecord) {
        let (schema, name) = record.place.clone();
        // Unqualified where possible, so that it follows the search path as the user's statements do.
        let prefix = if record.is_visible { String::new() } else { quote(self.backend, &schema) + "." };
        let id = self.tables.len();
        self.named.entry(name.to_lowercase()).or_default().push(id);
        self.tables.push(Table {
            id,
            sql: prefix + &quote(self.backend, &name),
            schema,
            name,
            is_visible: record.is_visible,
            is_view: record.is_view,
            is_untransacted: record.is_untransacted,
            has_row_security: record.has_row_security,
            is_inspectable: record.is_inspectable,
            alters_keys: !self.server.is_strict,
            ..Table::default()
        });
    }

    fn gather<'a>(&self, catalog: &'a Catalog, registry: &'a Registry) -> Vec<Facts<'a>> {
        let mut all: Vec<_> = self.tables.iter().map(|_| Facts::default()).collect();
        let mut note = |id: Option<TableId>, add: &dyn Fn(&mut Facts<'a>)| id.map(|id| add(&mut all[id]));
        let id_of = |name| self.entity_table(name).map(|table| table.id);
        for entity in &registry.entities {
            note(id_of(&entity.table), &|facts| {
                facts.entities.push(entity);
                facts.referring.extend(entity.joined.iter().map(String::as_str));
            });
        }
        for link in &registry.links {
            note(id_of(&link.child), &|facts| facts.followed.extend(link.from.iter().map(String::as_str)));
            note(id_of(&link.parent), &|facts| facts.followed.extend(link.to.iter().map(String::as_str)));
        }
        for count in &registry.stored_counts {
            note(id_of(&count.child), &|facts| facts.stored_counts.extend([&count.from[..]]));
        }
        for column in &catalog.columns {
            note(self.id_at(&column.place), &|facts| facts.columns.push(column));
        }
        for parts in catalog.unique_keys.chunk_by(|a, b| (&a.place, &a.key) == (&b.place, &b.key)) {
            let columns = || parts.iter().map(|part| &*part.column);
            note(self.id_at(&parts[0].place), &|facts| {
                facts.unique_keys.push(columns().collect());
                facts.primary_key.extend(columns().filter(|_| parts[0].is_primary));
            });
        }
        for part in &catalog.foreign_keys {
            note(self.id_at(&part.place), &|facts| facts.referring.push(&part.from));
            if part.on_delete != Action::Refuse || part.on_update != Action::Refuse {
                note(self.id_at(&part.parent), &|facts| facts.followed.push(&part.to));
            }
        }
        all
    }

    fn describe(&mut self, id: TableId, facts: &Facts) {
        let backend = self.backend;
        let is_watched = facts.entities.iter().any(|entity| entity.is_watched);
        let declared_key = facts.entities.first().map_or(&[][..], |entity| &entity.primary_key);
        let mut columns = Vec::new();
        for (position, record) in facts.columns.iter().enumerate() {
            let is_it = |name: &&str| same_column(backend, &record.name, name);
            let declared = facts.entities.iter().flat_map(|entity| &entity.columns).find(|(name, _)| is_it(name));
            let (kind, clock) = record.classify(backend, declared.map(|(_, declared)| declared));
            let is_primary = facts.primary_key.iter().chain(declared_key).any(is_it);
            let is_joined = declared.is_some() && facts.referring.iter().any(is_it);
            let column = Column {
                name: record.name.clone(),
                sql: quote(backend, &record.name),
                sql_type: record.sql_type.clone(),
                position,
                kind,
                bit: Columns::named(&record.name),
                is_key: is_watched && kind != Kind::Other && (is_primary || is_joined),
                is_declared: declared.is_some(),
                is_generated: record.is_generated,
                is_auto_increment: record.is_auto_increment,
                changes_on_update: record.changes_on_update,
                clock,
            };
            columns.push((column.is_key || is_primary || facts.followed.iter().any(is_it), column));
        }
        columns.sort_by_key(|(is_tracked, _)| !is_tracked);
        self.tables[id].tracked = columns.iter().filter(|(is_tracked, _)| *is_tracked).count();
        self.tables[id].columns = columns.into_iter().map(|(_, column)| column).collect();

        let unique_keys: Vec<_> = facts.unique_keys.iter().map(|key| self.column_ids(id, key)).collect();
        // The entity's key comes first, as a record's values are in its order.
        let primary_key = self.column_ids(id, declared_key).filter(|key| !key.is_empty());
        let primary_key = primary_key.or_else(|| self.column_ids(id, &facts.primary_key)).unwrap_or_default();
        let stamped = facts.entities.iter().find_map(|entity| entity.stamped).and_then(|name| self.version(id, name));
        let updated_at =
            facts.entities.iter().find_map(|entity| self.find_column(&self.tables[id], entity.updated_at?));
        let stored_counts = facts.stored_counts.iter().filter_map(|key| self.column_ids(id, *key)).collect();

        let table = &mut self.tables[id];
        let keys = table.columns.iter().filter(|column| column.is_key);
        let mut keys: Vec<_> = keys.map(|column| format!("{} {:?}", column.name, column.kind)).collect();
        keys.sort();
        // A release that does not move a count must put it in doubt.
        keys.extend(facts.stored_counts.iter().map(|key| format!("count {key:?}")));
        let database = if backend == DbBackend::MySql { DatabaseTags::new(&table.schema) } else { self.tags };
        table.tags = database.table(&table.name, &keys.join(","));
        table.is_watched = is_watched;
        table.primary_key = primary_key;
        table.unique_keys = unique_keys;
        table.stamped = stamped;
        table.stored_counts = stored_counts;
        table.versions.extend(updated_at.filter(|&id| table.columns[id].clock.is_some()));
    }

    /// The column called `name`, if it can be a version.
    fn version(&self, table: TableId, name: &str) -> Option<ColumnId> {
        let table = &self.tables[table];
        let column = self.find_column(table, name).filter(|&column| table.columns[column].clock.is_some());
        if column.is_none() {
            tracing::warn!("`{}` has no timestamp or integer column `{name}`, so it is not kept", table.name);
        }
        column
    }

    fn add_foreign_key(&mut self, parts: &[ForeignKeyPart]) -> Option<()> {
        let ForeignKeyPart { place, parent, on_delete, on_update, is_deferrable, .. } = &parts[0];
        let (child, parent) = (self.id_at(place)?, self.id_at(parent)?);
        let from = self.column_ids(child, parts.iter().map(|part| &part.from))?;
        let to = self.column_ids(parent, parts.iter().map(|part| &part.to))?;
        self.tables[parent].referrers.push(ForeignKey {
            child,
            from,
            to,
            on_delete: *on_delete,
            on_update: *on_update,
            is_deferrable: *is_deferrable,
        });
        Some(())
    }

    /// Leaves out a link whose tables or columns a migration has yet to make.
    fn add_link(&mut self, link: &LinkDescription) -> Option<()> {
        let (child, parent) = (self.entity_table(&link.child)?.id, self.entity_table(&link.parent)?.id);
        let (from, to) = (self.column_ids(child, &link.from)?, self.column_ids(parent, &link.to)?);
        let effect = match link.effect {
            LinkEffect::Touch(name, events) => {
                LinkEffect::Touch(name.and_then(|name| self.version(parent, name)), events)
            }
            LinkEffect::Count(name) => {
                let table = &self.tables[parent];
                let Some(column) = self.find_column(table, name).filter(|&id| table.columns[id].kind == Kind::Int)
                else {
                    tracing::warn!("`{}` has no integer column `{name}`, so it is not counted", table.name);
                    return None;
                };
                LinkEffect::Count(column)
            }
        };
        self.tables[child].links.push(self.links.len());
        self.links.push(Link { child, parent, from, to, effect });
        Some(())
    }

    fn read_routines(&mut self, catalog: &Catalog) {
        let routines = catalog.programs.iter().filter(|program| program.sort == ProgramSort::Routine);
        let routines: Vec<_> =
            routines.map(|routine| (routine.place.1.to_lowercase(), words::split(&routine.body))).collect();
        // Until what each writes has reached all its callers.
        let mut is_growing = true;
        while is_growing {
            is_growing = false;
            for (name, body) in &routines {
                let reach = self.reach_of_body(body);
                is_growing |= self.routines.entry(name.clone()).or_default().merge(&reach);
            }
        }
    }

    fn reach_of_body(&self, body: &[&str]) -> Reach {
        let mut reach = self.scan(body);
        for routine in body.iter().filter_map(|word| self.routines.get(*word)) {
            reach.merge(routine);
        }
        reach
    }

    fn read_side_writes(&mut self, catalog: &Catalog) {
        for program in catalog.programs.iter().filter(|program| program.sort != ProgramSort::Routine) {
            let id = self.id_at(&program.place);
            if program.sort == ProgramSort::Own {
                id.inspect(|&id| self.tables[id].is_triggered = true);
                self.own_objects.push(OwnObject { table: id, name: program.body.clone() });
                continue;
            }
            let Some(id) = id else { continue };
            let mut body = words::split(&program.body);
            if program.sort == ProgramSort::Heir {
                for parent in self.named.get(&program.body).cloned().unwrap_or_default() {
                    let is_beside = self.tables[parent].schema == self.tables[id].schema;
                    if parent != id && (is_beside || self.tables[id].heir_of.is_none()) {
                        self.tables[id].heir_of = Some(parent);
                    }
                    self.tables[id].side_writes.add(parent, Extent::Removes);
                    if self.tables[id].is_watched {
                        self.tables[parent].side_writes.add(id, Extent::Removes);
                    }
                }
                continue;
            }
            if program.sort == ProgramSort::Rewrite {
                body.insert(0, "delete");
            }
            let reach = self.reach_of_body(&body);
            let table = &mut self.tables[id];
            table.side_writes.merge(&reach);
            if program.sort == ProgramSort::Trigger {
                table.has_triggers = true;
                table.alters_keys |= sets_new_keys(table, &body);
            }
        }
        // A table of the same name in another schema has the same tags, and another handle may watch it.
        for namesakes in self.named.values() {
            if let Some(&watched) = namesakes.iter().find(|&&id| self.tables[id].is_watched) {
                for &id in namesakes {
                    if !self.tables[id].is_watched {
                        self.tables[id].side_writes.add(watched, Extent::Edits);
                    }
                }
            }
        }
    }

    /// Finds the tables that matter, and takes every reach to its end.
    fn settle(&mut self) {
        let mut is_growing = true;
        while is_growing {
            is_growing = false;
            for id in 0..self.tables.len() {
                let Table { is_watched, matters, side_writes, referrers, .. } = &self.tables[id];
                let acting =
                    referrers.iter().filter(|key| key.on_delete != Action::Refuse || key.on_update != Action::Refuse);
                let mut changed = acting.map(|key| key.child).chain(side_writes.tables.keys().copied());
                if !matters && (*is_watched || side_writes.is_unbounded || changed.any(|id| self.tables[id].matters)) {
                    self.tables[id].matters = true;
                    is_growing = true;
                }
            }
        }
        let side_writes: Vec<_> = self.tables.iter().map(|table| self.spread(table.side_writes.clone())).collect();
        let routines = self.routines.iter().map(|(name, reach)| (name.clone(), self.spread(reach.clone())));
        self.routines = routines.collect();
        self.has_writing_routines = self.routines.values().any(|reach| !reach.is_empty());
        for (table, side_writes) in self.tables.iter_mut().zip(side_writes) {
            table.side_writes = side_writes;
        }
    }

    /// Orders the linked tables by their names and links alone, so that all processes agree.
    fn rank(&mut self) {
        let mut left: Vec<_> = self.links.iter().flat_map(|link| [link.child, link.parent]).collect();
        left.sort_by_key(|&id| (&self.tables[id].name, &self.tables[id].schema));
        left.dedup();
        let mut ranked = HashSet::default();
        while !left.is_empty() {
            let awaits_child = |id| {
                self.links.iter().any(|link| link.parent == id && link.child != id && !ranked.contains(&link.child))
            };
            // In a cycle every table awaits another.
            let id = left.remove(left.iter().position(|&id| !awaits_child(id)).unwrap_or(0));
            ranked.insert(id);
            self.tables[id].rank = ranked.len();
        }
    }
}

/// Whether a trigger may assign to a tracked column of the row being written.
fn sets_new_keys(table: &Table, body: &[&str]) -> bool {
    let sets = |statement: &[&str], name: &str| {
        let is_filled = statement.windows(2).any(|words| words == ["into", "new"]) && statement.contains(&name);
        let is_target = |words: &[&str]| matches!(words, ["new", ".", column, "=" | ":"] if *column == name);
        is_filled || (statement.windows(4).any(is_target) && words::assigns(statement, name))
    };
    let mut keys = table.columns[..table.tracked].iter().map(|column| words::lowercase(&column.name));
    body.windows(3).any(|words| matches!(words, ["new", ":", "="] | ["into", "new", "from" | ";"]))
        || keys.any(|name| body.split(|word| *word == ";").any(|statement| sets(statement, &name)))
}

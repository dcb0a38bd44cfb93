//! Compares the triggers that the entities call for with those that the database has.

use std::collections::BTreeSet;

use sea_orm::DbBackend;
use xxhash_rust::xxh3::xxh3_64;

use super::rows::name_of;
use super::{mysql, postgres, sqlite};
use crate::outbox::{Fact, OUTBOX, Sources};
use crate::schema::{OwnObject, Schema, Table, TableId};

/// What the names of the triggers begin with. The version is that of the outbox's format.
pub(super) const PREFIX: &str = "cached_model_v1_";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Goal {
    Installed,
    Removed,
}

/// A trigger. Its name holds a hash of its text, so the catalog tells whether it is current.
pub(super) struct Trigger {
    pub name: String,
    /// The name of its table, and the same as a statement has it.
    pub table: (String, String),
    /// Such as `AFTER INSERT`.
    pub event: String,
    pub body: String,
    /// False on a partition, which may be newer than the installation.
    pub is_required: bool,
}

impl Trigger {
    pub fn on(schema: &Schema, table: &Table, event: &str, body: String) -> Self {
        Self::on_named(&table.name, &name_of(schema, table), event, body)
    }

    pub fn on_named(table: &str, sql: &str, event: &str, body: String) -> Self {
        let hash = xxh3_64(format!("{sql} {event} {body}").as_bytes());
        let words: Vec<_> = event.split(' ').take(2).collect();
        let name = format!("{PREFIX}{hash:016x}_{}", words.join("_").to_lowercase());
        Self { name, table: (table.to_owned(), sql.to_owned()), event: event.to_owned(), body, is_required: true }
    }

    fn is(&self, schema: &Schema, object: &OwnObject) -> bool {
        self.name == object.name && object.table.is_none_or(|id| schema.tables[id].name == self.table.0)
    }

    fn is_in(&self, schema: &Schema) -> bool {
        own_objects(schema).any(|object| object.table.is_some() && self.is(schema, object))
    }
}

/// What the triggers of a database are good for.
#[derive(Debug)]
pub(crate) enum Coverage {
    None,
    Current(Sources),
    /// With what is wrong, and the cure.
    Outdated(String),
}

impl Coverage {
    pub fn of(schema: &Schema) -> Self {
        let has_outbox = schema.find(None, OUTBOX).is_some();
        if !has_outbox && own_objects(schema).all(|object| object.table.is_none()) {
            return Self::None;
        } else if !has_outbox {
            return Self::Outdated(format!(
                "there are triggers, but this connection cannot see `{OUTBOX}`: check its search path and \
                 privileges, or run `triggers::install`"
            ));
        }
        let wanted = wanted(schema);
        let missing = wanted.iter().filter(|trigger| trigger.is_required && !trigger.is_in(schema));
        let surplus = surplus(schema, &wanted).filter_map(|object| Some(&*schema.tables[object.table?].name));
        let tables: BTreeSet<_> = missing.map(|trigger| &*trigger.table.0).chain(surplus).collect();
        if tables.is_empty() {
            return Self::Current(Sources::of(schema));
        }
        let tables = Vec::from_iter(tables.into_iter().filter(|name| !sqlite::is_scratch(name))).join("`, `");
        let may_be_hidden = schema.backend == DbBackend::MySql && schema.own_objects.is_empty();
        let hint = if may_be_hidden { ", or grant TRIGGER so that they can be seen" } else { "" };
        Self::Outdated(format!(
            "the triggers on `{tables}` no longer match the entities: run `triggers::install`{hint}"
        ))
    }
}

fn wanted(schema: &Schema) -> Vec<Trigger> {
    let mut tables: Vec<_> =
        schema.tables.iter().filter(|it| it.matters && !it.is_view && !it.is_untransacted).collect();
    // Writers lock children before parents, and so should an installation.
    tables.sort_by_key(|table| (table.rank, &table.name));
    match schema.backend {
        DbBackend::Postgres => postgres::triggers(schema, &tables),
        DbBackend::MySql => mysql::triggers(schema, &tables),
        _ => sqlite::triggers(schema, &tables),
    }
}

/// Leaves out those of other tenants, whose tables are in schemas that this connection does not use.
fn own_objects(schema: &Schema) -> impl Iterator<Item = &OwnObject> {
    let is_ours = |id: TableId| schema.lineage(id).any(|table| table.is_visible || table.is_watched);
    schema.own_objects.iter().filter(move |object| object.table.is_none_or(is_ours))
}

fn surplus<'a>(schema: &'a Schema, wanted: &'a [Trigger]) -> impl Iterator<Item = &'a OwnObject> {
    own_objects(schema).filter(|object| !wanted.iter().any(|trigger| trigger.is(schema, object)))
}

pub(super) fn statements(schema: &Schema, goal: Goal) -> Result<Vec<String>, String> {
    let has_outbox = schema.find(None, OUTBOX).is_some();
    let wanted = if goal == Goal::Installed { wanted(schema) } else { Vec::new() };
    let missing: Vec<_> = wanted.iter().filter(|trigger| !trigger.is_in(schema)).collect();
    // MySQL commits each statement, so there a trigger goes only once its successor is at work.
    let goes_first =
        |object: &&OwnObject| schema.backend != DbBackend::MySql || wanted.iter().any(|it| it.name == object.name);
    let (first, last): (Vec<_>, Vec<_>) = surplus(schema, &wanted).partition(goes_first);

    let mut statements: Vec<_> = first.iter().map(|object| drop_sql(schema, object)).collect();
    if goal == Goal::Installed {
        refuse_partitions(schema)?;
        statements.extend(match schema.backend {
            _ if has_outbox => Vec::new(),
            DbBackend::Postgres => postgres::outbox(),
            DbBackend::MySql => mysql::outbox(),
            _ => sqlite::outbox(),
        });
    }
    if schema.backend == DbBackend::Sqlite {
        statements.extend(sqlite::scratch_tables(schema, &wanted));
    }
    statements.extend(missing.iter().flat_map(|trigger| create_sql(schema, trigger)));
    statements.extend(last.iter().map(|object| drop_sql(schema, object)));
    match goal {
        Goal::Removed if has_outbox => statements.push(format!("DROP TABLE IF EXISTS {OUTBOX}")),
        Goal::Installed if !statements.is_empty() => {
            // Two sets of triggers were counting for a moment.
            let debt = (!last.is_empty()).then_some(Fact::OwedCount);
            statements.extend(debt.into_iter().chain([Fact::Changed]).map(|fact| announcement(schema.backend, fact)));
        }
        _ => {}
    }
    Ok(statements)
}

fn refuse_partitions(schema: &Schema) -> Result<(), String> {
    let mut heirs = schema.tables.iter().filter(|table| table.is_watched);
    match heirs.find_map(|table| Some((&table.name, &schema.tables[table.heir_of?].name))) {
        Some((heir, parent)) => Err(format!(
            "`{heir}` is a partition or an heir of `{parent}`, and writes to that would not fire its triggers: \
             watch `{parent}` instead"
        )),
        None => Ok(()),
    }
}

/// A note about no known table, which invalidates everything and has every process read the schema.
fn announcement(backend: DbBackend, fact: Fact) -> String {
    let id = match backend {
        DbBackend::Postgres => "DEFAULT",
        DbBackend::MySql => mysql::NEXT_ID,
        _ => sqlite::UNUSED_ID,
    };
    format!("INSERT INTO {OUTBOX} (id, fact, source) VALUES ({id}, '{}', 'install')", fact.letter())
}

fn create_sql(schema: &Schema, trigger: &Trigger) -> Vec<String> {
    let Trigger { name, table: (_, table), event, body, .. } = trigger;
    match schema.backend {
        DbBackend::Postgres => postgres::create_sql(schema, trigger),
        _ => vec![format!("CREATE TRIGGER IF NOT EXISTS {name} {event} ON {table} FOR EACH ROW\n{body}")],
    }
}

fn drop_sql(schema: &Schema, OwnObject { table, name }: &OwnObject) -> String {
    let name = schema.quote(name);
    match (schema.backend, table.map(|id| &schema.tables[id])) {
        (_, None) => format!("DROP FUNCTION IF EXISTS {name}() CASCADE"),
        (DbBackend::Postgres, Some(table)) => format!("DROP TRIGGER IF EXISTS {name} ON {}", name_of(schema, table)),
        _ => format!("DROP TRIGGER IF EXISTS {name}"),
    }
}

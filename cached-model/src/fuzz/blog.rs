//! A schema on each backend, with cascades, touches, counters, a view, a trigger and a function.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use sea_orm::sea_query::ColumnType;
use sea_orm::{DbBackend, MockDatabase, Value};

use crate::entity::{EntityDescription, Events, LinkDescription, LinkEffect, Registry, TableName};
use crate::schema::{Catalog, Schema};
use crate::settings::Settings;
use crate::sql::Analyzer;

pub static ANALYZERS: LazyLock<[Analyzer; 3]> = LazyLock::new(|| {
    [DbBackend::Postgres, DbBackend::MySql, DbBackend::Sqlite].map(|it| Analyzer::new(schema(it), &Settings::default()))
});

/// The first column is the primary key. Nothing watches the log.
const TABLES: [(&str, &[&str]); 4] = [
    ("users", &["id", "name", "posts_count", "updated_at"]),
    ("posts", &["id", "user_id", "parent_id", "name", "updated_at"]),
    ("tags", &["name", "post_id", "token"]),
    ("log", &["id", "user_id"]),
];

/// A child, its column, and its parent.
const FOREIGN_KEYS: [[&str; 3]; 3] =
    [["posts", "user_id", "users"], ["posts", "parent_id", "posts"], ["tags", "post_id", "posts"]];

pub fn mock_row(cells: impl IntoIterator<Item = Value>) -> BTreeMap<String, Value> {
    cells.into_iter().enumerate().map(|(at, cell)| (at.to_string(), cell)).collect()
}

fn schema(backend: DbBackend) -> Schema {
    let is_mysql = backend == DbBackend::MySql;
    let column = |table, name: &str| {
        let (sql_type, collation) = match name {
            "name" if is_mysql => ("varchar", "utf8mb4_general_ci"),
            "name" => ("text", ""),
            "token" => ("uuid", ""),
            "updated_at" => (if is_mysql { "datetime" } else { "timestamp with time zone" }, ""),
            _ => ("bigint", ""),
        };
        format!("app|{table}|{name}|{sql_type}|{collation}|6|0|{}|0", name == "id")
    };
    let tables = TABLES.map(|(table, _)| format!("app|{table}|1|0|0|0|1"));
    let primary_keys = TABLES.map(|(table, columns)| format!("app|{table}|primary|1|{}", columns[0]));
    let answers: [Vec<String>; 6] = [
        vec![format!("app|0|{}|1|1|1|app", backend == DbBackend::Sqlite)],
        [&tables[..], &["app|drafts|1|1|0|0|0".into()]].concat(),
        TABLES.iter().flat_map(|(table, columns)| columns.iter().map(|name| column(*table, name))).collect(),
        [&primary_keys[..], &["app|users|name|0|name".into()]].concat(),
        FOREIGN_KEYS.map(|[child, from, parent]| format!("app|{child}|{from}|{from}|app|{parent}|id|c|c")).into(),
        vec![
            "routine|app|bump|update users set name = 'x' where id = 1".into(),
            "trigger|app|tags|insert into log (user_id) values (new.post_id)".into(),
            "rewrite|app|drafts|select * from posts".into(),
        ],
    ];
    let rows = |rows: Vec<String>| rows.iter().map(|row| mock_row(row.split('|').map(Value::from))).collect::<Vec<_>>();
    let db = MockDatabase::new(backend).append_query_results(answers.map(rows)).into_connection();
    Schema::build(&pollster::block_on(Catalog::read(&db)).expect("the mock answers"), &registry())
}

fn registry() -> Registry {
    let named = |name| TableName { schema: None, name };
    let declared = |name| if name == "updated_at" { ColumnType::TimestampWithTimeZone } else { ColumnType::Text };
    let entity = |&(table, columns): &(_, &[&'static str])| EntityDescription {
        table: named(table),
        is_watched: true,
        columns: columns.iter().map(|&name| (name, declared(name))).collect(),
        primary_key: vec![columns[0]],
        joined: vec!["token".to_owned()],
        updated_at: Some("updated_at"),
        stamped: (table == "posts").then_some("updated_at"),
    };
    let link = |[child, from, parent]: [&'static str; 3], effect| LinkDescription {
        child: named(child),
        parent: named(parent),
        from: vec![from.to_owned()],
        to: vec!["id".to_owned()],
        effect,
    };
    let touch = LinkEffect::Touch(Some("updated_at"), Events { insert: true, update: true, delete: true });
    let mut links = Vec::from(FOREIGN_KEYS.map(|key| link(key, touch)));
    links.push(link(FOREIGN_KEYS[0], LinkEffect::Count("posts_count")));
    Registry { entities: TABLES[..3].iter().map(entity).collect(), links, ..Registry::default() }
}

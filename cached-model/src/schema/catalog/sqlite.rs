//! SQLite's catalog, for the main database.

use std::path::Path;

use sea_orm::sea_query::ColumnType;

use super::{ColumnRecord, Queries, Server};
use crate::schema::Kind;

// No pragma gives a column's collation or a constraint's ON CONFLICT, so the table's text is searched.
pub const QUERIES: Queries = Queries {
    server: "SELECT file, (SELECT * FROM pragma_read_uncommitted), 1, 1, 0, 0, ''
        FROM pragma_database_list WHERE name = 'main'",
    tables: "SELECT 'main', name, 1, type = 'view', sql LIKE 'CREATE VIRTUAL%', 0,
            rootpage > 0 AND sql NOT LIKE '%ON CONFLICT%'
        FROM sqlite_master WHERE type IN ('table', 'view') ORDER BY name",
    columns: "SELECT 'main', t.name, c.name, lower(c.type), iif(t.sql LIKE '%COLLATE%', 'some', ''), 3, c.hidden > 1,
            c.pk AND NOT EXISTS (SELECT 1 FROM pragma_index_list(t.name) WHERE origin = 'pk'), 0
        FROM (SELECT * FROM sqlite_master WHERE type = 'table' AND rootpage > 0) t, pragma_table_xinfo(t.name) c
        ORDER BY t.name, c.cid",
    unique_keys: "WITH t AS (SELECT * FROM sqlite_master WHERE type = 'table' AND rootpage > 0)
        SELECT 'main', t.name, '', 1, c.name, c.pk FROM t, pragma_table_xinfo(t.name) c WHERE c.pk
        UNION ALL SELECT 'main', t.name, i.name, 0, iif(c.coll = 'BINARY' OR i.origin = 'u', c.name, ''), c.seqno
        FROM t, pragma_index_list(t.name) i, pragma_index_xinfo(i.name) c
        WHERE i.`unique` AND i.origin <> 'pk' AND c.key ORDER BY 2, 3, 6",
    foreign_keys: "SELECT 'main', t.name, k.id, k.`from`, 'main', k.`table`,
            COALESCE(k.`to`, (SELECT name FROM pragma_table_xinfo(k.`table`) WHERE pk = k.seq + 1)),
            k.on_delete, k.on_update,
            t.sql LIKE '%DEFERRED%'
        FROM (SELECT * FROM sqlite_master WHERE type = 'table' AND rootpage > 0) t, pragma_foreign_key_list(t.name) k
        ORDER BY t.name, k.id, k.seq",
    programs: "SELECT 'trigger', 'main', tbl_name, substr(sql, instr(upper(sql), 'BEGIN'))
        FROM sqlite_master WHERE type = 'trigger' AND name NOT GLOB 'cached_model_v[0-9]*'
        UNION ALL SELECT 'own', 'main', tbl_name, name
        FROM sqlite_master WHERE type = 'trigger' AND name GLOB 'cached_model_v[0-9]*' ORDER BY 1, 3, 4",
};

/// Two processes may reach one file by different paths, and must still share its tags.
pub fn named_by_file(server: Server) -> Server {
    let name = Path::new(&server.database).file_name().unwrap_or_default();
    Server { database: name.to_string_lossy().into_owned(), ..server }
}

/// A file that is deleted and made again is another database. So is each one in memory, which has no path.
pub fn identity(path: &str) -> String {
    match std::fs::metadata(path) {
        Ok(file) => format!("{path} {:?}", file.created().ok()),
        Err(_) => fastrand::u128(..).to_string(),
    }
}

/// The column's kind, and whether it has a time zone if it is a timestamp.
pub fn classify(column: &ColumnRecord, declared: Option<&ColumnType>) -> (Kind, Option<bool>) {
    // SQLite's own rules for a column's affinity.
    let has = |parts: &[&str]| parts.iter().any(|part| column.sql_type.contains(part));
    match declared {
        _ if has(&["int"]) => (Kind::Int, None),
        Some(ColumnType::Uuid) => (Kind::Bytes, None),
        Some(ColumnType::TimestampWithTimeZone) => (Kind::Other, Some(true)),
        Some(ColumnType::DateTime | ColumnType::Timestamp) => (Kind::Other, Some(false)),
        _ if has(&["char", "clob", "text"]) && column.collation.is_empty() => (Kind::Text, None),
        _ if has(&["char", "clob", "text"]) => (Kind::LooseText, None),
        _ if has(&["blob", "uuid", "binary"]) => (Kind::Bytes, None),
        _ => (Kind::Other, None),
    }
}

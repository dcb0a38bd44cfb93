//! The catalog of MySQL and MariaDB.

use super::{ColumnRecord, Queries};
use crate::entity::REGISTRY;
use crate::schema::Kind;

pub const IDENTITY: &str = "SELECT CONCAT_WS(' ', @@hostname, @@port, DATABASE(), CURRENT_USER())";

pub const QUERIES: Queries = Queries {
    // The isolation variable has one name in MySQL and another in MariaDB, which alone runs `/*M!`.
    server: "SELECT DATABASE(), @@read_only + 0 <> 0 OR COALESCE(/*M! @@tx_isolation, */
            /*!80000 @@transaction_isolation, */ '') = 'READ-UNCOMMITTED',
        @@lower_case_table_names <> 0, @@sql_mode LIKE '%STRICT%', @@auto_increment_increment = 1,
        @@auto_increment_increment = 1 AND @@innodb_autoinc_lock_mode < 2, ''",
    tables: "SELECT t.table_schema, t.table_name, t.table_schema = DATABASE(), t.table_type = 'VIEW',
            e.transactions <> 'YES', 0, e.transactions = 'YES'
        FROM information_schema.tables t LEFT JOIN information_schema.engines e ON e.engine = t.engine
        WHERE t.table_schema $user_schemas ORDER BY 1, 2",
    columns: "SELECT table_schema, table_name, column_name, data_type, collation_name, datetime_precision,
            COALESCE(generation_expression, '') <> '', extra LIKE '%auto_increment%', extra LIKE '%on update%'
        FROM information_schema.columns WHERE table_schema $user_schemas ORDER BY 1, 2, ordinal_position",
    unique_keys: "SELECT table_schema, table_name, index_name, index_name = 'PRIMARY',
            IF(sub_part IS NULL, column_name, NULL)
        FROM information_schema.statistics WHERE table_schema $user_schemas AND non_unique = 0
        ORDER BY 1, 2, 3, seq_in_index",
    foreign_keys: "SELECT k.table_schema, k.table_name, k.constraint_name, k.column_name,
            k.referenced_table_schema, k.referenced_table_name, k.referenced_column_name, r.delete_rule, r.update_rule,
            0
        FROM information_schema.key_column_usage k JOIN information_schema.referential_constraints r
        ON r.constraint_schema = k.table_schema AND r.table_name = k.table_name AND r.constraint_name = k.constraint_name
        WHERE k.table_schema $user_schemas AND r.constraint_schema $user_schemas
        AND k.referenced_table_name IS NOT NULL ORDER BY 1, 2, 3, k.ordinal_position",
    // A body that this account may not see may do anything.
    programs: "SELECT 'routine', routine_schema, routine_name, COALESCE(routine_definition, 'execute')
        FROM information_schema.routines WHERE routine_schema $user_schemas
        UNION ALL SELECT 'trigger', event_object_schema, event_object_table, COALESCE(action_statement, 'execute')
        FROM information_schema.triggers WHERE event_object_schema $user_schemas
        AND trigger_name NOT RLIKE '^cached_model_v[0-9]'
        UNION ALL SELECT 'own', event_object_schema, event_object_table, trigger_name
        FROM information_schema.triggers WHERE event_object_schema $user_schemas
        AND trigger_name RLIKE '^cached_model_v[0-9]'
        UNION ALL SELECT 'rewrite', table_schema, table_name, COALESCE(NULLIF(view_definition, ''), 'execute')
        FROM information_schema.views WHERE table_schema $user_schemas ORDER BY 1, 2, 3",
};

/// The connection's database, and those that entities name.
pub fn user_schemas() -> String {
    let named = REGISTRY.entities.iter().filter_map(|entity| entity.table.schema.as_deref());
    let named: String = named.map(|name| format!(", '{}'", name.replace('\\', r"\\").replace('\'', "''"))).collect();
    if named.is_empty() { "= DATABASE()".to_owned() } else { format!("IN (DATABASE(){named})") }
}

/// The column's kind, and whether it has a time zone if it is a timestamp.
pub fn classify(column: &ColumnRecord) -> (Kind, Option<bool>) {
    // Collations of one language may hold two ASCII letters equal.
    const NEUTRAL: [&str; 5] = ["_general_", "_unicode_", "_swedish_", "mb4_0900_a", "_uca1400_a"];
    let collation = &column.collation;
    match &*column.sql_type {
        "tinyint" | "smallint" | "mediumint" | "int" | "bigint" => (Kind::Int, None),
        "char" | "varchar" if collation.ends_with("_bin") => (Kind::Text, None),
        "char" | "varchar" if NEUTRAL.iter().any(|name| collation.contains(name)) => (Kind::LooseText, None),
        "binary" | "varbinary" => (Kind::Bytes, None),
        "uuid" => (Kind::Uuid, None),
        "timestamp" => (Kind::Other, Some(true)),
        "datetime" => (Kind::Other, Some(false)),
        _ => (Kind::Other, None),
    }
}

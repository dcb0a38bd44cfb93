//! PostgreSQL's catalog. No query here locks a user's table, so none waits for a migration.

use super::{ColumnRecord, Queries};
use crate::schema::Kind;

pub const USER_SCHEMAS: &str = "n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'";

pub const CLUSTER: &str = "SELECT system_identifier::text FROM pg_control_system()";
pub const ADDRESS: &str = "SELECT concat_ws(' ', inet_server_addr(), inet_server_port(), pg_postmaster_start_time())";
pub const SESSION: &str = "SELECT concat_ws(' ', '', oid, current_user, current_setting('search_path'))
    FROM pg_database WHERE datname = current_database()";

pub const QUERIES: Queries = Queries {
    server:
        "SELECT current_database()::text, pg_is_in_recovery()::text, 0, 1, 0, 0,
        array_to_string(ARRAY(SELECT quote_ident(s) FROM unnest(current_schemas(false)) s WHERE s !~ '^pg_temp'), ', ')",
    tables: "SELECT n.nspname::text, c.relname::text, pg_table_is_visible(c.oid)::text, (c.relkind = 'v')::text,
            (c.relkind IN ('m', 'f'))::text, c.relrowsecurity::text,
            (c.relkind IN ('r', 'p') AND NOT c.relhasrules AND has_schema_privilege(n.oid, 'USAGE')
                AND has_table_privilege(c.oid, 'SELECT') AND has_any_column_privilege(c.oid, 'UPDATE'))::text
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND $user_schemas ORDER BY c.oid",
    columns: "SELECT n.nspname::text, c.relname::text, a.attname::text,
            format_type(COALESCE(NULLIF(t.typbasetype, 0), t.oid), -1),
            CASE WHEN NOT l.collisdeterministic THEN 'nondeterministic' END,
            NULLIF(GREATEST(a.atttypmod, t.typtypmod), -1)::text, (a.attgenerated <> '')::text,
            (a.attidentity <> '' OR (a.atthasdef AND EXISTS (SELECT FROM pg_depend d
                WHERE d.refclassid = 'pg_class'::regclass AND d.refobjid = c.oid AND d.refobjsubid = a.attnum
                AND d.classid = 'pg_class'::regclass
                AND EXISTS (SELECT FROM pg_sequence s WHERE s.seqrelid = d.objid))))::text, 0
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
        JOIN pg_type t ON t.oid = a.atttypid LEFT JOIN pg_collation l ON l.oid = a.attcollation
        WHERE c.relkind IN ('r', 'p') AND $user_schemas ORDER BY c.oid, a.attnum",
    unique_keys: "SELECT n.nspname::text, c.relname::text, i.indexrelid::text, i.indisprimary::text,
            CASE WHEN i.indcollation[k.at] = a.attcollation
                AND to_jsonb(i) ->> 'indnullsnotdistinct' IS DISTINCT FROM 'true' THEN a.attname::text END
        FROM pg_index i JOIN pg_class c ON c.oid = i.indrelid JOIN pg_namespace n ON n.oid = c.relnamespace
        CROSS JOIN generate_series(0, i.indnkeyatts - 1) k(at)
        LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = i.indkey[k.at]
        WHERE i.indisunique AND $user_schemas ORDER BY i.indexrelid, k.at",
    // `SET NULL (columns)` clears only some of them, so it is reported as the vaguer `SET DEFAULT`.
    foreign_keys: "SELECT n.nspname::text, c.relname::text, f.oid::text, a.attname::text,
            pn.nspname::text, p.relname::text, pa.attname::text,
            CASE WHEN to_jsonb(f) ->> 'confdelsetcols' IS NULL THEN f.confdeltype::text ELSE 'd' END,
            f.confupdtype::text, f.condeferrable::text
        FROM pg_constraint f CROSS JOIN generate_subscripts(f.conkey, 1) k(at)
        JOIN pg_class c ON c.oid = f.conrelid JOIN pg_namespace n ON n.oid = c.relnamespace
        JOIN pg_class p ON p.oid = f.confrelid JOIN pg_namespace pn ON pn.oid = p.relnamespace
        JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = f.conkey[k.at]
        JOIN pg_attribute pa ON pa.attrelid = p.oid AND pa.attnum = f.confkey[k.at]
        WHERE f.contype = 'f' AND f.conparentid = 0 AND $user_schemas ORDER BY f.oid, k.at",
    // A body in another language may do anything. A trigger in C is taken to write what its arguments name.
    programs: r"WITH routines AS NOT MATERIALIZED (
            SELECT p.oid, p.pronamespace, p.proname, p.provolatile, p.prorettype, CASE
                WHEN l.lanname IN ('c', 'internal') THEN NULL
                WHEN l.lanname NOT IN ('sql', 'plpgsql') THEN 'execute'
                WHEN p.prosrc <> '' THEN p.prosrc
                ELSE 'delete ' || concat_ws(' ',
                    (SELECT string_agg(quote_ident(c.relname), ' ') FROM pg_depend d JOIN pg_class c
                        ON c.oid = d.refobjid WHERE d.classid = 'pg_proc'::regclass AND d.objid = p.oid),
                    (SELECT string_agg(quote_ident(c.proname) || '(', ' ') FROM pg_depend d JOIN pg_proc c
                        ON c.oid = d.refobjid WHERE d.classid = 'pg_proc'::regclass AND d.objid = p.oid))
                END AS body
            FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang)
        SELECT 'routine', n.nspname::text, r.proname::text, CASE WHEN r.provolatile = 'v' THEN r.body END
        FROM routines r JOIN pg_namespace n ON n.oid = r.pronamespace
        WHERE r.provolatile <> 'i' AND r.prorettype <> 'trigger'::regtype AND $user_schemas
        UNION SELECT 'trigger', n.nspname::text, c.relname::text,
            COALESCE(r.body, 'insert ' || replace(encode(t.tgargs, 'escape'), E'\\000', ' '))
        FROM pg_trigger t JOIN routines r ON r.oid = t.tgfoid
        JOIN pg_class c ON c.oid IN (t.tgrelid, pg_partition_root(t.tgrelid))
        JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE NOT t.tgisinternal AND t.tgname !~ '^cached_model_v[0-9]' AND $user_schemas
        UNION SELECT 'own', n.nspname::text, c.relname::text, t.tgname::text
        FROM pg_trigger t JOIN pg_class c ON c.oid = t.tgrelid JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE t.tgname ~ '^cached_model_v[0-9]' AND t.tgenabled IN ('O', 'A')
        UNION SELECT 'own', '', '', proname::text FROM pg_proc
        WHERE proname ~ '^cached_model_v[0-9]' AND pg_function_is_visible(oid)
        UNION SELECT 'rewrite', n.nspname::text, c.relname::text, quote_ident(target.relname)
        FROM pg_rewrite w JOIN pg_class c ON c.oid = w.ev_class JOIN pg_namespace n ON n.oid = c.relnamespace
        JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = w.oid
        JOIN pg_class target ON target.oid = d.refobjid WHERE $user_schemas
        UNION SELECT 'heir', n.nspname::text, c.relname::text, p.relname::text
        FROM pg_inherits i JOIN pg_class c ON c.oid = i.inhrelid JOIN pg_class p ON p.oid = i.inhparent
        JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.relkind IN ('r', 'p', 'f') AND $user_schemas
        ORDER BY 1, 2, 3, 4",
};

/// The column's kind, and whether it has a time zone if it is a timestamp.
pub fn classify(column: &ColumnRecord) -> (Kind, Option<bool>) {
    match &*column.sql_type {
        _ if !column.collation.is_empty() => (Kind::Other, None),
        "smallint" | "integer" | "bigint" => (Kind::Int, None),
        "text" | "character varying" | "bpchar" => (Kind::Text, None),
        "citext" => (Kind::LooseText, None),
        "bytea" => (Kind::Bytes, None),
        "uuid" => (Kind::Uuid, None),
        "timestamp with time zone" => (Kind::Other, Some(true)),
        "timestamp without time zone" => (Kind::Other, Some(false)),
        _ => (Kind::Other, None),
    }
}

//! Raw SQL of every shape gives what it gives on a bare connection.

use futures_util::TryStreamExt;
use sea_orm::{ConnectionTrait, DbBackend, Statement, StreamTrait, TransactionTrait};

use super::shop::{Rows, Shop, numbers, outcome};
use crate::support::Backend::{self, MariaDb, Postgres, Sqlite};
use crate::support::Result;

on_each_database!(
    each_statement_acts_as_on_a_bare_connection,
    bound_values_reach_the_queries_beside_a_write,
    returned_rows_are_the_callers_own,
    a_parent_that_ignores_edits_moves_only_for_new_and_lost_children,
    many_rows_keep_touches_and_counters_exact,
    sql_past_the_limits_still_runs_and_invalidates,
);

const ALL: &[Backend] = &[Sqlite, Postgres, MariaDb];
const STANDARD: &[Backend] = &[Sqlite, Postgres];
/// Whether shop 3 keeps its cached items.
const PRECISE: bool = true;
const WIDE: bool = false;

/// Where it runs, the statement, the shops that it touches, and how much it invalidates.
#[rustfmt::skip]
const CASES: &[(&[Backend], &str, &[i64], bool)] = &[
    (ALL, "INSERT INTO shop_items (shop_id, sku) VALUES (1, 'e'), (2, 'f')", &[1, 2], PRECISE),
    (ALL, "insert into shop_items (id, shop_id, sku) values (5, 1 + 1, 'e'); -- done", &[2], PRECISE),
    (ALL, "INSERT INTO shop_items VALUES (5, 1, NULL, 'e', 5, 0)", &[1], PRECISE),
    (ALL, "INSERT INTO shop_items (shop_id, sku) SELECT shop, CAST(id AS CHAR) FROM shop_log", &[2], PRECISE),
    (ALL, "INSERT INTO shop_items (shop_id, sku) VALUES (1, 'a')", &[], PRECISE),
    (ALL, "INSERT INTO shop_items (shop_id, sku) VALUES (9, 'e')", &[], PRECISE),
    (ALL, "UPDATE shop_items SET price = price + 1 WHERE sku IN ('a', 'c')", &[1, 2], PRECISE),
    (ALL, "UPDATE shop_items AS i SET shop_id = shop_id + 1 WHERE i.price < 3", &[1, 2], PRECISE),
    (ALL, "UPDATE shop_items SET shop_id = 1 WHERE shop_id IN (SELECT shop FROM shop_log)", &[1, 2], PRECISE),
    (ALL, "UPDATE shop_items SET id = 6 WHERE id = 3", &[2], PRECISE),
    (ALL, "UPDATE shop_items SET id = id + 2 WHERE id = 3", &[2], WIDE),
    (ALL, "UPDATE shop_items SET price = 0 WHERE id = 9", &[], PRECISE),
    (ALL, "UPDATE shop_items SET shop_id = 2 WHERE nothing = 1", &[], PRECISE),
    (ALL, "UPDATE shops SET id = 5 WHERE id = 2", &[5], WIDE),
    (ALL, "UPDATE shops SET id = id + 3 WHERE id < 3", &[4, 5], WIDE),
    (ALL, "UPDATE shops SET id = 2 WHERE id = 2", &[], PRECISE),
    (ALL, "UPDATE shops SET id = id + 0 WHERE id = 2", &[], WIDE),
    (ALL, "UPDATE shop_makers SET id = 5 WHERE id = 1", &[1, 2], WIDE),
    (ALL, "UPDATE shop_makers SET id = id + 3 WHERE id = 2", &[1], WIDE),
    (ALL, "DELETE FROM shop_items WHERE price <= 3", &[1, 2], PRECISE),
    (ALL, "DELETE FROM shop_makers WHERE id = 1", &[1, 2], PRECISE),
    (ALL, "DELETE FROM shops WHERE id = 1", &[], PRECISE),
    (ALL, "DELETE FROM shop_notes", &[1], PRECISE),
    (ALL, "INSERT INTO shop_log (shop) VALUES (1)", &[], PRECISE),
    (ALL, "UPDATE shop_items SET shop_id = 2 WHERE id = 1; INSERT INTO shop_log (shop) VALUES (1)", &[1, 2], PRECISE),
    (STANDARD, "WITH s AS (SELECT 2 AS id) DELETE FROM shop_items WHERE shop_id IN (SELECT id FROM s)", &[2], PRECISE),
    (STANDARD, "WITH shop_items AS (SELECT 3 AS id) DELETE FROM shop_items WHERE id IN (SELECT id FROM shop_items)", &[2], WIDE),
    (STANDARD, "UPDATE shop_items SET shop_id = 1 FROM shop_log l WHERE l.shop = shop_id", &[1, 2], PRECISE),
    (STANDARD, "INSERT INTO shop_items (shop_id, sku) VALUES (1, 'a'), (2, 'e') ON CONFLICT DO NOTHING", &[2], PRECISE),
    (STANDARD, "INSERT INTO shop_items (shop_id, sku) VALUES (2, 'a'), (2, 'e') ON CONFLICT (sku) DO UPDATE SET shop_id = excluded.shop_id", &[1, 2], PRECISE),
    (STANDARD, "INSERT INTO shop_items (shop_id, sku) VALUES (2, 'a') ON CONFLICT (sku) DO UPDATE SET price = 9", &[1], PRECISE),
    (STANDARD, "INSERT INTO shop_items (shop_id, sku) SELECT 2, sku FROM shop_items WHERE id = 1 ON CONFLICT (sku) DO UPDATE SET shop_id = 2", &[1, 2], WIDE),
    (&[Sqlite, MariaDb], "REPLACE INTO shop_items (shop_id, sku) VALUES (2, 'a')", &[1, 2], PRECISE),
    (&[Sqlite, MariaDb], "DELETE FROM shop_items WHERE id = 3; INSERT INTO shop_items (shop_id, sku) VALUES (1, 'a')", &[2], PRECISE),
    (&[Sqlite], "INSERT OR FAIL INTO shop_items (shop_id, sku) VALUES (2, 'e'), (1, 'a')", &[2], WIDE),
    (&[Sqlite], "UPDATE OR REPLACE shop_items SET sku = 'c' WHERE id = 1", &[2], WIDE),
    (&[Postgres], "DELETE FROM shop_items WHERE id = 3; INSERT INTO shop_items (shop_id, sku) VALUES (1, 'a')", &[], PRECISE),
    (&[Postgres], "DELETE FROM shop_items i USING shop_log l WHERE l.shop = i.shop_id", &[2], PRECISE),
    (&[Postgres], "UPDATE shop_items SET (shop_id, price) = (2, 7) WHERE id = 1", &[1, 2], PRECISE),
    (&[Postgres], "WITH gone AS (DELETE FROM shop_items WHERE id = 3 RETURNING id) SELECT * FROM gone", &[2], WIDE),
    (&[Postgres], "MERGE INTO shop_items i USING (SELECT 3 AS id) s ON i.id = s.id WHEN MATCHED THEN DELETE", &[2], WIDE),
    (&[Postgres], "WITH cheap AS (UPDATE shop_items SET price = 0 WHERE id = 3 RETURNING id) SELECT * FROM cheap", &[2], WIDE),
    (&[Postgres], "WITH a AS (UPDATE shop_items SET shop_id = 2 WHERE id = 1) UPDATE shop_items SET shop_id = 1 WHERE id = 3", &[1, 2], WIDE),
    (&[Postgres], "WITH a AS (DELETE FROM shop_log RETURNING shop) INSERT INTO shop_notes (item_id) SELECT shop + 1 FROM a", &[2], WIDE),
    (&[Postgres], "WITH a AS (DELETE FROM shop_notes RETURNING item_id) INSERT INTO shop_log (shop) SELECT item_id FROM a", &[1], WIDE),
    (&[Postgres], "WITH a AS (UPDATE shop_notes SET stars = 1) SELECT 1", &[], WIDE),
    (&[Postgres], "WITH a AS (UPDATE shop_items SET price = 0 WHERE id = 3) SELECT id FROM shop_items FOR UPDATE", &[2], WIDE),
    (&[Postgres], "WITH a AS (UPDATE shop_items SET sku = 'a' WHERE id = 3) SELECT 1", &[], PRECISE),
    (&[Postgres], "MERGE INTO shop_items i USING shops s ON i.shop_id = s.id WHEN MATCHED AND i.price = 3 THEN UPDATE SET price = 0", &[2], WIDE),
    (&[Postgres], "MERGE INTO shop_notes n USING (VALUES (1), (3)) v (id) ON n.item_id = v.id WHEN MATCHED THEN UPDATE SET stars = 1 WHEN NOT MATCHED THEN INSERT (item_id) VALUES (v.id)", &[2], WIDE),
    (&[Postgres], "DO $$ BEGIN DELETE FROM shop_items WHERE id = 3; END $$", &[2], WIDE),
    (&[Postgres], r#"DELETE FROM U&"shop_\0069tems" WHERE id = 3"#, &[2], WIDE),
    (&[Postgres], "EXPLAIN ANALYZE DELETE FROM shop_items WHERE id = 3", &[2], WIDE),
    (&[Postgres], "TRUNCATE shop_makers CASCADE", &[1, 2, 3], WIDE),
    (&[Postgres], "TRUNCATE TABLE shop_notes", &[1], PRECISE),
    (&[Postgres], "TRUNCATE shop_notes; UPDATE shop_items SET price = 0 WHERE id = 3", &[1, 2], PRECISE),
    (&[MariaDb], "TRUNCATE TABLE shop_notes", &[1], WIDE),
    (&[MariaDb], "INSERT INTO shop_items SET shop_id = 2, sku = 'e'", &[2], PRECISE),
    (&[MariaDb], "INSERT INTO shop_items (shop_id, sku) VALUES (2, 'a'), (2, 'e') ON DUPLICATE KEY UPDATE shop_id = VALUES(shop_id)", &[1, 2], PRECISE),
    (&[MariaDb], "INSERT INTO shop_items (shop_id, sku) VALUES (2, 'A') ON DUPLICATE KEY UPDATE price = 9", &[1], PRECISE),
    (&[MariaDb], "INSERT INTO shop_notes (item_id) VALUES (3) ON DUPLICATE KEY UPDATE id = id", &[2], PRECISE),
    (&[MariaDb], "INSERT IGNORE INTO shop_items (shop_id, sku) VALUES (2, 'c'), (2, 'e')", &[2], PRECISE),
    (&[MariaDb], "UPDATE shop_log l JOIN shop_items i ON l.shop = i.shop_id SET i.shop_id = 1", &[1, 2], PRECISE),
    (&[MariaDb], "UPDATE shop_log l JOIN shop_items i ON l.shop = i.shop_id SET i.shop_id = 1, l.shop = 0", &[1, 2], WIDE),
    (&[MariaDb], "UPDATE shop_log l JOIN shop_items i ON l.shop = i.shop_id SET price = 0, l.shop = 0", &[2], WIDE),
    (&[MariaDb], "UPDATE shop_items i JOIN shop_notes n ON n.item_id = i.id SET i.price = 0, n.item_id = i.id + 2", &[1, 2], WIDE),
    (&[MariaDb], "DELETE l, n FROM shop_log l JOIN shop_notes n ON l.id = n.item_id", &[1], WIDE),
    (&[MariaDb], "DELETE FROM l, n USING shop_log l JOIN shop_notes n ON l.id = n.item_id", &[1], WIDE),
    (&[MariaDb], "INSERT IGNORE INTO shop_notes (item_id) VALUES (3)", &[2], WIDE),
    (&[MariaDb], "INSERT IGNORE INTO shop_notes (id, item_id) VALUES (1 + 1, 1 + 2)", &[2], PRECISE),
    (&[MariaDb], "INSERT INTO shop_notes (id, item_id) VALUES (1 + 1, 1 + 2), (3.0, 2.0)", &[1, 2], WIDE),
    (&[MariaDb], "DELETE i FROM shop_log l JOIN shop_items i ON l.shop = i.shop_id", &[2], PRECISE),
    (&[MariaDb], "DELETE FROM shop_items ORDER BY id LIMIT 1", &[1], PRECISE),
    (&[MariaDb], "DELETE FROM shop_items WHERE id = 3 LIMIT 1", &[2], WIDE),
    (&[MariaDb], "DELETE /*!50000 FROM shop_items WHERE id = 3 */", &[2], WIDE),
];

async fn each_statement_acts_as_on_a_bare_connection(backend: Backend) -> Result {
    let (shop, twin) = (Shop::open(backend, 1).await?, Shop::open(backend, 1).await?);
    for &(_, sql, touched, is_precise) in CASES.iter().filter(|case| case.0.contains(&backend)) {
        // By default, MySQL does not number the rows of a SELECT in turn.
        let is_precise = is_precise && !(backend.is_mysql() && sql.contains("sku) SELECT"));
        for in_transaction in [false, true] {
            tokio::try_join!(shop.reset(), twin.reset())?;
            shop.check("nothing").await?;
            let (ours, theirs) = if in_transaction {
                (run_in_transaction(&shop.db, sql).await?, run_in_transaction(twin.db.inner(), sql).await?)
            } else {
                (run(&shop.db, sql).await, run(twin.db.inner(), sql).await)
            };
            assert_eq!(ours, theirs, "{sql}");
            assert_eq!(shop.contents().await?, twin.contents().await?, "{sql}");
            assert_eq!(shop.touched().await?, touched, "{sql}");
            assert!(!is_precise || shop.still_caches_third_shop().await?, "{sql} invalidates too much");
            shop.check(sql).await?;
        }
    }
    Ok(())
}

/// A row that another transaction has locked ends in a multixact, and a cursor would forbid the `TRUNCATE`.
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_writing_cte_touches_past_locks_earlier_writes_and_a_truncating_function() -> Result {
    let shop = Shop::open(Postgres, 1).await?;
    let other = shop.bare.begin().await?;
    other.execute_unprepared("SELECT FROM shop_items FOR KEY SHARE").await?;
    let transaction = shop.db.begin().await?;
    let import = transaction.execute_unprepared("UPDATE shop_items SET price = 0 WHERE id = 1");
    cached_model::without_touching(import).await?;
    transaction.execute_unprepared("WITH a AS (UPDATE shop_items SET price = 0 WHERE id = 3) SELECT 1").await?;
    assert_eq!(numbers(&transaction, "SELECT COUNT(*) FROM pg_cursors WHERE name <> ''").await?, [[0]]);
    transaction.commit().await?;
    other.rollback().await?;
    assert_eq!(numbers(&shop.bare, "SELECT version FROM shops ORDER BY id").await?, [[0], [1], [0]]);

    let empty = "CREATE FUNCTION empty() RETURNS int LANGUAGE plpgsql AS 'BEGIN TRUNCATE shop_notes; RETURN 1; END'";
    shop.db.execute_unprepared(empty).await?;
    let sql = "WITH a AS (DELETE FROM shop_makers WHERE id = 9) SELECT empty()";
    assert_eq!(numbers(&shop.db, sql).await?, [[1]]);
    shop.check(sql).await
}

async fn run(db: &impl ConnectionTrait, sql: &str) -> String {
    outcome(db.get_database_backend(), sql, db.execute_unprepared(sql).await)
}

async fn run_in_transaction(db: &impl TransactionTrait, sql: &str) -> Result<String> {
    let transaction = db.begin().await?;
    let outcome = run(&transaction, sql).await;
    sea_orm::TransactionSession::commit(transaction).await?;
    Ok(outcome)
}

async fn bound_values_reach_the_queries_beside_a_write(backend: Backend) -> Result {
    let shop = Shop::open(backend, 1).await?;
    let backend = shop.db.get_database_backend();
    let sql = match backend {
        DbBackend::Postgres => "UPDATE shop_items SET shop_id = $3 WHERE sku <> '?' AND (sku = $1 OR id = $2)",
        DbBackend::MySql => "UPDATE shop_items SET shop_id = ? WHERE sku <> '?' AND (sku = ? OR id = ?)",
        _ => "UPDATE shop_items SET shop_id = ?3 WHERE sku <> '?' AND (sku = ?1 OR id = ?2)",
    };
    let mut values = ["'; DELETE FROM shops; --".into(), 1.into(), 2.into()];
    values.rotate_right(usize::from(backend == DbBackend::MySql));
    shop.check("nothing").await?;
    assert_eq!(shop.db.execute_raw(Statement::from_sql_and_values(backend, sql, values)).await?.rows_affected(), 1);
    assert_eq!(shop.touched().await?, [1, 2]);
    assert!(shop.still_caches_third_shop().await?);
    shop.check(sql).await
}

async fn returned_rows_are_the_callers_own(backend: Backend) -> Result {
    if backend.is_mysql() {
        return Ok(());
    }
    let shop = Shop::open(backend, 1).await?;
    let statement = |sql| Statement::from_string(shop.db.get_database_backend(), sql);
    shop.check("nothing").await?;
    let insert = "INSERT INTO shop_items (shop_id, sku, price) VALUES (1, 'e', 8), (2, 'f', 9) RETURNING price AS id";
    assert_eq!(numbers(&shop.db, insert).await?, [[8], [9]]);
    shop.check(insert).await?;
    assert_eq!(numbers(&shop.db, "UPDATE shop_items SET price = 7 WHERE id = 1").await?, Rows::new());
    shop.check("an update sent as a query").await?;

    let first = shop.db.query_one_raw(statement("DELETE FROM shop_items WHERE shop_id = 1 RETURNING *")).await?;
    assert_eq!(first.ok_or("no row")?.column_names().len(), 6);
    shop.check("a delete of which one row is fetched").await?;
    let rows = shop.db.stream_raw(statement("DELETE FROM shop_items WHERE shop_id = 2 RETURNING id")).await?;
    shop.check("a delete whose stream is unread").await?;
    assert_eq!(rows.try_collect::<Vec<_>>().await?.len(), 2);
    Ok(())
}

async fn a_parent_that_ignores_edits_moves_only_for_new_and_lost_children(backend: Backend) -> Result {
    let shop = Shop::open(backend, 1).await?;
    let on_conflict = if backend == MariaDb { "ON DUPLICATE KEY UPDATE" } else { "ON CONFLICT (id) DO UPDATE SET" };
    let upsert = |id| format!("INSERT INTO shop_notes (id, item_id) VALUES ({id}, 1) {on_conflict} stars = 5");
    let steps = [
        ("UPDATE shop_notes SET stars = 1, item_id = 1".to_owned(), [0, 0]),
        (upsert(1), [0, 0]),
        (upsert(2), [1, 0]),
        ("UPDATE shop_notes SET item_id = 2".to_owned(), [2, 1]),
        ("DELETE FROM shop_notes WHERE id = 1".to_owned(), [2, 2]),
    ];
    for (sql, versions) in steps {
        shop.db.execute_unprepared(&sql).await?;
        assert_eq!(
            numbers(&shop.bare, "SELECT version FROM shop_items WHERE id < 3 ORDER BY id").await?.concat(),
            versions
        );
        shop.check(&sql).await?;
    }
    Ok(())
}

/// More rows than stay in memory, under more parents than wait for a commit. `ROWS=1000000` tries more.
async fn many_rows_keep_touches_and_counters_exact(backend: Backend) -> Result {
    const SHOPS: i64 = 11_000;
    let rows: i64 = std::env::var("ROWS").map_or(Ok(2 * SHOPS), |rows| rows.parse())?;
    let shop = Shop::open(backend, 1).await?;
    let digit = (0..10).map(|digit| format!("SELECT {digit} AS n")).collect::<Vec<_>>().join(" UNION ALL ");
    let count_to = |end: i64| {
        let places = 0..=(end - 1).ilog10();
        let sum: Vec<_> = places.clone().map(|place| format!("d{place}.n * {}", 10_i64.pow(place))).collect();
        let digits: Vec<_> = places.map(|place| format!("({digit}) d{place}")).collect();
        format!("(SELECT {} AS n FROM {}) numbers WHERE n < {end}", sum.join(" + "), digits.join(", "))
    };
    shop.bare.execute_unprepared(&format!("INSERT INTO shops (id) SELECT n + 4 FROM {}", count_to(SHOPS))).await?;
    let insert = "INSERT INTO shop_items (shop_id, sku)";
    let steps = [
        format!("{insert} SELECT 4 + n % {SHOPS}, CAST(n AS CHAR(9)) FROM {}", count_to(rows)),
        "UPDATE shop_items SET price = 1 WHERE shop_id > 3".to_owned(),
        format!("UPDATE shop_items SET shop_id = 4 + shop_id % {SHOPS} WHERE shop_id > 3"),
        "DELETE FROM shop_items WHERE shop_id > 3".to_owned(),
    ];
    for sql in steps {
        shop.bare.execute_unprepared("UPDATE shops SET version = 0").await?;
        shop.db.schema_changed().await?;
        shop.check("nothing").await?;
        assert_eq!(shop.db.execute_unprepared(&sql).await?.rows_affected(), rows as u64);
        assert!(shop.touched().await?.into_iter().eq(4..4 + SHOPS), "{sql}");
        shop.check(&sql).await?;
    }
    Ok(())
}

async fn sql_past_the_limits_still_runs_and_invalidates(backend: Backend) -> Result {
    let shop = Shop::open(backend, 1).await?;
    let long = format!("DELETE FROM shop_items WHERE id = 3 AND sku <> '{}'", "x".repeat(1 << 20));
    let deep = format!("UPDATE shop_items SET shop_id = 3 WHERE id = {}1{}", "(".repeat(60), ")".repeat(60));
    let chained = format!("UPDATE shop_items SET price = 9 WHERE {} id = 2", "id = 0 OR ".repeat(900));
    for sql in [long, deep, chained] {
        shop.check("nothing").await?;
        assert_eq!(shop.db.execute_unprepared(&sql).await?.rows_affected(), 1);
        shop.check(&sql[..40]).await?;
    }
    Ok(())
}

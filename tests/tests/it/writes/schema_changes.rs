//! Schemas that change, and writes that the database makes by itself.

use cached_model::Cache;
use sea_orm::{ConnectionTrait, DbBackend, MockDatabase, MockExecResult, TransactionTrait};

use super::shop::{Shop, cached_numbers, numbers};
use crate::support::{Backend, Result};

on_each_database!(
    tables_may_come_after_the_handle,
    a_trigger_that_writes_elsewhere_is_followed,
    a_routine_that_writes_is_followed,
    a_write_through_a_view_is_followed,
    a_column_dropped_past_the_handle_fails_no_write,
);

async fn tables_may_come_after_the_handle(backend: Backend) -> Result {
    let database = backend.create();
    let db = Cache::memory().attach(database.connect(1).await).await?;
    let shops = "CREATE TABLE shops (id INTEGER PRIMARY KEY, items_count INTEGER, version INTEGER)";
    database.connect(1).await.execute_unprepared(shops).await?;
    let count = "SELECT items_count FROM shops WHERE id = 1";
    assert!(cached_numbers(&db, count).await?.is_empty());

    let transaction = db.begin().await?;
    transaction.execute_unprepared("CREATE TABLE shop_items (id INTEGER PRIMARY KEY, shop_id INTEGER)").await?;
    transaction.execute_unprepared("INSERT INTO shops (id) VALUES (1)").await?;
    transaction.execute_unprepared("INSERT INTO shop_items VALUES (1, 1)").await?;
    transaction.commit().await?;
    assert_eq!(cached_numbers(&db, count).await?, [[1]]);
    db.execute_unprepared("INSERT INTO shop_items VALUES (2, 1)").await?;
    assert_eq!(cached_numbers(&db, count).await?, [[2]]);
    Ok(())
}

async fn a_trigger_that_writes_elsewhere_is_followed(backend: Backend) -> Result {
    let shop = Shop::open(backend, 1).await?;
    let (head, body) = (
        "CREATE TRIGGER clear AFTER INSERT ON shop_log FOR EACH ROW",
        "DELETE FROM shop_items WHERE shop_id = NEW.shop;",
    );
    let trigger = match backend {
        Backend::Postgres => format!(
            "CREATE FUNCTION clear() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body} RETURN NEW; END $$;
             {head} EXECUTE FUNCTION clear()"
        ),
        _ => format!("{head} BEGIN {body} END"),
    };
    shop.db.execute_unprepared(&trigger).await?;
    shop.check("nothing").await?;
    shop.db.execute_unprepared("INSERT INTO shop_log (shop) VALUES (1)").await?;
    assert_eq!(shop.touched().await?, [1]);
    shop.check("a trigger").await
}

async fn a_routine_that_writes_is_followed(backend: Backend) -> Result {
    let shop = Shop::open(backend, 1).await?;
    let body = "BEGIN DELETE FROM shop_items WHERE id = item;";
    let routines = match backend {
        Backend::Postgres => [
            format!("CREATE FUNCTION take(item int) RETURNS int LANGUAGE plpgsql AS $$ {body} RETURN 1; END $$"),
            format!("CREATE PROCEDURE remove(item int) LANGUAGE plpgsql AS $$ {body} END $$"),
        ],
        Backend::MariaDb => [
            format!("CREATE FUNCTION take(item int) RETURNS int {body} RETURN 1; END"),
            format!("CREATE PROCEDURE remove(item int) {body} END"),
        ],
        // It has no routines, so a script stands in.
        Backend::Sqlite => {
            shop.check("nothing").await?;
            shop.db.execute_unprepared("BEGIN; DELETE FROM shop_items WHERE id = 3; COMMIT").await?;
            return shop.check("a script").await;
        }
    };
    for routine in routines {
        shop.db.execute_unprepared(&routine).await?;
    }
    for call in ["SELECT take(1)", "CALL remove(3)"] {
        shop.check("nothing").await?;
        shop.db.execute_unprepared(call).await?;
        shop.check(call).await?;
    }
    assert_eq!(shop.touched().await?, [1, 2]);
    Ok(())
}

async fn a_write_through_a_view_is_followed(backend: Backend) -> Result {
    let shop = Shop::open(backend, 1).await?;
    shop.db.execute_unprepared("CREATE VIEW cheap AS SELECT id FROM shop_items WHERE price = 3").await?;
    if backend == Backend::Sqlite {
        let trigger = "CREATE TRIGGER t INSTEAD OF DELETE ON cheap BEGIN DELETE FROM shop_items WHERE id = OLD.id; END";
        shop.db.execute_unprepared(trigger).await?;
    }
    shop.check("nothing").await?;
    shop.db.execute_unprepared("DELETE FROM cheap").await?;
    assert_eq!(shop.touched().await?, [2]);
    shop.check("a delete through a view").await
}

async fn a_column_dropped_past_the_handle_fails_no_write(backend: Backend) -> Result {
    let shop = Shop::open(backend, 1).await?;
    shop.bare.execute_unprepared("ALTER TABLE shops DROP COLUMN version").await?;
    shop.db.execute_unprepared("DELETE FROM shop_items WHERE id = 1").await?;
    assert_eq!(numbers(&shop.bare, "SELECT items_count FROM shops WHERE id = 1").await?, [[1]]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_write_to_a_partition_invalidates_its_table() -> Result {
    let database = Backend::Postgres.create();
    let db = Cache::memory().attach(database.connect(1).await).await?;
    db.execute_unprepared(
        "CREATE TABLE shops (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE part PARTITION OF shops DEFAULT",
    )
    .await?;
    for (table, id) in [("part", 1), ("shops", 2)] {
        let query = format!("SELECT id FROM shops WHERE id = {id}");
        assert!(cached_numbers(&db, &query).await?.is_empty());
        db.execute_unprepared(&format!("INSERT INTO {table} VALUES ({id})")).await?;
        assert_eq!(cached_numbers(&db, &query).await?, [[id]]);
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn only_a_lasting_change_of_search_path_stops_caching() -> Result {
    let shop = Shop::open(Backend::Postgres, 1).await?;
    for (sql, caches) in [("SET LOCAL search_path = public", true), ("SET search_path = public", false)] {
        let transaction = shop.db.begin().await?;
        transaction.execute_unprepared(sql).await?;
        transaction.commit().await?;
        shop.check(sql).await?;
        assert_eq!(shop.still_caches_third_shop().await?, caches);
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_parent_is_paid_before_its_name_means_another_table() -> Result {
    let shop = Shop::open(Backend::Postgres, 1).await?;
    shop.db.execute_unprepared("CREATE SCHEMA tenant; CREATE TABLE tenant.shops (LIKE shops)").await?;
    for (id, switch) in [(1, "SET LOCAL search_path = tenant"), (3, "SELECT set_config('search_path', 'tenant', true)")]
    {
        let transaction = shop.db.begin().await?;
        transaction.execute_unprepared(&format!("DELETE FROM shop_items WHERE id = {id}")).await?;
        transaction.execute_unprepared(switch).await?;
        transaction.commit().await?;
        shop.check(switch).await?;
    }
    assert_eq!(shop.touched().await?, [1, 2]);
    Ok(())
}

#[tokio::test]
async fn a_mock_gets_only_the_callers_statements() -> Result {
    let mock =
        MockDatabase::new(DbBackend::Postgres).append_exec_results([MockExecResult::default()]).into_connection();
    let db = Cache::memory().attach(mock.clone()).await?;
    db.execute_unprepared("DELETE FROM shop_items").await?;
    let log = mock.into_transaction_log();
    let sent: Vec<_> = log.iter().flat_map(|transaction| transaction.statements()).map(|it| &*it.sql).collect();
    assert_eq!(sent, ["DELETE FROM shop_items"]);
    Ok(())
}

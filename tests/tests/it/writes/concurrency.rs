//! Rows that another transaction changes while a write is on its way.

use std::time::Duration;

use futures_util::future::try_join_all;
use sea_orm::{ConnectionTrait, DbErr, TransactionTrait};

use super::shop::{Shop, numbers};
use crate::support::{Backend, Result};

on_each_database!(
    rows_that_enter_or_leave_the_filter_are_not_missed,
    an_upsert_moves_a_row_that_was_inserted_meanwhile,
    mixed_writers_all_commit_and_lose_no_count,
    a_recount_beside_writers_loses_no_count,
);

/// Starts `second` while a transaction that has run `first` is open, and then commits that.
async fn race(shop: &Shop, first: &[&str], second: &str) -> Result {
    shop.check("nothing").await?;
    let transaction = shop.db.begin().await?;
    for sql in first {
        transaction.execute_unprepared(sql).await?;
    }
    let commit = async {
        tokio::time::sleep(Duration::from_millis(200)).await;
        transaction.commit().await
    };
    tokio::try_join!(shop.db.execute_unprepared(second), commit)?;
    shop.check(second).await
}

async fn rows_that_enter_or_leave_the_filter_are_not_missed(backend: Backend) -> Result {
    let swap = ["UPDATE shop_items SET price = 9 WHERE id = 1", "UPDATE shop_items SET price = 1 WHERE id = 3"];
    for write in ["UPDATE shop_items SET shop_id = 3 WHERE price < 3", "DELETE FROM shop_items WHERE price < 3"] {
        let shop = Shop::open(backend, 2).await?;
        race(&shop, &swap, write).await?;
        assert_eq!(numbers(&shop.bare, "SELECT items_count FROM shops WHERE id < 3 ORDER BY id").await?, [[1], [0]]);
        assert_eq!(numbers(&shop.bare, "SELECT version FROM shops WHERE id = 2").await?, [[2]]);
    }
    Ok(())
}

async fn an_upsert_moves_a_row_that_was_inserted_meanwhile(backend: Backend) -> Result {
    let shop = Shop::open(backend, 2).await?;
    let on_conflict =
        if backend == Backend::MariaDb { "ON DUPLICATE KEY UPDATE" } else { "ON CONFLICT (sku) DO UPDATE SET" };
    let upsert = format!("INSERT INTO shop_items (shop_id, sku) VALUES (2, 'e') {on_conflict} shop_id = 2");
    race(&shop, &["INSERT INTO shop_items (shop_id, sku) VALUES (1, 'e')"], &upsert).await?;
    assert_eq!(numbers(&shop.bare, "SELECT items_count, version FROM shops WHERE id = 1").await?, [[2, 2]]);
    Ok(())
}

async fn churn(shop: &Shop, writer: usize) -> std::result::Result<(), DbErr> {
    let is_mysql = shop.database.backend == Backend::MariaDb;
    let on_conflict = if is_mysql { "ON DUPLICATE KEY UPDATE" } else { "ON CONFLICT (sku) DO UPDATE SET" };
    for round in 0..5 {
        let (own, sku) = (1 + writer % 2, format!("'{writer}-{round}'"));
        let steps = [
            format!("INSERT INTO shop_items (shop_id, sku) VALUES ({own}, {sku}) {on_conflict} price = 1"),
            format!("UPDATE shop_items SET shop_id = {} WHERE sku = {sku}", 3 - own),
            format!("INSERT INTO shop_notes (item_id) SELECT id FROM shop_items WHERE sku = {sku}"),
            format!("DELETE FROM shop_items WHERE sku = {sku} AND {round} > 0"),
        ];
        for sql in steps {
            shop.db.execute_unprepared(&sql).await?;
        }
    }
    Ok(())
}

async fn mixed_writers_all_commit_and_lose_no_count(backend: Backend) -> Result {
    // SQLite's lock has no queue, so on a busy machine one of many connections can time out.
    let shop = Shop::open(backend, if backend == Backend::Sqlite { 2 } else { 16 }).await?;
    try_join_all((0..16).map(|writer| churn(&shop, writer))).await?;
    assert_eq!(numbers(&shop.bare, "SELECT items_count FROM shops ORDER BY id").await?, [[10], [9], [1]]);
    shop.check("16 writers").await
}

async fn a_recount_beside_writers_loses_no_count(backend: Backend) -> Result {
    let shop = Shop::open(backend, 5).await?;
    shop.bare.execute_unprepared("UPDATE shops SET items_count = 100 WHERE id < 3").await?;
    let inserts: Vec<_> =
        (0..40).map(|sku| format!("INSERT INTO shop_items (shop_id, sku) VALUES (1, '{sku}')")).collect();
    let writers = try_join_all(inserts.iter().map(|sql| shop.db.execute_unprepared(sql)));
    let (fixed, _) = tokio::try_join!(shop.db.recount::<super::shop::store::Entity>(), writers)?;
    assert_eq!(fixed, 2);
    shop.check("a recount").await
}

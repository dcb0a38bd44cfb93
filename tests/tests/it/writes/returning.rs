//! MariaDB's `RETURNING`, and SeaORM's `mariadb-use-returning` feature.
//!
//! sea-query 1.0 writes no `RETURNING` for MySQL. So under the feature, builders send their writes as queries and
//! get no rows, on a bare connection too.

use sea_orm::ActiveValue::Set;
use sea_orm::sea_query::OnConflict;
use sea_orm::{
    ActiveModelTrait, ColumnTrait, ConnectionTrait, DbBackend, DbErr, EntityTrait, ExecResult, QueryFilter,
    QueryResult, Statement, TransactionTrait,
};

use super::shop::{Shop, item, note, numbers, store};
use crate::support::{Backend, Result};

type Answer<T> = std::result::Result<T, DbErr>;

/// All that the feature does is make `support_returning` true.
struct Returning<'a, C>(&'a C);

#[async_trait::async_trait]
impl<C: ConnectionTrait> ConnectionTrait for Returning<'_, C> {
    fn get_database_backend(&self) -> DbBackend {
        self.0.get_database_backend()
    }

    async fn execute_raw(&self, statement: Statement) -> Answer<ExecResult> {
        self.0.execute_raw(statement).await
    }

    async fn execute_unprepared(&self, sql: &str) -> Answer<ExecResult> {
        self.0.execute_unprepared(sql).await
    }

    async fn query_one_raw(&self, statement: Statement) -> Answer<Option<QueryResult>> {
        self.0.query_one_raw(statement).await
    }

    async fn query_all_raw(&self, statement: Statement) -> Answer<Vec<QueryResult>> {
        self.0.query_all_raw(statement).await
    }

    fn support_returning(&self) -> bool {
        true
    }
}

/// The shops that each path of [`write`] touches.
const TOUCHED: &[&[i64]] =
    &[&[1], &[2], &[1, 2], &[1, 2], &[1, 2], &[1], &[2], &[1], &[], &[1], &[], &[1, 2], &[1, 2], &[2], &[1, 2], &[1]];

/// Makes one write, and tells what the caller saw.
async fn write(db: &impl ConnectionTrait, path: usize) -> String {
    let db = &Returning(db);
    let new = |shop, sku: &str| item::ActiveModel { shop_id: Set(shop), sku: Set(sku.into()), ..Default::default() };
    let two = || item::Entity::insert_many([new(1, "e"), new(2, "f")]);
    let updating = |column| OnConflict::column(item::Column::Sku).update_column(column).to_owned();
    let upsert = |column| item::Entity::insert(new(2, "a")).on_conflict(updating(column));
    let raw = async |sql: &str| format!("{:?}", numbers(db, sql).await.expect(sql));
    match path {
        0 => format!("{:?}", new(1, "e").insert(db).await),
        1 => format!("{:?}", item::Entity::insert(new(2, "e")).exec(db).await),
        2 => format!("{:?}", two().exec(db).await),
        3 => format!("{:?}", two().exec_with_returning(db).await),
        4 => format!("{:?}", upsert(item::Column::ShopId).exec_with_returning(db).await),
        5 => format!("{:?}", upsert(item::Column::Price).exec(db).await),
        6 => format!("{:?}", note::ActiveModel { item_id: Set(3), ..Default::default() }.insert(db).await),
        7 => {
            let delete = item::Entity::delete_many().filter(item::Column::ShopId.eq(1));
            format!("{:?}", delete.exec_with_returning(db).await)
        }
        8 => format!("{:?}", store::Entity::delete_by_id(1).exec_with_returning(db).await),
        9 => format!("{:?}", item::Entity::delete_by_id(1).exec_with_returning(db).await),
        10 => format!("{:?}", new(1, "a").insert(db).await),
        11 => raw("INSERT INTO shop_items (shop_id, sku) VALUES (1, 'e'), (2, 'f') RETURNING id, shop_id").await,
        12 => {
            raw("INSERT INTO shop_items SET shop_id = 2, sku = 'a' ON DUPLICATE KEY UPDATE shop_id = 2 RETURNING id")
                .await
        }
        13 => raw("INSERT IGNORE INTO shop_items (shop_id, sku) VALUES (2, 'c'), (2, 'e') RETURNING shop_id").await,
        14 => raw("REPLACE INTO shop_items (shop_id, sku) VALUES (2, 'a') RETURNING id, shop_id").await,
        _ => raw("DELETE FROM shop_items WHERE shop_id = 1 RETURNING id, shop_id, price").await,
    }
}

#[tokio::test]
#[ignore = "needs MariaDB"]
async fn writes_that_return_rows_act_as_on_a_bare_connection() -> Result {
    if Backend::MariaDb.is_mysql() {
        return Ok(());
    }
    let (shop, twin) = (Shop::open(Backend::MariaDb, 1).await?, Shop::open(Backend::MariaDb, 1).await?);
    for (path, &touched) in TOUCHED.iter().enumerate() {
        for in_transaction in [false, true] {
            tokio::try_join!(shop.reset(), twin.reset())?;
            shop.check("nothing").await?;
            let ours = if in_transaction {
                let transaction = shop.db.begin().await?;
                let seen = write(&transaction, path).await;
                transaction.commit().await?;
                seen
            } else {
                write(&shop.db, path).await
            };
            assert_eq!(ours, write(&twin.bare, path).await, "path {path}");
            assert_eq!(shop.contents().await?, twin.contents().await?, "path {path}");
            assert_eq!(shop.touched().await?, touched, "path {path}");
            assert!(shop.still_caches_third_shop().await?, "path {path} invalidates too much");
            shop.check(&ours).await?;
        }
    }
    Ok(())
}

//! Shops with items and their notes, twice: behind the handle, and on a bare connection.

use cached_model::{Cache, CachedDb, cached};
use sea_orm::{ConnectionTrait, DatabaseConnection, DbBackend, DbErr, ExecResult, Statement};

use crate::support::{Backend, Result, TestDatabase};

pub mod store {
    use sea_orm::entity::prelude::*;

    #[sea_orm::model]
    #[derive(Clone, Debug, PartialEq, DeriveEntityModel, cached_model::CachedModel)]
    #[sea_orm(table_name = "shops")]
    pub struct Model {
        #[sea_orm(primary_key)]
        pub id: i32,
        pub items_count: i32,
        pub version: i32,
    }

    impl ActiveModelBehavior for ActiveModel {}
}

pub mod item {
    use sea_orm::entity::prelude::*;

    #[sea_orm::model]
    #[derive(Clone, Debug, PartialEq, DeriveEntityModel, cached_model::CachedModel)]
    #[sea_orm(table_name = "shop_items")]
    pub struct Model {
        #[sea_orm(primary_key)]
        pub id: i32,
        pub shop_id: i32,
        pub sku: String,
        pub price: i32,
        pub version: i32,
        #[touch(column = "version")]
        #[counter_cache(column = "items_count")]
        #[sea_orm(belongs_to, from = "shop_id", to = "id")]
        pub shop: BelongsTo<super::store::Entity>,
    }

    impl ActiveModelBehavior for ActiveModel {}
}

pub mod note {
    use sea_orm::entity::prelude::*;

    #[sea_orm::model]
    #[derive(Clone, Debug, PartialEq, DeriveEntityModel, cached_model::CachedModel)]
    #[sea_orm(table_name = "shop_notes")]
    pub struct Model {
        #[sea_orm(primary_key)]
        pub id: i32,
        pub item_id: i32,
        pub stars: i32,
        #[touch(column = "version", on(insert, delete))]
        #[sea_orm(belongs_to, from = "item_id", to = "id")]
        pub item: BelongsTo<super::item::Entity>,
    }

    impl ActiveModelBehavior for ActiveModel {}
}

/// Nothing watches the makers or the log.
const SCHEMA: &str = "
    CREATE TABLE shop_makers (id INTEGER PRIMARY KEY);
    CREATE TABLE shop_log (id {id}, shop INTEGER);
    CREATE TABLE shops (id {id}, items_count {zero}, version {zero});
    CREATE TABLE shop_items (
        id {id}, shop_id INTEGER NOT NULL, maker_id INTEGER, sku VARCHAR(20) NOT NULL UNIQUE, price {zero}, version {zero},
        FOREIGN KEY (shop_id) REFERENCES shops (id) ON DELETE CASCADE ON UPDATE CASCADE,
        FOREIGN KEY (maker_id) REFERENCES shop_makers (id) ON DELETE CASCADE ON UPDATE SET NULL);
    CREATE TABLE shop_notes (
        id {id}, item_id INTEGER NOT NULL, stars {zero}, FOREIGN KEY (item_id) REFERENCES shop_items (id) ON DELETE CASCADE);
    CREATE INDEX shop_items_shop ON shop_items (shop_id);
    CREATE INDEX shop_notes_item ON shop_notes (item_id)";

/// Shop 1 has items 1 and 2, shop 2 has item 3, and shop 3 has item 4.
const ROWS: &str = "
    INSERT INTO shop_makers VALUES (1), (2);
    INSERT INTO shops (items_count) VALUES (2), (1), (1);
    INSERT INTO shop_items (shop_id, maker_id, sku, price) VALUES (1, 1, 'a', 1), (1, 2, 'b', 2), (2, 1, 'c', 3), (3, NULL, 'd', 4);
    INSERT INTO shop_notes (item_id) VALUES (1);
    INSERT INTO shop_log (shop) VALUES (2), (2)";

const CONTENTS: [&str; 4] = [
    "SELECT id FROM shops ORDER BY id",
    "SELECT shop_id, price FROM shop_items ORDER BY sku",
    "SELECT item_id, stars FROM shop_notes ORDER BY id",
    "SELECT shop FROM shop_log ORDER BY id",
];

pub type Rows = Vec<Vec<i64>>;

pub async fn numbers(db: &impl ConnectionTrait, sql: &str) -> std::result::Result<Rows, DbErr> {
    let rows = db.query_all_raw(Statement::from_string(db.get_database_backend(), sql)).await?;
    let cells = |row: &sea_orm::QueryResult| {
        let cell = |at| row.try_get_by_index::<i64>(at).or_else(|_| row.try_get_by_index::<i32>(at).map(i64::from));
        (0..row.column_names().len()).map(cell).collect()
    };
    rows.iter().map(cells).collect()
}

#[cached]
pub async fn cached_numbers(db: &CachedDb, sql: &str) -> std::result::Result<Rows, DbErr> {
    numbers(db, sql).await
}

pub struct Shop {
    pub cache: Cache,
    pub db: CachedDb,
    /// The same database, past the handle.
    pub bare: DatabaseConnection,
    pub database: TestDatabase,
}

impl Shop {
    pub async fn open(backend: Backend, connections: u32) -> Result<Self> {
        let (cache, database) = (Cache::memory(), backend.create());
        let bare = database.connect(3).await;
        let id = match backend {
            Backend::Sqlite => "INTEGER PRIMARY KEY",
            Backend::Postgres => "SERIAL PRIMARY KEY",
            Backend::MariaDb => "INTEGER AUTO_INCREMENT PRIMARY KEY",
        };
        bare.execute_unprepared(&SCHEMA.replace("{id}", id).replace("{zero}", "INTEGER NOT NULL DEFAULT 0")).await?;
        bare.execute_unprepared(ROWS).await?;
        let db = cache.attach(database.connect(connections).await).await?;
        Ok(Self { cache, db, bare, database })
    }

    /// Puts the first rows back, with their ids.
    pub async fn reset(&self) -> Result {
        let empty = |table| match self.database.backend {
            Backend::Sqlite => format!("DELETE FROM {table};"),
            Backend::Postgres => format!("DELETE FROM {table}; SELECT setval('{table}_id_seq', 1, false);"),
            Backend::MariaDb => format!("DELETE FROM {table}; ALTER TABLE {table} AUTO_INCREMENT = 1;"),
        };
        let empty = ["shop_notes", "shop_items", "shops", "shop_log"].map(empty).concat();
        self.bare.execute_unprepared(&format!("{empty} DELETE FROM shop_makers; {ROWS}")).await?;
        Ok(self.cache.clear().await?)
    }

    /// Asserts that no cached query is stale and no counter is off, and leaves the queries cached.
    pub async fn check(&self, context: &str) -> Result {
        let by_id = (1..=6).flat_map(|id| {
            [
                format!("SELECT price FROM shop_items WHERE shop_id = {id} ORDER BY sku"),
                format!("SELECT shop_id, price, version FROM shop_items WHERE id = {id}"),
                format!("SELECT items_count, version FROM shops WHERE id = {id}"),
                format!("SELECT stars FROM shop_notes WHERE item_id = {id} ORDER BY id"),
            ]
        });
        for sql in by_id.chain([CONTENTS[1].to_owned()]) {
            assert_eq!(
                cached_numbers(&self.db, &sql).await?,
                numbers(&self.bare, &sql).await?,
                "{sql} after {context}"
            );
        }
        let wrong =
            "SELECT id FROM shops WHERE items_count <> (SELECT COUNT(*) FROM shop_items WHERE shop_id = shops.id)";
        assert_eq!(numbers(&self.bare, wrong).await?, Rows::new(), "miscounted after {context}");
        Ok(())
    }

    /// The shops that have been touched.
    pub async fn touched(&self) -> Result<Vec<i64>> {
        Ok(numbers(&self.bare, "SELECT id FROM shops WHERE version > 0 ORDER BY id").await?.concat())
    }

    /// Whether the items of shop 3, as [`Self::check`] reads them, are served from the cache.
    pub async fn still_caches_third_shop(&self) -> Result<bool> {
        let sql = "SELECT price FROM shop_items WHERE shop_id = 3 ORDER BY sku";
        Ok(cached_numbers_cache(&self.db, sql).peek().await.is_some())
    }

    pub async fn contents(&self) -> Result<Vec<Rows>> {
        let mut contents = Vec::new();
        for sql in CONTENTS {
            contents.push(numbers(&self.bare, sql).await?);
        }
        Ok(contents)
    }
}

/// All that a caller can see of a result. MariaDB's messages name the database, so only their start is compared.
pub fn outcome(backend: DbBackend, sql: &str, result: std::result::Result<ExecResult, DbErr>) -> String {
    match result {
        Ok(done) if backend == DbBackend::Postgres || !sql.to_lowercase().contains("into") => {
            done.rows_affected().to_string()
        }
        Ok(done) => format!("{} rows, id {}", done.rows_affected(), done.last_insert_id()),
        Err(error) => error.to_string().chars().take(80).collect(),
    }
}

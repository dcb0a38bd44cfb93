//! Children that are written before their parent, under a deferred foreign key.

use cached_model::{Cache, triggers};
use sea_orm::{ConnectionTrait, TransactionTrait};

use crate::support::{Backend, Result, Sql};

mod crew {
    use sea_orm::entity::prelude::*;

    #[sea_orm::model]
    #[derive(Clone, Debug, PartialEq, DeriveEntityModel, cached_model::CachedModel)]
    #[sea_orm(table_name = "crews")]
    pub struct Model {
        #[sea_orm(primary_key)]
        pub id: i32,
        pub size: i32,
    }

    impl ActiveModelBehavior for ActiveModel {}
}

mod sailor {
    use sea_orm::entity::prelude::*;

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel, cached_model::CachedModel)]
    #[sea_orm(table_name = "sailors")]
    pub struct Model {
        #[sea_orm(primary_key)]
        pub id: i32,
        pub crew_id: i32,
    }

    #[derive(Copy, Clone, Debug, EnumIter, DeriveRelation, cached_model::CachedModel)]
    pub enum Relation {
        #[counter_cache(column = "size")]
        #[sea_orm(belongs_to = "super::crew::Entity", from = "Column::CrewId", to = "super::crew::Column::Id")]
        Crew,
    }

    impl ActiveModelBehavior for ActiveModel {}
}

const TABLES: &str = "CREATE TABLE crews (id int PRIMARY KEY, size int NOT NULL DEFAULT 0);
    CREATE TABLE sailors (id int PRIMARY KEY, crew_id int NOT NULL REFERENCES crews (id) DEFERRABLE INITIALLY DEFERRED)";

async fn they_are_counted(backend: Backend) -> Result {
    for has_triggers in [false, true] {
        let database = backend.create();
        let bare = database.connect(2).await;
        bare.execute_unprepared(TABLES).await?;
        if has_triggers {
            triggers::install(&bare).await?;
        }
        let db = Cache::memory().attach(bare.clone()).await?;
        let transaction = db.begin().await?;
        for sql in [
            "INSERT INTO sailors VALUES (1, 1), (2, 1), (3, 1)",
            "INSERT INTO crews (id) VALUES (1)",
            "UPDATE sailors SET crew_id = 2 WHERE id = 3",
            "INSERT INTO crews (id) VALUES (2)",
        ] {
            transaction.execute_unprepared(sql).await?;
        }
        transaction.commit().await?;
        let sizes = async || {
            db.carry_outbox().await?;
            Result::Ok(Sql::new("SELECT id, size FROM crews").rows(&bare).await?)
        };
        assert_eq!(sizes().await?, ["1 2", "2 1"], "with triggers: {has_triggers}");

        if backend == Backend::Postgres {
            let at_once = "WITH crew AS (INSERT INTO crews (id) VALUES (3)) INSERT INTO sailors VALUES (4, 3)";
            db.execute_unprepared(at_once).await?;
            let in_ddl =
                "CREATE TABLE gone AS WITH d AS (DELETE FROM sailors WHERE id = 1 RETURNING id) SELECT * FROM d";
            db.execute_unprepared(in_ddl).await?;
            assert_eq!(sizes().await?, ["1 1", "2 1", "3 1"], "with triggers: {has_triggers}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn on_sqlite() -> Result {
    they_are_counted(Backend::Sqlite).await
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn on_postgres() -> Result {
    they_are_counted(Backend::Postgres).await
}

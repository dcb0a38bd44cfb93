//! The ways to take a connection, and the options that need one.

use cached_model::{CachedConnection, CachedDb, cached};
use sea_orm::{ConnectionTrait, DbErr, EntityTrait, ModelTrait, PaginatorTrait, TransactionTrait};

use super::Runs;
use crate::support::blog::{post, user};
use crate::support::{Backend, Result, World};

type Db = CachedDb;

#[derive(Debug, PartialEq)]
enum AppError {
    Database(DbErr),
    TooFew(u64),
}

impl From<DbErr> for AppError {
    fn from(error: DbErr) -> Self {
        Self::Database(error)
    }
}

impl user::Model {
    #[cached]
    async fn by_handle(&self, least: u64, connection: &CachedDb) -> std::result::Result<u64, AppError> {
        let total = self.find_related(post::Entity).count(connection).await?;
        if total < least {
            return Err(AppError::TooFew(total));
        }
        Ok(total)
    }

    #[cached]
    async fn by_alias<'a>(&self, db: &'a Db, _label: &'a str) -> Result<u64> {
        Ok(self.find_related(post::Entity).count(db).await?)
    }

    #[cached]
    async fn by_impl(&self, conn: &(impl ConnectionTrait + TransactionTrait)) -> Result<u64> {
        Ok(self.find_related(post::Entity).count(conn).await?)
    }

    #[cached]
    async fn by_bound<C: sea_orm::ConnectionTrait>(&self, conn: &C) -> Result<u64> {
        self.by_where_clause(conn).await
    }

    #[cached]
    async fn by_where_clause<C>(&self, conn: &C) -> Result<u64>
    where
        C: ConnectionTrait,
    {
        Ok(self.find_related(post::Entity).count(conn).await?)
    }

    #[cached(manual, tags = ["posts-of:{self.id}"], skip(runs))]
    async fn by_hand(&self, db: &CachedDb, runs: &Runs) -> Result<u64> {
        runs.add();
        Ok(self.find_related(post::Entity).count(db).await?)
    }
}

#[cached]
async fn rows_of<E: EntityTrait<Model: Sync>>(db: &impl ConnectionTrait) -> Result<u64> {
    Ok(E::find().count(db).await?)
}

async fn totals<C>(user: &user::Model, db: &C) -> Result<[u64; 3]>
where
    C: ConnectionTrait + TransactionTrait + CachedConnection,
{
    Ok([user.by_impl(db).await?, user.by_bound(db).await?, user.by_where_clause(db).await?])
}

#[tokio::test]
async fn every_spelling_caches_and_its_future_is_send() -> Result {
    let world = World::new(Backend::Sqlite).await?;
    let task = tokio::spawn(async move {
        let (ann, db) = (world.user(1).await?, &world.db);
        for expected in [1, 2] {
            let hits = world.hits();
            for _ in 0..2 {
                assert_eq!(totals(&ann, db).await?, [expected; 3]);
                assert_eq!((ann.by_handle(1, db).await, ann.by_alias(db, "").await?), (Ok(expected), expected));
                assert_eq!(ann.by_handle(5, db).await, Err(AppError::TooFew(expected)));
                assert_eq!([rows_of::<user::Entity>(db).await?, rows_of::<post::Entity>(db).await?], [3, expected + 1]);
            }
            assert!(world.hits() >= hits + 8);
            let transaction = db.begin().await?;
            transaction.execute_unprepared("INSERT INTO blog_posts (user_id) VALUES (1)").await?;
            assert_eq!(totals(&ann, &transaction).await?, [expected + 1; 3]);
            transaction.commit().await?;
        }
        Ok(())
    });
    task.await?
}

#[tokio::test]
async fn a_manual_entry_ignores_writes_and_follows_its_tag() -> Result {
    let (world, runs) = (World::new(Backend::Sqlite).await?, Runs::default());
    let (ann, bob, db) = (world.user(1).await?, world.user(2).await?, &world.db);
    assert_eq!([ann.by_hand(db, &runs).await?, bob.by_hand(db, &runs).await?], [1, 1]);
    world.write("INSERT INTO blog_posts (user_id) VALUES (1), (2)").await?;
    assert_eq!([ann.by_hand(db, &runs).await?, bob.by_hand(db, &runs).await?], [1, 1]);
    cached_model::invalidate_tag(db, "posts-of:1").await?;
    assert_eq!([ann.by_hand(db, &runs).await?, bob.by_hand(db, &runs).await?], [2, 1]);
    assert_eq!(runs.count(), 3);
    Ok(())
}

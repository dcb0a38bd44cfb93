//! Relation counts in the store.

use cached_model::{CachedDb, cached, invalidate_tag, stored_count};
use cached_model_servers::Redis;
use sea_orm::sea_query::{Expr, OnConflict};
use sea_orm::{ActiveModelTrait, ColumnTrait, ConnectionTrait, DbErr, EntityTrait, QueryFilter, Set, TransactionTrait};

use crate::support::forum::{Forum, Home, member, note, vote};
use crate::support::{Backend, Result};

on_each_database!(moves_with_each_write, ignores_what_is_rolled_back, counts_again_when_the_rows_are_unknown);
on_homes!([Redis, Cluster]: is_shared_by_processes);
on_homes!([Memcached]: is_an_ordinary_entry_on_memcached);

pub fn vote(id: i32, member: i32) -> vote::ActiveModel {
    vote::ActiveModel { id: Set(id), member_id: Set(Some(member)), weight: Set(1) }
}

pub async fn votes(db: &CachedDb, member: i32) -> std::result::Result<u64, DbErr> {
    stored_count(db, vote::Relation::Member, member).await
}

async fn both(db: &CachedDb) -> Result<[u64; 2]> {
    Ok([votes(db, 1).await?, votes(db, 2).await?])
}

/// Both counts are loaded, and zero.
async fn loaded(backend: Backend, home: Home) -> Result<Forum> {
    let forum = Forum::new(backend, home, 2).await?;
    assert_eq!((both(&forum.db).await?, forum.take_counts()), ([0, 0], 2));
    Ok(forum)
}

fn home_for(backend: Backend) -> Home {
    if backend == Backend::Sqlite { Home::Memory } else { Home::Redis }
}

async fn moves_with_each_write(backend: Backend) -> Result {
    let forum = loaded(backend, home_for(backend)).await?;
    let db = &forum.db;
    vote(1, 1).insert(db).await?;
    assert_eq!(both(db).await?, [1, 0]);
    vote::Entity::insert_many([vote(2, 1), vote(3, 2), vote(4, 2), vote(5, 2)]).exec_without_returning(db).await?;
    assert_eq!(both(db).await?, [2, 3]);
    vote(3, 1).update(db).await?;
    assert_eq!(both(db).await?, [3, 2]);
    vote::ActiveModel { member_id: Set(None), ..vote(1, 1) }.update(db).await?;
    assert_eq!(both(db).await?, [2, 2]);
    vote::Entity::update_many().col_expr(vote::Column::Weight, Expr::val(2)).exec(db).await?;
    vote::Entity::delete_by_id(4).exec(db).await?;
    vote::Entity::delete_by_id(4).exec(db).await?;
    assert_eq!(both(db).await?, [2, 1]);
    db.execute_unprepared("DELETE FROM forum_votes WHERE id = 2 AND member_id = 1").await?;
    assert_eq!(both(db).await?, [1, 1]);
    vote::Entity::update_many().col_expr(vote::Column::MemberId, Expr::val(2)).exec(db).await?;
    assert_eq!(both(db).await?, [0, 3]);
    vote::Entity::delete_many().filter(vote::Column::Id.gt(1)).exec(db).await?;
    assert_eq!((both(db).await?, both(db).await?), ([0, 1], [0, 1]));
    assert_eq!(forum.take_counts(), 0);
    assert!(db.cache().stats().iter().any(|stats| stats.name.ends_with("stored_count") && stats.near_hits > 0));
    Ok(())
}

async fn ignores_what_is_rolled_back(backend: Backend) -> Result {
    let forum = loaded(backend, home_for(backend)).await?;
    let db = &forum.db;
    let undone = db.begin().await?;
    vote(1, 1).insert(&undone).await?;
    assert_eq!(both(db).await?, [0, 0]);
    undone.rollback().await?;

    let outer = db.begin().await?;
    vote(1, 1).insert(&outer).await?;
    let (inner, kept) = (outer.begin().await?, vote(3, 2));
    vote(2, 1).insert(&inner).await?;
    inner.rollback().await?;
    let inner = outer.begin().await?;
    kept.insert(&inner).await?;
    inner.commit().await?;
    outer.execute_unprepared("SAVEPOINT raw").await?;
    vote(4, 2).insert(&outer).await?;
    outer.execute_unprepared("ROLLBACK TO SAVEPOINT raw").await?;
    outer.commit().await?;
    assert_eq!(both(db).await?, [1, 1]);

    assert!(vote(1, 2).insert(db).await.is_err());
    // PostgreSQL's commit succeeds here too, but rolls back.
    let failed = db.begin().await?;
    vote(5, 1).insert(&failed).await?;
    assert!(vote(5, 1).insert(&failed).await.is_err());
    failed.commit().await?;
    assert_eq!(both(db).await?, [if backend == Backend::Postgres { 1 } else { 2 }, 1]);
    assert_eq!(forum.take_counts(), 0);
    Ok(())
}

async fn counts_again_when_the_rows_are_unknown(backend: Backend) -> Result {
    let forum = loaded(backend, home_for(backend)).await?;
    let db = &forum.db;
    vote::Entity::insert_many((1..=2500).map(|id| vote(id, 1))).exec_without_returning(db).await?;
    assert_eq!(both(db).await?, [2500, 0]);
    let moved = OnConflict::column(vote::Column::Id).update_column(vote::Column::MemberId).to_owned();
    vote::Entity::insert_many([vote(1, 2), vote(3000, 2)]).on_conflict(moved).exec_without_returning(db).await?;
    assert_eq!(both(db).await?, [2499, 2]);
    member::Entity::delete_by_id(2).exec(db).await?;
    assert_eq!(both(db).await?, [2499, 0]);
    db.execute_unprepared("BEGIN; DELETE FROM forum_votes WHERE id = 2; COMMIT").await?;
    assert_eq!(both(db).await?, [2498, 0]);
    db.inner().execute_unprepared("DELETE FROM forum_votes").await?;
    db.cache().clear().await?;
    assert_eq!(both(db).await?, [0, 0]);

    forum.take_counts();
    vote(1, 1).insert(db).await?;
    assert_eq!((both(db).await?, forum.take_counts()), ([1, 0], 0));
    Ok(())
}

#[cached]
async fn is_popular(db: &CachedDb, member: i32) -> std::result::Result<bool, DbErr> {
    Ok(votes(db, member).await? >= 2)
}

async fn is_shared_by_processes(home: Home) -> Result {
    let forum = loaded(Backend::Sqlite, home).await?;
    let other = forum.other_process().await?;
    for count in 1..=3 {
        vote(count, 1).insert(&forum.db).await?;
        assert_eq!(is_popular(&other, 1).await?, count >= 2);
        assert_eq!(is_popular(&other, 1).await?, count >= 2);
    }
    assert_eq!((both(&other).await?, forum.take_counts()), ([3, 0], 0));
    assert!(other.cache().stats().iter().any(|stats| stats.name.ends_with("is_popular") && stats.near_hits == 3));
    Ok(())
}

async fn is_an_ordinary_entry_on_memcached(home: Home) -> Result {
    let forum = loaded(Backend::Sqlite, home).await?;
    vote(1, 1).insert(&forum.db).await?;
    assert_eq!((both(&forum.db).await?, both(&forum.db).await?, forum.take_counts()), ([1, 0], [1, 0], 1));
    Ok(())
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn outlasts_the_ledgers_memory_while_it_is_read() -> Result {
    for url in [None, Some(Redis::shared().url())] {
        let forum = Forum::at(Backend::Sqlite, url, 1, |builder| builder.ledger_tags(200)).await?;
        votes(&forum.db, 1).await?;
        for id in 1..=40 {
            for tag in 0..15 {
                invalidate_tag(&forum.db, format!("{id}/{tag}")).await?;
            }
            vote(id, 1).insert(&forum.db).await?;
            assert_eq!(votes(&forum.db, 1).await?, id as u64);
        }
        assert_eq!(forum.take_counts(), 1);
    }
    Ok(())
}

#[tokio::test]
async fn names_a_relation_that_is_not_counted() -> Result {
    let forum = Forum::new(Backend::Sqlite, Home::Memory, 1).await?;
    let undeclared = stored_count(&forum.db, note::Relation::Member, 1).await.unwrap_err();
    assert!(undeclared.to_string().contains("#[counter_cache(store)]"));
    let too_many = stored_count(&forum.db, vote::Relation::Member, (1, 2)).await.unwrap_err();
    assert!(too_many.to_string().contains("`member_id`"));
    Ok(())
}

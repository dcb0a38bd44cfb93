//! Transactions, savepoints, small pools, spawned tasks and nested calls.

use cached_model::{Cache, CachedDb, cached};
use futures_util::TryStreamExt;
use sea_orm::{ActiveModelTrait, ConnectionTrait, DbErr, EntityTrait, ModelTrait, PaginatorTrait, TransactionTrait};
use tokio::time::timeout;

use super::methods::Gate;
use super::{PATIENCE, post_by, post_numbered};
use crate::support::blog::{comment, post, topic, user};
use crate::support::{Backend, Result, Sql, World};

on_each_database!(
    a_transaction_sees_its_own_writes_and_shares_none,
    an_old_snapshot_is_not_shared,
    savepoints_keep_only_what_they_commit,
    a_savepoint_that_fails_to_begin_leaves_nothing_stale,
    everything_works_on_one_connection,
    reads_count_wherever_the_body_makes_them,
    nested_calls_pass_on_what_they_read,
    a_panicking_computation_frees_its_waiters,
    a_value_made_of_a_failed_query_is_not_kept,
    a_body_that_writes_leaves_nothing_stale,
);

type Fallible<T> = std::result::Result<T, DbErr>;

async fn a_transaction_sees_its_own_writes_and_shares_none(backend: Backend) -> Result {
    let world = World::new(backend).await?;
    let ann = world.user(1).await?;
    for is_warm in [false, true] {
        assert_eq!(ann.current_name_cache(&world.db).peek().await.is_some(), is_warm);
        let transaction = world.db.begin().await?;
        transaction.execute_unprepared("UPDATE blog_users SET name = 'B' WHERE id = 1").await?;
        assert_eq!(ann.current_name(&transaction).await?.as_deref(), Some("B"));
        assert_eq!(ann.current_name_cache(&transaction).force().await?.as_deref(), Some("B"));
        assert_eq!(ann.current_name(&world.db).await?.as_deref(), Some("Ann"));
        transaction.rollback().await?;
        assert_eq!(world.cached(|| ann.current_name(&world.db)).await?.as_deref(), Some("Ann"));
    }
    Ok(())
}

/// SeaORM then rolls the transaction back, and what follows commits statement by statement.
async fn a_savepoint_that_fails_to_begin_leaves_nothing_stale(backend: Backend) -> Result {
    let world = World::new(backend).await?;
    let ann = world.user(1).await?;
    assert_eq!(world.cached(|| ann.post_total(&world.db)).await?, 1);
    let transaction = world.db.begin().await?;
    assert!(transaction.execute_unprepared("SELECT * FROM nowhere").await.is_err());
    let isolation = (backend == Backend::MariaDb).then_some(sea_orm::IsolationLevel::Serializable);
    assert_eq!(transaction.begin_with_config(isolation, None).await.is_ok(), backend == Backend::Sqlite);
    // PostgreSQL's driver reports its own failed rollback with the next statement.
    assert_eq!(transaction.execute_unprepared("SELECT 1").await.is_err(), backend == Backend::Postgres);
    post_by(1).insert(&transaction).await?;
    assert_eq!(ann.post_total(&world.db).await?, ann.find_related(post::Entity).count(&world.bare).await?);
    transaction.commit().await?;
    assert_eq!(ann.post_total(&world.db).await?, 2);
    world.assert_counters_are_exact().await
}

async fn an_old_snapshot_is_not_shared(backend: Backend) -> Result {
    /// Reads through a transaction that began before the call.
    #[cached(skip(earlier))]
    async fn total(db: &CachedDb, earlier: Option<&cached_model::CachedTransaction>) -> Fallible<u64> {
        match earlier {
            Some(transaction) => post::Entity::find().count(transaction).await,
            None => post::Entity::find().count(db).await,
        }
    }
    let world = World::new(backend).await?;
    let level = (backend != Backend::Sqlite).then_some(sea_orm::IsolationLevel::RepeatableRead);
    let transaction = world.db.begin_with_config(level, None).await?;
    assert_eq!(post::Entity::find().count(&transaction).await?, 2);
    post_by(1).insert(&world.db).await?;
    assert_eq!(total(&world.db, Some(&transaction)).await?, 2);
    assert_eq!(world.cached(|| total(&world.db, None)).await?, 3);
    Ok(transaction.commit().await?)
}

async fn savepoints_keep_only_what_they_commit(backend: Backend) -> Result {
    let world = World::new(backend).await?;
    let users = [world.user(1).await?, world.user(2).await?, world.user(3).await?];
    let outer = world.db.begin().await?;
    let kept = outer.begin().await?;
    post_by(1).insert(&kept).await?;
    let undone = kept.begin().await?;
    post_by(2).insert(&undone).await?;
    undone.rollback().await?;
    kept.commit().await?;
    let dropped = outer.begin().await?;
    post_by(3).insert(&dropped).await?;
    drop(dropped);
    for (user, total) in users.iter().zip([1, 1, 0]) {
        assert_eq!(world.cached(|| user.post_total(&world.db)).await?, total);
    }
    outer.commit().await?;
    for (user, total) in users.iter().zip([2, 1, 0]) {
        assert_eq!(user.post_total(&world.db).await?, total);
        assert_eq!(world.user(user.id).await? != *user, user.id == 1);
    }
    world.assert_counters_are_exact().await
}

async fn everything_works_on_one_connection(backend: Backend) -> Result {
    let world = World::with(backend, Cache::memory(), 1).await?;
    let (ann, db) = (world.user(1).await?, &world.db);
    let work = async {
        assert_eq!(world.cached(|| ann.post_total(db)).await?, 1);
        post_by(1).insert(db).await?;
        assert!(post_numbered(1, 1).insert(db).await.is_err());
        assert_eq!(world.cached(|| ann.post_total(db)).await?, 2);
        let owner = ann.clone();
        let inside = db.transaction::<_, _, DbErr>(|transaction| {
            Box::pin(async move {
                transaction.execute_unprepared("CREATE TABLE added (id INTEGER)").await?;
                Ok(post::Entity::find().stream(transaction).await?.try_collect::<Vec<_>>().await?.len())
            })
        });
        assert_eq!(inside.await?, 3);
        let transaction = db.begin().await?;
        post_by(1).insert(&transaction).await?;
        assert_eq!(owner.post_total(&transaction).await?, 3);
        transaction.commit().await?;
        post::Entity::delete_by_id(1).exec(db).await?;
        assert_eq!(world.cached(|| ann.post_total(db)).await?, 2);
        world.assert_counters_are_exact().await
    };
    timeout(PATIENCE, work).await?
}

#[derive(Clone, Copy, Debug, serde::Serialize)]
enum Place {
    SpawnedTask,
    TaskOfATask,
    SpawnedCachedCall,
    OtherHandle,
    OwnTransaction,
    SpawnedTransaction,
    Stream,
}

#[cached(skip(other))]
async fn count_in(db: &CachedDb, place: Place, other: Vec<CachedDb>) -> Fallible<u64> {
    let count = |db: CachedDb| async move { comment::Entity::find().count(&db).await };
    let clone = db.clone();
    match place {
        Place::SpawnedTask => tokio::spawn(count(clone)).await.unwrap(),
        Place::TaskOfATask => {
            tokio::spawn(async move { tokio::spawn(count(clone.clone())).await.unwrap() }).await.unwrap()
        }
        Place::SpawnedCachedCall => {
            let query = Sql::new("SELECT id FROM blog_comments");
            let rows = tokio::spawn(async move { crate::support::cached_rows(&clone, &query).await });
            Ok(rows.await.unwrap()?.len() as u64)
        }
        Place::OtherHandle => comment::Entity::find().count(&other[0]).await,
        Place::OwnTransaction => comment::Entity::find().count(&db.begin().await?).await,
        Place::SpawnedTransaction => {
            let transaction = db.begin().await?;
            tokio::spawn(async move { comment::Entity::find().count(&transaction).await }).await.unwrap()
        }
        Place::Stream => comment::Entity::find().stream(db).await?.try_fold(0, async |sum, _| Ok(sum + 1)).await,
    }
}

async fn reads_count_wherever_the_body_makes_them(backend: Backend) -> Result {
    use Place::*;
    let world = World::new(backend).await?;
    let (_, other) = world.elsewhere().await?;
    for expected in 1..=3 {
        for place in [SpawnedTask, TaskOfATask, SpawnedCachedCall, OtherHandle, Stream] {
            assert_eq!(world.cached(|| count_in(&world.db, place, vec![other.clone()])).await?, expected, "{place:?}");
        }
        for place in [OwnTransaction, SpawnedTransaction] {
            assert_eq!(count_in(&world.db, place, Vec::new()).await?, expected, "{place:?}");
        }
        world.write("INSERT INTO blog_comments (post_id, user_id) VALUES (2, 3)").await?;
    }
    Ok(())
}

impl topic::Model {
    #[cached]
    async fn weight_to_root(&self, db: &CachedDb) -> Fallible<i32> {
        let Some(row) = topic::Entity::find_by_id(self.id).one(db).await? else { return Ok(0) };
        let parent = topic::Entity::find_by_id(row.parent_id.unwrap_or(0)).one(db).await?;
        Ok(row.weight + if let Some(parent) = parent { Box::pin(parent.weight_to_root(db)).await? } else { 0 })
    }
}

async fn nested_calls_pass_on_what_they_read(backend: Backend) -> Result {
    #[cached]
    async fn of_ann(db: &CachedDb, ann: &user::Model) -> Fallible<u64> {
        Ok(ann.post_total(db).await? * 10)
    }
    let world = World::new(backend).await?;
    let ann = world.user(1).await?;
    for (expected, is_inner_warm) in [(10, false), (20, true), (30, false)] {
        if is_inner_warm {
            ann.post_total(&world.db).await?;
        }
        assert_eq!(world.cached(|| of_ann(&world.db, &ann)).await?, expected);
        post_by(1).insert(&world.db).await?;
    }
    let leaf = topic::Entity::find_by_id(3).one(&world.db).await?.ok_or("no topic")?;
    for expected in 0..3 {
        assert_eq!(timeout(PATIENCE, world.cached(|| leaf.weight_to_root(&world.db))).await??, expected);
        world.write("UPDATE blog_topics SET weight = weight + 1 WHERE id = 1").await?;
    }
    Ok(())
}

async fn a_panicking_computation_frees_its_waiters(backend: Backend) -> Result {
    #[cached(skip(gate))]
    async fn fragile(db: &CachedDb, gate: Option<&Gate>) -> Fallible<u64> {
        if let Some(gate) = gate {
            gate.pass().await;
            std::panic::resume_unwind(Box::new("on purpose"));
        }
        post::Entity::find().count(db).await
    }
    let (world, gate) = (World::new(backend).await?, std::sync::Arc::new(Gate::default()));
    let (db, held) = (world.db.clone(), gate.clone());
    let panicking = tokio::spawn(async move { fragile(&db, Some(&held)).await });
    gate.reached().await;
    let (waiter, ()) = tokio::join!(biased; timeout(PATIENCE, fragile(&world.db, None)), async { gate.open() });
    assert_eq!(waiter??, 2);
    assert!(panicking.await.is_err());
    Ok(())
}

async fn a_value_made_of_a_failed_query_is_not_kept(backend: Backend) -> Result {
    #[cached(skip(closed))]
    async fn total_or_zero(db: &CachedDb, closed: Option<&CachedDb>) -> u64 {
        post::Entity::find().count(closed.unwrap_or(db)).await.unwrap_or(0)
    }
    let world = World::new(backend).await?;
    let (_, closed) = world.elsewhere().await?;
    closed.inner().close_by_ref().await?;
    assert_eq!(total_or_zero(&world.db, Some(&closed)).await, 0);
    assert_eq!(total_or_zero(&world.db, None).await, 2);
    Ok(())
}

async fn a_body_that_writes_leaves_nothing_stale(backend: Backend) -> Result {
    #[cached]
    async fn count_then_add(db: &CachedDb, ann: &user::Model) -> Fallible<u64> {
        let total = ann.find_related(post::Entity).count(db).await?;
        post_by(ann.id).insert(db).await?;
        Ok(total)
    }
    let world = World::new(backend).await?;
    let ann = world.user(1).await?;
    for expected in 1..=3 {
        assert_eq!(timeout(PATIENCE, count_then_add(&world.db, &ann)).await??, expected);
    }
    Ok(())
}

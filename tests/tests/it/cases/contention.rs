//! Writers that meet at one parent neither deadlock nor lose a count.

use std::sync::Arc;

use cached_model::{Cache, CachedDb};
use futures_util::future::try_join_all;
use sea_orm::ActiveValue::Set;
use sea_orm::{ActiveModelTrait, ConnectionTrait, DbErr, EntityTrait, TransactionTrait};
use tokio::sync::Barrier;

use super::post_by;
use crate::support::blog::{comment, follow, post};
use crate::support::{Backend, Result, World};

const WRITERS: i32 = 16;
const ROUNDS: i32 = 6;

on_each_database!(
    sixteen_writers_under_one_user_all_commit,
    sixteen_writers_across_two_parents_all_commit,
    two_users_follow_each_other_at_once,
    two_open_transactions_add_a_post_for_one_user,
);

/// Runs `write(db, writer, round)` in all writers at once, while a reader watches Ann's posts.
async fn contend<F>(backend: Backend, write: fn(CachedDb, i32, i32) -> F) -> Result<World>
where
    F: Future<Output = std::result::Result<(), DbErr>> + Send + 'static,
{
    let world = World::with(backend, Cache::memory(), WRITERS as u32).await?;
    let ann = world.user(1).await?;
    let writers = (0..WRITERS).map(|writer| {
        let (db, ann) = (world.db.clone(), ann.clone());
        tokio::spawn(async move {
            for round in 0..ROUNDS {
                write(db.clone(), writer, round).await?;
                ann.post_total(&db).await?;
            }
            Ok::<_, DbErr>(())
        })
    });
    try_join_all(writers).await?.into_iter().collect::<std::result::Result<(), _>>()?;
    world.assert_counters_are_exact().await?;
    let total = world.cached(|| ann.post_total(&world.db)).await?;
    assert_eq!(Some(total as i32), world.user(1).await?.posts_count);
    Ok(world)
}

async fn sixteen_writers_under_one_user_all_commit(backend: Backend) -> Result {
    let world = contend(backend, |db, writer, _| async move {
        if writer % 2 == 0 {
            let (edited, deleted) = (post_by(1).insert(&db).await?, post_by(1).insert(&db).await?);
            post::ActiveModel { id: Set(edited.id), views: Set(1), ..Default::default() }.update(&db).await?;
            return post::Entity::delete_by_id(deleted.id).exec(&db).await.map(drop);
        }
        let transaction = db.begin().await?;
        post_by(1).insert(&transaction).await?;
        transaction.commit().await
    })
    .await?;
    assert_eq!(world.user(1).await?.posts_count, Some(1 + WRITERS * ROUNDS));
    Ok(())
}

async fn sixteen_writers_across_two_parents_all_commit(backend: Backend) -> Result {
    let world = contend(backend, |db, writer, round| async move {
        let (here, there) = (1 + writer % 2, 2 - writer % 2);
        if round % 2 == 0 {
            let new = comment::ActiveModel { post_id: Set(here), user_id: Set(there), ..Default::default() };
            return new.insert(&db).await.map(drop);
        }
        let id = post_by(here).insert(&db).await?.id;
        post::ActiveModel { id: Set(id), user_id: Set(Some(there)), ..Default::default() }.update(&db).await.map(drop)
    })
    .await?;
    assert_eq!(world.user(1).await?.comments_count, WRITERS * ROUNDS / 4);
    Ok(())
}

/// Runs two transactions at once. Where the first statement of one does not block the other's, both are open
/// with their rows written before either commits.
async fn at_once(world: &World, statements: [String; 2]) -> Result {
    let both_wrote = Arc::new(Barrier::new(2));
    let transactions = statements.map(|statement| {
        let (db, both_wrote) = (world.db.clone(), Arc::clone(&both_wrote));
        tokio::spawn(async move {
            let transaction = db.begin().await?;
            transaction.execute_unprepared(&statement).await?;
            let _blocked = tokio::time::timeout(std::time::Duration::from_millis(50), both_wrote.wait()).await;
            transaction.commit().await
        })
    });
    try_join_all(transactions).await?.into_iter().collect::<std::result::Result<(), _>>()?;
    world.assert_counters_are_exact().await
}

async fn two_users_follow_each_other_at_once(backend: Backend) -> Result {
    let world = World::new(backend).await?;
    for _ in 0..10 {
        at_once(&world, ["1, 2", "2, 1"].map(|pair| format!("INSERT INTO blog_follows VALUES ({pair})"))).await?;
        assert_eq!(follow::Entity::delete_many().exec(&world.db).await?.rows_affected, 2);
    }
    Ok(())
}

async fn two_open_transactions_add_a_post_for_one_user(backend: Backend) -> Result {
    let world = World::new(backend).await?;
    for _ in 0..10 {
        at_once(&world, [(); 2].map(|()| "INSERT INTO blog_posts (user_id) VALUES (3)".to_owned())).await?;
    }
    assert_eq!(world.user(3).await?.posts_count, Some(20));
    Ok(())
}

//! Counter caches.

use sea_orm::ActiveValue::Set;
use sea_orm::sea_query::OnConflict;
use sea_orm::{ActiveModelTrait, ConnectionTrait, EntityTrait, ModelTrait, TransactionTrait};

use super::{post_by, post_numbered};
use crate::support::blog::{self, post, post_tag, user};
use crate::support::{Backend, Result, World};

on_each_database!(
    two_workers_that_delete_one_post_count_it_once,
    a_null_counter_counts_from_zero,
    upserts_count_only_what_they_change,
    a_transaction_sees_its_own_count,
    a_counter_without_a_touch_leaves_the_version,
    recount_repairs_and_evicts,
);

async fn two_workers_that_delete_one_post_count_it_once(backend: Backend) -> Result {
    let world = World::new(backend).await?;
    for _ in 0..10 {
        let post = post_by(3).insert(&world.db).await?;
        let (first, second) = tokio::try_join!(post.clone().delete(&world.db), post.delete(&world.db))?;
        assert_eq!(first.rows_affected + second.rows_affected, 1);
        assert_eq!(world.user(3).await?.posts_count, Some(0));
    }
    Ok(())
}

async fn a_null_counter_counts_from_zero(backend: Backend) -> Result {
    let world = World::new(backend).await?;
    let counter = "SELECT posts_count FROM blog_users WHERE id = 3";
    assert_eq!(world.rows(counter).await?, ["NULL"]);
    post_by(3).insert(&world.db).await?;
    assert_eq!(world.rows(counter).await?, ["1"]);
    Ok(())
}

async fn upserts_count_only_what_they_change(backend: Backend) -> Result {
    let world = World::new(backend).await?;
    let on_id = || OnConflict::column(post::Column::Id);
    let moving = on_id().update_column(post::Column::UserId).to_owned();
    let skipping = on_id().do_nothing_on([post::Column::Id]).to_owned();
    for (id, conflict, counts) in [
        (1, &moving, ["1 0", "2 1", "3 1"]),
        (2, &skipping, ["1 0", "2 1", "3 1"]),
        (7, &moving, ["1 0", "2 1", "3 2"]),
        (8, &skipping, ["1 0", "2 1", "3 3"]),
    ] {
        let upsert = post::Entity::insert(post_numbered(id, 3)).on_conflict(conflict.clone());
        upsert.exec_without_returning(&world.db).await?;
        assert_eq!(world.rows("SELECT id, posts_count FROM blog_users WHERE id IN (1, 2, 3)").await?, counts);
    }
    world.assert_counters_are_exact().await
}

async fn a_transaction_sees_its_own_count(backend: Backend) -> Result {
    let world = World::new(backend).await?;
    let transaction = world.db.begin().await?;
    for expected in [2, 3] {
        post_by(1).insert(&transaction).await?;
        let ann = user::Entity::find_by_id(1).one(&transaction).await?.ok_or("no user")?;
        assert_eq!(ann.posts_count, Some(expected));
    }
    transaction.rollback().await?;
    world.assert_counters_are_exact().await
}

async fn a_counter_without_a_touch_leaves_the_version(backend: Backend) -> Result {
    let world = World::new(backend).await?;
    let tag = "SELECT posts_count FROM blog_tags WHERE name = 'rust' AND updated_at < '2001-01-01'";
    assert_eq!(world.rows(tag).await?, ["1"]);
    post_tag::ActiveModel { post_id: Set(2), tag_name: Set("RUST".into()) }.insert(&world.db).await?;
    assert_eq!(world.rows(tag).await?, ["2"]);
    Ok(())
}

async fn recount_repairs_and_evicts(backend: Backend) -> Result {
    let world = World::new(backend).await?;
    world.bare.execute_unprepared("UPDATE blog_users SET posts_count = 7, comments_count = 7").await?;
    assert_eq!(blog::wrong_counters(&world.bare).await?.len(), 6);
    let counters = "SELECT posts_count, comments_count FROM blog_users WHERE id = 1";
    assert_eq!(world.rows(counters).await?, ["7 7"]);
    world.db.recount::<user::Entity>().await?;
    assert_eq!(world.rows(counters).await?, ["1 0"]);
    world.assert_counters_are_exact().await
}

//! Versions and keys.

use cached_model::{CachedDb, Touch, cached};
use chrono::{TimeDelta, Utc};
use sea_orm::ActiveValue::Set;
use sea_orm::{ActiveModelTrait, DbErr, EntityTrait, ModelTrait, PaginatorTrait};

use super::post_by;
use crate::support::blog::{comment, post, user};
use crate::support::{Backend, Result, World};

on_each_database!(
    two_writes_in_one_second_are_both_seen,
    a_model_in_memory_and_its_reloaded_row_are_both_right,
    a_version_from_a_fast_clock_never_moves_back,
    a_touch_by_hand_moves_the_chain_and_evicts,
    two_types_keep_methods_of_one_name_apart,
);

impl post::Model {
    #[cached(key = "updated_at")]
    async fn comment_total(&self, db: &CachedDb) -> std::result::Result<u64, DbErr> {
        self.find_related(comment::Entity).count(db).await
    }
}

async fn two_writes_in_one_second_are_both_seen(backend: Backend) -> Result {
    let world = World::new(backend).await?;
    let old = world.post(2).await?;
    for expected in 1..=5 {
        comment::ActiveModel { post_id: Set(2), user_id: Set(1), ..Default::default() }.insert(&world.db).await?;
        for post in [&old, &world.post(2).await?] {
            assert_eq!(world.cached(|| post.comment_total(&world.db)).await?, expected);
        }
    }
    Ok(())
}

async fn a_model_in_memory_and_its_reloaded_row_are_both_right(backend: Backend) -> Result {
    let world = World::new(backend).await?;
    let updated_at = "2020-01-01T00:00:00.123456789Z".parse()?;
    let returned =
        user::ActiveModel { id: Set(1), updated_at: Set(updated_at), ..Default::default() }.update(&world.db).await?;
    let (in_memory, reloaded) = (user::Model { updated_at, ..returned.clone() }, world.user(1).await?);
    assert_eq!(returned.versioned_total_cache(&world.db).key(), reloaded.versioned_total_cache(&world.db).key());
    for expected in [1, 2] {
        for user in [&in_memory, &reloaded] {
            assert_eq!(world.cached(|| user.versioned_total(&world.db)).await?, expected);
        }
        post_by(1).insert(&world.db).await?;
    }
    Ok(())
}

async fn a_version_from_a_fast_clock_never_moves_back(backend: Backend) -> Result {
    let world = World::new(backend).await?;
    let ahead = Set(Utc::now() + TimeDelta::minutes(2));
    user::ActiveModel { id: Set(1), updated_at: ahead.clone(), ..Default::default() }.update(&world.db).await?;
    post::ActiveModel { id: Set(1), updated_at: ahead, ..Default::default() }.update(&world.db).await?;
    for expected in 1..=3 {
        let (user, post) = (world.user(1).await?, world.post(1).await?);
        assert_eq!(world.cached(|| user.versioned_total(&world.db)).await?, expected);
        post_by(1).insert(&world.db).await?;
        world.write("UPDATE blog_comments SET votes = votes + 1").await?;
        assert!(world.user(1).await?.updated_at > user.updated_at);
        assert!(world.post(1).await?.updated_at >= post.updated_at);
    }
    Ok(())
}

async fn a_touch_by_hand_moves_the_chain_and_evicts(backend: Backend) -> Result {
    let world = World::new(backend).await?;
    let (ann, bob, post) = (world.user(1).await?, world.user(2).await?, world.post(1).await?);
    for user in [&ann, &bob] {
        user.post_total(&world.db).await?;
    }
    post.touch(&world.db).await?;
    assert!(world.post(1).await?.updated_at > post.updated_at);
    assert!(world.user(1).await?.updated_at > ann.updated_at);
    assert_eq!(ann.post_total_cache(&world.db).peek().await, None);
    assert_eq!(bob.post_total_cache(&world.db).peek().await, Some(1));
    Ok(())
}

async fn two_types_keep_methods_of_one_name_apart(backend: Backend) -> Result {
    let world = World::new(backend).await?;
    let (user, post) = (world.user(1).await?, world.post(1).await?);
    assert_eq!(world.cached(|| user.comment_total(&world.db)).await?, 0);
    assert_eq!(world.cached(|| post.comment_total(&world.db)).await?, 1);
    Ok(())
}

#[tokio::test]
#[ignore = "needs Redis, PostgreSQL and MariaDB"]
async fn two_databases_on_one_redis_get_their_own_values() -> Result {
    for backend in [Backend::Sqlite, Backend::Postgres, Backend::MariaDb] {
        let first = World::on_redis(backend).await?;
        let second = World::with(backend, first.elsewhere().await?.0, 2).await?;
        let third = World::with(backend, first.cache.clone(), 2).await?;
        let (user, worlds) = (first.user(1).await?, [(first, "a"), (second, "b"), (third, "c")]);
        for (world, name) in &worlds {
            world.write(&format!("UPDATE blog_users SET name = '{name}'")).await?;
        }
        for (world, name) in &worlds {
            user.current_name_cache(&world.db).force().await?;
            assert_eq!(world.cached(|| user.current_name(&world.db)).await?.as_deref(), Some(*name));
        }
        for (world, name) in &worlds {
            assert_eq!(user.current_name(&world.db).await?.as_deref(), Some(*name));
        }
    }
    Ok(())
}

#[tokio::test]
async fn two_databases_in_memory_get_their_own_values() -> Result {
    let cache = cached_model::Cache::memory();
    let query = crate::support::Sql::new("SELECT name FROM blog_users WHERE id = 1");
    let mut handles = Vec::new();
    for name in ["a", "b"] {
        let bare = sea_orm::Database::connect("sqlite::memory:").await?;
        crate::support::blog::create(&bare).await?;
        sea_orm::ConnectionTrait::execute_unprepared(&bare, &format!("UPDATE blog_users SET name = '{name}'")).await?;
        handles.push((cache.attach(bare).await?, name));
    }
    for (db, name) in handles.iter().chain(&handles) {
        assert_eq!(crate::support::cached_rows(db, &query).await?, [*name]);
    }
    assert_eq!(crate::support::hits(&cache), 2);
    Ok(())
}

/// One release of a program: its own entity for the users' table, its value, and its method.
macro_rules! release {
    ($module:ident, version $version:literal, $factor:literal $(, $field:ident)?) => {
        mod $module {
            use sea_orm::entity::prelude::*;

            #[derive(Clone, Debug, PartialEq, DeriveEntityModel, cached_model::CachedModel)]
            #[sea_orm(table_name = "blog_users")]
            pub struct Model {
                #[sea_orm(primary_key)]
                pub id: i32,
            }

            #[derive(Copy, Clone, Debug, EnumIter, DeriveRelation)]
            pub enum Relation {}

            impl ActiveModelBehavior for ActiveModel {}

            #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
            pub struct Summary {
                pub posts: u64,
                $(#[serde(default)] pub $field: u64,)?
            }

            fn summarize(posts: u64) -> Summary {
                Summary { posts, $($field: posts,)? }
            }

            impl Model {
                #[cached_model::cached(version = $version)]
                pub async fn summary(&self, db: &cached_model::CachedDb) -> Result<Summary, DbErr> {
                    Ok(summarize(super::post::Entity::find().count(db).await? * $factor))
                }
            }
        }
    };
}

release!(first, version 1, 1);
release!(with_a_field, version 1, 1, drafts);
release!(edited, version 1, 10);
release!(renumbered, version 2, 1);

#[tokio::test]
#[ignore = "needs Redis"]
async fn releases_keep_their_own_values_and_invalidate_each_other() -> Result {
    let world = World::on_redis(Backend::Sqlite).await?;
    let (old, (_, new)) = (&world.db, world.elsewhere().await?);
    for (posts, writer) in [(2, old), (3, &new), (4, old)] {
        assert_eq!(first::Model { id: 1 }.summary(old).await?.posts, posts);
        first::Model { id: 1 }.summary_cache(old).force().await?;
        assert_eq!(renumbered::Model { id: 1 }.summary_cache(&new).peek().await, None);
        assert_eq!(with_a_field::Model { id: 1 }.summary(&new).await?.drafts, posts);
        assert_eq!(edited::Model { id: 1 }.summary(&new).await?.posts, posts * 10);
        post::Entity::insert(post_by(3)).exec(writer).await?;
    }
    assert_eq!(renumbered::Model { id: 1 }.summary(&new).await?.posts, 5);
    assert_eq!(edited::Model { id: 1 }.summary(&new).await?.posts, 50);
    assert!(edited::Model { id: 1 }.summary_cache(&new).peek().await.is_some());
    first::Model { id: 1 }.summary_cache(old).forget().await?;
    assert_eq!(edited::Model { id: 1 }.summary_cache(&new).peek().await, None);
    Ok(())
}

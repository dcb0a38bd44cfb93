//! Relations and touches.

use std::sync::{Arc, Mutex};

use cached_model::without_touching;
use sea_orm::ActiveValue::Set;
use sea_orm::{
    ActiveModelTrait, ColumnTrait, ConnectionTrait, EntityTrait, IntoActiveModel, ModelTrait, QueryFilter,
    TransactionTrait,
};

use super::{post_by, post_numbered};
use crate::support::blog::{comment, post, post_tag, topic, user};
use crate::support::{Backend, Result, World};

on_each_database!(
    a_moved_post_touches_both_users,
    a_comment_touches_two_parents_and_a_grandparent,
    a_tree_is_touched_once_to_its_root_even_in_a_loop,
    two_tables_that_refer_to_each_other_are_touched_once,
    links_cleared_in_bulk_count_zero,
    a_cascade_reaches_the_other_parent,
    set_null_clears_a_cached_reference,
    a_byline_follows_its_author,
    a_row_that_was_not_found_is_found_once_inserted,
    a_thousand_posts_touch_their_user_once,
    a_write_that_matches_nothing_touches_nothing,
    an_import_leaves_versions_alone_and_caches_right,
);

async fn a_moved_post_touches_both_users(backend: Backend) -> Result {
    let world = World::new(backend).await?;
    let stale = world.post(1).await?.into_active_model();
    let key_only = post::ActiveModel { id: Set(1), ..Default::default() };
    let moves = [(&stale, Some(2), [0, 2, 0], [1, 2]), (&stale, Some(3), [0, 1, 1], [2, 3])];
    for (model, owner, totals, touched) in moves.into_iter().chain([(&key_only, None, [0, 1, 0], [3, 3])]) {
        let users = [world.user(1).await?, world.user(2).await?, world.user(3).await?];
        for user in &users {
            user.post_total(&world.db).await?;
        }
        post::ActiveModel { user_id: Set(owner), ..model.clone() }.update(&world.db).await?;
        for (user, total) in users.iter().zip(totals) {
            let is_touched = touched.contains(&user.id);
            assert_eq!(user.post_total_cache(&world.db).peek().await.is_none(), is_touched, "user {}", user.id);
            assert_eq!(user.post_total(&world.db).await?, total);
            assert_eq!(world.user(user.id).await?.updated_at > user.updated_at, is_touched);
        }
        world.assert_counters_are_exact().await?;
    }
    Ok(())
}

async fn a_comment_touches_two_parents_and_a_grandparent(backend: Backend) -> Result {
    let world = World::new(backend).await?;
    let touched = "SELECT id FROM blog_users WHERE updated_at > '2001-01-01'
        UNION ALL SELECT 10 * id FROM blog_posts WHERE updated_at > '2001-01-01'";
    assert_eq!(world.rows(touched).await?, [""; 0]);
    comment::ActiveModel { post_id: Set(1), user_id: Set(3), ..Default::default() }.insert(&world.db).await?;
    assert_eq!(world.rows(touched).await?, ["1", "10", "3"]);
    Ok(())
}

async fn a_tree_is_touched_once_to_its_root_even_in_a_loop(backend: Backend) -> Result {
    let world = World::new(backend).await?;
    let versions = "SELECT id, version FROM blog_topics WHERE id < 4";
    assert_eq!(world.rows(versions).await?, ["1 0", "2 0", "3 0"]);
    topic::ActiveModel { id: Set(4), parent_id: Set(Some(3)), ..Default::default() }.insert(&world.db).await?;
    assert_eq!(world.rows(versions).await?, ["1 1", "2 1", "3 1"]);
    world.bare.execute_unprepared("UPDATE blog_topics SET parent_id = 3 WHERE id = 1").await?;
    world.write("UPDATE blog_topics SET weight = 1 WHERE id = 4").await?;
    assert_eq!(world.rows(versions).await?, ["1 2", "2 2", "3 2"]);
    Ok(())
}

macro_rules! partner {
    ($module:ident, $table:literal, $other:literal, $other_id:literal) => {
        mod $module {
            use sea_orm::entity::prelude::*;

            #[derive(Clone, Debug, PartialEq, DeriveEntityModel, cached_model::CachedModel)]
            #[sea_orm(table_name = $table)]
            pub struct Model {
                #[sea_orm(primary_key)]
                pub id: i32,
                pub other_id: i32,
                pub version: i32,
            }

            #[derive(Copy, Clone, Debug, EnumIter, DeriveRelation, cached_model::CachedModel)]
            pub enum Relation {
                #[touch(column = "version")]
                #[sea_orm(belongs_to = $other, from = "Column::OtherId", to = $other_id)]
                Other,
            }

            impl ActiveModelBehavior for ActiveModel {}
        }
    };
}

partner!(team, "loop_teams", "super::player::Entity", "super::player::Column::Id");
partner!(player, "loop_players", "super::team::Entity", "super::team::Column::Id");

async fn two_tables_that_refer_to_each_other_are_touched_once(backend: Backend) -> Result {
    let world = World::new(backend).await?;
    for table in ["loop_teams", "loop_players"] {
        world
            .write(&format!("CREATE TABLE {table} (id INTEGER PRIMARY KEY, other_id INTEGER, version INTEGER)"))
            .await?;
        world.bare.execute_unprepared(&format!("INSERT INTO {table} VALUES (1, 1, 0)")).await?;
    }
    let versions = "SELECT t.version, p.version FROM loop_teams t, loop_players p WHERE t.id = 1 AND p.id = 1";
    assert_eq!(world.rows(versions).await?, ["0 0"]);
    world.write("INSERT INTO loop_players VALUES (2, 1, 0)").await?;
    assert_eq!(world.rows(versions).await?, ["1 1"]);
    Ok(())
}

async fn links_cleared_in_bulk_count_zero(backend: Backend) -> Result {
    let world = World::new(backend).await?;
    let post = world.post(1).await?;
    assert_eq!(world.cached(|| post.tag_total(&world.db)).await?, 2);
    post_tag::Entity::delete_many().filter(post_tag::Column::PostId.eq(1)).exec(&world.db).await?;
    assert_eq!(world.cached(|| post.tag_total(&world.db)).await?, 0);
    world.assert_counters_are_exact().await
}

async fn a_cascade_reaches_the_other_parent(backend: Backend) -> Result {
    let world = World::new(backend).await?;
    let bob = world.user(2).await?;
    assert_eq!(world.cached(|| bob.comment_total(&world.db)).await?, 1);
    world.post(1).await?.delete(&world.db).await?;
    assert_eq!(world.cached(|| bob.comment_total(&world.db)).await?, 0);
    assert!(world.user(2).await?.updated_at > bob.updated_at);
    world.assert_counters_are_exact().await
}

async fn set_null_clears_a_cached_reference(backend: Backend) -> Result {
    let world = World::new(backend).await?;
    let (editor, ann) = ("SELECT editor_id FROM blog_posts WHERE id = 1", world.user(1).await?);
    assert_eq!(world.rows(editor).await?, ["2"]);
    user::Entity::delete_by_id(2).exec(&world.db).await?;
    assert_eq!(world.rows(editor).await?, ["NULL"]);
    assert!(world.user(1).await?.updated_at > ann.updated_at);
    world.assert_counters_are_exact().await
}

async fn a_byline_follows_its_author(backend: Backend) -> Result {
    let world = World::new(backend).await?;
    let post = world.post(1).await?;
    assert_eq!(world.cached(|| post.byline(&world.db)).await?.as_deref(), Some("Ann"));
    user::ActiveModel { id: Set(1), name: Set("Anna".into()), ..Default::default() }.update(&world.db).await?;
    assert_eq!(world.cached(|| post.byline(&world.db)).await?.as_deref(), Some("Anna"));
    Ok(())
}

async fn a_row_that_was_not_found_is_found_once_inserted(backend: Backend) -> Result {
    let world = World::new(backend).await?;
    let next = post_by(1).insert(&world.db).await?.id + 1;
    for (id, model) in [(next, post_by(1)), (50, post_numbered(50, 1))] {
        assert_eq!(world.cached(|| post::Model::lookup(&world.db, id)).await?, None);
        let inserted = model.insert(&world.db).await?;
        assert_eq!(world.cached(|| post::Model::lookup(&world.db, id)).await?, Some(inserted));
    }
    Ok(())
}

async fn a_thousand_posts_touch_their_user_once(backend: Backend) -> Result {
    let world = World::new(backend).await?;
    let (mut connection, updates) = (world.database.connect(2).await, Arc::new(Mutex::new(Vec::new())));
    let seen = Arc::clone(&updates);
    connection.set_metric_callback(move |info| {
        let sql = &info.statement.sql;
        seen.lock().unwrap().extend((sql.starts_with("UPDATE") && sql.contains("updated_at")).then(|| sql.clone()));
    });
    let db = world.cache.attach(connection).await?;
    let transaction = db.begin().await?;
    for _ in 0..1000 {
        post::Entity::insert(post_by(3)).exec(&transaction).await?;
    }
    transaction.commit().await?;
    assert_eq!(updates.lock().unwrap().len(), 1);
    assert_eq!(world.user(3).await?.posts_count, Some(1000));
    Ok(())
}

async fn a_write_that_matches_nothing_touches_nothing(backend: Backend) -> Result {
    let world = World::new(backend).await?;
    let ann = world.user(1).await?;
    ann.post_total(&world.db).await?;
    assert_eq!(world.write("UPDATE blog_posts SET user_id = 1 WHERE user_id = 1 AND views = 9").await?, 0);
    assert_eq!(post::Entity::delete_by_id(9).exec(&world.db).await?.rows_affected, 0);
    assert!(post_numbered(9, 1).update(&world.db).await.is_err());
    assert_eq!(world.user(1).await?, ann);
    assert_eq!(ann.post_total_cache(&world.db).peek().await, Some(1));
    Ok(())
}

async fn an_import_leaves_versions_alone_and_caches_right(backend: Backend) -> Result {
    let world = World::new(backend).await?;
    let ann = world.user(1).await?;
    assert_eq!(world.cached(|| ann.versioned_total(&world.db)).await?, 1);
    without_touching(post_by(1).insert(&world.db)).await?;
    assert_eq!(world.user(1).await?.updated_at, ann.updated_at);
    assert_eq!(world.cached(|| ann.versioned_total(&world.db)).await?, 2);
    world.assert_counters_are_exact().await
}

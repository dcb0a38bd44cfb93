//! What the triggers do in the writer's transaction.

use std::time::Duration;

use cached_model::{CachedDb, Touch, cached, triggers};
use sea_orm::{ConnectionTrait, DbErr, TransactionTrait};

use super::{COUNTERS, POSTS_OF_ANN, POSTS_OF_BOB, RETITLE, assert_fresh, is_cached, patient, rows, world, world_with};
use crate::support::blog::{self, user};
use crate::support::{Backend, Result, World};

on_each_database!(
    a_write_touches_and_counts_before_it_commits,
    a_write_spares_other_rows_and_columns,
    a_tree_is_touched_to_its_root_and_a_cycle_ends,
    the_handle_does_not_count_twice_and_invalidates_at_once,
    a_cascade_reaches_the_other_parents,
    the_users_own_triggers_are_seen,
    concurrent_children_of_one_parent_all_commit,
);

const VERSIONS: &str = "SELECT id, version, children_count FROM blog_topics";

impl user::Model {
    /// It reads nothing, so only a touch invalidates it.
    #[cached]
    async fn greeting(&self, _db: &CachedDb) -> std::result::Result<u8, DbErr> {
        Ok(1)
    }
}

async fn a_write_touches_and_counts_before_it_commits(backend: Backend) -> Result {
    let world = world(backend).await?;
    let users = [world.user(1).await?, world.user(2).await?, world.user(3).await?];
    for user in &users {
        user.greeting(&world.db).await?;
    }
    let transaction = world.bare.begin().await?;
    transaction.execute_unprepared("INSERT INTO blog_comments (post_id, user_id) VALUES (1, 3)").await?;
    assert_eq!(blog::wrong_counters(&transaction).await?, [""; 0]);
    let touched = "SELECT id FROM blog_users WHERE updated_at > '2001-01-01'";
    assert_eq!(rows(&transaction, touched).await?, ["1", "3"], "the author of the post, and of the comment");
    transaction.commit().await?;

    for (user, kept) in users.iter().zip([None, Some(1), None]) {
        assert_eq!(user.greeting_cache(&world.db).peek().await, kept, "{}", user.name);
    }
    Ok(())
}

async fn a_write_spares_other_rows_and_columns(backend: Backend) -> Result {
    let world = world(backend).await?;
    let spared = [POSTS_OF_BOB, "SELECT views FROM blog_posts", "SELECT name FROM blog_users"];
    assert_fresh(&world.db, &[&spared[..], &[POSTS_OF_ANN]].concat()).await?;
    // Most collations of MySQL hold the two titles equal.
    world.bare.execute_unprepared("UPDATE blog_posts SET title = 'FIRST' WHERE id = 1").await?;
    for query in spared {
        assert!(is_cached(&world.db, query).await, "{query}");
    }
    assert_fresh(&world.db, &[POSTS_OF_ANN]).await
}

async fn a_tree_is_touched_to_its_root_and_a_cycle_ends(backend: Backend) -> Result {
    let world = world(backend).await?;
    let after = async |write| {
        world.bare.execute_unprepared(write).await?;
        // Its triggers cannot update their own table.
        if backend == Backend::MariaDb {
            world.db.carry_outbox().await?;
        }
        rows(&world.bare, VERSIONS).await
    };
    assert_eq!(
        after("INSERT INTO blog_topics (id, parent_id) VALUES (4, 3)").await?,
        ["1 1 1", "2 1 1", "3 1 1", "4 0 0"]
    );
    assert_eq!(after("UPDATE blog_topics SET parent_id = 2 WHERE id = 1").await?, ["1 2 1", "2 2 2", "3 1 1", "4 0 0"]);
    assert_eq!(after("UPDATE blog_topics SET weight = 5 WHERE id = 3").await?, ["1 3 1", "2 3 2", "3 1 1", "4 0 0"]);
    Ok(())
}

async fn the_handle_does_not_count_twice_and_invalidates_at_once(backend: Backend) -> Result {
    let world = world_with(backend, patient().outbox_lag(Duration::from_secs(3600)).memory()).await?;
    let queries = [COUNTERS, POSTS_OF_ANN, "SELECT updated_at FROM blog_users WHERE id = 1"];
    for write in [
        "INSERT INTO blog_comments (post_id, user_id) VALUES (1, 3)",
        "UPDATE blog_posts SET user_id = 1 WHERE id = 2",
        "UPDATE blog_comments SET votes = (SELECT 1) WHERE id = 1; DELETE FROM blog_posts WHERE id = 1",
        "INSERT INTO blog_topics (id, parent_id) VALUES (4, 3)",
    ] {
        for query in queries {
            super::cached_rows(&world.db, &super::Sql::new(query)).await?;
        }
        world.write(write).await?;
        for query in queries {
            let cached = super::cached_rows(&world.db, &super::Sql::new(query)).await?;
            assert_eq!(cached, rows(&world.bare, query).await?, "{write}");
        }
        world.assert_counters_are_exact().await?;
    }
    world.db.carry_outbox().await?;
    assert_eq!(rows(&world.bare, VERSIONS).await?, ["1 1 1", "2 1 1", "3 1 1", "4 0 0"]);

    let topic = <blog::topic::Entity as sea_orm::EntityTrait>::find_by_id(2).one(&world.db).await?.ok_or("no topic")?;
    topic.touch(&world.db).await?;
    world.write("UPDATE blog_topics SET children_count = 9 WHERE id = 3").await?;
    assert_eq!(world.db.recount::<blog::topic::Entity>().await?, 1);
    world.db.carry_outbox().await?;
    assert_eq!(rows(&world.bare, VERSIONS).await?, ["1 2 1", "2 2 1", "3 1 1", "4 0 0"]);
    Ok(())
}

async fn a_cascade_reaches_the_other_parents(backend: Backend) -> Result {
    let world = world(backend).await?;
    let queries =
        [COUNTERS, "SELECT id FROM blog_comments WHERE user_id = 2", "SELECT id FROM blog_topics WHERE id = 3"];
    assert_fresh(&world.db, &queries).await?;
    let transaction = world.bare.begin().await?;
    transaction.execute_unprepared("DELETE FROM blog_posts WHERE id = 1").await?;
    transaction.execute_unprepared("DELETE FROM blog_topics WHERE id = 1").await?;
    assert_eq!(blog::wrong_counters(&transaction).await?, [""; 0]);
    transaction.commit().await?;
    assert_fresh(&world.db, &queries).await
}

async fn the_users_own_triggers_are_seen(backend: Backend) -> Result {
    let world = world(backend).await?;
    let (write, on) = ("INSERT INTO blog_posts (user_id) VALUES (1);", "AFTER INSERT ON imports FOR EACH ROW");
    let trigger = match backend {
        Backend::Postgres => format!(
            "CREATE FUNCTION publish() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {write} RETURN NULL; END $$; \
             CREATE TRIGGER publish {on} EXECUTE FUNCTION publish()"
        ),
        Backend::MariaDb => format!("CREATE PROCEDURE publish() {write} CREATE TRIGGER publish {on} CALL publish()"),
        Backend::Sqlite => format!("CREATE TRIGGER publish {on} BEGIN {write} END"),
    };
    world.bare.execute_unprepared(&format!("CREATE TABLE imports (id INTEGER); {trigger}")).await?;
    world.db.schema_changed().await?;
    assert_fresh(&world.db, &[POSTS_OF_ANN, COUNTERS]).await?;
    world.bare.execute_unprepared("INSERT INTO imports VALUES (1), (2)").await?;
    assert_fresh(&world.db, &[POSTS_OF_ANN, COUNTERS]).await?;
    assert_eq!(world.user(1).await?.posts_count, Some(3));
    Ok(())
}

async fn concurrent_children_of_one_parent_all_commit(backend: Backend) -> Result {
    let world = world(backend).await?;
    let pool = world.database.connect(if backend == Backend::Sqlite { 1 } else { 4 }).await;
    let writer = async |insert: &str| {
        for _ in 0..25 {
            pool.execute_unprepared(insert).await?;
        }
        Ok::<_, DbErr>(())
    };
    // Ann and Bob comment on each other's posts.
    tokio::try_join!(
        writer("INSERT INTO blog_posts (user_id) VALUES (1)"),
        writer("INSERT INTO blog_posts (user_id) VALUES (1)"),
        writer("INSERT INTO blog_comments (post_id, user_id) VALUES (1, 2)"),
        writer("INSERT INTO blog_comments (post_id, user_id) VALUES (2, 1)"),
    )?;
    world.assert_counters_are_exact().await
}

#[tokio::test]
async fn sqlite_counts_a_replaced_row_once_with_or_without_recursive_triggers() -> Result {
    for setting in ["OFF", "ON"] {
        let world = world(Backend::Sqlite).await?;
        assert_fresh(&world.db, &[POSTS_OF_ANN]).await?;
        let replace =
            "INSERT OR IGNORE INTO blog_posts (id) VALUES (2); REPLACE INTO blog_posts (id, user_id) VALUES (1, 2)";
        world.bare.execute_unprepared(&format!("PRAGMA recursive_triggers = {setting}; {replace}")).await?;
        world.assert_counters_are_exact().await?;
        assert_fresh(&world.db, &[POSTS_OF_ANN]).await?;
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs MariaDB"]
async fn mysql_pays_later_what_a_statement_keeps_its_triggers_from_paying() -> Result {
    let world = world(Backend::MariaDb).await?;
    assert_fresh(&world.db, &[COUNTERS]).await?;
    let before = world.post(2).await?.updated_at;
    world.bare.execute_unprepared("INSERT INTO blog_comments (post_id, user_id) SELECT id, 3 FROM blog_posts").await?;
    super::eventually("an idle process pays", async || Ok(blog::wrong_counters(&world.bare).await?.is_empty())).await?;
    assert!(world.post(2).await?.updated_at > before);
    assert_fresh(&world.db, &[COUNTERS]).await
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_write_to_a_partition_is_seen() -> Result {
    let world = World::with(Backend::Postgres, patient().memory(), 2).await?;
    let partitioned = "DROP TABLE blog_follows;
        CREATE TABLE blog_follows (follower_id INTEGER, followee_id INTEGER) PARTITION BY LIST (follower_id);
        CREATE TABLE by_ann PARTITION OF blog_follows FOR VALUES IN (1);
        CREATE TABLE by_others PARTITION OF blog_follows DEFAULT";
    world.bare.execute_unprepared(partitioned).await?;
    triggers::install(&world.bare).await?;
    world.db.schema_changed().await?;
    let follows = ["SELECT * FROM blog_follows"];
    for write in
        ["INSERT INTO by_ann VALUES (1, 2)", "INSERT INTO blog_follows VALUES (3, 2)", RETITLE, "TRUNCATE by_ann"]
    {
        assert_fresh(&world.db, &follows).await?;
        world.bare.execute_unprepared(write).await?;
        world.assert_counters_are_exact().await?;
    }
    assert_fresh(&world.db, &follows).await
}

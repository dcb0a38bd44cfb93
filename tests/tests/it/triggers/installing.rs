//! Installing, upgrading and removing.

use cached_model::{Cache, triggers};
use sea_orm::{ConnectionTrait, Database};

use super::{POSTS_OF_ANN, RETITLE, assert_fresh, eventually, is_cached, patient, rows, world};
use crate::support::{Backend, Result, World};

on_each_database!(
    installing_and_removing_are_idempotent_and_keep_the_users_objects,
    triggers_that_do_not_match_are_an_error_until_they_are_upgraded,
    a_running_process_follows_a_removal,
);

const ADD_POST: &str = "INSERT INTO blog_posts (user_id) VALUES (1)";

fn trigger_names(backend: Backend) -> &'static str {
    match backend {
        Backend::Sqlite => "SELECT name FROM sqlite_master WHERE type = 'trigger' OR name LIKE '%cached_model%'",
        Backend::Postgres => {
            "SELECT tgname::text FROM pg_trigger WHERE NOT tgisinternal \
             UNION SELECT proname::text FROM pg_proc WHERE proname LIKE 'cached_model%'"
        }
        Backend::MariaDb => "SELECT trigger_name FROM information_schema.triggers WHERE trigger_schema = DATABASE()",
    }
}

async fn installing_and_removing_are_idempotent_and_keep_the_users_objects(backend: Backend) -> Result {
    let World { bare, database, .. } = &World::new(backend).await?;
    let action = match backend {
        Backend::Sqlite => "BEGIN SELECT 1; END",
        Backend::Postgres => "EXECUTE FUNCTION suppress_redundant_updates_trigger()",
        Backend::MariaDb => "SET NEW.views = NEW.views",
    };
    bare.execute_unprepared(&format!("CREATE TRIGGER theirs BEFORE UPDATE ON blog_posts FOR EACH ROW {action}"))
        .await?;
    let users = rows(bare, "SELECT * FROM blog_users").await?;
    assert_eq!(rows(bare, trigger_names(backend)).await?, ["theirs"], "attaching installs nothing");

    let other = database.connect(1).await;
    tokio::try_join!(triggers::install(bare), triggers::install(&other))?;
    assert_eq!(triggers::install_sql(bare).await?, "");
    assert!(rows(bare, trigger_names(backend)).await?.len() > 1);
    triggers::remove(bare).await?;
    triggers::remove(bare).await?;

    assert_eq!(triggers::remove_sql(bare).await?, "");
    assert_eq!(rows(bare, trigger_names(backend)).await?, ["theirs"]);
    assert!(rows(bare, "SELECT * FROM cached_model_outbox").await.is_err());
    assert_eq!(rows(bare, "SELECT * FROM blog_users").await?, users);
    Ok(())
}

async fn triggers_that_do_not_match_are_an_error_until_they_are_upgraded(backend: Backend) -> Result {
    let World { bare, db, .. } = &World::new(backend).await?;
    bare.execute_unprepared("ALTER TABLE blog_posts DROP COLUMN views").await?;
    triggers::install(bare).await?;
    bare.execute_unprepared("ALTER TABLE blog_posts ADD COLUMN of_another_service INTEGER").await?;
    Cache::off().attach(bare.clone()).await?;

    bare.execute_unprepared("ALTER TABLE blog_posts ADD COLUMN views INTEGER").await?;
    let error = Cache::memory().attach(bare.clone()).await.unwrap_err().to_string();
    assert!(error.contains("`blog_posts`") && error.contains("no longer match the entities"), "{error}");
    db.schema_changed().await?;
    super::cached_rows(db, &super::Sql::new(POSTS_OF_ANN)).await?;
    assert!(!is_cached(db, POSTS_OF_ANN).await, "a process that is running stops caching");

    triggers::install(bare).await?;
    let db = patient().memory().attach(bare.clone()).await?;
    let views = ["SELECT views FROM blog_posts", "SELECT of_another_service FROM blog_posts"];
    assert_fresh(&db, &views).await?;
    bare.execute_unprepared("UPDATE blog_posts SET views = 7, of_another_service = 8").await?;
    bare.execute_unprepared(ADD_POST).await?;
    assert_fresh(&db, &views).await?;
    assert_eq!(rows(bare, "SELECT posts_count FROM blog_users WHERE id = 1").await?, ["2"]);
    Ok(())
}

async fn a_running_process_follows_a_removal(backend: Backend) -> Result {
    let world = world(backend).await?;
    triggers::remove(&world.bare).await?;
    eventually("it caches again", async || {
        super::cached_rows(&world.db, &super::Sql::new(POSTS_OF_ANN)).await?;
        Ok(is_cached(&world.db, POSTS_OF_ANN).await)
    })
    .await?;
    world.write(ADD_POST).await?;
    world.assert_counters_are_exact().await
}

#[tokio::test]
async fn the_entity_generator_is_shown_no_table_but_the_outbox() -> Result {
    let world = world(Backend::Sqlite).await?;
    // It skips names that begin with an underscore.
    let shown = "SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB 'cached_model*'";
    assert_eq!(rows(&world.bare, shown).await?, ["cached_model_outbox"]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs PostgreSQL and MariaDB"]
async fn writes_survive_a_dropped_column() -> Result {
    for backend in [Backend::Postgres, Backend::MariaDb] {
        let world = world(backend).await?;
        assert_fresh(&world.db, &[POSTS_OF_ANN]).await?;
        world.bare.execute_unprepared("ALTER TABLE blog_posts DROP COLUMN views").await?;
        world.database.connect(1).await.execute_unprepared(RETITLE).await?;
        assert_fresh(&world.db, &[POSTS_OF_ANN]).await?;
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn another_role_needs_no_new_privileges() -> Result {
    let world = world(Backend::Postgres).await?;
    let role = format!("clerk_{:x}", fastrand::u64(..));
    let grant = format!("CREATE ROLE {role}; GRANT SELECT, INSERT ON blog_posts TO {role}");
    world.bare.execute_unprepared(&grant).await?;
    assert_fresh(&world.db, &[POSTS_OF_ANN]).await?;

    let write = format!(
        "SET LOCAL ROLE {role}; SET LOCAL search_path = ''; INSERT INTO public.blog_posts (user_id) VALUES (1)"
    );
    world.bare.execute_unprepared(&write).await?;
    assert_fresh(&world.db, &[POSTS_OF_ANN]).await?;
    world.assert_counters_are_exact().await?;

    let clerk = Database::connect(format!("{}?options[role]={role}", world.database.url)).await?;
    let error = Cache::memory().attach(clerk).await.unwrap_err().to_string();
    assert!(error.contains("permission denied for table cached_model_outbox"), "{error}");
    Ok(())
}

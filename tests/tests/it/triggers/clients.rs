//! The databases' own clients: they install the printed script, and write.

use std::io::Write;
use std::process::{Command, Stdio};

use cached_model::triggers;

use super::{COUNTERS, POSTS_OF_ANN, assert_fresh, patient};
use crate::support::{Backend, Result, TestDatabase, World};

fn run(database: &TestDatabase, script: &str) -> Result {
    let (scheme, place) = database.url.split_once("://").ok_or("a URL")?;
    let mut command = Command::new(if scheme == "sqlite" {
        "sqlite3"
    } else if scheme == "mysql" {
        "mariadb"
    } else {
        "psql"
    });
    match database.backend {
        Backend::Postgres => command.env("PGOPTIONS", "--client-min-messages=warning").args([
            "--no-psqlrc",
            "--quiet",
            "--set=ON_ERROR_STOP=1",
            &database.url,
        ]),
        Backend::Sqlite => command.args(["-bail", "-cmd", ".timeout 20000", place.trim_end_matches("?mode=rwc")]),
        Backend::MariaDb => {
            let [user, host, port, name] = place.split(['@', ':', '/']).collect::<Vec<_>>()[..] else {
                return Err(format!("an unexpected URL: {place}").into());
            };
            command.args(["--no-defaults", "--user", user, "--host", host, "--port", port, name])
        }
    };
    let mut client = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn()?;
    client.stdin.take().ok_or("a pipe")?.write_all(script.as_bytes())?;
    assert!(client.wait()?.success(), "{script}");
    Ok(())
}

async fn writes_are_seen(backend: Backend, own_writes: &[&str]) -> Result {
    let world = World::with(backend, patient().memory(), 2).await?;
    run(&world.database, &triggers::install_sql(&world.bare).await?)?;
    let db = world.cache.attach(world.database.connect(1).await).await?;
    let queries = [POSTS_OF_ANN, COUNTERS, "SELECT id FROM blog_comments WHERE post_id = 1"];
    let writes = ["INSERT INTO blog_posts (user_id) VALUES (1);", "UPDATE blog_posts SET user_id = 1 WHERE id = 2;"];
    for write in writes.iter().chain(own_writes) {
        assert_fresh(&db, &queries).await?;
        let before = world.user(1).await?.updated_at;
        run(&world.database, write)?;
        world.assert_counters_are_exact().await?;
        assert!(world.user(1).await?.updated_at > before, "{write}");
    }
    assert_fresh(&db, &queries).await?;
    run(&world.database, &triggers::remove_sql(&world.bare).await?)?;
    assert_eq!(triggers::remove_sql(&world.bare).await?, "");
    Ok(())
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn psql() -> Result {
    let copy = format!("COPY blog_comments (post_id, user_id) FROM STDIN;\n{}\\.\n", "1\t3\n".repeat(1500));
    let bulk = "UPDATE blog_comments SET user_id = 2;";
    writes_are_seen(Backend::Postgres, &[&copy, bulk, "TRUNCATE blog_comments;", "TRUNCATE blog_posts CASCADE;"]).await
}

#[tokio::test]
#[ignore = "needs MariaDB"]
async fn mariadb() -> Result {
    writes_are_seen(Backend::MariaDb, &["DELETE FROM blog_posts WHERE id = 1;"]).await
}

#[tokio::test]
#[ignore = "needs the sqlite3 client"]
async fn sqlite3() -> Result {
    let replace = "REPLACE INTO blog_posts (id, user_id) VALUES (2, 3);";
    writes_are_seen(Backend::Sqlite, &[replace, "DELETE FROM blog_comments;"]).await
}

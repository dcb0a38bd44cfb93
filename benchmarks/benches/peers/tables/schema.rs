//! Creating and filling the tables, identically for us and the peers.

use std::iter::repeat_n;

use chrono::Utc;
use sea_orm::sea_query::Query;
use sea_orm::{ConnectionTrait, DatabaseConnection, DbBackend};

use crate::Result;

/// Users have the ids from 1 to this.
pub const USERS: i32 = 110;
/// The users from 1 to this have 10 children each, in order: user 1 has children 1 to 10.
pub const ORDINARY_USERS: i32 = 100;
/// A user with 100 children.
pub const USER_OF_100: i32 = 101;
/// A user with 1,000 children.
pub const USER_OF_1000: i32 = 102;
/// A user with no children, for inserts.
pub const SPARE_USER: i32 = 103;

/// The text in every child.
pub const BODY: &str = "There are only two hard things: cache invalidation and naming things.";

const PARENTS: [&str; 2] = ["users", "bare_users"];
const CHILDREN: [(&str, &str); 3] = [("articles", "users"), ("comments", "users"), ("bare_articles", "bare_users")];

/// Creates every table, empty.
pub async fn create(db: &DatabaseConnection) -> Result {
    // Written out because SeaORM's MySQL timestamp has whole seconds, where most touches would
    // change nothing and cost less.
    let (id, timestamp) = match db.get_database_backend() {
        DbBackend::Postgres => ("serial PRIMARY KEY", "timestamptz"),
        DbBackend::MySql => ("integer AUTO_INCREMENT PRIMARY KEY", "timestamp(6)"),
        _ => ("integer PRIMARY KEY AUTOINCREMENT", "timestamp_with_timezone_text"),
    };
    for table in PARENTS {
        let columns = format!("id {id}, name text NOT NULL, updated_at {timestamp} NOT NULL");
        db.execute_unprepared(&format!("CREATE TABLE {table} ({columns})")).await?;
    }
    for (table, parent) in CHILDREN {
        db.execute_unprepared(&format!(
            "CREATE TABLE {table} (id {id}, user_id integer NOT NULL, title text NOT NULL, \
             body text NOT NULL, views bigint NOT NULL, \
             FOREIGN KEY (user_id) REFERENCES {parent} (id))"
        ))
        .await?;
        db.execute_unprepared(&format!("CREATE INDEX {table}_user ON {table} (user_id)")).await?;
    }
    Ok(())
}

/// Adds the rows that the constants above describe.
pub async fn seed(db: &DatabaseConnection) -> Result {
    for table in PARENTS {
        let mut insert = Query::insert();
        insert.into_table(table).columns(["name", "updated_at"]);
        for id in 1..=USERS {
            insert.values([format!("User {id}").into(), Utc::now().into()])?;
        }
        db.execute(&insert).await?;
    }
    for (table, _) in CHILDREN {
        let owners = (1..=ORDINARY_USERS)
            .flat_map(|user| repeat_n(user, 10))
            .chain(repeat_n(USER_OF_100, 100))
            .chain(repeat_n(USER_OF_1000, 1000));
        let mut insert = Query::insert();
        insert.into_table(table).columns(["user_id", "title", "body", "views"]);
        for (number, user) in owners.enumerate() {
            let title = format!("Title {number}");
            insert.values([user.into(), title.into(), BODY.into(), 0_i64.into()])?;
        }
        db.execute(&insert).await?;
    }
    if db.get_database_backend() == DbBackend::Postgres {
        db.execute_unprepared("VACUUM ANALYZE").await?;
    }
    Ok(())
}

/// Gives PostgreSQL `users` parents with one child each, which has its parent's id.
pub async fn seed_pairs(db: &DatabaseConnection, users: usize) -> Result {
    let ids = format!("generate_series(1, {users}) AS id");
    for (child, parent) in [("comments", "users"), ("bare_articles", "bare_users")] {
        // The replica role skips the foreign key's checks, which would take most of the time.
        db.execute_unprepared(&format!(
            "SET LOCAL session_replication_role = replica;
             INSERT INTO {parent} SELECT id, 'User', now() FROM {ids};
             INSERT INTO {child} SELECT id, id, 'Title', '', 0 FROM {ids}"
        ))
        .await?;
    }
    // Now, or the server would do both in the middle of someone's round.
    db.execute_unprepared("VACUUM ANALYZE").await?;
    db.execute_unprepared("CHECKPOINT").await?;
    Ok(())
}

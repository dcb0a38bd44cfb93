//! A blog with every kind of relation, touch and counter.

use sea_orm::{ConnectionTrait, DbBackend, DbErr};

pub mod user {
    use sea_orm::entity::prelude::*;

    #[sea_orm::model]
    #[derive(
        Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize, DeriveEntityModel, cached_model::CachedModel,
    )]
    #[sea_orm(table_name = "blog_users")]
    pub struct Model {
        #[sea_orm(primary_key)]
        pub id: i32,
        pub name: String,
        pub motto: String,
        pub score: i32,
        pub posts_count: Option<i32>,
        pub comments_count: i32,
        pub followers_count: i32,
        /// Keeps fractions of a second.
        pub updated_at: DateTimeUtc,
        #[sea_orm(has_many)]
        pub posts: HasMany<super::post::Entity>,
        #[sea_orm(has_many)]
        pub comments: HasMany<super::comment::Entity>,
    }

    impl ActiveModelBehavior for ActiveModel {}
}

pub mod post {
    use sea_orm::entity::prelude::*;

    #[sea_orm::model]
    #[derive(
        Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize, DeriveEntityModel, cached_model::CachedModel,
    )]
    #[sea_orm(table_name = "blog_posts")]
    pub struct Model {
        #[sea_orm(primary_key)]
        pub id: i32,
        pub user_id: Option<i32>,
        /// Only the database knows that this refers to a user, `ON DELETE SET NULL`.
        pub editor_id: Option<i32>,
        pub title: String,
        pub views: i32,
        pub comments_count: i32,
        /// Keeps whole seconds, except on SQLite.
        pub updated_at: DateTimeUtc,
        #[touch]
        #[counter_cache(column = "posts_count")]
        #[sea_orm(belongs_to, from = "user_id", to = "id")]
        pub user: BelongsTo<Option<super::user::Entity>>,
        #[sea_orm(has_many)]
        pub comments: HasMany<super::comment::Entity>,
        #[sea_orm(has_many, via = "post_tag")]
        pub tags: HasMany<super::tag::Entity>,
    }

    impl ActiveModelBehavior for ActiveModel {}
}

pub mod comment {
    use sea_orm::entity::prelude::*;

    #[sea_orm::model]
    #[derive(
        Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize, DeriveEntityModel, cached_model::CachedModel,
    )]
    #[sea_orm(table_name = "blog_comments")]
    pub struct Model {
        #[sea_orm(primary_key)]
        pub id: i32,
        pub post_id: i32,
        pub user_id: i32,
        pub votes: i32,
        #[touch]
        #[counter_cache(column = "comments_count")]
        #[sea_orm(belongs_to, from = "post_id", to = "id")]
        pub post: BelongsTo<super::post::Entity>,
        #[touch]
        #[counter_cache(column = "comments_count")]
        #[sea_orm(belongs_to, from = "user_id", to = "id")]
        pub user: BelongsTo<super::user::Entity>,
    }

    impl ActiveModelBehavior for ActiveModel {}
}

pub mod tag {
    use sea_orm::entity::prelude::*;

    #[sea_orm::model]
    #[derive(
        Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize, DeriveEntityModel, cached_model::CachedModel,
    )]
    #[sea_orm(table_name = "blog_tags")]
    pub struct Model {
        /// The database ignores its case.
        #[sea_orm(primary_key, auto_increment = false)]
        pub name: String,
        pub weight: i32,
        pub posts_count: i32,
        pub updated_at: DateTimeUtc,
        #[sea_orm(has_many, via = "post_tag")]
        pub posts: HasMany<super::post::Entity>,
    }

    impl ActiveModelBehavior for ActiveModel {}
}

pub mod post_tag {
    use sea_orm::entity::prelude::*;

    #[sea_orm::model]
    #[derive(Clone, Debug, PartialEq, DeriveEntityModel, cached_model::CachedModel)]
    #[sea_orm(table_name = "blog_post_tags")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub post_id: i32,
        #[sea_orm(primary_key, auto_increment = false)]
        pub tag_name: String,
        #[touch]
        #[sea_orm(belongs_to, from = "post_id", to = "id")]
        pub post: BelongsTo<super::post::Entity>,
        #[counter_cache(column = "posts_count")]
        #[sea_orm(belongs_to, from = "tag_name", to = "name")]
        pub tag: BelongsTo<super::tag::Entity>,
    }

    impl ActiveModelBehavior for ActiveModel {}
}

pub mod follow {
    use sea_orm::entity::prelude::*;

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel, cached_model::CachedModel)]
    #[sea_orm(table_name = "blog_follows")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub follower_id: i32,
        #[sea_orm(primary_key, auto_increment = false)]
        pub followee_id: i32,
    }

    #[derive(Copy, Clone, Debug, EnumIter, DeriveRelation, cached_model::CachedModel)]
    pub enum Relation {
        #[touch]
        #[sea_orm(belongs_to = "super::user::Entity", from = "Column::FollowerId", to = "super::user::Column::Id")]
        Follower,
        #[touch]
        #[counter_cache(column = "followers_count")]
        #[sea_orm(belongs_to = "super::user::Entity", from = "Column::FolloweeId", to = "super::user::Column::Id")]
        Followee,
    }

    impl ActiveModelBehavior for ActiveModel {}
}

/// A tree, with an integer version.
pub mod topic {
    use sea_orm::entity::prelude::*;

    #[sea_orm::model]
    #[derive(Clone, Debug, PartialEq, DeriveEntityModel, cached_model::CachedModel)]
    #[sea_orm(table_name = "blog_topics")]
    pub struct Model {
        #[sea_orm(primary_key)]
        pub id: i32,
        pub parent_id: Option<i32>,
        pub weight: i32,
        pub children_count: i32,
        pub version: i32,
        #[touch(column = "version")]
        #[counter_cache(column = "children_count")]
        #[sea_orm(self_ref, relation_enum = "Parent", from = "parent_id", to = "id")]
        pub parent: BelongsTo<Option<Entity>>,
    }

    impl ActiveModelBehavior for ActiveModel {}
}

const TABLES: &str = "
    CREATE TABLE blog_users (
        id {id}, name VARCHAR(80) NOT NULL DEFAULT '', motto VARCHAR(80) NOT NULL DEFAULT '', score {count},
        posts_count INTEGER, comments_count {count}, followers_count {count}, updated_at {fine time});
    CREATE TABLE blog_posts (
        id {id}, user_id INTEGER, editor_id INTEGER, title VARCHAR(80) NOT NULL DEFAULT '', views {count},
        comments_count {count}, updated_at {coarse time},
        FOREIGN KEY (user_id) REFERENCES blog_users (id) {cascade},
        FOREIGN KEY (editor_id) REFERENCES blog_users (id) ON DELETE SET NULL ON UPDATE CASCADE);
    CREATE TABLE blog_comments (
        id {id}, post_id INTEGER NOT NULL, user_id INTEGER NOT NULL, votes {count},
        FOREIGN KEY (post_id) REFERENCES blog_posts (id) {cascade},
        FOREIGN KEY (user_id) REFERENCES blog_users (id) {cascade});
    CREATE TABLE blog_tags (name {caseless} PRIMARY KEY, weight {count}, posts_count {count}, updated_at {fine time});
    CREATE TABLE blog_post_tags (
        post_id INTEGER NOT NULL, tag_name {caseless}, PRIMARY KEY (post_id, tag_name),
        FOREIGN KEY (post_id) REFERENCES blog_posts (id) {cascade},
        FOREIGN KEY (tag_name) REFERENCES blog_tags (name) {cascade});
    CREATE TABLE blog_follows (
        follower_id INTEGER NOT NULL, followee_id INTEGER NOT NULL, PRIMARY KEY (follower_id, followee_id),
        FOREIGN KEY (follower_id) REFERENCES blog_users (id) {cascade},
        FOREIGN KEY (followee_id) REFERENCES blog_users (id) {cascade});
    CREATE TABLE blog_topics (
        id {id}, parent_id INTEGER, weight {count}, children_count {count}, version {count},
        FOREIGN KEY (parent_id) REFERENCES blog_topics (id) ON DELETE CASCADE);
";

/// Users 1 to 3. Post 1 is Ann's, and Bob has edited it and commented on it. Post 2 is Bob's. Topic 3 is under 2,
/// which is under 1.
const ROWS: &str = "
    INSERT INTO blog_users (id, name, posts_count, comments_count) VALUES
        (1, 'Ann', 1, 0), (2, 'Bob', 1, 1), (3, 'Cy', NULL, 0);
    INSERT INTO blog_posts (id, user_id, editor_id, title, comments_count) VALUES
        (1, 1, 2, 'first', 1), (2, 2, NULL, 'second', 0);
    INSERT INTO blog_comments (id, post_id, user_id) VALUES (1, 1, 2);
    INSERT INTO blog_tags (name, posts_count) VALUES ('rust', 1), ('sql', 1);
    INSERT INTO blog_post_tags VALUES (1, 'rust'), (1, 'sql');
    INSERT INTO blog_topics (id, parent_id, children_count) VALUES (1, NULL, 1), (2, 1, 1), (3, 2, 0);
";

/// Each counter: the parent, its column, the child, and how they join.
const COUNTERS: [[&str; 4]; 6] = [
    ["blog_users", "posts_count", "blog_posts", "c.user_id = p.id"],
    ["blog_users", "comments_count", "blog_comments", "c.user_id = p.id"],
    ["blog_users", "followers_count", "blog_follows", "c.followee_id = p.id"],
    ["blog_posts", "comments_count", "blog_comments", "c.post_id = p.id"],
    ["blog_tags", "posts_count", "blog_post_tags", "c.tag_name = p.name"],
    ["blog_topics", "children_count", "blog_topics", "c.parent_id = p.id"],
];

/// Creates the tables and their first rows.
pub async fn create(db: &impl ConnectionTrait) -> Result<(), DbErr> {
    let [id, fine, coarse, caseless] = match db.get_database_backend() {
        DbBackend::Postgres => {
            let collation = "(provider = icu, locale = 'und-u-ks-level2', deterministic = false)";
            db.execute_unprepared(&format!("CREATE COLLATION caseless {collation}")).await?;
            let id = "INTEGER GENERATED BY DEFAULT AS IDENTITY (START 100)";
            [id, "TIMESTAMPTZ", "TIMESTAMPTZ(0)", "TEXT COLLATE caseless"]
        }
        DbBackend::MySql => ["INTEGER AUTO_INCREMENT", "DATETIME(6)", "DATETIME", "VARCHAR(80)"],
        _ => ["INTEGER", "TEXT", "TEXT", "TEXT COLLATE NOCASE"],
    };
    let time = |kind| format!("{kind} NOT NULL DEFAULT '2000-01-01 00:00:00'");
    let tables = TABLES
        .replace("{id}", &format!("{id} PRIMARY KEY"))
        .replace("{fine time}", &time(fine))
        .replace("{coarse time}", &time(coarse))
        .replace("{caseless}", &format!("{caseless} NOT NULL"))
        .replace("{count}", "INTEGER NOT NULL DEFAULT 0")
        .replace("{cascade}", "ON DELETE CASCADE ON UPDATE CASCADE");
    db.execute_unprepared(&(tables + ROWS)).await.map(drop)
}

/// Puts the first rows back.
pub async fn reset(db: &impl ConnectionTrait) -> Result<(), DbErr> {
    let deletes = ["users", "posts", "tags", "topics"].map(|table| format!("DELETE FROM blog_{table};"));
    db.execute_unprepared(&(deletes.concat() + ROWS)).await.map(drop)
}

/// The counters that differ from `COUNT(*)`, with the rows in which they do.
pub async fn wrong_counters(db: &impl ConnectionTrait) -> Result<Vec<String>, DbErr> {
    let mut wrong = Vec::new();
    for [parent, counter, child, join] in COUNTERS {
        let count = format!("(SELECT COUNT(*) FROM {child} c WHERE {join})");
        let query = format!("SELECT {count}, p.* FROM {parent} p WHERE COALESCE(p.{counter}, 0) <> {count}");
        for row in super::Sql::new(query).rows(db).await? {
            wrong.push(format!("{parent}.{counter} should be the first of: {row}"));
        }
    }
    Ok(wrong)
}

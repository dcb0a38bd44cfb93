//! Every shape of read is right and, where that can be proved, precise.

use cached_model::{CachedDb, Status, cached};
use futures_util::TryStreamExt;
use sea_orm::{
    ColumnTrait, ConnectionTrait, DbErr, EntityLoaderTrait, EntityTrait, Linked, LoaderTrait, ModelTrait,
    PaginatorTrait, QueryFilter, QueryOrder, QuerySelect, RelationDef, RelationTrait, StreamTrait,
};

use crate::support::blog::{self, comment, post, tag, user};
use crate::support::{Backend, Result, Sql, World, cached_rows, cached_rows_cache};

on_each_database!(sql_is_right_and_precise, builders_are_right_and_precise, an_opaque_read_is_cached_only_if_declared);

const POST_FOR_ANN: &str = "INSERT INTO blog_posts (id, user_id) VALUES (9, 1)";
const POST_FOR_CY: &str = "INSERT INTO blog_posts (id, user_id) VALUES (9, 3)";
const EDIT_OF_ANNS: &str = "UPDATE blog_posts SET views = 5 WHERE id = 1";
const EDIT_OF_BOBS: &str = "UPDATE blog_posts SET views = 5 WHERE id = 2";
const COMMENT_ON_ANNS: &str = "INSERT INTO blog_comments (id, post_id, user_id) VALUES (9, 1, 3)";
const NEW_TITLES: &str = "UPDATE blog_posts SET title = 'other'";
const NEW_MOTTOS: &str = "UPDATE blog_users SET motto = 'other'";

/// A query, a write that leaves it cached, and one that changes its result.
const QUERIES: &[(&str, &str, &str)] = &[
    ("SELECT views FROM blog_posts WHERE id = 1", EDIT_OF_BOBS, EDIT_OF_ANNS),
    ("SELECT views FROM blog_posts WHERE id = 1", NEW_TITLES, EDIT_OF_ANNS),
    ("SELECT * FROM blog_posts WHERE user_id = 1", EDIT_OF_BOBS, NEW_TITLES),
    ("select P.Views from blog_posts AS P where (1 = P.\"user_id\")", EDIT_OF_BOBS, EDIT_OF_ANNS),
    ("SELECT id FROM blog_posts WHERE user_id IN (1, 2)", POST_FOR_CY, POST_FOR_ANN),
    ("SELECT id FROM blog_posts WHERE user_id = 1 OR user_id = 2", POST_FOR_CY, POST_FOR_ANN),
    ("SELECT id FROM blog_posts WHERE user_id = 1 OR views = 5", NEW_TITLES, EDIT_OF_BOBS),
    ("SELECT id FROM blog_posts WHERE NOT user_id = 1", NEW_TITLES, POST_FOR_CY),
    ("SELECT id FROM blog_posts WHERE user_id NOT IN (1, 2)", NEW_TITLES, POST_FOR_CY),
    ("SELECT id FROM blog_posts WHERE (user_id = 1) IS NOT TRUE", NEW_TITLES, POST_FOR_CY),
    ("SELECT id FROM blog_posts WHERE user_id = 1 + 2", NEW_TITLES, POST_FOR_CY),
    ("SELECT id FROM blog_posts WHERE user_id = '3'", NEW_TITLES, POST_FOR_CY),
    ("SELECT id FROM blog_posts WHERE user_id = 3.0", NEW_TITLES, POST_FOR_CY),
    ("SELECT SUM(views) FROM blog_posts", NEW_TITLES, EDIT_OF_BOBS),
    ("SELECT name FROM blog_users", NEW_MOTTOS, "UPDATE blog_users SET name = 'x' WHERE id = 3"),
    ("SELECT user_id FROM blog_posts GROUP BY user_id HAVING MAX(views) = 0", NEW_TITLES, EDIT_OF_BOBS),
    ("SELECT id FROM blog_posts ORDER BY views DESC, id LIMIT 1", NEW_TITLES, EDIT_OF_BOBS),
    (
        "SELECT weight FROM blog_tags WHERE name = 'RUST'",
        NEW_MOTTOS,
        "UPDATE blog_tags SET weight = 1 WHERE name = 'Rust'",
    ),
    ("SELECT p.id FROM blog_users u JOIN blog_posts p ON p.user_id = u.id WHERE u.id = 1", POST_FOR_CY, POST_FOR_ANN),
    ("SELECT p.id FROM blog_users u, blog_posts p WHERE p.user_id = u.id AND u.id = 1", POST_FOR_CY, POST_FOR_ANN),
    (
        "SELECT u.id, p.id FROM blog_users u LEFT JOIN blog_posts p ON p.user_id = u.id AND u.id = 1",
        NEW_TITLES,
        "INSERT INTO blog_users (id) VALUES (9)",
    ),
    (
        "SELECT u.id FROM blog_posts p RIGHT JOIN blog_users u ON p.user_id = u.id AND u.id = 1",
        NEW_MOTTOS,
        "INSERT INTO blog_users (id) VALUES (9)",
    ),
    (
        "SELECT b.views FROM blog_posts a JOIN blog_posts b ON b.user_id = a.editor_id WHERE a.id = 1",
        NEW_TITLES,
        EDIT_OF_BOBS,
    ),
    (
        "SELECT blog_users.views FROM blog_posts blog_users, blog_users blog_posts WHERE blog_posts.id = 1",
        NEW_MOTTOS,
        EDIT_OF_BOBS,
    ),
    ("SELECT (SELECT MAX(views) FROM blog_posts) FROM blog_posts WHERE id = 1", NEW_TITLES, EDIT_OF_BOBS),
    ("SELECT id FROM blog_users WHERE id NOT IN (SELECT user_id FROM blog_posts)", NEW_TITLES, POST_FOR_CY),
    (
        "SELECT 1 FROM blog_users u WHERE EXISTS (SELECT 1 FROM blog_posts WHERE u.id = 3 AND views = 5)",
        NEW_TITLES,
        EDIT_OF_BOBS,
    ),
    (
        "WITH blog_users AS (SELECT views AS id FROM blog_posts) SELECT id FROM blog_users WHERE id = 5",
        "UPDATE blog_tags SET weight = 1",
        EDIT_OF_BOBS,
    ),
    (
        "SELECT id FROM blog_posts WHERE user_id = 1 UNION SELECT id FROM blog_comments WHERE post_id = 1",
        POST_FOR_CY,
        COMMENT_ON_ANNS,
    ),
    ("SELECT n FROM (SELECT id, COUNT(*) OVER () AS n FROM blog_posts) t WHERE id = 1", NEW_TITLES, POST_FOR_CY),
    ("SELECT id FROM (SELECT id FROM blog_posts ORDER BY id DESC LIMIT 2) t WHERE id = 1", NEW_TITLES, POST_FOR_CY),
];

async fn sql_is_right_and_precise(backend: Backend) -> Result {
    let world = World::new(backend).await?;
    for (text, harmless, harmful) in QUERIES {
        blog::reset(&world.bare).await?;
        world.cache.clear().await?;
        let before = world.rows(text).await?;
        world.write(harmless).await?;
        let kept = cached_rows_cache(&world.db, &Sql::new(*text)).peek().await;
        assert_eq!(kept.as_ref(), Some(&before), "{text} after {harmless}");

        blog::reset(&world.bare).await?;
        world.write(harmful).await?;
        assert_ne!(world.rows(text).await?, before, "{text} after {harmful}");
    }
    Ok(())
}

struct CommentsOnPosts;

impl Linked for CommentsOnPosts {
    type FromEntity = user::Entity;
    type ToEntity = comment::Entity;

    fn link(&self) -> Vec<RelationDef> {
        vec![user::Relation::Post.def(), post::Relation::Comment.def()]
    }
}

#[derive(Clone, Copy, Debug, serde::Serialize)]
enum Builder {
    ById,
    Related,
    Parent,
    Linked,
    ManyToMany,
    WithRelated,
    AlsoRelated,
    LoadMany,
    LoadManyToMany,
    EntityLoader,
    Page,
    Aggregate,
    Exists,
    Stream,
}

/// Reads something of Ann's, or of her first post.
async fn build<C>(
    db: &C,
    builder: Builder,
    (ann, post): &(user::Model, post::Model),
) -> std::result::Result<String, DbErr>
where
    C: ConnectionTrait + StreamTrait + Send,
{
    fn shown(value: impl std::fmt::Debug) -> String {
        format!("{value:?}")
    }
    let posts = ann.find_related(post::Entity).order_by_asc(post::Column::Id);
    Ok(match builder {
        Builder::ById => shown(post::Entity::find_by_id(1).one(db).await?),
        Builder::Related => shown(posts.all(db).await?),
        Builder::Parent => shown(post.find_related(user::Entity).one(db).await?),
        Builder::Linked => shown(ann.find_linked(CommentsOnPosts).count(db).await?),
        Builder::ManyToMany => shown(post.find_related(tag::Entity).order_by_asc(tag::Column::Name).all(db).await?),
        Builder::WithRelated => shown(user::Entity::find_by_id(1).find_with_related(post::Entity).all(db).await?),
        Builder::AlsoRelated => shown(post::Entity::find_by_id(1).find_also_related(user::Entity).one(db).await?),
        Builder::LoadMany => shown(vec![ann.clone()].load_many(post::Entity, db).await?),
        Builder::LoadManyToMany => shown(vec![post.clone()].load_many(tag::Entity, db).await?),
        Builder::EntityLoader => shown(user::Entity::load().filter_by_id(1).with(post::Entity).one(db).await?),
        Builder::Page => {
            let pages = posts.paginate(db, 1);
            shown((pages.num_pages().await?, pages.fetch_page(0).await?))
        }
        Builder::Aggregate => {
            let own = post::Entity::find().filter(post::Column::UserId.eq(1)).select_only();
            shown(own.column_as(post::Column::Views.max(), "most").into_tuple::<Option<i32>>().one(db).await?)
        }
        Builder::Exists => shown(sea_orm::SelectExt::exists(posts.filter(post::Column::Views.gt(0)), db).await?),
        Builder::Stream => shown(posts.stream(db).await?.try_collect::<Vec<_>>().await?),
    })
}

#[cached(skip(models))]
async fn built(
    db: &CachedDb,
    builder: Builder,
    models: &(user::Model, post::Model),
) -> std::result::Result<String, DbErr> {
    build(db, builder, models).await
}

async fn builders_are_right_and_precise(backend: Backend) -> Result {
    use Builder::*;
    let world = World::new(backend).await?;
    let models = (world.user(1).await?, world.post(1).await?);
    let of_posts = [ById, Related, WithRelated, LoadMany, EntityLoader, Page, Aggregate, Exists, Stream];
    let new_weights = "UPDATE blog_tags SET weight = 1 WHERE name = 'sql'";
    let others = [
        (Parent, "UPDATE blog_users SET name = 'x' WHERE id = 1"),
        (AlsoRelated, "UPDATE blog_users SET name = 'x' WHERE id = 1"),
        (Linked, COMMENT_ON_ANNS),
        (ManyToMany, new_weights),
        (LoadManyToMany, new_weights),
    ];
    for (builder, harmful) in of_posts.map(|builder| (builder, EDIT_OF_ANNS)).into_iter().chain(others) {
        blog::reset(&world.bare).await?;
        world.cache.clear().await?;
        let before = world.cached(|| built(&world.db, builder, &models)).await?;
        // No query names the author's key, so those two depend on every user, whom a post touches.
        world.write(if matches!(builder, Parent | AlsoRelated) { new_weights } else { EDIT_OF_BOBS }).await?;
        assert_eq!(built_cache(&world.db, builder, &models).peek().await.as_ref(), Some(&before), "{builder:?}");
        world.write(harmful).await?;
        let after = built(&world.db, builder, &models).await?;
        assert_eq!(after, build(&world.bare, builder, &models).await?, "{builder:?}");
        assert_ne!(after, before, "{builder:?}");
    }
    Ok(())
}

async fn an_opaque_read_is_cached_only_if_declared(backend: Backend) -> Result {
    #[cached(reads(post::Entity))]
    async fn declared(db: &CachedDb, query: &Sql) -> std::result::Result<Vec<String>, DbErr> {
        query.rows(db).await
    }
    let world = World::new(backend).await?;
    world.write("CREATE VIEW totals AS SELECT COUNT(*) AS posts FROM blog_posts").await?;
    world.write("CREATE TABLE unwatched (id INTEGER)").await?;
    let (view, table) = (Sql::new("SELECT posts FROM totals"), Sql::new("SELECT COUNT(*) + 2 FROM unwatched"));
    for expected in ["2", "3"] {
        assert_eq!(cached_rows(&world.db, &view).await?, [expected]);
        assert_eq!(cached_rows(&world.db, &table).await?, [expected]);
        assert_eq!(world.cached(|| declared(&world.db, &view)).await?, [expected]);
        world.write("INSERT INTO blog_posts (user_id) VALUES (1)").await?;
        world.write("INSERT INTO unwatched VALUES (1)").await?;
    }
    let status = cached_rows_cache(&world.db, &table).explain().await.status;
    assert!(matches!(&status, Status::Uncacheable(why) if why.contains("unwatched")), "{status:?}");
    Ok(())
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_column_with_an_escaped_name_is_never_stale() -> Result {
    let world = World::new(Backend::Postgres).await?;
    let query = Sql::new(r#"SELECT U&"vi\0065ws" FROM blog_posts WHERE id = 1"#);
    assert_eq!(cached_rows(&world.db, &query).await?, ["0"]);
    world.write(EDIT_OF_ANNS).await?;
    assert_eq!(cached_rows(&world.db, &query).await?, ["5"]);
    Ok(())
}

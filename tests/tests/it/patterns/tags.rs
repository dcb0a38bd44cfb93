use cached_model::{CachedDb, cached, invalidate_tag};
use sea_orm::{DbErr, EntityTrait, TransactionTrait};

use crate::support::blog::{post, user};
use crate::support::{Result, World};

#[cached(ttl = "never", manual, tags = ["views:{id}", "all views"])]
async fn views(db: &CachedDb, id: i32, times: i32) -> std::result::Result<i32, DbErr> {
    Ok(post::Entity::find_by_id(id).require_one(db).await?.views * times)
}

#[cached]
async fn views_plus_one(db: &CachedDb, id: i32) -> std::result::Result<i32, DbErr> {
    Ok(views(db, id, 1).await? + 1)
}

impl user::Model {
    #[cached(ttl = "never", manual)]
    async fn stable_name(&self, db: &CachedDb) -> std::result::Result<String, DbErr> {
        Ok(user::Entity::find_by_id(self.id).require_one(db).await?.name + &self.motto)
    }
}

async fn a_tag_marks_every_variant_and_nothing_else(world: World) -> Result {
    let (db, (_, other)) = (&world.db, world.elsewhere().await?);
    let all = async || {
        Result::Ok([
            views(db, 1, 1).await?,
            views(db, 1, 2).await?,
            views(db, 2, 1).await?,
            views_plus_one(db, 1).await?,
        ])
    };
    assert_eq!(all().await?, [0, 0, 0, 1]);
    invalidate_tag(&other, "views:1").await?;
    world.write("UPDATE blog_posts SET views = 5").await?;
    assert_eq!(all().await?, [5, 10, 0, 6]);
    invalidate_tag(&other, "all views").await?;
    assert_eq!(all().await?, [5, 10, 5, 6]);
    Ok(())
}

async fn a_tag_waits_for_the_outermost_commit(world: World) -> Result {
    let db = &world.db;
    assert_eq!(views(db, 1, 1).await?, 0);
    world.write("UPDATE blog_posts SET views = 5").await?;

    let transaction = db.begin().await?;
    invalidate_tag(&transaction, "views:1").await?;
    transaction.rollback().await?;
    assert_eq!(views(db, 1, 1).await?, 0);

    let transaction = db.begin().await?;
    let savepoint = transaction.begin().await?;
    invalidate_tag(&savepoint, "views:1").await?;
    savepoint.commit().await?;
    assert_eq!(views(db, 1, 1).await?, 0);
    transaction.commit().await?;
    assert_eq!(views(db, 1, 1).await?, 5);
    Ok(())
}

async fn a_manual_entry_changes_only_when_told(world: World) -> Result {
    let (db, (_, other)) = (&world.db, world.elsewhere().await?);
    assert_eq!(world.user(1).await?.stable_name(db).await?, "Ann");
    world.write("UPDATE blog_users SET name = 'Anne', motto = '!' WHERE id = 1").await?;
    world.write("INSERT INTO blog_posts (user_id) VALUES (1)").await?;
    world.write("CREATE TABLE unrelated (id INTEGER)").await?;
    let ann = world.user(1).await?;
    assert_eq!(ann.stable_name(db).await?, "Ann");

    assert_eq!(ann.stable_name_cache(&other).force().await?, "Anne!");
    world.write("UPDATE blog_users SET name = 'A' WHERE id = 1").await?;
    assert_eq!(ann.stable_name(db).await?, "Anne!");
    ann.stable_name_cache(&other).forget().await?;
    assert_eq!(ann.stable_name(db).await?, "A!");
    Ok(())
}

on_each_store!(
    a_tag_marks_every_variant_and_nothing_else,
    a_tag_waits_for_the_outermost_commit,
    a_manual_entry_changes_only_when_told
);

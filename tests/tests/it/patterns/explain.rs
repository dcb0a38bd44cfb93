use cached_model::{CachedDb, Status, cached, invalidate_tag};
use sea_orm::{ConnectionTrait, DbBackend, DbErr, ModelTrait, PaginatorTrait, Statement};

use crate::support::blog::{post, user};
use crate::support::{Result, World};

impl user::Model {
    #[cached(tags = ["author:{self.id}"])]
    async fn explained_posts(&self, db: &CachedDb) -> std::result::Result<u64, DbErr> {
        self.find_related(post::Entity).count(db).await
    }
}

#[cached]
async fn through_a_view(db: &CachedDb) -> std::result::Result<usize, DbErr> {
    Ok(db.query_all_raw(Statement::from_string(DbBackend::Sqlite, "SELECT * FROM titles")).await?.len())
}

async fn explain_names_the_cause(world: World) -> Result {
    let (db, ann) = (&world.db, world.user(1).await?);
    let entry = || ann.explained_posts_cache(db);
    let explained = entry().explain().await;
    assert_eq!(explained.status, Status::Absent);
    assert!(explained.key.contains(":v1:blog_users/1/explained_posts/"), "{explained}");
    assert!(explained.depends_on.contains(&"`blog_posts` where `user_id` is 1".into()), "{explained}");
    assert_eq!(entry().peek().await, None);

    entry().force().await?;
    assert_eq!(entry().explain().await.status, Status::Near);
    invalidate_tag(db, "author:1").await?;
    assert_eq!(entry().explain().await.status, Status::Invalidated("the tag \"author:1\"".into()));

    entry().force().await?;
    world.write("INSERT INTO blog_comments (post_id, user_id) VALUES (2, 1)").await?;
    assert_eq!(entry().explain().await.status, Status::Invalidated("a touch of its record".into()));

    world.write("CREATE VIEW titles AS SELECT title FROM blog_posts").await?;
    let explained = through_a_view_cache(db).explain().await.to_string();
    assert!(explained.contains("not cached, because `titles` is a view"), "{explained}");
    Ok(())
}

on_each_store!(explain_names_the_cause);

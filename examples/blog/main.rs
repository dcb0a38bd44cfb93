//! A cached method, and a write that touches its record: `cargo run --example blog`.

mod article;
#[path = "../setup.rs"]
mod setup;
mod user;

use std::future::Future;
use std::time::Instant;

use sea_orm::{ActiveModelTrait, DbErr, EntityTrait, Set};
use setup::Result;

#[tokio::main]
async fn main() -> Result {
    let (cache, db) = setup::connect().await?;
    setup::empty_table(&db, user::Entity).await?;
    setup::empty_table(&db, article::Entity).await?;
    let user =
        user::ActiveModel { name: Set("reader".into()), updated_at: Set(chrono::Utc::now()), ..Default::default() };
    let user = user.insert(&db).await?;
    let article = |number| article::ActiveModel {
        user_id: Set(user.id),
        title: Set(format!("Article {number}")),
        ..Default::default()
    };
    article::Entity::insert_many((1..=1000).map(article)).exec(&db).await?;

    println!("key    {}", user.articles_count_cache(&db).key());
    assert_eq!(timed("miss", user.articles_count(&db)).await?, 1000);
    assert_eq!(timed("hit", user.articles_count(&db)).await?, 1000);

    let started = Instant::now();
    article(1001).insert(&db).await?;
    let took = started.elapsed();
    let touched = user::Entity::find_by_id(user.id).require_one(&db).await?;
    println!("touch  a new article in {took:.1?}: updated_at went from {} to {}", user.updated_at, touched.updated_at);

    // The model that was loaded before the write sees it too.
    assert_eq!(timed("miss", user.articles_count(&db)).await?, 1001);
    assert_eq!(timed("force", user.articles_count_cache(&db).force()).await?, 1001);
    assert_eq!(timed("hit", user.articles_count(&db)).await?, 1001);

    let stats = cache.stats().remove(0);
    println!("{}: {} hits, {} misses", stats.name, stats.hits(), stats.misses);
    assert_eq!((stats.hits(), stats.misses), (2, 3));
    Ok(())
}

async fn timed(label: &str, call: impl Future<Output = std::result::Result<u64, DbErr>>) -> Result<u64> {
    let started = Instant::now();
    let count = call.await?;
    println!("{label:<6} {count} articles in {:.1?}", started.elapsed());
    Ok(count)
}

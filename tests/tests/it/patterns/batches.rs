use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use cached_model::{Batch, Cache, CachedDb, cached};
use cached_model_servers::Redis;
use sea_orm::{ColumnTrait, DbErr, EntityTrait, PaginatorTrait, QueryFilter, QuerySelect};

use crate::support::blog::post;
use crate::support::{Backend, Result, World, hits, redis_cache};

#[derive(Default)]
struct Running {
    now: AtomicUsize,
    most: AtomicUsize,
    ever: AtomicUsize,
}

#[cached(skip(running))]
async fn posts(db: &CachedDb, user: i32, running: &Running) -> std::result::Result<u64, DbErr> {
    running.ever.fetch_add(1, SeqCst);
    running.most.fetch_max(running.now.fetch_add(1, SeqCst) + 1, SeqCst);
    let count = post::Entity::find().filter(post::Column::UserId.eq(user)).count(db).await;
    tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    running.now.fetch_sub(1, SeqCst);
    if user < 0 { Err(DbErr::Custom("no such user".into())) } else { count }
}

async fn grouped(db: &CachedDb, users: Vec<i32>) -> std::result::Result<Vec<u64>, DbErr> {
    let counts =
        post::Entity::find().select_only().column(post::Column::UserId).column_as(post::Column::Id.count(), "n");
    let counts = counts.filter(post::Column::UserId.is_in(users.clone())).group_by(post::Column::UserId);
    let counts: Vec<(i32, i64)> = counts.into_tuple().all(db).await?;
    Ok(users.iter().map(|user| counts.iter().find(|row| row.0 == *user).map_or(0, |row| row.1 as u64)).collect())
}

fn is_send<T: Send>(value: T) -> T {
    value
}

async fn keeps_order_and_bounds_its_misses(world: World) -> Result {
    let (db, running) = (&world.db, &Running::default());
    let users: Vec<i32> = (0..40).rev().chain([1, 1]).collect();
    let batch = || Batch::of(&users, |user| posts_cache(db, *user, running)).concurrency(3);
    assert_eq!(is_send(batch().fetch()).await?, grouped(db, users.clone()).await?);
    assert!((2..=3).contains(&running.most.load(SeqCst)));
    assert_eq!(running.ever.load(SeqCst), 40);

    world.write("INSERT INTO blog_posts (user_id) VALUES (3)").await?;
    assert_eq!(batch().fetch().await?, grouped(db, users.clone()).await?);
    assert_eq!(running.ever.load(SeqCst), 41);

    assert!(Batch::of([1, -1, 2], |user| posts_cache(db, user, running)).fetch().await.is_err());
    assert_eq!(Batch::of([], |user| posts_cache(db, user, running)).fetch().await?, [0_u64; 0]);
    Ok(())
}

async fn one_query_fills_the_misses(world: World) -> Result {
    let (db, running) = (&world.db, &Running::default());
    assert_eq!(posts(db, 2, running).await?, 1);
    let batch = || Batch::of([3, 2, 1], |user| posts_cache(db, user, running));
    let values = batch().fetch_with(async |missing| {
        assert_eq!(missing, [3, 1]);
        grouped(db, missing).await
    });
    assert_eq!(is_send(values).await?, [0, 1, 1]);
    assert_eq!((posts(db, 3, running).await?, posts(db, 1, running).await?, running.ever.load(SeqCst)), (0, 1, 1));

    world.write("INSERT INTO blog_posts (user_id) VALUES (3)").await?;
    let error = batch().fetch_with(async |_| Ok::<_, DbErr>(vec![7; 9])).await.unwrap_err();
    assert!(error.to_string().contains("gave 9 values for 2 items"), "{error}");
    assert_eq!(batch().fetch_with(|missing| grouped(db, missing)).await?, [1, 1, 1]);
    Ok(())
}

async fn a_write_during_the_batch_query_is_not_lost(world: World) -> Result {
    let (db, running) = (&world.db, &Running::default());
    let (_, writer) = world.elsewhere().await?;
    let racing = async |missing| {
        let counts = grouped(db, missing).await;
        let write = async move {
            sea_orm::ConnectionTrait::execute_unprepared(&writer, "DELETE FROM blog_posts WHERE id = 1").await
        };
        tokio::spawn(write).await.expect("no panic")?;
        counts
    };
    assert_eq!(Batch::of([1, 2], |user| posts_cache(db, user, running)).fetch_with(racing).await?, [1, 1]);
    assert_eq!(Batch::of([1, 2], |user| posts_cache(db, user, running)).fetch().await?, [0, 1]);
    Ok(())
}

on_each_store!(
    keeps_order_and_bounds_its_misses,
    one_query_fills_the_misses,
    a_write_during_the_batch_query_is_not_lost
);

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_page_of_100_takes_one_round_trip() -> Result {
    let redis = Redis::start();
    let proxy = cached_model_servers::Proxy::start(redis.port());
    let world = World::with(Backend::Sqlite, redis_cache(&redis.url(), "page").await?, 2).await?;
    let running = &Running::default();
    for user in 0..100 {
        posts_cache(&world.db, user, running).force().await?;
    }
    // So long that no heartbeat falls in the test.
    let cold = Cache::builder().namespace("page").deadline(std::time::Duration::from_secs(600));
    let cold = cold.connect(format!("redis://127.0.0.1:{}", proxy.port())).await?;
    let db = &cold.attach(world.bare.clone()).await?;
    let before = proxy.round_trips();
    let page = Batch::of(0..100, |user| posts_cache(db, user, running)).fetch().await?;
    assert_eq!((proxy.round_trips() - before, hits(&cold)), (1, 100));
    assert_eq!(page, grouped(db, (0..100).collect()).await?);
    Ok(())
}

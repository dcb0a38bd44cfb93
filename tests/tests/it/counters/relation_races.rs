//! Relation counts in the store, while writers and loaders overlap.

use std::time::Duration;

use cached_model::CachedDb;
use cached_model_servers::{Proxy, Redis};
use futures_util::future::try_join_all;
use sea_orm::{ActiveModelTrait, ColumnTrait, DbErr, EntityTrait, PaginatorTrait, QueryFilter, TransactionTrait};
use tokio::task::JoinHandle;

use super::relations::{vote, votes};
use crate::support::forum::{Forum, Home, until, vote};
use crate::support::{Backend, Result};

on_homes!([Memory, Redis]: a_count_from_before_a_write_is_not_kept);
on_each_database!(stays_exact_under_concurrent_writers);

async fn a_count_from_before_a_write_is_not_kept(home: Home) -> Result {
    let forum = Forum::new(Backend::Sqlite, home, 1).await?;
    let other = forum.other_process().await?;
    forum.after_next_count(async move { Ok(vote(1, 1).insert(&other).await.map(drop)?) });
    assert_eq!(votes(&forum.db, 1).await?, 0);
    assert_eq!(votes(&forum.db, 1).await?, 1);
    Ok(())
}

/// Returns when a writer has committed a vote, and its word of that is still on the way to the store.
async fn commit_slowly(forum: &Forum, proxy: &Proxy) -> Result<JoinHandle<std::result::Result<vote::Model, DbErr>>> {
    let builder = forum.builder().deadline(Duration::from_secs(2)).intent_ttl(Duration::from_secs(6));
    let writer = forum.attach(&builder.connect(format!("redis://127.0.0.1:{}", proxy.port())).await?).await?;
    // Loads the scripts, which would take more round trips.
    vote(2, 2).insert(&writer).await?;
    proxy.set_delay(Duration::from_millis(700));
    let write = tokio::spawn(async move { vote(1, 1).insert(&writer).await });
    until("it has committed", async || Ok(vote::Entity::find_by_id(1).one(&forum.db).await?.is_some())).await?;
    Ok(write)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn a_count_that_has_a_write_in_it_is_not_moved_by_it_again() -> Result {
    let (forum, proxy) = (Forum::new(Backend::Sqlite, Home::Redis, 2).await?, Proxy::start(Redis::shared().port()));
    let write = commit_slowly(&forum, &proxy).await?;
    assert_eq!(votes(&forum.db, 1).await?, 1);
    write.await??;
    assert_eq!(votes(&forum.db, 1).await?, 1);
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn a_writer_that_is_cut_off_after_its_commit_leaves_no_wrong_count() -> Result {
    let (forum, proxy) = (Forum::new(Backend::Sqlite, Home::Redis, 2).await?, Proxy::start(Redis::shared().port()));
    assert_eq!(votes(&forum.db, 1).await?, 0);
    let write = commit_slowly(&forum, &proxy).await?;
    proxy.cut();
    write.await??;
    until("the count is kept again", async || {
        assert_eq!(votes(&forum.db, 1).await?, 1);
        Ok(forum.take_counts() == 0)
    })
    .await?;
    vote(3, 1).insert(&forum.db).await?;
    assert_eq!((votes(&forum.db, 1).await?, forum.take_counts()), (2, 0));
    Ok(())
}

/// Inserts, moves and deletes its own votes, and rolls a third of that back. Member 4 only ever gains its votes.
async fn write_at_random(db: CachedDb, writer: i32) -> Result {
    let (mut random, mut kept) = (fastrand::Rng::with_seed(writer as u64), 0);
    for step in 0..20 {
        let id = writer * 1000 + 2 * step;
        let transaction = db.begin().await?;
        vote(id, random.i32(1..=3)).insert(&transaction).await?;
        vote(id + 1, 4).insert(&transaction).await?;
        match random.u8(..3) {
            0 => _ = vote(id, random.i32(1..=3)).update(&transaction).await?,
            1 => _ = vote::Entity::delete_by_id(id).exec(&transaction).await?,
            _ => {}
        }
        if random.u8(..3) == 0 {
            transaction.rollback().await?;
        } else {
            transaction.commit().await?;
            kept += 1;
        }
        assert!(votes(&db, 4).await? >= kept);
        votes(&db, random.i32(1..=3)).await?;
    }
    Ok(())
}

async fn stays_exact_under_concurrent_writers(backend: Backend) -> Result {
    let forum = Forum::new(backend, if backend == Backend::Sqlite { Home::Memory } else { Home::Redis }, 4).await?;
    let handles = [forum.db.clone(), forum.other_process().await?];
    // In the first round the counts are loaded among the writes.
    for writers in [0..4, 4..8] {
        let write = |writer: i32| tokio::spawn(write_at_random(handles[writer as usize % 2].clone(), writer));
        try_join_all(writers.clone().map(write)).await?.into_iter().collect::<Result>()?;
        let stored = try_join_all((1..=4).map(|member| votes(&forum.db, member))).await?;
        assert!(forum.take_counts() == 0 || writers.start == 0);
        let count = |member| vote::Entity::find().filter(vote::Column::MemberId.eq(member)).count(&forum.db);
        assert_eq!(stored, try_join_all((1..=4).map(count)).await?);
        forum.take_counts();
    }
    Ok(())
}

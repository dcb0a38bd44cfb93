//! Counters in the store.

mod layout;
mod outages;
mod permissions;
mod relation_races;
mod relations;

use std::time::Duration;

use cached_model::{CachedDb, Counter, Error, cached};
use futures_util::future::try_join_all;
use sea_orm::prelude::Uuid;
use sea_orm::{DbBackend, MockDatabase};

use crate::support::forum::{Forum, Home, badge, member, note, until};
use crate::support::{Backend, Result};

const LOGINS: Counter<member::Entity> = Counter::new("logins");

on_homes!([Memory, Redis, Cluster, Memcached]:
    counts_each_record_apart,
    counts_every_concurrent_increment,
    expires_after_the_first_increment,
    refuses_to_overflow,
);
on_homes!([Memory, Redis, Cluster]: finds_the_records_that_reached_a_count, leaves_expired_records_out);
on_homes!([Memcached]: says_that_memcached_cannot_search);

async fn counts_each_record_apart(home: Home) -> Result {
    let forum = Forum::new(Backend::Sqlite, home, 3).await?;
    let (db, other) = (&forum.db, &forum.other_process().await?);
    assert_eq!(LOGINS.increment(db, 1).await?, 1);
    assert_eq!(LOGINS.add(other, 1, 4).await?, 5);
    assert_eq!(LOGINS.add(db, 3, 2).await?, 2);
    assert_eq!(LOGINS.add(db, 3, 0).await?, 2);
    db.cache().clear().await?;
    assert_eq!(LOGINS.get_many(other, [3, 2, 1, 3]).await?, [2, 0, 5, 2]);
    let many = LOGINS.get_many(db, (1..=2500).rev()).await?;
    assert_eq!((many.len(), &many[2497..]), (2500, &[2, 0, 5][..]));

    assert_eq!(Counter::<member::Entity>::new("visits").get(db, 1).await?, 0);
    assert_eq!(Counter::<note::Entity>::new("logins").get(db, 1).await?, 0);
    LOGINS.reset(db, 1).await?;
    LOGINS.reset(db, 2).await?;
    assert_eq!(LOGINS.get_many(db, [1, 3]).await?, [0, 2]);
    Ok(())
}

async fn counts_every_concurrent_increment(home: Home) -> Result {
    let forum = Forum::new(Backend::Sqlite, home, 1).await?;
    let handles = [forum.db.clone(), forum.other_process().await?];
    let increment = |db: CachedDb| tokio::spawn(async move { LOGINS.increment(&db, 1).await });
    let counts = try_join_all(handles.iter().cycle().take(200).cloned().map(increment)).await?;
    let mut counts = counts.into_iter().collect::<std::result::Result<Vec<_>, _>>()?;
    counts.sort_unstable();
    assert_eq!(counts, Vec::from_iter(1..=200));
    Ok(())
}

async fn expires_after_the_first_increment(home: Home) -> Result {
    let forum = Forum::new(Backend::Sqlite, home, 2).await?;
    let (db, brief) = (&forum.db, LOGINS.expires(Duration::from_millis(500)));
    let yearly = Counter::<member::Entity>::new("yearly").expires(Duration::from_hours(365 * 24));
    yearly.increment(db, 1).await?;
    brief.add(db, 1, 100).await?;
    brief.add(db, 2, 100).await?;
    // If an increment put the expiry off, this would never end.
    until("the count starts again", async || Ok(brief.increment(db, 1).await? == 1)).await?;
    until("the other count is zero", async || Ok(brief.get(db, 2).await? == 0)).await?;
    assert_eq!(yearly.get(db, 1).await?, 1);
    Ok(())
}

async fn refuses_to_overflow(home: Home) -> Result {
    let forum = Forum::new(Backend::Sqlite, home, 1).await?;
    let largest = (1 << 53) - 1;
    assert_eq!(LOGINS.add(&forum.db, 1, largest).await?, largest);
    for amount in [1, largest, u64::MAX] {
        assert!(matches!(LOGINS.add(&forum.db, 1, amount).await, Err(Error::Invalid(_))));
    }
    assert_eq!(LOGINS.get(&forum.db, 1).await?, largest);
    Ok(())
}

async fn finds_the_records_that_reached_a_count(home: Home) -> Result {
    let forum = Forum::new(Backend::Sqlite, home, 1).await?;
    let (db, awards) = (&forum.db, Counter::<badge::Entity>::new("a/{wards}"));
    let key = |title: &str| (title.to_owned(), Uuid::max(), -1);
    for (title, amount) in [("a\",\"b", 3), ("{é} \0", 2), ("", 1)] {
        awards.add(db, key(title), amount).await?;
    }
    assert_eq!(awards.at_least(db, 2).await?, [(key("a\",\"b"), 3), (key("{é} \0"), 2)]);
    assert_eq!(awards.at_least(db, 0).await?.len(), 3);
    assert_eq!(awards.at_least(db, u64::MAX).await?, []);
    Ok(())
}

async fn leaves_expired_records_out(home: Home) -> Result {
    let forum = Forum::new(Backend::Sqlite, home, 1).await?;
    let (db, brief) = (&forum.db, LOGINS.expires(Duration::from_secs(1)));
    try_join_all((2..=1200).map(|id| brief.add(db, id, 5))).await?;
    LOGINS.add(db, 1, 2).await?;
    until("they have expired", async || Ok(brief.get_many(db, 2..=1200).await?.iter().all(|count| *count == 0)))
        .await?;
    assert_eq!(brief.at_least(db, 1).await?, [(1, 2)]);
    Ok(())
}

async fn says_that_memcached_cannot_search(home: Home) -> Result {
    let forum = Forum::new(Backend::Sqlite, home, 1).await?;
    assert!(LOGINS.at_least(&forum.db, 1).await.unwrap_err().to_string().contains("Memcached cannot"));
    Ok(())
}

#[cached]
async fn logins_of(db: &CachedDb, member: i32) -> std::result::Result<u64, Error> {
    LOGINS.get(db, member).await
}

#[tokio::test]
async fn a_cached_function_that_reads_a_counter_is_never_stale() -> Result {
    let forum = Forum::new(Backend::Sqlite, Home::Memory, 1).await?;
    for count in 0..3 {
        assert_eq!(logins_of(&forum.db, 1).await?, count);
        LOGINS.increment(&forum.db, 1).await?;
    }
    Ok(())
}

#[tokio::test]
async fn works_on_a_mock_and_names_a_missing_table() -> Result {
    let cache = cached_model::Cache::memory();
    let mock = cache.attach(MockDatabase::new(DbBackend::Postgres).into_connection()).await?;
    assert_eq!(LOGINS.increment(&mock, 1).await?, 1);
    let database = Backend::Sqlite.create();
    let empty = cache.attach(database.connect(1).await).await?;
    assert!(LOGINS.increment(&empty, 1).await.unwrap_err().to_string().contains("no table `forum_members`"));
    Ok(())
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn two_databases_on_one_cache_count_apart() -> Result {
    let first = Forum::new(Backend::Postgres, Home::Memory, 1).await?;
    let second = Forum::new(Backend::Postgres, Home::Memory, 1).await?;
    LOGINS.increment(&first.db, 1).await?;
    assert_eq!(LOGINS.get(&second.attach(first.db.cache()).await?, 1).await?, 0);
    Ok(())
}

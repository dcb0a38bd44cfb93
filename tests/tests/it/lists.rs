//! Capped lists in the store.

use std::time::Duration;

use cached_model::{Error, List};
use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};

use crate::support::forum::{Forum, Home, member, until};
use crate::support::{Backend, Result};

const FEED: List<member::Entity, u32> = List::new("feed", 5);

on_homes!([Memory, Redis, Cluster]:
    keeps_the_newest_items,
    removes_items_in_place,
    loses_no_concurrent_push,
    expires_after_the_latest_push,
);
on_homes!([Memcached]: says_that_memcached_has_none);

async fn keeps_the_newest_items(home: Home) -> Result {
    let forum = Forum::new(Backend::Sqlite, home, 2).await?;
    let (db, other) = (&forum.db, &forum.other_process().await?);
    for item in 1..=7 {
        FEED.push(db, 1, &item).await?;
    }
    db.cache().clear().await?;
    assert_eq!(FEED.range(other, 1, ..).await?, [7, 6, 5, 4, 3]);
    assert_eq!(List::<member::Entity, u32>::new("feed", 100).len(db, 1).await?, 5);
    assert_eq!(FEED.range(db, 1, 1..3).await?, [6, 5]);
    assert_eq!(FEED.range(db, 1, 3..=usize::MAX).await?, [4, 3]);
    assert!(FEED.range(db, 1, ..0).await?.is_empty() && FEED.range(db, 1, 9..).await?.is_empty());
    assert_eq!((FEED.len(db, 2).await?, FEED.range(db, 2, ..).await?.len()), (0, 0));
    Ok(())
}

async fn removes_items_in_place(home: Home) -> Result {
    let forum = Forum::new(Backend::Sqlite, home, 1).await?;
    let db = &forum.db;
    for item in [1, 2, 1, 3, 4] {
        FEED.push(db, 1, &item).await?;
    }
    assert_eq!((FEED.remove(db, 1, &1).await?, FEED.remove(db, 1, &9).await?), (2, 0));
    assert_eq!(FEED.range(db, 1, ..).await?, [4, 3, 2]);
    assert_eq!(FEED.remove_where(db, 1, |item| item % 2 == 0).await?, 2);
    assert_eq!(FEED.range(db, 1, ..).await?, [3]);
    FEED.clear(db, 1).await?;
    assert_eq!(FEED.len(db, 1).await?, 0);
    Ok(())
}

async fn loses_no_concurrent_push(home: Home) -> Result {
    const LONG: List<member::Entity, u32> = List::new("long", 200);
    let forum = Forum::new(Backend::Sqlite, home, 1).await?;
    let handles = [forum.db.clone(), forum.other_process().await?];
    let push = |item: u32| {
        let db = handles[item as usize % 2].clone();
        tokio::spawn(async move {
            LONG.push(&db, 1, &item).await?;
            LONG.remove_where(&db, 1, |held| *held == item && item >= 50).await
        })
    };
    let removed = try_join_all((0..100).map(push)).await?.into_iter().sum::<std::result::Result<usize, _>>()?;
    let mut items = LONG.range(&forum.db, 1, ..).await?;
    items.sort_unstable();
    assert_eq!((removed, items), (50, Vec::from_iter(0..50)));
    Ok(())
}

async fn expires_after_the_latest_push(home: Home) -> Result {
    let forum = Forum::new(Backend::Sqlite, home, 2).await?;
    let (db, brief) = (&forum.db, FEED.expires(Duration::from_millis(300)));
    brief.push(db, 1, &1).await?;
    FEED.expires(Duration::from_hours(1)).push(db, 1, &2).await?;
    brief.push(db, 2, &3).await?;
    until("the list has expired", async || Ok(brief.len(db, 2).await? == 0)).await?;
    assert_eq!(FEED.range(db, 1, ..1).await?, [2]);
    Ok(())
}

async fn says_that_memcached_has_none(home: Home) -> Result {
    let forum = Forum::new(Backend::Sqlite, home, 1).await?;
    assert!(FEED.push(&forum.db, 1, &1).await.unwrap_err().to_string().contains("Memcached has no lists"));
    Ok(())
}

#[tokio::test]
async fn never_gives_back_an_altered_item() -> Result {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Before {
        text: String,
        #[serde(skip)]
        draft: bool,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct After {
        text: String,
        #[serde(default)]
        likes: u32,
    }
    let forum = Forum::at(Backend::Sqlite, None, 1, |builder| builder.max_value_bytes(100)).await?;
    let (db, before) = (&forum.db, List::<member::Entity, Before>::new("feed", 5));
    for (text, draft) in [("secret".to_owned(), true), ("x".repeat(100), false)] {
        assert!(matches!(before.push(db, 1, &Before { text, draft }).await, Err(Error::Invalid(_))));
    }
    before.push(db, 1, &Before { text: "secret".into(), draft: false }).await?;

    let misfit = FEED.range(db, 1, ..).await.unwrap_err().to_string();
    assert!(misfit.contains("is not a `u32`") && !misfit.contains("secret"), "{misfit}");
    let after = List::<member::Entity, After>::new("feed", 5);
    assert_eq!(after.remove(db, 1, &After { text: "secret".into(), likes: 0 }).await?, 1);
    Ok(())
}

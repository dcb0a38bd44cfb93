//! Reads that memory alone cannot answer.

use std::time::Duration;

use tokio::time::sleep;

use crate::Result;
use crate::bench::{Bench, Row};
use crate::fixture::{Backend, Fixture};
use crate::peers::Version;
use crate::report::Target;
use crate::tables::schema::{USER_OF_1000, USERS};
use crate::tables::{bare_user, user};
use crate::timing::{Contender, timed};

const IDLE_SPELL: Duration = Duration::from_millis(20);

/// Runs the group.
pub async fn run(bench: &Bench) -> Result {
    let fixture = || Fixture::new(bench, Backend::Postgres);
    if let Some(row) = bench.row("First call after an idle spell") {
        after_idling(row, fixture().await?).await?;
    }
    if let Some(row) = bench.row("Hit in Redis, near tier cold, 8 B") {
        count_in_redis(row, fixture().await?).await?;
    }
    if let Some(row) = bench.row("Hit in Redis, near tier cold, 1,000 rows") {
        rows_in_redis(row, fixture().await?).await?;
    }
    if let Some(row) = bench.row("Miss, 8 B") {
        miss(row, fixture().await?).await;
    }
    Ok(())
}

/// Both sides sleep first, because a machine that has idled is slower for everyone.
async fn after_idling(row: Row, fixture: &'static Fixture) -> Result {
    let Fixture { db, bare, peers, .. } = fixture;
    let count = fixture.bare_user(1).articles_count(bare);
    peers.by_hand.fetch("idle".to_owned(), count).await?;

    let ours = Contender::latency(move |_| async move {
        sleep(IDLE_SPELL).await;
        timed(fixture.user(1).articles_count(db)).await
    });
    let get = Contender::latency(move |_| async move {
        sleep(IDLE_SPELL).await;
        timed(peers.by_hand.get("idle")).await
    });
    row.compare(ours, [("GET", Target::Within(1.2), get)]).await;
    Ok(())
}

async fn count_in_redis(row: Row, fixture: &'static Fixture) -> Result {
    let Fixture { bare, peers, .. } = fixture;
    let db = fixture.without_near_tier().await?;
    let user = fixture.bare_user(1);

    let ours = Contender::latency(move |_| timed(fixture.user(1).articles_count(db)));
    let by_hand = Contender::latency(move |_| timed(peers.count_by_hand(user, bare)));
    let cached = Contender::latency(move |_| timed(user.cached_count(bare)));

    let peers = [("by hand", Target::Within(1.3), by_hand), ("cached", Target::None, cached)];
    row.compare(ours, peers).await;
    Ok(())
}

async fn rows_in_redis(row: Row, fixture: &'static Fixture) -> Result {
    let Fixture { bare, peers, .. } = fixture;
    let db = fixture.without_near_tier().await?;
    let user = fixture.bare_user(USER_OF_1000);

    let ours = Contender::latency(move |_| timed(fixture.user(USER_OF_1000).articles(db)));
    let by_hand = Contender::latency(move |_| {
        timed(async move {
            let key = format!("articles:{}", Version::of(user));
            peers.by_hand.fetch(key, user.articles(bare)).await
        })
    });
    let cached = Contender::latency(move |_| timed(user.cached_articles(bare)));

    let peers = [("by hand", Target::Faster(1.5), by_hand), ("cached", Target::None, cached)];
    row.compare(ours, peers).await;
    Ok(())
}

/// Every call is for a user that nobody has asked about. With no rows to count, the query is as
/// cheap as it can be and hides the least.
async fn miss(row: Row, fixture: &'static Fixture) {
    let Fixture { db, bare, .. } = fixture;
    let id = |call| USERS + 1 + call as i32;
    let stranger = move |call| bare_user::Model { id: id(call), ..fixture.bare_user(1).clone() };

    let ours = Contender::latency(move |call| async move {
        let user = user::Model { id: id(call), ..fixture.user(1).clone() };
        timed(user.articles_count(db)).await
    });
    let cached = Contender::latency(move |call| async move { timed(stranger(call).cached_count(bare)).await });
    let csc = Contender::latency(move |call| async move { timed(stranger(call).csc_count(bare)).await });
    let uncached = Contender::latency(move |call| async move { timed(stranger(call).articles_count(bare)).await });

    let peers = [
        ("cached", Target::Within(1.2), cached),
        ("cached+CSC", Target::None, csc),
        ("uncached", Target::None, uncached),
    ];
    row.compare(ours, peers).await;
}

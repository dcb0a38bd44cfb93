//! Tags, `stale` and per-user queries, at the size of the leaderboard and directory examples and at ten times that.

use std::time::Duration;

use cached_model::{CachedDb, CachedQuery, Options, cached, invalidate_tag};
use redis::AsyncCommands;
use sea_orm::ActiveValue::{NotSet, Set};
use sea_orm::{
    ActiveModelTrait, ColumnTrait, ConnectionTrait, DbErr, EntityTrait, QueryFilter, QueryOrder, QuerySelect,
};

use crate::Result;
use crate::bench::{Bench, Row};
use crate::fixture::{Backend, Fixture};
use crate::report::Target;
use crate::tables::schema::USERS;
use crate::tables::{bare_article, comment};
use crate::timing::{Contender, timed};

type Page = std::result::Result<Vec<(i32, i64)>, DbErr>;

const ROWS_PER_USER: i32 = 300;
const READS_PER_WRITE: usize = 100;

async fn ranking(db: &impl ConnectionTrait, page: u64) -> Page {
    let columns = comment::Entity::find().select_only().columns([comment::Column::Id, comment::Column::Views]);
    columns.order_by_desc(comment::Column::Views).offset(page * 10).limit(10).into_tuple().all(db).await
}

#[cached(manual, tags = ["board"])]
async fn board(db: &CachedDb, page: u64) -> Page {
    ranking(db, page).await
}

#[cached(manual, tags = ["lenient"], stale = "30s")]
async fn lenient_board(db: &CachedDb) -> Page {
    ranking(db, 0).await
}

/// Runs the group.
pub async fn run(bench: &Bench) -> Result {
    let fixture = || Fixture::new(bench, Backend::Postgres);
    for (size, pages) in [("100", 100), ("1,000", 1000)] {
        if let Some(row) = bench.row(format!("Leaderboard: invalidate a tag over {size} pages")) {
            invalidation(row, fixture().await?, pages).await?;
        }
    }
    for (size, users) in [("6,000", 20), ("60,000", 200)] {
        if let Some(row) = bench.row(format!("Leaderboard of {size} rows: a call with `stale` during a recompute")) {
            during_a_recompute(row, with_users(fixture().await?, users).await?).await;
        }
        if let Some(row) = bench.row(format!("Directory of {size} rows: queries by login, with 1% writes")) {
            directory(row, with_users(fixture().await?, users).await?, users).await?;
        }
    }
    Ok(())
}

/// Adds users after the seeded ones, with their rows.
async fn with_users(fixture: &'static Fixture, users: i32) -> Result<&'static Fixture> {
    let ids = format!("generate_series({USERS} + 1, {USERS} + {users}) AS id");
    for (child, parent) in [("comments", "users"), ("bare_articles", "bare_users")] {
        let sql = format!(
            "INSERT INTO {parent} SELECT id, 'User', now() FROM {ids};
             INSERT INTO {child} (user_id, title, body, views)
                 SELECT id, 'Title', '', n % 4 FROM {ids}, generate_series(1, {ROWS_PER_USER}) AS n;
             ANALYZE {child}"
        );
        fixture.bare.execute_unprepared(&sql).await?;
    }
    Ok(fixture)
}

/// The peer knows every key, and deletes them with one command.
async fn invalidation(row: Row, Fixture { db, peers, .. }: &'static Fixture, pages: u64) -> Result {
    let keys: &[String] = (0..pages).map(|page| format!("board:{page}")).collect::<Vec<_>>().leak();
    for page in 0..pages {
        board(db, page).await?;
    }
    let ours = Contender::latency(move |_| timed(invalidate_tag(db, "board")));
    let by_hand = Contender::latency(move |_| async move {
        let (mut redis, values) = (peers.by_hand.connection(), keys.iter().map(|key| (key, "a page")));
        redis.mset::<_, _, ()>(&values.collect::<Vec<_>>()).await.expect("store the pages");
        timed(redis.del::<_, ()>(keys)).await
    });
    row.compare(ours, [("DEL of each page", Target::None, by_hand)]).await;
    Ok(())
}

async fn during_a_recompute(row: Row, Fixture { db, .. }: &'static Fixture) {
    async fn second_call<F: Future<Output = Page>>(db: &CachedDb, tag: &str, call: impl Fn() -> F) -> Duration {
        invalidate_tag(db, tag).await.expect("the store is up");
        tokio::join!(biased; timed(call()), timed(call())).1
    }
    let ours = Contender::latency(move |_| second_call(db, "lenient", || lenient_board(db)));
    let strict = Contender::latency(move |_| second_call(db, "board", || board(db, 0)));
    row.compare(ours, [("without `stale`", Target::None, strict)]).await;
}

async fn directory(row: Row, Fixture { db, bare, .. }: &'static Fixture, users: i32) -> Result {
    macro_rules! request {
        ($table:ident, $db:ident, |$select:ident, $user:ident| $all:expr) => {
            move |call: usize| async move {
                let $user = USERS + fastrand::i32(1..=users);
                if call % READS_PER_WRITE == READS_PER_WRITE - 1 {
                    let (title, body) = (Set("Title".to_owned()), Set(String::new()));
                    $table::ActiveModel { id: NotSet, user_id: Set($user), title, body, views: Set(4) }
                        .insert($db)
                        .await?;
                }
                let own = $table::Entity::find().filter($table::Column::UserId.eq($user));
                let $select = own.filter($table::Column::Views.eq(fastrand::i64(0..4)));
                $all.await
            }
        };
    }
    let ours = request!(comment, db, |select, user| select.cached(Options::new().tag(format!("login:{user}"))).all(db));
    let uncached = request!(bare_article, bare, |select, user| select.all(bare));
    for call in 0..users as usize * 20 {
        ours(call).await?;
    }
    row.compare(Contender::throughput(1, ours), [("uncached", Target::None, Contender::throughput(1, uncached))]).await;
    Ok(())
}

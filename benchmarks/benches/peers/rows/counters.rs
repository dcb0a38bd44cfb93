//! Counters, lists and relation counts in the store. The bank example has 10,000 customers.

use std::time::Duration;

use cached_model::{Counter, List, stored_count};
use redis::{FromRedisValue, Pipeline, RedisResult, pipe};
use sea_orm::{ColumnTrait, ConnectionTrait, DbErr, EntityTrait, PaginatorTrait, QueryFilter, Set, Statement};

use crate::Result;
use crate::bench::{Bench, Row};
use crate::fixture::{Backend, Fixture};
use crate::peers::db_error;
use crate::report::Target;
use crate::tables::schema::BODY;
use crate::tables::{like, user};
use crate::timing::{Contender, timed};

const WEEK: Duration = Duration::from_hours(7 * 24);
const LOGINS: Counter<user::Entity> = Counter::new("logins").expires(WEEK);
const FEED: List<user::Entity, String> = List::new("feed", 10).expires(WEEK);

/// Runs the group.
pub async fn run(bench: &Bench) -> Result {
    for (size, records) in [("10,000", 10_000), ("100,000", 100_000)] {
        let rows = ["increment", "read 100", "find the fifth that reached 2"];
        let rows = rows.map(|work| bench.row(format!("Counter of {size} records, {work}")));
        if rows.iter().any(Option::is_some) {
            counter(rows, Fixture::new(bench, Backend::Sqlite).await?, records).await?;
        }
        let rows =
            ["warm read", "insert and read"].map(|work| bench.row(format!("Stored count of {size} rows, {work}")));
        if rows.iter().any(Option::is_some) {
            relation_count(rows, Fixture::new(bench, Backend::Postgres).await?, records).await?;
        }
    }
    if let Some(row) = bench.row("List of 10, push and read") {
        list(row, Fixture::new(bench, Backend::Sqlite).await?).await;
    }
    Ok(())
}

async fn by_hand<T: FromRedisValue>(fixture: &Fixture, commands: &Pipeline) -> RedisResult<T> {
    commands.query_async(&mut fixture.peers.by_hand.connection()).await
}

/// By hand, a key for each record can expire and a sorted set can be searched. Neither does both.
async fn counter([increment, read, find]: [Option<Row>; 3], fixture: &'static Fixture, records: usize) -> Result {
    let (db, set) = (&fixture.db, &*format!("logins of {records}").leak());
    let key = move |id: usize| format!("{set}:{}", id % records);
    for id in 0..records {
        let count = if id % 5 == 0 { 2 } else { 1 };
        LOGINS.add(db, id as i32, count).await?;
        by_hand::<()>(fixture, pipe().set_ex(key(id), count, WEEK.as_secs()).zadd(set, id, count)).await?;
    }
    if let Some(row) = find {
        let ours = Contender::latency(move |_| timed(LOGINS.at_least(db, 2)));
        let range = Contender::latency(move |_| async move {
            timed(by_hand::<(Vec<(i32, u64)>,)>(fixture, pipe().zrevrangebyscore_withscores(set, "+inf", 2))).await
        });
        row.compare(ours, [("sorted set, no expiry", Target::None, range)]).await;
    }
    if let Some(row) = read {
        let ours = Contender::latency(move |_| timed(LOGINS.get_many(db, 0..100)));
        let mget = Contender::latency(move |_| {
            timed(async move { fixture.peers.by_hand.mget(&(0..100).map(key).collect::<Vec<_>>()).await })
        });
        row.compare(ours, [("MGET", Target::None, mget)]).await;
    }
    if let Some(row) = increment {
        let ours = Contender::latency(move |call| timed(LOGINS.increment(db, (call % records) as i32)));
        let incr = Contender::latency(move |call| {
            timed(async move {
                let (key, mut commands) = (key(call), pipe());
                commands.atomic().incr(&key, 1).cmd("EXPIRE").arg(&key).arg(WEEK.as_secs()).arg("NX").ignore();
                by_hand::<(u64,)>(fixture, &commands).await
            })
        });
        row.compare(ours, [("INCR and EXPIRE", Target::None, incr)]).await;
    }
    Ok(())
}

/// By hand, the count is wrong after a rollback, a crash or a write that forgets it.
async fn relation_count([read, write]: [Option<Row>; 2], fixture: &'static Fixture, children: usize) -> Result {
    let Fixture { db, bare, peers, .. } = fixture;
    for table in ["likes", "bare_likes"] {
        let sql = format!(
            "CREATE TABLE {table} (id serial PRIMARY KEY, user_id integer NOT NULL);
             INSERT INTO {table} (user_id) SELECT 1 FROM generate_series(1, {children});
             CREATE INDEX ON {table} (user_id)"
        );
        bare.execute_unprepared(&sql).await?;
    }
    bare.execute_unprepared("VACUUM ANALYZE").await?;
    db.schema_changed().await?;
    by_hand::<()>(fixture, pipe().set("likes:1", children)).await?;
    let count = move || stored_count(db, like::Relation::User, 1);
    let in_sql = move || like::Entity::find().filter(like::Column::UserId.eq(1)).count(bare);

    if let Some(row) = read {
        let get = Contender::throughput(1, move |_| peers.by_hand.get("likes:1"));
        let peers =
            [("GET", Target::None, get), ("uncached", Target::None, Contender::throughput(1, move |_| in_sql()))];
        row.compare(Contender::throughput(1, move |_| count()), peers).await;
    }
    if let Some(row) = write {
        let insert_bare = move || {
            let sql = "INSERT INTO bare_likes (user_id) VALUES ($1)";
            bare.execute_raw(Statement::from_sql_and_values(bare.get_database_backend(), sql, [1.into()]))
        };
        let ours = Contender::latency(move |_| {
            timed(async move {
                let like = like::ActiveModel { user_id: Set(1), ..Default::default() };
                like::Entity::insert(like).exec_without_returning(db).await?;
                count().await
            })
        });
        let incr = Contender::latency(move |_| {
            timed(async move {
                insert_bare().await?;
                by_hand::<()>(fixture, pipe().incr("likes:1", 1)).await.map_err(db_error)?;
                peers.by_hand.get("likes:1").await
            })
        });
        let uncached = Contender::latency(move |_| timed(async move { insert_bare().await.and(in_sql().await) }));
        row.compare(ours, [("INCR and GET", Target::None, incr), ("uncached", Target::None, uncached)]).await;
    }
    Ok(())
}

async fn list(row: Row, fixture: &'static Fixture) {
    let db = &fixture.db;
    let ours = Contender::latency(move |_| {
        timed(async move {
            FEED.push(db, 1, &BODY.to_owned()).await?;
            FEED.range(db, 1, ..).await
        })
    });
    let commands = Contender::latency(move |_| {
        timed(async move {
            let (json, mut push) = (serde_json::to_vec(BODY).map_err(db_error)?, pipe());
            push.atomic().lpush("feed:1", json).ltrim("feed:1", 0, 9).expire("feed:1", WEEK.as_secs() as i64);
            by_hand::<()>(fixture, &push).await.map_err(db_error)?;
            let (items,): (Vec<Vec<u8>>,) = by_hand(fixture, pipe().lrange("feed:1", 0, 9)).await.map_err(db_error)?;
            let decode = |json: &Vec<u8>| serde_json::from_slice(json).map_err(db_error);
            items.iter().map(decode).collect::<std::result::Result<Vec<String>, DbErr>>()
        })
    });
    row.compare(ours, [("by hand", Target::None, commands)]).await;
}

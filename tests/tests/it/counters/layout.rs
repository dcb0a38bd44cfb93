//! The stored layout, which every later release must open. docs/counters.md describes it.

use std::time::Duration;

use cached_model::List;
use cached_model_servers::{Memcached, Redis};
use redis::AsyncCommands;
use sea_orm::prelude::Uuid;
use serde::{Deserialize, Serialize};

use super::LOGINS;
use crate::support::forum::{Forum, Home, badge};
use crate::support::{Backend, Result};

#[tokio::test]
#[ignore = "needs Redis"]
async fn of_a_counter_on_redis() -> Result {
    let (forum, redis) = (Forum::new(Backend::Sqlite, Home::Redis, 1).await?, Redis::shared());
    let key = |part| format!("{}:data:v1:counter:{{test.db/main/forum_members/logins}}:{part}", forum.namespace);
    redis.command(&["ZADD", &key("counts"), "3", "7", "4", "8", "5", "9"]);
    redis.command(&["ZADD", &key("expiries"), "99999999999999", "7", "1000000000000", "8"]);
    assert_eq!(LOGINS.get_many(&forum.db, [7, 8, 9]).await?, [3, 0, 5]);

    let weekly = LOGINS.expires(Duration::from_hours(7 * 24));
    assert_eq!(weekly.increment(&forum.db, 10).await?, 1);
    assert_eq!(redis.command(&["ZRANGE", &key("counts"), "0", "-1"]), "10\n7\n9");
    let now: f64 = redis.command(&["TIME"]).lines().next().ok_or("no time")?.parse()?;
    let expires: f64 = redis.command(&["ZSCORE", &key("expiries"), "10"]).parse()?;
    assert_eq!(((expires / 1000.0 - now) / 3600.0).round(), 168.0);
    // A `volatile-*` eviction policy spares keys that have no ttl.
    assert_eq!([key("counts"), key("expiries")].map(|key| redis.command(&["TTL", &key])), ["-1", "-1"]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs Memcached"]
async fn of_a_counter_on_memcached() -> Result {
    let forum = Forum::new(Backend::Sqlite, Home::Memcached, 1).await?;
    let prefix = format!("{}:data:v1:counter:", forum.namespace);
    let hash = blake3::hash(format!("{prefix}{{test.db/main/forum_members/logins}}7").as_bytes()).to_hex();
    Memcached::shared().command(&format!("ma {prefix}{} N0 J3", &hash[..32]));
    assert_eq!(LOGINS.increment(&forum.db, 7).await?, 4);
    Ok(())
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn of_a_list() -> Result {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Award {
        to: u8,
    }
    const AWARDS: List<badge::Entity, Award> = List::new("awards", 5);

    let forum = Forum::new(Backend::Sqlite, Home::Redis, 1).await?;
    let mut redis = redis::Client::open(Redis::shared().url())?
        .get_multiplexed_async_connection_with_config(
            &redis::AsyncConnectionConfig::new().set_response_timeout(None).set_connection_timeout(None),
        )
        .await?;
    let record = "%5B%22a%2Fb%22%2C%2200000000-0000-0000-0000-000000000000%22%2C2%5D";
    let key = format!("{}:data:v1:list:{{test.db/main/forum_badges/awards/{record}}}", forum.namespace);
    let badge = || ("a/b".to_owned(), Uuid::nil(), 2);
    let () = redis.lpush(&key, b"\x81\xa2to\x01").await?;
    AWARDS.push(&forum.db, badge(), &Award { to: 2 }).await?;
    assert_eq!(AWARDS.range(&forum.db, badge(), ..).await?, [Award { to: 2 }, Award { to: 1 }]);
    assert_eq!(redis.lindex::<_, Vec<u8>>(&key, 0).await?, b"\x81\xa2to\x02");
    Ok(())
}

//! The ACL commands that docs/operations.md lists for counters and lists are enough.

use std::time::Duration;

use cached_model::{Counter, List};
use cached_model_servers::Redis;
use sea_orm::ActiveModelTrait;

use super::relations::{vote, votes};
use crate::stores::conformance::add_documented_user;
use crate::support::forum::{Forum, member};
use crate::support::{Backend, Result};

#[tokio::test]
#[ignore = "needs Redis"]
async fn the_documented_commands_are_enough() -> Result {
    let (redis, manual) = (Redis::start(), include_str!("../../../../docs/operations.md"));
    add_documented_user(&redis);
    let more = manual.split("Counters and lists also use `").nth(1).and_then(|rest| rest.split('`').next());
    let command: Vec<_> = ["ACL", "SETUSER", "cache"].into_iter().chain(more.ok_or("no list")?.split(' ')).collect();
    assert_eq!(redis.command(&command), "OK");
    let url = redis.url().replace("://", "://cache:p%40ss%2Fword@");
    let forum = Forum::at(Backend::Sqlite, Some(url), 2, |builder| builder.namespace("shop")).await?;
    let db = &forum.db;

    let hour = Duration::from_secs(3600);
    let (logins, feed) = (Counter::<member::Entity>::new("logins"), List::<member::Entity, u32>::new("feed", 2));
    for (logins, feed) in [(logins.expires(hour), feed.expires(hour)), (logins, feed)] {
        assert_eq!((logins.add(db, 1, 2).await?, logins.get_many(db, [1, 2]).await?), (2, vec![2, 0]));
        assert_eq!(logins.at_least(db, 2).await?.len(), 1);
        logins.reset(db, 1).await?;
        for item in 1..=3 {
            feed.push(db, 1, &item).await?;
        }
        assert_eq!(
            (feed.remove(db, 1, &2).await?, feed.len(db, 1).await?, feed.range(db, 1, ..).await?),
            (1, 1, vec![3])
        );
        feed.clear(db, 1).await?;
    }
    assert_eq!(votes(db, 1).await?, 0);
    vote(1, 1).insert(db).await?;
    assert_eq!(votes(db, 1).await?, 1);
    assert_eq!(redis.command(&["ACL", "LOG"]), "");
    Ok(())
}

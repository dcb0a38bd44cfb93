//! A store that fails while a counter is in use.

use std::time::Duration;

use cached_model::Error;
use cached_model_servers::{Cluster, Proxy, Redis};

use super::LOGINS;
use crate::support::forum::{Forum, Home, until};
use crate::support::{Backend, Result};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn an_increment_whose_reply_is_lost_fails_and_counts_once() -> Result {
    let (forum, proxy) = (Forum::new(Backend::Sqlite, Home::Redis, 1).await?, Proxy::start(Redis::shared().port()));
    let far = forum.attach(&forum.builder().connect(format!("redis://127.0.0.1:{}", proxy.port())).await?).await?;
    LOGINS.increment(&far, 1).await?;
    proxy.set_delay(Duration::from_secs(3));
    let increment = tokio::spawn(async move { LOGINS.increment(&far, 1).await });
    until("it has counted", async || Ok(LOGINS.get(&forum.db, 1).await? == 2)).await?;
    proxy.set_delay(Duration::ZERO);
    proxy.cut();
    proxy.heal();
    assert!(matches!(increment.await?, Err(Error::Store(_))));
    assert_eq!(LOGINS.get(&forum.db, 1).await?, 2);
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn a_full_or_dead_store_gives_errors_and_a_flushed_script_none() -> Result {
    let redis = Redis::start();
    let forum = Forum::at(Backend::Sqlite, Some(redis.url()), 1, |builder| builder).await?;
    LOGINS.increment(&forum.db, 1).await?;
    redis.command(&["SCRIPT", "FLUSH"]);
    assert_eq!(LOGINS.increment(&forum.db, 1).await?, 2);

    redis.command(&["CONFIG", "SET", "maxmemory-policy", "noeviction", "maxmemory", "1"]);
    assert!(matches!(LOGINS.increment(&forum.db, 1).await, Err(Error::Store(_))));
    assert_eq!(LOGINS.at_least(&forum.db, 1).await?, [(1, 2)]);
    redis.kill();
    assert!(matches!(LOGINS.get(&forum.db, 1).await, Err(Error::Store(_))));
    Ok(())
}

/// A cluster's client sends a command again when its connection drops.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn a_cluster_counts_once_what_its_client_sends_twice() -> Result {
    let cluster = Cluster::start(0);
    let url = format!("redis+cluster://127.0.0.1:{}", cluster.ports()[0]);
    let forum = Forum::at(Backend::Sqlite, Some(url), 1, |builder| builder).await?;
    LOGINS.increment(&forum.db, 1).await?;
    let key = format!("{}:data:v1:counter:{{test.db/main/forum_members/logins}}:counts", forum.namespace);
    let node = cluster.nodes().iter().find(|node| node.command(&["ZSCORE", &key, "1"]) == "1").ok_or("no node")?;

    // Once the node announces the proxy's port, new clients reach it through that.
    let proxy = Proxy::start(node.port());
    node.command(&["CONFIG", "SET", "cluster-announce-port", &proxy.port().to_string()]);
    let knows = |node: &Redis| node.command(&["CLUSTER", "NODES"]).contains(&format!(":{}@", proxy.port()));
    until("every node has heard", async || Ok(cluster.nodes().iter().all(knows))).await?;
    let far = forum.other_process().await?;
    assert_eq!(LOGINS.increment(&far, 1).await?, 2);

    proxy.set_delay(Duration::from_secs(2));
    let increment = tokio::spawn(async move { LOGINS.increment(&far, 1).await });
    until("it has counted", async || Ok(node.command(&["ZSCORE", &key, "1"]) == "3")).await?;
    proxy.set_delay(Duration::ZERO);
    proxy.cut();
    proxy.heal();
    assert_eq!((increment.await??, &*node.command(&["ZSCORE", &key, "1"])), (3, "3"));
    Ok(())
}

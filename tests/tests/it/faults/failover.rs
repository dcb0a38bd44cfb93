//! Faults of Sentinel and Cluster.

use std::time::Duration;

use cached_model::Cache;
use cached_model_servers::{Cluster, Redis, Sentinel};

use crate::stores::load::Load;
use crate::stores::meter;
use crate::stores::site::{Site, cluster_url, sentinel_url, until};
use crate::support::Result;

/// From now on the primary acknowledges writes that the replica never gets.
async fn stop_replication(primary: &Redis, replica: &Redis) -> Result {
    let offset = |node: &Redis| Result::Ok(node.info("master_repl_offset").ok_or("no offset")?.parse::<u64>()?);
    let so_far = offset(primary)?;
    until("the replica to catch up", async || Ok(offset(replica)? >= so_far)).await?;
    assert_eq!(replica.command(&["CONFIG", "SET", "masterauth", "wrong"]), "OK");
    assert_eq!(primary.command(&["CLIENT", "KILL", "TYPE", "replica"]), "1");
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn sentinel_fails_over_and_loses_writes() -> Result {
    let sentinel = Sentinel::start();
    let site = Site::new(sentinel_url(&sentinel)).await?;
    let (load, primary) = (Load::start(&site).await?, sentinel.primary());
    stop_replication(primary, sentinel.replica()).await?;
    load.write_cold_rows().await;
    primary.kill();
    sentinel.wait_for_failover(primary);
    load.finish("Sentinel failover that loses writes").await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn processes_follow_the_sentinels_though_the_old_primary_answers() -> Result {
    let sentinel = Sentinel::start();
    let site = Site::new(sentinel_url(&sentinel)).await?;
    let load = Load::start(&site).await?;
    sentinel.sentinels()[0].freeze();
    load.write_cold_rows().await;
    load.finish("One sentinel frozen").await?;
    sentinel.sentinels()[0].thaw();

    let misnamed = Cache::connect(sentinel_url(&sentinel) + "s").await.unwrap_err().to_string();
    assert!(misnamed.contains("no primary by that name"), "{misnamed}");

    let (load, old) = (Load::start(&site).await?, sentinel.primary());
    // The sentinels cannot demote it, so it goes on accepting writes.
    assert_eq!(old.command(&["ACL", "SETUSER", "default", "-slaveof", "-replicaof"]), "OK");
    let fail_over = ["SENTINEL", "FAILOVER", sentinel.master_name()];
    until("a failover", async || Ok(sentinel.sentinels()[1].command(&fail_over) == "OK")).await?;
    sentinel.wait_for_failover(old);
    let newcomer = site.start(site.defaults()).await?;
    for value in 1..=20 {
        newcomer.write(20, value).await?;
        assert_eq!(load.processes[0].read(20).await?, value);
    }
    load.write_cold_rows().await;
    assert_eq!(old.info("role").as_deref(), Some("master"));
    load.finish("Sentinel failover while the old primary still answers").await
}

/// The shard that has the key, in a cluster that has not changed since it started.
fn shard_of(cluster: &Cluster, key: &str) -> Result<usize> {
    let has_slot = |node: &Redis| !node.command(&["EXISTS", key]).starts_with("MOVED");
    Ok(cluster.nodes().iter().position(has_slot).ok_or("no node has the slot")?)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn cluster_fails_over_and_loses_writes() -> Result {
    let cluster = Cluster::start(1);
    let site = Site::new(cluster_url(&cluster)).await?;
    let ledger = shard_of(&cluster, &site.namespace)?;
    for (shard, fault) in [
        (ledger, "Cluster failover of the ledger's shard that loses writes"),
        ((ledger + 1) % 3, "Cluster failover of another shard, whose primary hangs"),
    ] {
        let (primary, replica) = (&cluster.nodes()[shard], &cluster.nodes()[shard + 3]);
        let load = Load::start(&site).await?;
        stop_replication(primary, replica).await?;
        load.write_cold_rows().await;
        if shard == ledger {
            primary.kill();
        } else {
            primary.freeze();
            load.write_cold_rows().await;
        }
        until("a failover", async || Ok(replica.info("role").as_deref() == Some("master"))).await?;
        load.finish(fault).await?;
    }
    let reader = site.start(site.defaults().near_tier_bytes(0)).await?;
    for id in 0..10 {
        reader.warm(id).await?;
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn slots_migrate() -> Result {
    let cluster = Cluster::start(0);
    let site = Site::new(cluster_url(&cluster)).await?;
    let load = Load::start(&site).await?;
    let from_the_store = site.start(site.defaults().deadline(Duration::from_secs(1)).near_tier_bytes(0)).await?;
    // The ledger's keys have the namespace as their hash tag.
    for key in [meter::read_cache(&load.processes[0].db, 10).key(), site.namespace.clone()] {
        let shard = shard_of(&cluster, &key)?;
        let (from, to) = (&cluster.nodes()[shard], &cluster.nodes()[(shard + 1) % 3]);
        let (slot, id) =
            (from.command(&["CLUSTER", "KEYSLOT", &key]), |node: &Redis| node.command(&["CLUSTER", "MYID"]));
        assert_eq!(to.command(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &id(from)]), "OK");
        assert_eq!(from.command(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &id(to)]), "OK");
        until("the keys to move", async || {
            let next = from.command(&["CLUSTER", "GETKEYSINSLOT", &slot, "1"]);
            from.command(&["MIGRATE", "127.0.0.1", &to.port().to_string(), &next, "0", "5000", "REPLACE"]);
            load.write_cold_rows().await;
            Ok(next.is_empty())
        })
        .await?;
        // Hits go on while the old node answers ASK.
        load.until_cached().await?;
        assert_eq!(from_the_store.warm(10).await?, meter::uncached(&site.plain, 10).await?);
        for node in [to, from] {
            assert_eq!(node.command(&["CLUSTER", "SETSLOT", &slot, "NODE", &id(to)]), "OK");
        }
        load.write_cold_rows().await;
    }
    load.finish("The slots of an entry and of the ledger migrate").await
}

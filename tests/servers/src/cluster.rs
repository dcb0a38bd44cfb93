//! A Redis Cluster of three shards.

use crate::{Redis, wait};

const SHARDS: usize = 3;
const SLOTS: usize = 16_384;

const SETTINGS: [[&str; 2]; 4] = [
    ["--cluster-enabled", "yes"],
    ["--cluster-node-timeout", "1000"],
    // A replica may take over however far behind it is, so tests can lose writes on purpose.
    ["--cluster-replica-validity-factor", "0"],
    // CLUSTER SLOTS leaves out a replica until something, if only a ping, has reached it.
    ["--repl-ping-replica-period", "1"],
];

/// A cluster that fails over a few seconds after a primary stops answering.
#[derive(Debug)]
pub struct Cluster {
    nodes: Vec<Redis>,
}

impl Cluster {
    /// Starts three primaries and their replicas, and waits until all agree on who does what.
    pub fn start(replicas_per_shard: usize) -> Self {
        Self::around(Redis::start_with(SETTINGS.as_flattened()), replicas_per_shard)
    }

    /// The same, with no replicas and every port speaking only TLS.
    pub fn start_tls() -> Self {
        Self::around(Redis::start_tls_with(SETTINGS.as_flattened()), 0)
    }

    fn around(first: Redis, replicas_per_shard: usize) -> Self {
        let mut nodes = vec![first];
        while nodes.len() < SHARDS * (1 + replicas_per_shard) {
            nodes.push(nodes[0].start_peer(SETTINGS.as_flattened()));
        }
        let cluster = Self { nodes };
        cluster.assign_slots();
        cluster.introduce_nodes();
        cluster.assign_replicas();
        for node in &cluster.nodes {
            wait::until("the cluster to settle", || {
                let known = node.command(&["CLUSTER", "NODES"]);
                known.matches("slave").count() == SHARDS * replicas_per_shard
                    && (node.command(&["CLUSTER", "INFO"])).contains("cluster_state:ok")
            });
        }
        cluster
    }

    /// Every node. The first three start as primaries, and node `i` belongs to shard `i % 3`.
    pub fn nodes(&self) -> &[Redis] {
        &self.nodes
    }

    /// Every node's loopback port, in the order of [`nodes`](Self::nodes).
    pub fn ports(&self) -> Vec<u16> {
        self.nodes.iter().map(Redis::port).collect()
    }

    fn assign_slots(&self) {
        for (shard, primary) in self.nodes[..SHARDS].iter().enumerate() {
            let slots = shard * SLOTS / SHARDS..(shard + 1) * SLOTS / SHARDS;
            let slots: Vec<_> = slots.map(|slot| slot.to_string()).collect();
            let mut words = vec!["CLUSTER", "ADDSLOTS"];
            words.extend(slots.iter().map(String::as_str));
            assert_eq!(primary.command(&words), "OK");
        }
    }

    fn introduce_nodes(&self) {
        for (index, node) in self.nodes.iter().enumerate() {
            // Distinct epochs spare the nodes a round of settling collisions.
            let epoch = (index + 1).to_string();
            assert_eq!(node.command(&["CLUSTER", "SET-CONFIG-EPOCH", &epoch]), "OK");
            // Meeting each node directly is quicker than gossip.
            for earlier in &self.nodes[..index] {
                let port = earlier.port().to_string();
                assert_eq!(node.command(&["CLUSTER", "MEET", "127.0.0.1", &port]), "OK");
            }
        }
    }

    fn assign_replicas(&self) {
        let (primaries, replicas) = self.nodes.split_at(SHARDS);
        for (replica, primary) in replicas.iter().zip(primaries.iter().cycle()) {
            let id = primary.command(&["CLUSTER", "MYID"]);
            wait::until("a replica to learn of its primary", || {
                replica.command(&["CLUSTER", "REPLICATE", &id]) == "OK"
            });
        }
        replicas.iter().for_each(Redis::wait_for_replication);
    }
}

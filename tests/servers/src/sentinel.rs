//! A Redis primary and its replica, under three sentinels.

use crate::{Redis, wait};

const MASTER_NAME: &str = "cache";
const SENTINELS: usize = 3;

/// A Sentinel deployment that fails over a few seconds after its primary stops answering.
#[derive(Debug)]
pub struct Sentinel {
    sentinels: Vec<Redis>,
    nodes: [Redis; 2],
}

impl Sentinel {
    /// Starts every process, and waits until a failover could succeed.
    pub fn start() -> Self {
        Self::around(Redis::start())
    }

    /// The same, with every port speaking only TLS.
    pub fn start_tls() -> Self {
        Self::around(Redis::start_tls())
    }

    fn around(primary: Redis) -> Self {
        let port = primary.port().to_string();
        let replica = primary.start_peer(&["--replicaof", "127.0.0.1", &port]);
        replica.wait_for_replication();

        let config = format!(
            "sentinel monitor {MASTER_NAME} 127.0.0.1 {port} 2\n\
             sentinel down-after-milliseconds {MASTER_NAME} 1000\n\
             sentinel failover-timeout {MASTER_NAME} 3000\n"
        );
        let sentinels: Vec<_> = (0..SENTINELS).map(|_| primary.start_sentinel(&config)).collect();
        for sentinel in &sentinels {
            wait::until("the sentinels to find each other", || {
                let peers = field(sentinel, "MASTER", "num-other-sentinels");
                let link = field(sentinel, "REPLICAS", "master-link-status");
                peers == Some((SENTINELS - 1).to_string()) && link.as_deref() == Some("ok")
            });
        }
        Self { sentinels, nodes: [primary, replica] }
    }

    /// The name that the sentinels know the primary by.
    pub fn master_name(&self) -> &'static str {
        MASTER_NAME
    }

    /// The sentinel processes.
    pub fn sentinels(&self) -> &[Redis] {
        &self.sentinels
    }

    /// The sentinels' loopback ports.
    pub fn sentinel_ports(&self) -> Vec<u16> {
        self.sentinels.iter().map(Redis::port).collect()
    }

    /// The two data nodes, beginning with the one that started as the primary.
    pub fn nodes(&self) -> &[Redis] {
        &self.nodes
    }

    /// The node that most sentinels now name as the primary. They must all be running.
    pub fn primary(&self) -> &Redis {
        let named: Vec<_> = (self.sentinels.iter())
            .map(|sentinel| sentinel.command(&["SENTINEL", "GET-MASTER-ADDR-BY-NAME", MASTER_NAME]))
            .collect();
        let votes = |node: &&Redis| {
            let address = format!("127.0.0.1\n{}", node.port());
            named.iter().filter(|name| **name == address).count()
        };
        self.nodes.iter().max_by_key(votes).expect("two nodes")
    }

    /// The node that is not the [`primary`](Self::primary).
    pub fn replica(&self) -> &Redis {
        let first_is_primary = self.primary().port() == self.nodes[0].port();
        &self.nodes[usize::from(first_is_primary)]
    }

    /// Waits until a node other than `old` is the primary, and returns it.
    pub fn wait_for_failover(&self, old: &Redis) -> &Redis {
        wait::until("a failover", || self.primary().port() != old.port());
        self.primary()
    }
}

/// One value from a sentinel's report, which alternates names and values.
fn field(sentinel: &Redis, report: &str, name: &str) -> Option<String> {
    let reply = sentinel.command(&["SENTINEL", report, MASTER_NAME]);
    let mut lines = reply.lines().skip_while(|line| *line != name);
    lines.nth(1).map(str::to_owned)
}

//! Memcached, from version 1.6. Entries are spread over the servers, and the one that sorts first has the ledger.

mod data;
mod entries;
mod ledger;
mod log;
mod server;

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::{join, join_all};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::breaker::Breaker;
use super::connections::Connections;
use super::request::Outcome;
use super::{Answer, CatchUp, Command, Reply, Request, Runtimes, Store};
use crate::clock::Nanos;
use crate::error::Error;
use crate::settings::Settings;
use ledger::Ledger;
use server::Pool;

const DEFAULT_PORT: u16 = 11211;

pub(super) struct Memcached {
    ledger: Ledger,
    /// Apart from those for entries, so that a write never queues behind large values.
    ledger_pools: Connections<Arc<Pool>>,
    shards: Vec<Shard>,
}

struct Shard {
    seed: u64,
    pools: Arc<Connections<Arc<Pool>>>,
    breaker: Breaker,
}

impl Memcached {
    pub fn open(hosts: &str, settings: &Settings) -> Result<Self, Error> {
        let Some(mut hosts) = hosts.trim_end_matches('/').split(',').map(with_port).collect::<Option<Vec<_>>>() else {
            let form = "it has only hosts and ports, as in `memcached://host1:11211,host2:11211`";
            return Err(Error::Invalid(format!("the Memcached URL is wrong: {form}")));
        };
        // Processes must agree on the ledger's server, in whatever order they list them.
        hosts.sort();
        hosts.dedup();
        let shard = |host: &Arc<str>| Shard {
            seed: xxh3_64(host.as_bytes()),
            pools: Arc::new(Pool::for_each_runtime(host, settings)),
            breaker: Breaker::new(settings),
        };
        let (ledger_pools, shards) = (Pool::for_each_runtime(&hosts[0], settings), hosts.iter().map(shard).collect());
        Ok(Self { ledger: Ledger::new(settings), ledger_pools, shards })
    }

    async fn catch_up(&self, pool: Arc<Pool>, catch_up: &CatchUp<'_>) -> Result<Reply, Error> {
        let view = self.ledger.catch_up(&mut *pool.lease().await?, catch_up, pool.time()).await?;
        let outcome = Outcome { time: pool.time(), ..Outcome::default() };
        Ok(Reply { outcome: Some(outcome), view: Some(view), ..Reply::default() })
    }

    /// Rendezvous hashing: a server that is added or removed moves only its own share of the entries.
    fn shard_of(&self, key: &str) -> usize {
        let weight = |index: &usize| xxh3_64_with_seed(key.as_bytes(), self.shards[*index].seed);
        (0..self.shards.len()).max_by_key(weight).unwrap_or(0)
    }

    async fn run(&self, commands: &[Command<'_>]) -> Vec<Answer> {
        let homes: Vec<_> = commands.iter().map(|command| self.shard_of(command.key())).collect();
        let mut shares = vec![Vec::new(); self.shards.len()];
        commands.iter().zip(&homes).for_each(|(command, home)| shares[*home].push(command));
        let answers = join_all(self.shards.iter().zip(&shares).map(|(shard, share)| shard.run(share))).await;
        let mut answers: Vec<_> = answers.into_iter().map(Vec::into_iter).collect();
        homes.into_iter().map(|home| answers[home].next().flatten()).collect()
    }
}

impl Shard {
    /// Gives no answers if the server is down.
    async fn run(&self, commands: &[&Command<'_>]) -> Vec<Answer> {
        if commands.is_empty() {
            return Vec::new();
        }
        let run = |pool: Arc<Pool>| async move { entries::run(&mut *pool.lease().await?, commands).await };
        self.breaker.attempt(self.pools.with(run)).await.unwrap_or_default()
    }

    async fn memory_used(&self) -> Option<u64> {
        let stats = |pool: Arc<Pool>| async move { Ok(pool.lease().await?.stats().await?) };
        self.breaker.attempt(self.pools.with(stats)).await?.get("bytes")?.parse().ok()
    }
}

fn with_port(host: &str) -> Option<Arc<str>> {
    let (name, port) = match host.rsplit_once(':').filter(|_| !host.ends_with(']')) {
        Some((name, port)) => (name, port.parse().ok()?),
        None => (host, DEFAULT_PORT),
    };
    let is_ipv6 = |name: &str| name.strip_prefix('[')?.strip_suffix(']')?.parse::<std::net::Ipv6Addr>().ok();
    let is_name =
        !name.is_empty() && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter));
    (is_name || is_ipv6(name).is_some()).then(|| format!("{}:{port}", name.to_lowercase()).into())
}

#[async_trait]
impl Store for Memcached {
    async fn exchange(&self, request: &Request<'_>) -> Result<Reply, Error> {
        let to_ledger = async {
            let Some(catch_up) = &request.catch_up else { return Ok(Reply::default()) };
            self.ledger_pools.with(|pool| self.catch_up(pool, catch_up)).await
        };
        let (reply, answers) = join(to_ledger, self.run(request.commands)).await;
        Ok(Reply { answers, ..reply? })
    }

    async fn check_route(&self) -> Result<(), Error> {
        self.shards.iter().for_each(|shard| shard.breaker.probe(&shard.pools, Pool::ping));
        Ok(())
    }

    fn has_windows(&self) -> bool {
        false
    }

    fn keeps_order(&self) -> bool {
        false
    }

    fn shard_recovered_at(&self) -> Option<Nanos> {
        self.shards.iter().filter_map(|shard| shard.breaker.recovered_at()).max()
    }

    fn disconnect(&self, runtimes: Runtimes) {
        self.ledger_pools.clear(runtimes);
    }

    async fn memory_used(&self) -> Result<Option<u64>, Error> {
        Ok(join_all(self.shards.iter().map(Shard::memory_used)).await.into_iter().flatten().reduce(|a, b| a + b))
    }
}

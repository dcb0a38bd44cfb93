//! Redis and Valkey, from version 7: one server, a primary under sentinels, or a cluster.

mod address;
mod data;
mod entries;
mod ledger;
mod link;
mod sentinel;
mod shards;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::join;
use redis::cluster::ClusterClient;
use redis::{Client, Cmd, Value};
use xxhash_rust::xxh3::xxh3_64;

use super::connections::Connections;
use super::{Reply, Request, Runtimes, Store, unknown_scheme};
use crate::clock::Nanos;
use crate::error::Error;
use crate::settings::Settings;
use address::ManyHosts;
use ledger::LedgerKeys;
use link::Link;
use sentinel::Sentinels;
use shards::Shards;

pub(crate) struct Redis {
    namespace: String,
    /// The longest that a caller waits for a command on data.
    patience: Duration,
    ledger: Arc<LedgerKeys>,
    connections: Connections<Greeted>,
    topology: Topology,
}

enum Topology {
    Single,
    Sentinel(Arc<Sentinels>),
    Cluster(Shards),
}

/// A link on which the ledger has been told which server it is on.
#[derive(Clone)]
struct Greeted {
    link: Link,
    server: u64,
    /// As the sentinels named it.
    host: Option<Arc<str>>,
}

impl Redis {
    pub fn open(scheme: &str, rest: &str, settings: &Settings) -> Result<Self, Error> {
        match scheme.split_once('+') {
            None | Some(("redis" | "valkey", "unix")) => {
                Self::single(&address::client(&format!("{scheme}://{rest}"), settings)?, settings)
            }
            Some((scheme, "sentinel")) => {
                Ok(Self::sentinel(Sentinels::new(ManyHosts::parse(scheme, rest), settings)?, settings))
            }
            Some((scheme, "cluster")) => {
                Ok(Self::sharded(address::cluster_client(&ManyHosts::parse(scheme, rest), settings)?, settings))
            }
            Some(_) => Err(unknown_scheme(scheme)),
        }
    }

    pub fn single(client: &Client, settings: &Settings) -> Result<Self, Error> {
        let client = Client::open(address::tuned(client.get_connection_info().clone()))?;
        Ok(Self::new(settings, Topology::Single, move || {
            let link = Link::to_node(client.clone());
            async { Ok((link.await?, None)) }
        }))
    }

    fn sentinel(sentinels: Sentinels, settings: &Settings) -> Self {
        let sentinels = Arc::new(sentinels);
        Self::new(settings, Topology::Sentinel(Arc::clone(&sentinels)), move || {
            let sentinels = Arc::clone(&sentinels);
            async move {
                let host = sentinels.primary().await?;
                Ok((Link::to_node(sentinels.client_of(&host)?).await?, Some(host)))
            }
        })
    }

    pub fn cluster(client: ClusterClient, settings: &Settings) -> Self {
        // The client does not say whether it uses TLS.
        address::choose_crypto();
        Self::sharded(client, settings)
    }

    fn sharded(client: ClusterClient, settings: &Settings) -> Self {
        Self::new(settings, Topology::Cluster(Shards::new(client.clone(), settings)), move || {
            let link = Link::to_cluster(client.clone());
            async { Ok((link.await?, None)) }
        })
    }

    fn new<F>(settings: &Settings, topology: Topology, connect: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(Link, Option<Arc<str>>), Error>> + Send + 'static,
    {
        let ledger = Arc::new(LedgerKeys::new(settings));
        let keys = Arc::clone(&ledger);
        let connections = Connections::new(settings, move || {
            let (connecting, keys) = (connect(), Arc::clone(&keys));
            async move {
                let (mut link, host) = connecting.await?;
                Ok(Greeted { server: greet(&mut link, &keys).await?, link, host })
            }
        });
        Self {
            namespace: settings.namespace.clone(),
            patience: settings.connect_timeout(),
            ledger,
            connections,
            topology,
        }
    }

    /// Sends the whole request to the ledger's server.
    async fn send(&self, greeted: Greeted, request: &Request<'_>) -> Result<Reply, Error> {
        let Greeted { mut link, server, host } = greeted;
        let moved = || Error::Store("the ledger has moved to another server".into());
        if let (Topology::Sentinel(sentinels), Some(host)) = (&self.topology, host)
            && !sentinels.is_primary(&host)
        {
            return Err(moved());
        }
        let mut batch = Vec::with_capacity(4);
        if let Some(catch_up) = &request.catch_up {
            batch.extend(catch_up.change.map(|change| self.ledger.change(server, catch_up.known, change)));
            batch.push(self.ledger.read(catch_up));
        }
        let get_all = entries::get_all(request.commands);
        let is_one_command = get_all.is_some();
        match get_all {
            Some(command) => batch.push(command),
            None => batch.extend(request.commands.iter().map(|command| entries::command(command, &self.namespace))),
        }
        // A cluster's link changes servers without a word, so each reply has to say who gave it.
        let can_move = matches!(link, Link::Cluster(_));
        batch.extend(can_move.then(|| info("server")));

        let mut values = link.send(self.ledger.key(), batch).await?;
        if can_move && server_id(&text(values.pop())?) != server {
            return Err(moved());
        }
        let mut values = values.into_iter();
        let mut next = || values.next().unwrap_or(Value::Nil);
        let mut reply = Reply { server, ..Reply::default() };
        if let Some(catch_up) = &request.catch_up {
            reply.outcome = catch_up.change.map(|_| ledger::outcome(next())).transpose()?;
            reply.view = ledger::view(next(), catch_up)?;
        }
        if is_one_command {
            values = next().into_sequence().unwrap_or_default().into_iter();
        }
        reply.answers = request.commands.iter().zip(values).map(entries::answer).collect();
        Ok(reply)
    }
}

/// Returns the server's id, which changes when it restarts.
async fn greet(link: &mut Link, ledger: &LedgerKeys) -> Result<u64, Error> {
    let info = text(link.send(ledger.key(), vec![ledger.locate(), info("server")]).await?.pop())?;
    let version = field(&info, "redis_version");
    if version.split('.').next().and_then(|major| major.parse::<u32>().ok()).is_some_and(|major| major < 7) {
        return Err(Error::Invalid(format!("Redis 7 or later is needed, and this server is {version}")));
    }
    let mode = [field(&info, "redis_mode"), field(&info, "server_mode")].concat();
    if matches!(link, Link::Node(_)) && ["cluster", "sentinel"].contains(&mode.as_str()) {
        return Err(address::wrong(format_args!("this server is in {mode} mode, so use `redis+{mode}://`")));
    }
    let server = server_id(&info);
    ledger::outcome(link.send(ledger.key(), vec![ledger.greet(server)]).await?.pop().unwrap_or(Value::Nil))?;
    Ok(server)
}

fn info(section: &str) -> Cmd {
    let mut command = redis::cmd("INFO");
    command.arg(section);
    command
}

fn text(reply: Option<Value>) -> redis::RedisResult<String> {
    Ok(redis::from_redis_value(reply.unwrap_or(Value::Nil).extract_error()?)?)
}

fn field<'a>(info: &'a str, name: &str) -> &'a str {
    info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap_or_default()
}

fn server_id(info: &str) -> u64 {
    xxh3_64(field(info, "run_id").as_bytes())
}

#[async_trait]
impl Store for Redis {
    async fn exchange(&self, request: &Request<'_>) -> Result<Reply, Error> {
        let Topology::Cluster(shards) = &self.topology else {
            // A second try also greets the server again, which reloads a flushed script.
            return self.connections.with(|greeted| self.send(greeted, request)).await;
        };
        let to_ledger = async {
            let Some(catch_up) = request.catch_up else { return Ok(Reply::default()) };
            let request = Request { catch_up: Some(catch_up), commands: &[] };
            self.connections.with(|greeted| self.send(greeted, &request)).await
        };
        let (reply, answers) = join(to_ledger, shards.run(request.commands, &self.namespace)).await;
        Ok(Reply { answers, ..reply? })
    }

    async fn check_route(&self) -> Result<(), Error> {
        match &self.topology {
            Topology::Single => {}
            Topology::Sentinel(sentinels) => sentinels.check().await?,
            // A node that has lost the ledger's slot, or the rest of the cluster, refuses its commands.
            Topology::Cluster(shards) => shards.probe(),
        }
        Ok(())
    }

    fn has_windows(&self) -> bool {
        true
    }

    fn keeps_order(&self) -> bool {
        true
    }

    fn shard_recovered_at(&self) -> Option<Nanos> {
        if let Topology::Cluster(shards) = &self.topology { shards.breaker.recovered_at() } else { None }
    }

    fn disconnect(&self, runtimes: Runtimes) {
        self.connections.clear(runtimes);
    }

    async fn memory_used(&self) -> Result<Option<u64>, Error> {
        let replies = match self.connections.with(|greeted| greeted.link.ask(info("memory"))).await? {
            Value::Map(by_node) => by_node.into_iter().map(|(_, reply)| reply).collect(),
            reply => vec![reply],
        };
        let used = |reply| field(&text(Some(reply)).ok()?, "used_memory").parse::<u64>().ok();
        Ok(replies.into_iter().map(used).sum())
    }
}

//! The entries of a cluster. They have their own connections, so that a lost shard cannot hold up the ledger.

use std::sync::Arc;

use futures_util::future::try_join_all;
use redis::cluster::ClusterClient;

use super::entries;
use super::link::Link;
use crate::error::Error;
use crate::settings::Settings;
use crate::store::breaker::Breaker;
use crate::store::connections::Connections;
use crate::store::{Answer, Command};

pub(super) struct Shards {
    connections: Arc<Connections<Link>>,
    pub breaker: Breaker,
}

impl Shards {
    pub fn new(client: ClusterClient, settings: &Settings) -> Self {
        let connections = Arc::new(Connections::new(settings, move || Link::to_cluster(client.clone())));
        Self { connections, breaker: Breaker::new(settings) }
    }

    pub async fn run(&self, commands: &[Command<'_>], namespace: &str) -> Vec<Answer> {
        if commands.is_empty() {
            return Vec::new();
        }
        let to_each_entry = |link: Link| {
            let same_entry = commands.chunk_by(|a, b| a.key() == b.key());
            try_join_all(same_entry.map(move |commands| run_on_shard(link.clone(), commands, namespace)))
        };
        match self.breaker.attempt(self.connections.with(to_each_entry)).await {
            Some(answers) => answers.into_iter().flatten().collect(),
            None => vec![None; commands.len()],
        }
    }

    pub async fn link(&self) -> Result<Link, Error> {
        self.connections.get().await
    }

    pub fn probe(&self) {
        self.breaker.probe(&self.connections, |link| async { link.ask(redis::cmd("PING")).await.map(drop) });
    }
}

async fn run_on_shard(mut link: Link, commands: &[Command<'_>], namespace: &str) -> Result<Vec<Answer>, Error> {
    let batch = commands.iter().map(|command| entries::command(command, namespace)).collect();
    let replies = link.send(commands[0].key(), batch).await?;
    Ok(commands.iter().zip(replies).map(entries::answer).collect())
}

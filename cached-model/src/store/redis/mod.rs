//! Redis and Valkey, from version 7.

mod entries;
mod ledger;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{AsyncConnectionConfig, Client, InfoDict, IntoConnectionInfo, Pipeline, RedisError, RedisResult, Value};
use xxhash_rust::xxh3::xxh3_64;

use super::connections::Connections;
use super::{Reply, Request, Store};
use crate::error::Error;
use crate::settings::Settings;
use ledger::LedgerKeys;

pub(super) struct Redis {
    ledger: Arc<LedgerKeys>,
    connections: Connections<Connection>,
}

#[derive(Clone)]
struct Connection {
    inner: MultiplexedConnection,
    server: u64,
}

impl From<RedisError> for Error {
    fn from(error: RedisError) -> Self {
        Self::Store(error.to_string())
    }
}

impl Redis {
    pub fn open(url: &str, settings: &Settings) -> Result<Self, Error> {
        let invalid = |error: RedisError| Error::Invalid(format!("the Redis URL is wrong: {error}"));
        let address = url.into_connection_info().map_err(invalid)?;
        let client =
            Client::open(address.set_tcp_settings(TcpSettings::default().set_nodelay(true))).map_err(invalid)?;
        let ledger = Arc::new(LedgerKeys::new(settings));
        let (keys, patience) = (Arc::clone(&ledger), settings.connect_timeout());
        let connections = Connections::new(patience, move || connect(client.clone(), Arc::clone(&keys), patience));
        Ok(Self { ledger, connections })
    }

    async fn send(&self, connection: &mut Connection, request: &Request<'_>) -> RedisResult<Reply> {
        let mut pipeline = Pipeline::with_capacity(request.commands.len() + 2);
        if let Some(catch_up) = &request.catch_up {
            if let Some(change) = catch_up.change {
                pipeline.add_command(self.ledger.change(connection.server, catch_up.known, change));
            }
            pipeline.add_command(self.ledger.read(catch_up));
        }
        for command in request.commands {
            pipeline.add_command(entries::command(command));
        }
        let mut values = connection.inner.send_packed_commands(&pipeline, 0, pipeline.len()).await?.into_iter();
        let mut next = || values.next().unwrap_or(Value::Nil);
        let mut reply = Reply { server: connection.server, ..Reply::default() };
        if let Some(catch_up) = &request.catch_up {
            reply.outcome = catch_up.change.map(|_| ledger::outcome(next())).transpose()?;
            reply.view = ledger::view(next(), catch_up)?;
        }
        reply.answers = values.map(entries::answer).collect();
        Ok(reply)
    }
}

async fn connect(client: Client, ledger: Arc<LedgerKeys>, patience: Duration) -> Result<Connection, Error> {
    let config = AsyncConnectionConfig::new().set_connection_timeout(Some(patience)).set_response_timeout(None);
    let mut inner = client.get_multiplexed_async_connection_with_config(&config).await?;
    let info: InfoDict = redis::cmd("INFO").arg("server").query_async(&mut inner).await?;
    let version: String = info.get("redis_version").unwrap_or_default();
    if version.split('.').next().and_then(|major| major.parse::<u32>().ok()).is_some_and(|major| major < 7) {
        return Err(Error::Invalid(format!("Redis 7 or later is needed, and this server is {version}")));
    }
    let server = xxh3_64(info.get::<String>("run_id").unwrap_or_default().as_bytes());
    ledger.greet(server).exec_async(&mut inner).await?;
    Ok(Connection { inner, server })
}

#[async_trait]
impl Store for Redis {
    async fn exchange(&self, request: &Request<'_>) -> Result<Reply, Error> {
        let mut connection = self.connections.get().await?;
        if let Ok(reply) = self.send(&mut connection, request).await {
            return Ok(reply);
        }
        // The server may only have closed an idle connection, or flushed its scripts.
        self.disconnect();
        Ok(self.send(&mut self.connections.get().await?, request).await?)
    }

    fn disconnect(&self) {
        self.connections.clear();
    }

    async fn memory_used(&self) -> Result<Option<u64>, Error> {
        let mut connection = self.connections.get().await?;
        let info: InfoDict = redis::cmd("INFO").arg("memory").query_async(&mut connection.inner).await?;
        Ok(info.get("used_memory"))
    }
}

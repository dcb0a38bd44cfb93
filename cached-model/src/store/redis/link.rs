//! A connection to one server or to a cluster: the one place where commands are sent.

use redis::aio::MultiplexedConnection;
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::cluster_routing::{Route, SingleNodeRoutingInfo, SlotAddr};
use redis::{AsyncConnectionConfig, Client, Cmd, ErrorKind, Pipeline, RedisError, Value, cmd};

use crate::error::Error;

#[derive(Clone)]
pub(super) enum Link {
    Node(MultiplexedConnection),
    /// It follows failovers and redirections by itself.
    Cluster(ClusterConnection),
}

impl Link {
    pub async fn to_node(client: Client) -> Result<Self, Error> {
        // Callers set the limits.
        let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        Ok(Self::Node(client.get_multiplexed_async_connection_with_config(&config).await?))
    }

    pub async fn to_cluster(client: ClusterClient) -> Result<Self, Error> {
        Ok(Self::Cluster(client.get_async_connection().await?))
    }

    /// Sends the commands together and in order to the primary that has `key`.
    ///
    /// There is a reply for each, which is a `Value::ServerError` if the server refused it.
    pub async fn send(&mut self, key: &str, commands: Vec<Cmd>) -> Result<Vec<Value>, Error> {
        let mut pipeline = Pipeline::with_capacity(commands.len());
        for command in commands {
            // A node that is importing the slot wants this before every command, and the client sends only the first.
            if matches!(self, Self::Cluster(_)) && !pipeline.is_empty() {
                pipeline.add_command(cmd("ASKING"));
            }
            pipeline.add_command(command);
        }
        let count = pipeline.len();
        Ok(match self {
            Self::Node(node) => node.send_packed_commands(&pipeline, 0, count).await?,
            Self::Cluster(cluster) => {
                let route = SingleNodeRoutingInfo::SpecificNode(Route::with_key(key, SlotAddr::Master));
                cluster.route_pipeline(pipeline, 0, count, route).await?.into_iter().step_by(2).collect()
            }
        })
    }

    /// Sends a command that has no key. A cluster asks every primary.
    pub async fn ask(mut self, command: Cmd) -> Result<Value, Error> {
        Ok(match &mut self {
            Self::Node(node) => command.query_async(node).await?,
            Self::Cluster(cluster) => command.query_async(cluster).await?,
        })
    }
}

/// Tells what waiting will not mend from an outage.
impl From<RedisError> for Error {
    fn from(error: RedisError) -> Self {
        // A cluster passes on its nodes' errors as text alone.
        let text = error.to_string();
        // What follows repeats the command, which may be AUTH.
        let text = text.split(", with args").next().unwrap_or_default();
        let says = |words: &[&str]| words.iter().any(|word| text.contains(word));
        if error.kind() == ErrorKind::AuthenticationFailed || says(&["WRONGPASS", "AuthenticationFailed"]) {
            Self::Invalid("Redis refused the user name or password".into())
        } else if says(&["NOAUTH"]) {
            Self::Invalid("Redis needs a password".into())
        } else if says(&["NOPERM", "no permissions", "can't run this command", "can't access"]) {
            Self::Invalid(format!("the Redis user lacks a permission: {text}"))
        } else if says(&["certificate", "Certificate"]) {
            Self::Invalid(format!("the TLS handshake with Redis failed: {text}"))
        } else if error.kind() == ErrorKind::InvalidClientConfig || says(&["switch database", "cluster support"]) {
            Self::Invalid(format!("the Redis URL is wrong: {text}"))
        } else {
            Self::Store(text.to_owned())
        }
    }
}

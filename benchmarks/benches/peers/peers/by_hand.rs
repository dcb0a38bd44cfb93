//! Redis as applications use it without a library: GET, and on a miss SET, in JSON.

use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{AsyncCommands, Client, IntoConnectionInfo, RedisResult};
use sea_orm::DbErr;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{TTL, db_error};

/// One multiplexed connection, with `TCP_NODELAY`.
pub struct ByHand(MultiplexedConnection);

impl ByHand {
    /// Connects to Redis.
    pub async fn connect(url: &str) -> RedisResult<Self> {
        let tcp = TcpSettings::default().set_nodelay(true);
        let client = Client::open(url.into_connection_info()?.set_tcp_settings(tcp))?;
        Ok(Self(client.get_multiplexed_async_connection().await?))
    }

    /// For other commands.
    pub fn connection(&self) -> MultiplexedConnection {
        self.0.clone()
    }

    /// A bare GET: the least that a round trip costs.
    pub async fn get(&self, key: &str) -> Result<Option<Vec<u8>>, DbErr> {
        self.0.clone().get(key).await.map_err(db_error)
    }

    /// A bare MGET.
    pub async fn mget(&self, keys: &[String]) -> Result<Vec<Option<Vec<u8>>>, DbErr> {
        self.0.clone().mget(keys).await.map_err(db_error)
    }

    /// The stored value, or else the result of `compute`, which is then stored.
    pub async fn fetch<T: Serialize + DeserializeOwned>(
        &self,
        key: String,
        compute: impl Future<Output = Result<T, DbErr>>,
    ) -> Result<T, DbErr> {
        if let Some(json) = self.get(&key).await? {
            return serde_json::from_slice(&json).map_err(db_error);
        }
        let value = compute.await?;
        let json = serde_json::to_vec(&value).map_err(db_error)?;
        let stored: RedisResult<()> = self.0.clone().set_ex(key, json, TTL.as_secs()).await;
        stored.map_err(db_error)?;
        Ok(value)
    }

    /// Deletes a value, as a write does after its commit.
    pub async fn forget(&self, key: String) -> Result<(), DbErr> {
        self.0.clone().del(key).await.map_err(db_error)
    }
}

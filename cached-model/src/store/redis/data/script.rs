//! Runs commands and scripts at most once.

use std::sync::OnceLock;

use redis::{Cmd, FromRedisValue, ToRedisArgs, Value, cmd};

use crate::error::Error;
use crate::random::random;
use crate::store::Runtimes;
use crate::store::redis::{Redis, Topology};

/// Wraps a script that returns a number. The last key keeps that number for as long as the last argument says.
const WITH_RECEIPT: &str = "
end
local result = tonumber(redis.call('GET', KEYS[#KEYS]))
if not result then
  result = run()
  redis.pcall('SET', KEYS[#KEYS], result, 'PX', ARGV[#ARGV])
end
return result";

pub(super) struct Script {
    source: &'static str,
    /// The source and hash, without and with a receipt.
    forms: [OnceLock<(String, String)>; 2],
}

impl Script {
    pub const fn new(source: &'static str) -> Self {
        Self { source, forms: [OnceLock::new(), OnceLock::new()] }
    }

    fn form(&self, has_receipt: bool) -> &(String, String) {
        self.forms[usize::from(has_receipt)].get_or_init(|| {
            let source = match has_receipt {
                true => ["local function run()\n", self.source, WITH_RECEIPT].concat(),
                false => self.source.to_owned(),
            };
            let hash = redis::Script::new(&source).get_hash().to_owned();
            (source, hash)
        })
    }
}

impl Redis {
    pub(super) async fn command<T: FromRedisValue>(&self, key: &str, command: Cmd) -> Result<T, Error> {
        parse(self.send_once(key, command).await?)
    }

    /// For a script that may run twice.
    pub(super) async fn script<T: FromRedisValue>(
        &self,
        script: &Script,
        keys: &[&str],
        arguments: impl ToRedisArgs,
    ) -> Result<T, Error> {
        self.evaluate(script.form(false), keys, arguments).await
    }

    /// A cluster's client sends a command again when a connection drops, so there the script leaves a receipt.
    pub(super) async fn script_once(
        &self,
        script: &Script,
        keys: &[&str],
        arguments: impl ToRedisArgs,
    ) -> Result<i64, Error> {
        if !matches!(self.topology, Topology::Cluster(_)) {
            return self.script(script, keys, arguments).await;
        }
        let receipt = format!("{}:receipt:{:x}", keys[0], random());
        let life = 3 * self.patience.as_millis() as u64;
        self.evaluate(script.form(true), &[keys, &[&receipt]].concat(), (arguments, life)).await
    }

    async fn evaluate<T: FromRedisValue>(
        &self,
        (source, hash): &(String, String),
        keys: &[&str],
        arguments: impl ToRedisArgs,
    ) -> Result<T, Error> {
        let mut by_hash = Cmd::with_capacity(10, 384);
        by_hash.arg("EVALSHA").arg(hash).arg(keys.len()).arg(keys).arg(&arguments);
        match self.send_once(keys[0], by_hash).await? {
            Value::ServerError(error) if error.code() == "NOSCRIPT" => {
                self.command(keys[0], cmd("EVAL").arg(source).arg(keys.len()).arg(keys).arg(arguments).take()).await
            }
            reply => parse(reply),
        }
    }

    async fn send_once(&self, key: &str, command: Cmd) -> Result<Value, Error> {
        let mut replies = match &self.topology {
            Topology::Cluster(shards) => shards.link().await?.send(key, vec![command]).await?,
            _ => {
                let replies = self.connections.get().await?.link.send(key, vec![command]).await;
                replies.inspect_err(|_| self.connections.clear(Runtimes::Current))?
            }
        };
        Ok(replies.pop().unwrap_or(Value::Nil))
    }
}

fn parse<T: FromRedisValue>(reply: Value) -> Result<T, Error> {
    // The parser's own error quotes the reply.
    let unexpected = |_| Error::Store("a key of a counter, list or job holds something else".into());
    redis::from_redis_value(reply.extract_error()?).map_err(unexpected)
}

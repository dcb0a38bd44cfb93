//! Entries and their claims as Redis commands and replies.

use std::time::Duration;

use redis::{Cmd, Value};

use crate::store::{Answer, Command};

pub(super) fn command(command: &Command) -> Cmd {
    let mut redis = Cmd::with_capacity(6, 128);
    match *command {
        Command::Get(key) => redis.arg("GET").arg(key),
        Command::Put(key, bytes, ttl) => redis.arg("SET").arg(key).arg(bytes).arg("PX").arg(millis(ttl)),
        Command::Claim(key, token, ttl) => {
            redis.arg("SET").arg(claim(key)).arg(token).arg(&["NX", "GET", "PX"]).arg(millis(ttl))
        }
        Command::Extend(key, ttl) => redis.arg("PEXPIRE").arg(claim(key)).arg(millis(ttl)),
        Command::Release(key) => redis.arg("DEL").arg(claim(key)),
    };
    redis
}

pub(super) fn answer(reply: Value) -> Answer {
    match reply {
        Value::BulkString(bytes) => Some(bytes),
        _ => None,
    }
}

/// The braces keep a claim on the same node of a cluster as its entry, whose key has none.
fn claim(key: &str) -> String {
    [key.split(':').next().unwrap_or_default(), ":v1:claim:{", key, "}"].concat()
}

fn millis(duration: Duration) -> u64 {
    (duration.as_millis() as u64).max(1)
}

//! Entries and their claims as Redis commands and replies.

use std::time::Duration;

use redis::{Cmd, Value};

use crate::store::{Answer, Command};

pub(super) fn command(command: &Command, namespace: &str) -> Cmd {
    // The braces keep a claim on the same node of a cluster as its entry, whose key has none.
    let claim = |key| [namespace, ":v1:claim:{", key, "}"].concat();
    let mut redis = Cmd::with_capacity(6, 128);
    match *command {
        Command::Get(key) => redis.arg("GET").arg(key),
        Command::Put(key, bytes, ttl) => redis.arg("SET").arg(key).arg(bytes).arg("PX").arg(millis(ttl)),
        Command::Claim(key, token, ttl) => {
            redis.arg("SET").arg(claim(key)).arg(&token.to_be_bytes()).arg(&["NX", "GET", "PX"]).arg(millis(ttl))
        }
        Command::Extend(key, ttl) => redis.arg("PEXPIRE").arg(claim(key)).arg(millis(ttl)),
        Command::Release(key) => redis.arg("DEL").arg(claim(key)),
    };
    redis
}

/// One MGET for a batch of nothing but GETs, which costs both ends far less than a pipeline of them.
pub(super) fn get_all(commands: &[Command]) -> Option<Cmd> {
    if commands.len() < 2 {
        return None;
    }
    let mut redis = Cmd::with_capacity(commands.len() + 1, commands.len() * 96);
    redis.arg("MGET");
    for command in commands {
        let Command::Get(key) = command else { return None };
        redis.arg(key);
    }
    Some(redis)
}

pub(super) fn answer((command, reply): (&Command, Value)) -> Answer {
    match (command, reply) {
        // A claim that was sent twice finds itself.
        (Command::Claim(_, token, _), Value::BulkString(holder)) if holder == token.to_be_bytes() => None,
        (_, Value::BulkString(bytes)) => Some(bytes),
        _ => None,
    }
}

fn millis(duration: Duration) -> u64 {
    (duration.as_millis() as u64).max(1)
}

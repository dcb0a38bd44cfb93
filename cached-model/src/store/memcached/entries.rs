//! Entries and their claims as Memcached items.

use std::time::Duration;

use async_memcached::{Client, MetaProtocol};
use foldhash::HashMap;

use super::server::{MAX_TTL, refusable};
use crate::error::Error;
use crate::store::{Answer, Command};

pub(super) async fn run(client: &mut Client, commands: &[&Command<'_>]) -> Result<Vec<Answer>, Error> {
    let mut answers = Vec::with_capacity(commands.len());
    for batch in commands.chunk_by(|a, b| matches!((a, b), (Command::Get(_), Command::Get(_)))) {
        match batch {
            [command] => answers.push(run_one(client, command).await?),
            gets => answers.extend(get_many(client, gets).await?),
        }
    }
    Ok(answers)
}

async fn get_many(client: &mut Client, gets: &[&Command<'_>]) -> Result<Vec<Answer>, Error> {
    let keys: Vec<_> = gets.iter().map(|get| get.key()).collect();
    let items = client.meta_get_multi(&keys, Some(&["v"])).await?;
    let found: HashMap<_, _> = items.into_iter().filter_map(|item| item.key.zip(item.data)).collect();
    Ok(keys.iter().map(|key| found.get(key.as_bytes()).cloned()).collect())
}

async fn run_one(client: &mut Client, command: &Command<'_>) -> Result<Answer, Error> {
    let claim = |key| [key, ":claim"].concat();
    let item = match *command {
        Command::Get(key) => client.meta_get(key, false, None, Some(&["v"])).await,
        Command::Put(key, bytes, ttl) => client.meta_set(key, bytes, false, None, Some(&[&flag('T', ttl)])).await,
        // It creates the item if there is none, and says who did. The CAS value serves as the token.
        Command::Claim(key, _, ttl) => client.meta_get(claim(key), false, None, Some(&["c", &flag('N', ttl)])).await,
        Command::Extend(key, ttl) => client.meta_get(claim(key), false, None, Some(&[&flag('T', ttl)])).await,
        Command::Release(key) => client.meta_delete(claim(key), false, None, None).await,
    };
    Ok(refusable(item)?.flatten().and_then(|item| match command {
        Command::Claim(..) if item.is_recache_winner != Some(true) => item.cas.map(|cas| cas.to_be_bytes().into()),
        Command::Get(_) => item.data,
        _ => None,
    }))
}

/// One second more, because the server's clock may be about to tick.
fn flag(name: char, ttl: Duration) -> String {
    format!("{name}{}", (ttl.as_millis().div_ceil(1000) + 1).min(MAX_TTL.into()))
}

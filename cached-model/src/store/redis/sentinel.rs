//! Asks the sentinels which server is the primary.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::RwLock;
use redis::Client;
use tokio::time::{Instant, timeout_at};

use super::address::{self, ManyHosts, wrong};
use super::link::Link;
use crate::error::Error;
use crate::settings::Settings;
use crate::store::connections::Connections;
use crate::store::{Runtimes, within};

const DEFAULT_PORT: u16 = 26379;

pub(super) struct Sentinels {
    url: ManyHosts,
    settings: Settings,
    sentinels: Vec<Arc<Connections<Link>>>,
    /// The `host:port` that they last agreed on.
    primary: RwLock<Option<Arc<str>>>,
}

impl Sentinels {
    pub fn new(url: ManyHosts, settings: &Settings) -> Result<Self, Error> {
        if !(1..=2).contains(&url.path.len()) {
            return Err(wrong("it must name the primary, as in `redis+sentinel://host1:26379,host2:26379/mymaster`"));
        }
        let (mut user, mut password) = ("", "");
        for (name, value) in &url.query {
            match name.as_str() {
                "sentinel_username" => user = value,
                "sentinel_password" => password = value,
                _ => return Err(wrong("its only options are `sentinel_username` and `sentinel_password`")),
            }
        }
        let connections = |host: &String| {
            let has_port = host.contains(':') && !host.ends_with(']');
            let host = if has_port { host.clone() } else { format!("{host}:{DEFAULT_PORT}") };
            let client = address::client(&url.url(&format!("{user}:{password}"), &host, ""), settings)?;
            Ok(Arc::new(Connections::new(settings, move || Link::to_node(client.clone()))))
        };
        let sentinels = url.hosts.iter().map(connections).collect::<Result<_, Error>>()?;
        let this = Self { url, settings: settings.clone(), sentinels, primary: RwLock::default() };
        // So that wrong credentials or a wrong database number show even while the sentinels are down.
        this.client_of(&this.url.hosts[0])?;
        Ok(this)
    }

    pub fn client_of(&self, host: &str) -> Result<Client, Error> {
        let database = self.url.path.get(1).map_or("", String::as_str);
        address::client(&self.url.url(&self.url.credentials, host, database), &self.settings)
    }

    pub fn is_primary(&self, host: &str) -> bool {
        self.primary.read().as_deref() == Some(host)
    }

    /// The primary as of the last check.
    pub async fn primary(&self) -> Result<Arc<str>, Error> {
        if let Some(primary) = self.primary.read().clone() {
            return Ok(primary);
        }
        let elected = self.poll().await?;
        Ok(Arc::clone(self.primary.write().get_or_insert(elected)))
    }

    /// Fails once for each change of primary, and for as long as the sentinels cannot say.
    pub async fn check(&self) -> Result<(), Error> {
        let elected = self.poll().await?;
        match self.primary.write().replace(Arc::clone(&elected)) {
            Some(former) if former != elected => Err(Error::Store(format!("the primary has moved to {elected}"))),
            _ => Ok(()),
        }
    }

    /// Half of them must agree, so that a process on the small side of a split stops using the old primary.
    async fn poll(&self) -> Result<Arc<str>, Error> {
        let (name, patience) = (&self.url.path[0], self.settings.connect_timeout());
        // Tasks, so that one that hangs still ends by dropping its connection.
        let spawn = |sentinel: &Arc<_>| tokio::spawn(ask(Arc::clone(sentinel), name.clone(), patience));
        let mut asking: FuturesUnordered<_> = self.sentinels.iter().map(spawn).collect();
        let (mut votes, mut failure) = (Vec::<Arc<str>>::new(), None);
        let impatient = Instant::now() + self.settings.deadline / 4;
        loop {
            let count = |host: &&Arc<str>| votes.iter().filter(|vote| vote == host).count();
            let leader = votes.iter().max_by_key(count).cloned();
            let backers = leader.as_ref().map_or(0, |leader| count(&leader));
            let is_enough = 2 * backers >= self.sentinels.len() && 2 * backers > votes.len();
            let next = match is_enough {
                true if 2 * backers > self.sentinels.len() => None,
                true => timeout_at(impatient, asking.next()).await.ok().flatten(),
                false => asking.next().await,
            };
            match next {
                Some(Ok(Ok(vote))) => votes.push(vote),
                Some(Ok(Err(error))) if !matches!(failure, Some(Error::Invalid(_))) => failure = Some(error),
                Some(_) => {}
                None => {
                    let split = || Error::Store("the sentinels do not agree on a primary".into());
                    return leader.filter(|_| is_enough).ok_or_else(|| failure.unwrap_or_else(split));
                }
            }
        }
    }
}

async fn ask(sentinel: Arc<Connections<Link>>, name: String, patience: Duration) -> Result<Arc<str>, Error> {
    let mut command = redis::cmd("SENTINEL");
    command.arg("GET-MASTER-ADDR-BY-NAME").arg(name);
    let reply = within(patience, sentinel.with(|link| link.ask(command.clone()))).await;
    let reply = reply.inspect_err(|_| sentinel.clear(Runtimes::Current))?;
    match redis::from_redis_value::<(String, u16)>(reply) {
        Ok((host, port)) if host.contains(':') => Ok(format!("[{host}]:{port}").into()),
        Ok((host, port)) => Ok(format!("{host}:{port}").into()),
        Err(_) => Err(wrong("the sentinels know no primary by that name")),
    }
}

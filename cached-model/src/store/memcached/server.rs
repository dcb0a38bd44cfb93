//! The connections to one Memcached server.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Weak};
use std::time::{SystemTime, UNIX_EPOCH};

use async_memcached::Client;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use crate::error::Error;
use crate::settings::Settings;
use crate::store::connections::Connections;

/// In seconds. Memcached reads a larger number as a date.
pub(super) const MAX_TTL: u64 = 30 * 24 * 3600;
/// For each runtime. A connection carries one request at a time.
const MAX_CONNECTIONS: usize = 8;
/// Memcached tells the time in whole seconds, and up to one late.
const CLOCK_TOLERANCE_MILLIS: i64 = 3000;

pub(super) struct Pool {
    host: Arc<str>,
    /// A task owns them, so that they close when their runtime ends.
    idle: Weak<Mutex<Vec<Client>>>,
    _ends_task: oneshot::Sender<()>,
    permits: Arc<Semaphore>,
    /// How far the server's clock is ahead of this machine's, in milliseconds.
    skew: i64,
}

/// A connection that goes back to its pool, unless a request was left unfinished on it.
pub(super) struct Lease {
    client: Option<Client>,
    idle: Weak<Mutex<Vec<Client>>>,
    _permit: Option<OwnedSemaphorePermit>,
}

impl Pool {
    pub fn for_each_runtime(host: &Arc<str>, settings: &Settings) -> Connections<Arc<Self>> {
        let host = Arc::clone(host);
        Connections::new(settings, move || Self::open(Arc::clone(&host)))
    }

    async fn open(host: Arc<str>) -> Result<Arc<Self>, Error> {
        let mut client = connect(&host).await?;
        let stats = client.stats().await?;
        let version = stats.get("version").map_or("", String::as_str);
        if ["1.4.", "1.5."].iter().any(|old| version.starts_with(old)) {
            return Err(Error::Invalid(format!("Memcached 1.6 or later is needed, and this server is {version}")));
        }
        let skew = stats.get("time").and_then(|time| time.parse::<i64>().ok()).map(|time| time * 1000 - wall_clock());
        let skew = skew.filter(|skew| skew.abs() > CLOCK_TOLERANCE_MILLIS).unwrap_or(0);

        let (owned, (ends_task, ended)) = (Arc::new(Mutex::new(vec![client])), oneshot::channel());
        let idle = Arc::downgrade(&owned);
        tokio::spawn(async move { drop((ended.await, owned)) });
        Ok(Arc::new(Self { host, idle, _ends_task: ends_task, permits: Semaphore::new(MAX_CONNECTIONS).into(), skew }))
    }

    pub async fn lease(&self) -> Result<Lease, Error> {
        let permit = Arc::clone(&self.permits).acquire_owned().await.ok();
        let client = match self.idle.upgrade().and_then(|idle| idle.lock().pop()) {
            Some(client) => client,
            None => connect(&self.host).await?,
        };
        Ok(Lease { client: Some(client), idle: Weak::clone(&self.idle), _permit: permit })
    }

    pub async fn ping(self: Arc<Self>) -> Result<(), Error> {
        Ok(self.lease().await?.version().await.map(drop)?)
    }

    /// In milliseconds: this machine's clock, corrected if it is plainly wrong. Only expiry depends on it.
    pub fn time(&self) -> u64 {
        (wall_clock() + self.skew).max(0) as u64
    }
}

async fn connect(host: &str) -> Result<Client, Error> {
    Ok(Client::new(format!("tcp://{host}")).await?)
}

fn wall_clock() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64
}

impl Deref for Lease {
    type Target = Client;

    fn deref(&self) -> &Client {
        self.client.as_ref().expect("it is taken only on drop")
    }
}

impl DerefMut for Lease {
    fn deref_mut(&mut self) -> &mut Client {
        self.client.as_mut().expect("it is taken only on drop")
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(idle) = self.idle.upgrade() {
            idle.lock().extend(self.client.take().filter(|client| !client.is_closed()));
        }
    }
}

/// `None` if the server declined, as it does an item that is too large or a CAS value that is out of date.
pub(super) fn refusable<T>(result: Result<T, async_memcached::Error>) -> Result<Option<T>, Error> {
    match result {
        Err(async_memcached::Error::Protocol(_)) => Ok(None),
        result => Ok(Some(result?)),
    }
}

impl From<async_memcached::Error> for Error {
    fn from(error: async_memcached::Error) -> Self {
        match error {
            // Its text may quote the reply, and so a cached value.
            async_memcached::Error::Protocol(_) => Self::Store("the server does not answer as Memcached does".into()),
            error => Self::Store(error.to_string()),
        }
    }
}

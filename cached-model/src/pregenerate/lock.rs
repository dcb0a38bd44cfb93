//! One run at a time, across processes.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use crate::cache::Cache;
use crate::clock::{nanos, now, sleep_until};
use crate::data::request;
use crate::error::Error;
use crate::random::random;

/// How many renewals are tried in one life of the lock.
const RENEWALS: u64 = 4;

pub(super) struct Lock {
    lease: Arc<Lease>,
    /// A task of its own, so that work which hogs the job's task does not cost the lock.
    renewing: JoinHandle<()>,
}

struct Lease {
    cache: Cache,
    key: String,
    owner: String,
    life: Duration,
    /// Counted from when the request was sent, so it ends here before it does in the store.
    held_until: AtomicU64,
}

impl Lease {
    /// Takes the lock from `holder`, which is nobody or this owner.
    async fn take_from(&self, holder: Option<&[u8]>) -> Result<bool, Error> {
        let sent = now();
        let swap = self.cache.data().swap(&self.key, holder, Some(self.owner.as_bytes()), Some(self.life));
        let is_held = request(&self.cache, swap).await?;
        self.held_until.store(if is_held { sent.saturating_add(nanos(self.life)) } else { 0 }, Relaxed);
        Ok(is_held)
    }

    async fn renew(&self) -> Result<bool, Error> {
        self.take_from(Some(self.owner.as_bytes())).await
    }

    async fn release(&self) {
        let swap = self.cache.data().swap(&self.key, Some(self.owner.as_bytes()), None, None);
        // If this fails, the lock expires.
        drop(request(&self.cache, swap).await);
        self.held_until.store(0, Relaxed);
    }

    fn is_held(&self) -> bool {
        now() < self.held_until.load(Relaxed)
    }

    async fn pause(&self) {
        sleep_until(now() + nanos(self.life) / RENEWALS).await;
    }
}

impl Lock {
    /// `None` if another has it.
    pub async fn take(cache: &Cache, key: &str, life: Duration) -> Result<Option<Self>, Error> {
        let runtime = Handle::try_current().map_err(|_| Error::Invalid("a job needs a Tokio runtime".into()))?;
        let (cache, key, owner) = (cache.clone(), key.to_owned(), format!("{:016x}", random()));
        let lease = Arc::new(Lease { cache, key, owner, life, held_until: 0.into() });
        if !lease.take_from(None).await? {
            return Ok(None);
        }
        let renewed = Arc::clone(&lease);
        let renewing = runtime.spawn(async move {
            while renewed.is_held() {
                renewed.pause().await;
                drop(renewed.renew().await);
            }
        });
        Ok(Some(Self { lease, renewing }))
    }

    pub fn is_held(&self) -> bool {
        self.lease.is_held()
    }

    /// Completes when the lock is no longer held.
    pub async fn lost(&self) {
        while self.is_held() {
            sleep_until(self.lease.held_until.load(Relaxed).min(now() + nanos(self.lease.life) / RENEWALS)).await;
        }
    }

    pub async fn release(self) {
        self.renewing.abort();
        self.lease.release().await;
    }
}

impl Drop for Lock {
    /// For a run that is cancelled.
    fn drop(&mut self) {
        self.renewing.abort();
        if let (true, Ok(runtime)) = (self.is_held(), Handle::try_current()) {
            let lease = Arc::clone(&self.lease);
            runtime.spawn(async move { lease.release().await });
        }
    }
}

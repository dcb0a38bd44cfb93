//! Leaves out a server that holds only entries, from when it fails until it answers a heartbeat.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use super::connections::Connections;
use super::{Runtimes, within};
use crate::clock::{Nanos, now};
use crate::error::Error;
use crate::settings::Settings;

#[derive(Clone)]
pub(super) struct Breaker {
    is_down: Arc<AtomicBool>,
    /// Zero if it has never failed.
    recovered_at: Arc<AtomicU64>,
    deadline: Duration,
}

impl Breaker {
    pub fn new(settings: &Settings) -> Self {
        Self { is_down: Arc::default(), recovered_at: Arc::default(), deadline: settings.deadline }
    }

    pub fn recovered_at(&self) -> Option<Nanos> {
        Some(self.recovered_at.load(Relaxed)).filter(|moment| *moment > 0)
    }

    fn is_down(&self) -> bool {
        self.is_down.load(Relaxed)
    }

    /// Gives up before the deadline, which the request as a whole has to meet.
    pub async fn attempt<T>(&self, request: impl Future<Output = Result<T, Error>>) -> Option<T> {
        if self.is_down() {
            return None;
        }
        let failed = |error: &Error| {
            if !self.is_down.swap(true, Relaxed) {
                tracing::warn!(%error, "a server of the store failed: its entries are misses until it is back");
            }
        };
        within(self.deadline / 2, request).await.inspect_err(failed).ok()
    }

    /// Asks in the background whether the server is back, and drops the connections from before.
    pub fn probe<C, F>(&self, connections: &Arc<Connections<C>>, ping: fn(C) -> F)
    where
        C: Clone + Send + Sync + 'static,
        F: Future<Output = Result<(), Error>> + Send + 'static,
    {
        if self.is_down() {
            connections.clear(Runtimes::All);
            let (Self { is_down, recovered_at, deadline }, connections) = (self.clone(), Arc::clone(connections));
            tokio::spawn(async move {
                if within(deadline / 2, async { ping(connections.get().await?).await }).await.is_ok() {
                    recovered_at.store(now(), Relaxed);
                    is_down.store(false, Relaxed);
                }
            });
        }
    }
}

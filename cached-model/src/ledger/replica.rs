//! The mirror behind its lock, with the summary of it that warm hits read.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};

use parking_lot::RwLock;
use tokio::sync::Notify;

use super::mirror::Mirror;
use crate::clock::Nanos;
use crate::random::random;
use crate::settings::Settings;

/// On a cache line of its own, away from the lock's traffic.
#[repr(align(128))]
pub(super) struct Trust {
    /// The end of the read window.
    pub until: AtomicU64,
    /// When a hit should ask for the next window, so that none has to wait for it.
    pub renew_at: AtomicU64,
    /// Counts changes to the mirror.
    pub version: AtomicU64,
}

pub(super) struct Replica {
    pub trust: Trust,
    pub mirror: RwLock<Mirror>,
    pub wants_renewal: Notify,
}

impl Replica {
    pub fn new(settings: &Settings, trusted_until: Nanos) -> Arc<Self> {
        let trust = Trust { until: trusted_until.into(), renew_at: Nanos::MAX.into(), version: 1.into() };
        Arc::new(Self {
            trust,
            wants_renewal: Notify::new(),
            mirror: RwLock::new(Mirror::new(random(), settings.ledger_tags)),
        })
    }

    #[cold]
    pub fn ask_for_renewal(&self) {
        if self.trust.renew_at.swap(Nanos::MAX, Relaxed) != Nanos::MAX {
            self.wants_renewal.notify_one();
        }
    }

    pub fn change(&self, change: impl FnOnce(&mut Mirror)) {
        let mut mirror = self.mirror.write();
        self.trust.version.fetch_add(1, Release);
        change(&mut mirror);
    }
}

//! The ledger: which tag was bumped at which position, and which writes are in progress.

mod heartbeat;
mod intent;
mod local;
mod mirror;
mod outage;
mod reading;
mod recording;
mod remote;
mod replica;
mod window;
mod witness;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use parking_lot::Mutex;

pub(crate) use crate::store::{Mark, within};
pub(crate) use intent::Intent;
pub(crate) use remote::Remote;
pub(crate) use witness::Witness;

use crate::clock::{Nanos, sleep_until};
use crate::error::Error;
use crate::settings::Settings;
use crate::store::Store;
use crate::tag::{Tag, TagSet};
use intent::NEW_EPOCH_PAUSE;
use local::LocalIntents;
use replica::{Replica, Trust};

enum Home {
    Process(Mutex<LocalIntents>),
    Store(Arc<Remote>),
}

pub(crate) struct Ledger {
    replica: Arc<Replica>,
    home: Home,
    settings: Arc<Settings>,
}

impl Ledger {
    pub fn in_process(settings: Arc<Settings>) -> Self {
        let replica = Replica::new(&settings, Nanos::MAX);
        replica.mirror.write().is_saturated = true;
        Self { replica, home: Home::Process(Mutex::default()), settings }
    }

    pub async fn in_store(store: Arc<dyn Store>, settings: Arc<Settings>) -> Result<Self, Error> {
        let replica = Replica::new(&settings, 0);
        let remote = Arc::new(Remote::new(store, Arc::clone(&replica), Arc::clone(&settings)));
        heartbeat::start(&remote).await?;
        Ok(Self { replica, home: Home::Store(remote), settings })
    }

    pub fn remote(&self) -> Option<&Arc<Remote>> {
        match &self.home {
            Home::Process(_) => None,
            Home::Store(remote) => Some(remote),
        }
    }

    /// Whether a call that started at `started` may take this entry without any further check.
    #[inline]
    pub fn trusts(&self, witness: &Witness, started: Nanos) -> bool {
        // In this order, because a catch-up moves the version before it opens the window.
        let Trust { until, renew_at, version } = &self.replica.trust;
        let is_trusted = started < until.load(Acquire) && witness.trusted_in.load(Relaxed) == version.load(Acquire);
        if is_trusted && started >= renew_at.load(Relaxed) {
            self.replica.ask_for_renewal();
        }
        is_trusted
    }

    /// Whether the entry holds as far as the mirror knows. It proves nothing unless the mirror is caught up.
    pub fn vouches_for(&self, witness: &Witness) -> bool {
        let mirror = self.replica.mirror.read();
        if !mirror.vouches_for(witness.mark(), witness.tags.iter().copied()) {
            return false;
        }
        witness.position.fetch_max(mirror.head.position, Relaxed);
        if mirror.is_announced(witness) {
            witness.trusted_in.store(self.replica.trust.version.load(Relaxed), Relaxed);
        }
        true
    }

    /// Whether a call that started at `started` may take this entry. It asks the store if it has to.
    pub async fn confirms(&self, witness: &Witness, started: Nanos) -> bool {
        if !self.vouches_for(witness) {
            return false;
        }
        match self.remote().filter(|_| !self.trusts(witness, started)) {
            Some(remote) => remote.catch_up_for(witness, started).await && self.vouches_for(witness),
            None => true,
        }
    }

    /// Makes the mirror hold every write that returned before `started`. False if it cannot.
    pub async fn catch_up(&self, started: Nanos) -> bool {
        match self.remote() {
            Some(remote) => remote.is_caught_up(started) || remote.read(&[], &[]).await.is_some(),
            None => true,
        }
    }

    /// Whether a computation that began at `mark` and has read these tags can still give a current value.
    pub fn still_holds(&self, mark: Mark, tags: &TagSet) -> bool {
        self.replica.mirror.read().vouches_for(mark, tags.iter())
    }

    pub fn held_until(&self, witness: &Witness) -> Option<Nanos> {
        self.replica.mirror.read().held_until(witness.mark(), &witness.tags)
    }

    pub fn is_blocked(&self, tag: Tag) -> bool {
        self.replica.mirror.read().blocked.overlaps(tag)
    }

    pub fn mark(&self) -> Mark {
        self.replica.mirror.read().head
    }

    /// The mark for a value that is about to be read from the database.
    pub async fn mark_to_fill(&self) -> Mark {
        let (head, resumes) = {
            let mirror = self.replica.mirror.read();
            (mirror.head, self.remote().map_or(0, |_| mirror.epoch_seen + NEW_EPOCH_PAUSE))
        };
        sleep_until(resumes).await;
        head
    }

    /// Also true while a write to it is open, as that may have returned.
    pub fn may_have_changed(&self, mark: Mark, tag: Tag) -> bool {
        let mirror = self.replica.mirror.read();
        mirror.blocked.overlaps(tag) || mirror.changed_since(mark, tag)
    }

    pub fn changed_since(&self, mark: Mark, tag: Tag) -> bool {
        self.replica.mirror.read().changed_since(mark, tag)
    }

    pub fn tags_held(&self) -> usize {
        self.replica.mirror.read().len()
    }
}

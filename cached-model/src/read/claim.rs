//! The right to compute an entry, among all processes. It spares work, and no guarantee rests on it.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;

use crate::clock::{nanos, now};
use crate::ledger::{Ledger, Remote};
use crate::store::Command;
use crate::tier::Flight;

/// How long a dead process keeps its claim.
pub(super) const CLAIM_TTL: Duration = Duration::from_secs(1);
const RENEWAL: Duration = Duration::from_millis(200);

/// Released when dropped.
pub(super) struct Claim {
    remote: Arc<Remote>,
    key: Option<String>,
}

impl Claim {
    pub fn new(remote: &Arc<Remote>, key: &str) -> Self {
        Self { remote: Arc::clone(remote), key: Some(key.to_owned()) }
    }

    /// Renews the claim for as long as the computation can still give others a current value.
    pub async fn keep(claim: &mut Option<Self>, ledger: &Ledger, flight: &Flight) -> Infallible {
        while let Some(Self { remote, key: Some(key) }) = claim {
            tokio::time::sleep(RENEWAL).await;
            if flight.still_holds(ledger) {
                remote.write(&[Command::Extend(key, CLAIM_TTL)]).await;
            } else {
                *claim = None;
            }
        }
        std::future::pending().await
    }

    /// Whether another's claim may be one that a failing store took late, or did not release. Memcached keeps a claim
    /// for up to twice its ttl.
    pub fn may_be_abandoned(remote: &Remote) -> bool {
        remote.recovered_at().is_some_and(|recovered| now() < recovered + 2 * nanos(CLAIM_TTL))
    }

    /// The caller releases it instead.
    pub fn hand_over(mut self) {
        self.key = None;
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let (Some(key), Ok(runtime)) = (self.key.take(), Handle::try_current()) {
            let remote = Arc::clone(&self.remote);
            runtime.spawn(async move { remote.write(&[Command::Release(&key)]).await });
        }
    }
}

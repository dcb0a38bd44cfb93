//! A thread that proves the store is there, replays what writers owe, renews read windows and tidies the ledger.
//!
//! It has its own runtime, so that it outlives the application's and keeps time when they are busy.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::remote::Remote;
use crate::clock::now;
use crate::error::Error;
use crate::store::{Change, Runtimes, within};
use crate::tag::Tag;

const BEATS_PER_DEADLINE: u32 = 4;

/// Returns once the mirror is loaded and the caller's runtime has a connection.
pub(super) async fn start(remote: &Arc<Remote>) -> Result<(), Error> {
    let mut contact = remote.exchange(None, &[], remote.settings.connect_timeout()).await.map(drop);
    if contact.is_ok() || remote.settings.start_while_down {
        let failed = |error: std::io::Error| Error::Store(format!("its heartbeat thread did not start: {error}"));
        let (report, first_beat) = oneshot::channel();
        let weak = Arc::downgrade(remote);
        let beat = move || match tokio::runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => runtime.block_on(run(weak, report)),
            Err(error) => drop(report.send(Err(failed(error)))),
        };
        std::thread::Builder::new().name("cached-model".into()).spawn(beat).map_err(failed)?;
        if contact.is_ok() {
            contact = first_beat.await.unwrap_or_else(|_| Err(Error::Store("its heartbeat thread ended".into())));
        }
    }
    match contact {
        Err(Error::Store(_)) if remote.settings.start_while_down => Ok(()),
        contact => contact,
    }
}

async fn run(weak: Weak<Remote>, report: oneshot::Sender<Result<(), Error>>) {
    tokio::spawn(renew_windows(Weak::clone(&weak)));
    let mut report = Some(report);
    // A debt outlives the last handle, for as long as the process does.
    let (mut debtor, mut replayed) = (None, Vec::new());
    while let Some(remote) = debtor.or_else(|| weak.upgrade()) {
        let (settings, hurry) = (&remote.settings, Arc::clone(&remote.hurry));
        let next = Instant::now() + settings.deadline / BEATS_PER_DEADLINE;
        let patience = if report.is_some() { settings.connect_timeout() } else { settings.deadline };
        let result = beat(&remote, patience, &mut replayed).await;
        let has_failed = result.is_err();
        if has_failed {
            remote.store.disconnect(Runtimes::All);
        }
        if let Some(report) = report.take() {
            drop(report.send(result));
        }
        debtor = Some(remote).filter(|remote| !remote.state.lock().outage.debt().is_empty());
        if has_failed {
            tokio::time::sleep_until(next).await;
        } else {
            drop(timeout_at(next, hurry.notified()).await);
        }
    }
}

async fn renew_windows(weak: Weak<Remote>) -> Option<()> {
    let replica = Arc::clone(&weak.upgrade()?.replica);
    loop {
        replica.wants_renewal.notified().await;
        weak.upgrade()?.renew_window().await;
    }
}

/// `replayed` are the intents that the last beat closed. A server that hung may have opened them only after that.
async fn beat(remote: &Remote, patience: Duration, replayed: &mut Vec<(u64, Vec<Tag>)>) -> Result<(), Error> {
    let sent = now();
    within(patience, remote.store.check_route()).await.inspect_err(|error| remote.fail(sent, error))?;
    let ((debt, owed), window) = {
        let mut state = remote.state.lock();
        (state.outage.take_debt(), state.window.wanted(sent))
    };
    let close: Vec<_> = replayed.iter().chain(&debt.intents).map(|(id, tags)| (*id, tags.as_slice())).collect();
    let bump = &debt.tags.to_vec();
    let change = Change { new_epoch: debt.is_total, sweep: true, window, close: &close, bump, ..Change::default() };
    if let Err(error) = remote.exchange(Some(&change), &[], patience).await {
        remote.state.lock().outage.keep_debt(debt);
        return Err(error);
    }
    *replayed = debt.intents;
    if remote.state.lock().outage.beat(sent, now(), owed) {
        tracing::info!("the store is back");
    }
    Ok(())
}

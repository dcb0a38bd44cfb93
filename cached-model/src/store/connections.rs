//! One connection for each Tokio runtime, because a connection dies with the runtime that made it.

use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, select_ok};
use parking_lot::RwLock;
use tokio::runtime::{Handle, Id};

use super::{Runtimes, within};
use crate::error::Error;
use crate::settings::Settings;

/// Nothing says when a runtime has ended, so the oldest connections make room.
const MAX_RUNTIMES: usize = 256;

type Connecting<C> = BoxFuture<'static, Result<C, Error>>;

struct Slot<C> {
    runtime: Id,
    last_attempt: Instant,
    connection: Shared<Connecting<C>>,
}

pub(super) struct Connections<C> {
    connect: Box<dyn Fn() -> Connecting<C> + Send + Sync>,
    deadline: Duration,
    slots: RwLock<Vec<Slot<C>>>,
}

impl<C: Clone + Send + Sync + 'static> Connections<C> {
    pub fn new<F>(settings: &Settings, connect: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<C, Error>> + Send + 'static,
    {
        let patience = settings.connect_timeout();
        let connect = move || {
            // A task of its own, so that a caller's short deadline does not undo a slow handshake.
            let task = tokio::spawn(within(patience, connect()));
            task.map(|ended| ended.unwrap_or_else(|error| Err(Error::Store(error.to_string())))).boxed()
        };
        Self { connect: Box::new(connect), deadline: settings.deadline, slots: RwLock::default() }
    }

    pub async fn get(&self) -> Result<C, Error> {
        let runtime = Handle::current().id();
        let ready = |slot: &Slot<C>| slot.connection.peek().filter(|_| slot.runtime == runtime)?.clone().ok();
        if let Some(connection) = self.slots.read().iter().rev().find_map(ready) {
            return Ok(connection);
        }
        self.start(runtime).await
    }

    fn start(&self, runtime: Id) -> Shared<Connecting<C>> {
        let mut slots = self.slots.write();
        // An attempt that ended while nobody waited for it says nothing about now.
        slots.retain(|slot| slot.runtime != runtime || !matches!(slot.connection.clone().now_or_never(), Some(Err(_))));
        if let Some(slot) = slots.iter_mut().find(|slot| slot.runtime == runtime) {
            // TCP resends a lost first packet after a second, and by then other processes may be serving again.
            if slot.connection.peek().is_none() && slot.last_attempt.elapsed() >= self.deadline / 2 {
                let either = select_ok([slot.connection.clone().boxed(), (self.connect)()]);
                slot.connection = either.map(|first| Ok(first?.0)).boxed().shared();
                slot.last_attempt = Instant::now();
            }
            return slot.connection.clone();
        }
        if slots.len() >= MAX_RUNTIMES {
            drop(slots.remove(0));
        }
        let connection = (self.connect)().shared();
        slots.push_mut(Slot { runtime, last_attempt: Instant::now(), connection }).connection.clone()
    }

    /// Attempts under way go on.
    pub fn clear(&self, runtimes: Runtimes) {
        let current = Handle::try_current().ok().map(|runtime| runtime.id());
        let is_spared = |slot: &Slot<C>| runtimes == Runtimes::Current && Some(slot.runtime) != current;
        self.slots.write().retain(|slot| is_spared(slot) || slot.connection.peek().is_none());
    }

    /// Tries once more on a new connection, since the server may only have closed an idle one.
    pub async fn with<T, F>(&self, request: impl Fn(C) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        if let Ok(answer) = request(self.get().await?).await {
            return Ok(answer);
        }
        self.clear(Runtimes::Current);
        request(self.get().await?).await
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::SeqCst;

    use super::*;

    #[test]
    fn an_attempt_that_hangs_does_not_hold_up_the_next() {
        let (settings, attempts) = (Settings::default(), AtomicUsize::new(0));
        let connections = Connections::new(&settings, move || {
            let attempt = attempts.fetch_add(1, SeqCst);
            async move { if attempt == 0 { std::future::pending().await } else { Ok(attempt) } }
        });
        tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(async {
            assert!(within(settings.deadline, connections.get()).await.is_err());
            assert_eq!(connections.get().await.unwrap(), 1);
        });
    }
}

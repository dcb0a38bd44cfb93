//! One connection for each Tokio runtime, because a connection dies with the runtime that made it.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::RwLock;
use tokio::runtime::{Handle, Id};

use crate::error::Error;

/// Nothing says when a runtime has ended, so the oldest connections make room.
const MAX_RUNTIMES: usize = 256;

type Connecting<C> = BoxFuture<'static, Result<C, Error>>;

pub(super) struct Connections<C> {
    connect: Box<dyn Fn() -> Connecting<C> + Send + Sync>,
    by_runtime: RwLock<Vec<(Id, Shared<Connecting<C>>)>>,
}

impl<C: Clone + Send + Sync + 'static> Connections<C> {
    pub fn new<F>(patience: Duration, connect: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<C, Error>> + Send + 'static,
    {
        let connect = move || {
            // A task of its own, so that a caller's short deadline does not undo a slow handshake.
            let task = tokio::spawn(tokio::time::timeout(patience, connect()));
            let gave_up = move || Err(Error::Store(format!("no connection after {patience:?}")));
            task.map(move |ended| ended.ok().and_then(Result::ok).unwrap_or_else(gave_up)).boxed()
        };
        Self { connect: Box::new(connect), by_runtime: RwLock::default() }
    }

    pub async fn get(&self) -> Result<C, Error> {
        let runtime = Handle::current().id();
        let ready = |(id, slot): &(Id, Shared<Connecting<C>>)| slot.peek().filter(|_| *id == runtime)?.clone().ok();
        if let Some(connection) = self.by_runtime.read().iter().rev().find_map(ready) {
            return Ok(connection);
        }
        self.start(runtime).await
    }

    fn start(&self, runtime: Id) -> Shared<Connecting<C>> {
        let mut all = self.by_runtime.write();
        // An attempt that ended while nobody waited for it says nothing about now.
        all.retain(|(id, slot)| *id != runtime || !matches!(slot.clone().now_or_never(), Some(Err(_))));
        if let Some((_, slot)) = all.iter().find(|(id, _)| *id == runtime) {
            return slot.clone();
        }
        if all.len() >= MAX_RUNTIMES {
            drop(all.remove(0));
        }
        all.push_mut((runtime, (self.connect)().shared())).1.clone()
    }

    /// Attempts under way go on.
    pub fn clear(&self) {
        self.by_runtime.write().retain(|(_, slot)| slot.peek().is_none());
    }
}

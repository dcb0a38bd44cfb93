//! An [`Entry`] for methods that are not async.

use pollster::block_on;

use super::call::Call;
use super::entry::Entry;
use super::explain::Explanation;
use super::outcome::Outcome;
use crate::value::Cacheable;

/// An [`Entry`] of a method that is not async. It lives in this process, and its methods block.
#[must_use = "an entry does nothing until it is fetched, forced, forgotten or peeked at"]
#[derive(Debug)]
pub struct SyncEntry<'a, T, F>(Entry<'a, T, F>);

impl<'a, T, F> SyncEntry<'a, T, F> {
    #[doc(hidden)]
    #[inline]
    pub fn new(call: Call<'a>, body: F) -> Self {
        Self(Entry::new(call, body))
    }
}

impl<T: Cacheable, F: Future<Output: Outcome<T>>> SyncEntry<'_, T, F> {
    /// As [`Entry::fetch`].
    #[inline]
    pub fn fetch(self) -> F::Output {
        let started = crate::clock::now();
        match self.0.call.warm(started) {
            Some(value) => F::Output::from_value(value),
            None => wait(self.0.fetch_slowly(started, false)),
        }
    }

    /// As [`Entry::force`].
    pub fn force(self) -> F::Output {
        wait(self.0.force())
    }

    /// As [`Entry::forget`].
    pub fn forget(self) {
        // Only a store can fail.
        drop(wait(self.0.forget()));
    }

    /// As [`Entry::peek`].
    pub fn peek(self) -> Option<T> {
        wait(self.0.peek())
    }

    /// As [`Entry::key`].
    pub fn key(&self) -> String {
        self.0.key()
    }

    /// As [`Entry::explain`].
    pub fn explain(self) -> Explanation {
        wait(self.0.explain())
    }
}

/// As [`fetch`](super::fetch).
#[doc(hidden)]
#[inline]
pub fn fetch_sync<T: Cacheable, F: Future<Output: Outcome<T>>>(entry: SyncEntry<'_, T, F>) -> F::Output {
    entry.fetch()
}

#[doc(hidden)]
#[inline]
pub async fn called_later<Output, Body: FnOnce() -> Output>(body: Body) -> Output {
    body()
}

/// Tokio's budget would have a task that is blocked here yield to a scheduler that cannot run.
fn wait<F: Future>(future: F) -> F::Output {
    block_on(tokio::task::coop::unconstrained(future))
}

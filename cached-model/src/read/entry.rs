//! What `<method>_cache(..)` returns.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::call::{Call, FORCED};
use super::explain::{self, Explanation};
use super::lookup::look_up;
use super::outcome::Outcome;
use super::resolve::{Resolver, Step};
use super::stored::StoredKey;
use super::{storing, verify};
use crate::clock::{Nanos, now};
use crate::error::Error;
use crate::stats::Count;
use crate::tag::Columns;
use crate::tier::Item;
use crate::value::{AnyValue, Cacheable, Codec};

/// One cache entry, and the body that computes it. Nothing happens until one of its methods is called.
///
/// `#[cached]` gives each method a sibling, `<method>_cache`, that takes the same arguments and returns this.
///
/// ```no_run
/// # use cached_model::{CachedDb, cached};
/// # use sea_orm::DbErr;
/// # #[cached] async fn score(db: &CachedDb, player: i32) -> Result<u64, DbErr> { Ok(0) }
/// # async fn refresh(db: &CachedDb) -> Result<(), DbErr> {
/// let before: Option<u64> = score_cache(db, 7).peek().await;
/// let after: u64 = score_cache(db, 7).force().await?;
/// # Ok(()) }
/// ```
#[must_use = "an entry does nothing until it is fetched, forced, forgotten or peeked at"]
pub struct Entry<'a, T, F> {
    pub(super) call: Call<'a>,
    pub(super) body: F,
    value: PhantomData<fn() -> T>,
}

impl<'a, T, F> Entry<'a, T, F> {
    #[doc(hidden)]
    #[inline]
    pub fn new(call: Call<'a>, body: F) -> Self {
        Self { call, body, value: PhantomData }
    }
}

impl<T: Cacheable, F: Future<Output: Outcome<T>>> Entry<'_, T, F> {
    /// The cached value, or else the body's. Calling the method itself does this.
    #[inline]
    pub async fn fetch(self) -> F::Output {
        fetch(self).await
    }

    pub(super) async fn fetch_slowly(self, started: Nanos, verifies: bool) -> F::Output {
        let Self { call, body, .. } = self;
        match Resolver::new(&call, Codec::of::<T>(), started).fetch().await {
            Step::Take(item) if verifies => {
                let output = body.await;
                verify::compare(&call, item, boxed_value(&output), Codec::of::<T>());
                output
            }
            Step::Take(item) => match take(item) {
                Some(value) => F::Output::from_value(value),
                None => body.await,
            },
            Step::Compute(mut fill) => {
                let output = fill.run(body).await;
                if output.is_withheld() {
                    call.tally().add(Count::Uncacheable, 1);
                } else {
                    storing::spawn(fill.finish(&call, boxed_value(&output)));
                }
                output
            }
            Step::Run => body.await,
        }
    }

    /// Runs the body and replaces the value, in every process.
    ///
    /// In a transaction it runs the body, and drops the old value at commit.
    pub async fn force(self) -> F::Output {
        let Self { call, body, .. } = self;
        // An error means that the store is down. Nothing is served then, and the bump is replayed.
        drop(call.source.origin.invalidate(vec![call.own_tag(FORCED)]).await);
        let Step::Compute(mut fill) = Resolver::new(&call, Codec::of::<T>(), now()).force().await else {
            return body.await;
        };
        let output = fill.run(body).await;
        let put = fill.finish(&call, boxed_value(&output));
        drop(fill);
        if let Some(put) = put {
            put.await;
        }
        output
    }

    /// Drops the value, in every process. In a transaction it does so at commit.
    ///
    /// # Errors
    /// Only with [`refuse_unrecorded_writes`](crate::CacheBuilder::refuse_unrecorded_writes), while the store is down.
    pub async fn forget(self) -> Result<(), Error> {
        self.call.source.origin.invalidate(vec![self.call.own_tag(Columns::ANY)]).await
    }

    /// The cached value, if there is a current one. It never runs the body.
    pub async fn peek(self) -> Option<T> {
        let (item, _) = look_up(&[&self.call], Codec::of::<T>(), now()).await.pop()??;
        self.call.pass_to_callers(&item);
        take(item)
    }

    /// The entry's key in the store, such as `cached-model:v1:users/123/articles_count/…`.
    pub fn key(&self) -> String {
        StoredKey::of(&self.call, Codec::of::<T>()).text
    }

    /// Tells whether the entry is cached and why not, and what it depends on. It runs the body, and keeps nothing.
    pub async fn explain(self) -> Explanation {
        let mut inquiry = explain::begin(&self.call, Codec::of::<T>()).await;
        let value = boxed_value(&inquiry.fill.run(self.body).await);
        inquiry.finish(&self.call, value)
    }
}

impl<T, F> fmt::Debug for Entry<'_, T, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry").field("method", &self.call.method.name).finish_non_exhaustive()
    }
}

pub(super) fn boxed_value<T: Cacheable>(output: &impl Outcome<T>) -> Option<Box<AnyValue>> {
    Some(Box::new(output.value()?.clone()))
}

/// Clones the value only if a tier has it too.
pub(super) fn take<T: Cacheable>(item: Arc<Item>) -> Option<T> {
    match Arc::try_unwrap(item) {
        Ok(item) => Some(*item.value.downcast().ok()?),
        Err(item) => item.value.downcast_ref().cloned(),
    }
}

/// [`Entry::fetch`] as a function, whose unmet bound is a clearer error than a method's.
#[doc(hidden)]
#[inline]
pub fn fetch<T: Cacheable, F: Future<Output: Outcome<T>>>(entry: Entry<'_, T, F>) -> impl Future<Output = F::Output> {
    // Looking before the future is made keeps the entry, which is large, out of a hit's future.
    let (started, verifies) = (now(), verify::is_sampled(&entry.call));
    let warm = if verifies { None } else { entry.call.warm(started) };
    let warm = match warm {
        Some(value) => Ok(value),
        None => Err(Box::pin(entry.fetch_slowly(started, verifies))),
    };
    async move {
        match warm {
            Ok(value) => F::Output::from_value(value),
            Err(slowly) => slowly.await,
        }
    }
}

/// Makes and boxes a body on first poll, so that a hit moves only its captures.
#[doc(hidden)]
#[inline]
pub async fn boxed_later<F: Future>(body: impl FnOnce() -> F) -> F::Output {
    Box::pin(body()).await
}

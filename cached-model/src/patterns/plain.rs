//! A closure under a key, and named tags.

use super::options::Options;
use crate::entity::Record;
use crate::error::Error;
use crate::key::Argument;
use crate::read::{CachedConnection, Call, Entry, Method, Recorder};
use crate::tag::Tag;
use crate::value::Cacheable;

static FETCH: Method = Method::named("fetch");

/// The value under `key`, or else the closure's. What the closure reads through `db` invalidates it.
///
/// The key must hold everything else that the value depends on. It can be text, a tuple or a struct.
///
/// ```no_run
/// # use sea_orm::{ConnectionTrait, DbErr};
/// # async fn revenue(db: &cached_model::CachedDb, year: i32) -> Result<i64, DbErr> { Ok(0) }
/// # async fn report(db: &cached_model::CachedDb) -> Result<(), DbErr> {
/// use std::time::Duration;
///
/// let total = cached_model::fetch(db, ("revenue", 2026), Duration::from_secs(600), || revenue(db, 2026)).await?;
/// # Ok(()) }
/// ```
///
/// # Errors
/// Those of the closure, which are not cached.
pub fn fetch<T: Cacheable, E, F: Future<Output = Result<T, E>>>(
    db: &impl CachedConnection,
    key: impl Argument,
    options: impl Into<Options>,
    compute: impl FnOnce() -> F,
) -> impl Future<Output = Result<T, E>> {
    entry(db, key, options, compute).fetch()
}

/// The entry that [`fetch`] would fetch, to force, forget, peek at or put in a batch.
pub fn entry<T: Cacheable, E, F: Future<Output = Result<T, E>>>(
    db: &impl CachedConnection,
    key: impl Argument,
    options: impl Into<Options>,
    compute: impl FnOnce() -> F,
) -> Entry<'_, T, impl Future<Output = Result<T, E>>> {
    let mut call = Call::new("cached_model", &FETCH, db.__source());
    call.argument(&key, false);
    call.end_arguments();
    call.type_argument::<T>();
    options.into().apply(&mut call);
    Entry::new(call, async { Box::pin(compute()).await })
}

/// Makes the cached method, closure or response that is being computed depend on a record's version.
///
/// `#[touch]` moves that version, with or without a version column. Outside a computation this does nothing.
pub async fn depends_on(db: &impl CachedConnection, record: &impl Record) {
    let source = db.__source();
    for recorder in Recorder::around(source.origin.captured_recorder()) {
        match source.origin.standing_tags(Some(record), &[]).await {
            Ok(tags) => recorder.read(source.cache, tags),
            Err(why) => recorder.refuse(why),
        }
    }
}

/// Invalidates every entry under a tag, in every process and in constant time. Nothing recomputes until it is asked for.
///
/// In a transaction it waits for the commit, and does nothing after a rollback.
///
/// # Errors
/// Only with [`refuse_unrecorded_writes`](crate::CacheBuilder::refuse_unrecorded_writes), while the store is down.
pub async fn invalidate_tag(db: &impl CachedConnection, tag: impl AsRef<str>) -> Result<(), Error> {
    let tags = vec![Tag::named(tag.as_ref().as_bytes())];
    db.__source().origin.invalidate(tags).await
}

//! A capped list for each record, kept in the store.

use std::any::type_name;
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};
use std::time::Duration;

use sea_orm::{EntityTrait, PrimaryKeyTrait};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::place::{Key, Place, note_read, record_name, request};
use crate::error::Error;
use crate::handle::CachedDb;
use crate::value::is_shallow;

/// The latest items of type `T` for each record of `E`, newest first. They are kept in the store, as a Redis list.
///
/// It is data, not cache: [`Cache::clear`](crate::Cache::clear) spares it, and a rollback does not undo it.
///
/// ```no_run
/// # mod post {
/// #     use sea_orm::entity::prelude::*;
/// #     #[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
/// #     #[sea_orm(table_name = "posts")]
/// #     pub struct Model { #[sea_orm(primary_key)] pub id: i32 }
/// #     #[derive(Copy, Clone, Debug, EnumIter, DeriveRelation)]
/// #     pub enum Relation {}
/// #     impl ActiveModelBehavior for ActiveModel {}
/// # }
/// use cached_model::List;
///
/// impl post::Model {
///     pub const LATEST_COMMENTS: List<post::Entity, String> = List::new("latest_comments", 10);
/// }
///
/// # async fn comment(db: &cached_model::CachedDb, post: post::Model) -> Result<(), cached_model::Error> {
/// post::Model::LATEST_COMMENTS.push(db, post.id, &"First!".to_owned()).await?;
/// let newest_three = post::Model::LATEST_COMMENTS.range(db, post.id, ..3).await?;
/// # Ok(()) }
/// ```
///
/// # Errors
/// Every method returns the store's errors. After one, a change has happened once or not at all.
/// Memcached has no lists, so there every method fails.
#[derive(Clone, Copy, Debug)]
pub struct List<E, T> {
    name: &'static str,
    max: u32,
    life: Option<Duration>,
    types: PhantomData<fn() -> (E, T)>,
}

impl<E, T> List<E, T>
where
    E: EntityTrait<PrimaryKey: PrimaryKeyTrait<ValueType: Serialize>>,
    T: Serialize + DeserializeOwned + PartialEq,
{
    /// A list of up to `max` items that never expires. The name and the table decide where it is stored.
    ///
    /// # Panics
    /// If `max` is zero. For a `const`, that is a compile error.
    pub const fn new(name: &'static str, max: u32) -> Self {
        assert!(max > 0, "a list needs room for at least one item");
        Self { name, max, life: None, types: PhantomData }
    }

    /// Empties a record's list this long after its latest push.
    #[must_use]
    pub const fn expires(mut self, after: Duration) -> Self {
        self.life = Some(after);
        self
    }

    /// Puts the item first, and drops the oldest if the list is full.
    ///
    /// An item that would not read back the same, or is over `max_value_bytes`, is refused.
    pub async fn push(&self, db: &CachedDb, record: impl Into<Key<E>>, item: &T) -> Result<(), Error> {
        let (cache, bytes) = (db.cache(), rmp_serde::to_vec_named(item).ok());
        let Some(bytes) = bytes.filter(|bytes| self.decode(bytes).is_ok_and(|decoded| decoded == *item)) else {
            return Err(
                self.invalid("changes when serialized: look for `serde(skip)`, `Some(None)`, NaN or very deep nesting")
            );
        };
        if bytes.len() > cache.settings().max_value_bytes {
            return Err(self.invalid("is over `max_value_bytes`"));
        }
        let key = self.key(db, record).await?;
        request(cache, cache.data().lists()?.push(&key, &bytes, self.max, self.life)).await
    }

    /// The items at these positions, where 0 is the newest: `..` for all, `10..20` for a page.
    pub async fn range(
        &self,
        db: &CachedDb,
        record: impl Into<Key<E>>,
        positions: impl RangeBounds<usize>,
    ) -> Result<Vec<T>, Error> {
        let start = match positions.start_bound() {
            Bound::Included(start) => *start,
            Bound::Excluded(start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match positions.end_bound() {
            Bound::Included(end) => end.saturating_add(1),
            Bound::Excluded(end) => *end,
            Bound::Unbounded => usize::MAX,
        };
        let [start, end] = [start, end].map(|position| position.min(self.max as usize) as u32);
        let (key, lists) = (self.key_to_read(db, record).await?, db.cache().data().lists()?);
        if start >= end {
            return Ok(Vec::new());
        }
        request(db.cache(), lists.range(&key, start, end - 1)).await?.iter().map(|bytes| self.decode(bytes)).collect()
    }

    /// The number of items.
    pub async fn len(&self, db: &CachedDb, record: impl Into<Key<E>>) -> Result<usize, Error> {
        let key = self.key_to_read(db, record).await?;
        // A release with a higher cap may have written it.
        Ok(request(db.cache(), db.cache().data().lists()?.length(&key)).await?.min(self.max as usize))
    }

    /// Removes the items that equal `item`, and returns how many.
    pub async fn remove(&self, db: &CachedDb, record: impl Into<Key<E>>, item: &T) -> Result<usize, Error> {
        // Not by its bytes: equal items can have different ones, as maps and older versions of a struct do.
        self.remove_where(db, record, |held| held == item).await
    }

    /// Removes the items that match, and returns how many. The others stay where they are.
    pub async fn remove_where(
        &self,
        db: &CachedDb,
        record: impl Into<Key<E>>,
        mut matches: impl FnMut(&T) -> bool,
    ) -> Result<usize, Error> {
        let (key, lists) = (self.key(db, record).await?, db.cache().data().lists()?);
        let mut items = request(db.cache(), lists.range(&key, 0, u32::MAX)).await?;
        items.sort_unstable();
        items.dedup();
        let mut removed = 0;
        for bytes in items {
            if matches(&self.decode(&bytes)?) {
                removed += request(db.cache(), lists.remove(&key, &bytes)).await?;
            }
        }
        Ok(removed)
    }

    /// Removes every item.
    pub async fn clear(&self, db: &CachedDb, record: impl Into<Key<E>>) -> Result<(), Error> {
        let key = self.key(db, record).await?;
        request(db.cache(), db.cache().data().lists()?.delete(&key)).await
    }

    fn decode(&self, bytes: &[u8]) -> Result<T, Error> {
        // Serde's own error may quote the item.
        let item = is_shallow(bytes).then(|| rmp_serde::from_slice(bytes).ok()).flatten();
        item.ok_or_else(|| {
            self.invalid(&format!("is not a `{}`: give new fields `#[serde(default)]`", type_name::<T>()))
        })
    }

    fn invalid(&self, why: &str) -> Error {
        Error::Invalid(format!("an item of the list `{}` {why}", self.name))
    }

    async fn key(&self, db: &CachedDb, record: impl Into<Key<E>>) -> Result<String, Error> {
        let record = record_name(&record.into())?;
        Ok(Place::in_table::<E>(db, "list").await?.under(self.name).under(&record).key())
    }

    async fn key_to_read(&self, db: &CachedDb, record: impl Into<Key<E>>) -> Result<String, Error> {
        note_read(db, "list", self.name);
        self.key(db, record).await
    }
}

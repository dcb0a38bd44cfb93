//! A number for each record, kept in the store.

use std::marker::PhantomData;
use std::time::Duration;

use sea_orm::{EntityTrait, PrimaryKeyTrait};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::place::{Key, Place, note_read, record_name, request};
use crate::error::Error;
use crate::handle::CachedDb;
use crate::store::MAX_COUNT;

/// Lua can unpack only so many, and the server does nothing else meanwhile.
const RECORDS_PER_REQUEST: usize = 1000;

/// A count for each record of `E`, kept in the store and never in the database. Records are named by primary key.
///
/// It is data, not cache: [`Cache::clear`](crate::Cache::clear) spares it, and a rollback does not undo it.
///
/// ```no_run
/// # mod user {
/// #     use sea_orm::entity::prelude::*;
/// #     #[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
/// #     #[sea_orm(table_name = "users")]
/// #     pub struct Model { #[sea_orm(primary_key)] pub id: i32 }
/// #     #[derive(Copy, Clone, Debug, EnumIter, DeriveRelation)]
/// #     pub enum Relation {}
/// #     impl ActiveModelBehavior for ActiveModel {}
/// # }
/// use std::time::Duration;
///
/// use cached_model::Counter;
///
/// impl user::Model {
///     pub const LOGINS: Counter<user::Entity> = Counter::new("num_logins").expires(Duration::from_hours(7 * 24));
/// }
///
/// # async fn log_in(db: &cached_model::CachedDb, user: user::Model) -> Result<(), cached_model::Error> {
/// let this_week = user::Model::LOGINS.increment(db, user.id).await?;
/// let regulars: Vec<(i32, u64)> = user::Model::LOGINS.at_least(db, 2).await?;
/// # Ok(()) }
/// ```
///
/// # Errors
/// Every method returns the store's errors. After one, a change has happened once or not at all.
#[derive(Clone, Copy, Debug)]
pub struct Counter<E> {
    name: &'static str,
    life: Option<Duration>,
    entity: PhantomData<fn() -> E>,
}

impl<E: EntityTrait<PrimaryKey: PrimaryKeyTrait<ValueType: Serialize>>> Counter<E> {
    /// A counter that never expires. The name and the table decide where it is stored.
    pub const fn new(name: &'static str) -> Self {
        Self { name, life: None, entity: PhantomData }
    }

    /// Makes each count go back to zero this long after its first increment.
    #[must_use]
    pub const fn expires(mut self, after: Duration) -> Self {
        self.life = Some(after);
        self
    }

    /// Adds one, and returns the new count.
    pub async fn increment(&self, db: &CachedDb, record: impl Into<Key<E>>) -> Result<u64, Error> {
        self.add(db, record, 1).await
    }

    /// Adds `amount`, and returns the new count. One that would reach 2<sup>53</sup> is refused.
    pub async fn add(&self, db: &CachedDb, record: impl Into<Key<E>>, amount: u64) -> Result<u64, Error> {
        let too_large = || Error::Invalid(format!("the counter `{}` cannot pass {MAX_COUNT}", self.name));
        match amount {
            // It must not start the expiry.
            0 => self.get(db, record).await,
            1..=MAX_COUNT => {
                let (record, key) = (record_name(&record.into())?, self.key(db).await?);
                request(db.cache(), db.cache().data().add(&key, &record, amount, self.life))
                    .await?
                    .ok_or_else(too_large)
            }
            _ => Err(too_large()),
        }
    }

    /// The count, which is zero before the first increment and after expiry.
    pub async fn get(&self, db: &CachedDb, record: impl Into<Key<E>>) -> Result<u64, Error> {
        Ok(self.get_many(db, [record]).await?.pop().unwrap_or(0))
    }

    /// The counts in the order of the records, in one round trip for each 1,000.
    pub async fn get_many(
        &self,
        db: &CachedDb,
        records: impl IntoIterator<Item: Into<Key<E>>>,
    ) -> Result<Vec<u64>, Error> {
        let records = records.into_iter().map(|record| record_name(&record.into())).collect::<Result<Vec<_>, _>>()?;
        let (key, mut counts) = (self.key_to_read(db).await?, Vec::with_capacity(records.len()));
        for records in records.chunks(RECORDS_PER_REQUEST) {
            counts.extend(request(db.cache(), db.cache().data().counts(&key, records)).await?);
        }
        Ok(counts)
    }

    /// Sets the count to zero. The next increment starts the expiry again.
    pub async fn reset(&self, db: &CachedDb, record: impl Into<Key<E>>) -> Result<(), Error> {
        let (record, key) = (record_name(&record.into())?, self.key(db).await?);
        request(db.cache(), db.cache().data().reset(&key, &record)).await
    }

    /// The records whose count is above zero and at least `least`, with their counts, highest first.
    ///
    /// Memcached cannot answer this.
    pub async fn at_least(&self, db: &CachedDb, least: u64) -> Result<Vec<(Key<E>, u64)>, Error>
    where
        Key<E>: DeserializeOwned,
    {
        let key = self.key_to_read(db).await?;
        let reached = request(db.cache(), db.cache().data().at_least(&key, least)).await?;
        let misfit = |_| Error::Invalid(format!("the counter `{}` holds a primary key of another type", self.name));
        reached.into_iter().map(|(record, count)| Ok((serde_json::from_str(&record).map_err(misfit)?, count))).collect()
    }

    async fn key(&self, db: &CachedDb) -> Result<String, Error> {
        Ok(Place::in_table::<E>(db, "counter").await?.under(self.name).key())
    }

    async fn key_to_read(&self, db: &CachedDb) -> Result<String, Error> {
        note_read(db, "counter", self.name);
        self.key(db).await
    }
}

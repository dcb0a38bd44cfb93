//! Where users' data is kept. These names are a stored format, which every later release must open.

use sea_orm::{EntityTrait, PrimaryKeyTrait};
use serde::Serialize;

use crate::cache::Cache;
use crate::entity::table_of;
use crate::error::Error;
use crate::handle::CachedDb;
use crate::read::{CachedConnection, Recorder};

/// The type of an entity's primary key: a tuple if it has several columns.
pub(crate) type Key<E> = <<E as EntityTrait>::PrimaryKey as PrimaryKeyTrait>::ValueType;

/// A key in the store, such as `shop:data:v1:counter:{bank/public/users/logins}`.
///
/// It names the database but not its server or the role, so it survives a failover.
pub(crate) struct Place(String);

impl Place {
    pub fn in_database(db: &CachedDb, kind: &str) -> Self {
        Self::start(db, kind, db.last_schema().as_ref().map_or("", |known| &known.schema.server.database))
    }

    pub async fn in_table<E: EntityTrait>(db: &CachedDb, kind: &str) -> Result<Self, Error> {
        let name = table_of::<E>();
        // Reading the schema again takes a connection, which the caller's transaction may be holding.
        let known = match db.last_schema() {
            Some(known) if known.schema.entity_table(&name).is_none() => db.fresh_schema(&name).await?,
            known => known,
        };
        let missing = || Error::Invalid(format!("the database has no table `{}`", name.name));
        let table = known.as_ref().map(|known| known.schema.entity_table(&name).ok_or_else(missing)).transpose()?;
        Ok(Self::in_database(db, kind).under(table.map_or("", |table| &table.schema)).under(name.name))
    }

    fn start(db: &CachedDb, kind: &str, database: &str) -> Self {
        let mut key = String::with_capacity(128);
        key.extend([&db.cache().settings().namespace, ":data:v1:", kind, ":{"]);
        Self(key).escaped(database)
    }

    pub fn under(mut self, name: &str) -> Self {
        self.0.push('/');
        self.escaped(name)
    }

    fn escaped(mut self, text: &str) -> Self {
        self.0.extend(percent_encoding::utf8_percent_encode(text, ESCAPED));
        self
    }

    pub fn key(self) -> String {
        self.0 + "}"
    }
}

const ESCAPED: &percent_encoding::AsciiSet = &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// JSON, so that a key keeps its data when its column is widened.
pub(super) fn record_name(key: &impl Serialize) -> Result<String, Error> {
    serde_json::to_string(key).map_err(|error| Error::Invalid(format!("a primary key failed to serialize: {error}")))
}

/// It waits longer than the cache does, having nothing to fall back on.
pub(crate) async fn request<T>(cache: &Cache, request: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    cache.ask_store(cache.settings().connect_timeout(), request).await
}

/// No tag follows users' data, so a cached method that reads it would go stale.
pub(super) fn note_read(db: &CachedDb, kind: &str, name: &str) {
    for recorder in Recorder::around(db.__source().origin.captured_recorder()) {
        recorder.opaque(format_args!("it reads the {kind} `{name}`: read that outside, or make the method `manual`"));
    }
}

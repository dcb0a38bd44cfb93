//! What all the clones and transactions of one handle have in common.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use sea_orm::{
    DatabaseConnection, DatabaseTransaction, DbBackend, DbErr, SqliteTransactionMode, TransactionOptions,
    TransactionTrait,
};

use super::finish::finish;
use super::outbox::Outbox;
use super::schemas::{Schemas, Snapshot};
use crate::cache::Cache;
use crate::clock::{Nanos, nanos};
use crate::error::Error;
use crate::ledger::Intent;
use crate::read::Mode;
use crate::schema;
use crate::tag::{DatabaseTags, Tag};
use crate::write::failure;

/// A real database, attached to a cache.
pub(super) struct Shared {
    pub cache: Cache,
    pub connection: DatabaseConnection,
    pub backend: DbBackend,
    pub identity: u64,
    pub tags: DatabaseTags,
    pub schemas: Schemas,
    pub outbox: Outbox,
    /// How long the outbox may go unread.
    pub lag: Nanos,
    is_unreliable: AtomicBool,
    has_changed_session: AtomicBool,
    /// How deep raw SQL on the pool has gone into a transaction, as it can with one connection.
    pub raw_depth: AtomicUsize,
}

impl Shared {
    pub async fn new(cache: &Cache, connection: DatabaseConnection) -> Result<Self, DbErr> {
        let schemas = Schemas::load(cache, &connection).await?;
        let snapshot = Arc::clone(&schemas.last());
        Ok(Self {
            cache: cache.clone(),
            backend: connection.get_database_backend(),
            identity: schema::identity(&connection).await?,
            tags: snapshot.schema().tags,
            is_unreliable: snapshot.schema().server.is_unreliable.into(),
            has_changed_session: false.into(),
            raw_depth: 0.into(),
            outbox: Outbox::default(),
            lag: nanos(cache.settings().outbox_lag),
            schemas,
            connection,
        })
    }

    #[inline]
    pub fn mode(&self) -> Mode {
        if self.has_changed_session.load(Relaxed) || self.is_in_raw_transaction() {
            Mode::Bypass
        } else if self.is_unreliable.load(Relaxed) {
            Mode::NoFills
        } else {
            Mode::Caching
        }
    }

    #[inline]
    pub fn is_in_raw_transaction(&self) -> bool {
        self.raw_depth.load(Relaxed) > 0
    }

    pub fn stop_caching(&self) {
        if !self.has_changed_session.swap(true, Relaxed) {
            tracing::warn!(
                "a statement changed the search path, role, database or isolation of one pooled connection, so this \
                 handle no longer caches: set it in the connection's options, or use SET LOCAL"
            );
        }
    }

    pub async fn snapshot(&self) -> Result<Arc<Snapshot>, DbErr> {
        let snapshot = self.schemas.fresh(&self.connection).await?;
        // A replica may have been promoted. Hits read this, so it is written only when it changes.
        let is_unreliable = snapshot.schema().server.is_unreliable;
        if self.is_unreliable.load(Relaxed) != is_unreliable {
            self.is_unreliable.store(is_unreliable, Relaxed);
        }
        Ok(snapshot)
    }

    /// A snapshot that has the tables called `names`, if the database does.
    pub async fn snapshot_with(&self, names: impl Fn(&Snapshot) -> Vec<String>) -> Result<Arc<Snapshot>, DbErr> {
        let snapshot = self.snapshot().await?;
        if !self.schemas.may_find(&snapshot, &names(&snapshot)) {
            return Ok(snapshot);
        }
        self.schemas.outdate();
        let snapshot = self.snapshot().await?;
        self.schemas.note_absent(&names(&snapshot));
        Ok(snapshot)
    }

    /// Begins a transaction of our own. A BEGIN that is dropped halfway would leave its connection inside one.
    pub async fn begin(&self) -> Result<DatabaseTransaction, DbErr> {
        let connection = self.connection.clone();
        let sqlite_transaction_mode = Some(SqliteTransactionMode::Immediate);
        let options = TransactionOptions { sqlite_transaction_mode, ..TransactionOptions::default() };
        finish(async move { connection.begin_with_options(options).await }).await
    }

    pub async fn open(&self, tags: Vec<Tag>) -> Result<Intent, Error> {
        self.cache.ledger().open(tags).await
    }
}

/// Closes an intent, unless its write may yet commit: then it is left to expire.
pub(super) async fn close<T>(intent: Intent, outcome: Result<T, DbErr>) -> Result<T, DbErr> {
    if !outcome.as_ref().is_err_and(failure::leaves_doubt) {
        intent.close().await;
    }
    outcome
}

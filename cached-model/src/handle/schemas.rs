//! Keeps a handle's picture of the schema current.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use arc_swap::ArcSwap;
use foldhash::HashSet;
use parking_lot::Mutex;
use sea_orm::{DatabaseConnection, DbBackend, DbErr};

use crate::cache::Cache;
use crate::clock::{Nanos, now};
use crate::entity::REGISTRY;
use crate::ledger::Mark;
use crate::schema::{Catalog, Schema};
use crate::sql::Analyzer;
use crate::triggers::Coverage;
use crate::write::Connection;

/// How long a change that was made past every handle can go unnoticed.
const MAX_AGE: Nanos = 60_000_000_000;
const MAX_ABSENT: usize = 1000;

/// The schema as it was read at one time.
pub(super) struct Snapshot {
    pub analyzer: Arc<Analyzer>,
    pub coverage: Arc<Coverage>,
    catalog: Catalog,
    generation: u64,
    loaded: Nanos,
    /// The schema's tag was not bumped between the reading and this.
    mark: Mutex<Mark>,
}

impl Snapshot {
    pub fn schema(&self) -> &Schema {
        &self.analyzer.schema
    }

    fn has_triggers(&self) -> bool {
        !matches!(*self.coverage, Coverage::None)
    }

    pub fn is_old(&self) -> bool {
        now() > self.loaded + MAX_AGE
    }

    async fn load(cache: &Cache, db: Connection<'_>, generation: u64, previous: Option<&Self>) -> Result<Self, DbErr> {
        let mark = cache.ledger().mark();
        let catalog = match db {
            Connection::Pool(db) => Catalog::read(db).await?,
            Connection::Transaction(db) => Catalog::read(db).await?,
        };
        let (coverage, analyzer) = match previous.filter(|previous| previous.catalog == catalog) {
            Some(previous) => (Arc::clone(&previous.coverage), Arc::clone(&previous.analyzer)),
            None => {
                let schema = Schema::build(&catalog, &REGISTRY);
                (Arc::new(Coverage::of(&schema)), Arc::new(Analyzer::new(schema, cache.settings())))
            }
        };
        Ok(Self { analyzer, coverage, catalog, generation, loaded: now(), mark: Mutex::new(mark) })
    }
}

pub(super) struct Schemas {
    cache: Cache,
    current: ArcSwap<Snapshot>,
    /// Whether the current snapshot does. Hits read this.
    has_triggers: AtomicBool,
    /// Moves when this process learns that the schema may have changed.
    generation: AtomicU64,
    reloading: tokio::sync::Mutex<()>,
    /// Names that were looked for and are not there, such as those of temporary and system tables.
    absent: Mutex<HashSet<String>>,
}

impl Schemas {
    pub async fn load(cache: &Cache, db: &DatabaseConnection) -> Result<Self, DbErr> {
        let current = ArcSwap::from_pointee(Snapshot::load(cache, Connection::Pool(db), 0, None).await?);
        let (generation, reloading, absent) = Default::default();
        let has_triggers = current.load().has_triggers().into();
        Ok(Self { cache: cache.clone(), current, has_triggers, generation, reloading, absent })
    }

    /// The last snapshot, however old.
    pub fn last(&self) -> arc_swap::Guard<Arc<Snapshot>> {
        self.current.load()
    }

    #[inline]
    pub fn has_triggers(&self) -> bool {
        self.has_triggers.load(Acquire)
    }

    pub fn outdate(&self) {
        self.generation.fetch_add(1, Release);
    }

    pub fn is_outdated(&self, snapshot: &Snapshot) -> bool {
        if snapshot.generation != self.generation.load(Acquire) {
            return true;
        }
        // The mark moves on, because the ledger forgets old ones.
        let (ledger, mut mark) = (self.cache.ledger(), snapshot.mark.lock());
        let head = ledger.mark();
        let has_changed = head != *mark && ledger.changed_since(*mark, snapshot.schema().tags.schema());
        if !has_changed {
            *mark = head;
        }
        has_changed
    }

    /// Whether reading the catalog again may turn up one of these names.
    pub fn may_find(&self, snapshot: &Snapshot, names: &[String]) -> bool {
        let schema = snapshot.schema();
        let is_awaited = |name: &String| {
            REGISTRY.entities.iter().any(|entity| {
                let is_attached = schema.backend == DbBackend::Sqlite && entity.table.schema.is_some();
                entity.table.name.eq_ignore_ascii_case(name)
                    && !is_attached
                    && schema.entity_table(&entity.table).is_none()
            })
        };
        names.iter().any(|name| !self.absent.lock().contains(name) || is_awaited(name))
    }

    pub fn note_absent(&self, names: &[String]) {
        let mut absent = self.absent.lock();
        if absent.len() > MAX_ABSENT {
            absent.clear();
        }
        absent.extend(names.iter().cloned());
    }

    /// A snapshot that is not known to be out of date.
    pub async fn fresh(&self, db: &DatabaseConnection) -> Result<Arc<Snapshot>, DbErr> {
        let snapshot = self.current.load_full();
        if self.is_outdated(&snapshot) {
            let _turn = self.reloading.lock().await;
            let snapshot = self.current.load_full();
            return if self.is_outdated(&snapshot) { Box::pin(self.reload(db, &snapshot)).await } else { Ok(snapshot) };
        }
        // It is probably still right, so nobody waits for another's reload and a failure does no harm.
        if snapshot.is_old()
            && let Ok(_turn) = self.reloading.try_lock()
        {
            return Ok(Box::pin(self.reload(db, &snapshot)).await.unwrap_or(snapshot));
        }
        Ok(snapshot)
    }

    async fn reload(&self, db: &DatabaseConnection, previous: &Snapshot) -> Result<Arc<Snapshot>, DbErr> {
        let snapshot = self.read(Connection::Pool(db), previous).await?;
        self.current.store(Arc::clone(&snapshot));
        self.has_triggers.store(snapshot.has_triggers(), Release);
        Ok(snapshot)
    }

    /// Reads a snapshot for the caller alone. A transaction may see tables that nobody else does.
    pub async fn read(&self, db: Connection<'_>, previous: &Snapshot) -> Result<Arc<Snapshot>, DbErr> {
        Snapshot::load(&self.cache, db, self.generation.load(Acquire), Some(previous)).await.map(Arc::new)
    }
}

//! Fills entries before anyone asks for them.

mod changes;
mod lock;
mod records;
mod run;
mod status;

use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{FusedFuture, pending};
use sea_orm::sea_query::IntoValueTuple;
use sea_orm::{EntityTrait, Select};

pub use status::{Ending, Failure, JobStatus, Progress, Summary};

use crate::clock::within;
use crate::data::{Key, request};
use crate::error::Error;
use crate::handle::CachedDb;
use crate::read::{CachedConnection, Mode};
use records::Records;
use run::Run;
use status::JobKeys;

/// With a key of three columns, this is near the most values that SQLite binds.
const MAX_PAGE_SIZE: usize = 10_000;
const MIN_PERIOD: Duration = Duration::from_millis(100);
const MAX_PERIOD: Duration = Duration::from_hours(24 * 30);
/// A scheduled run starts at most this share of the interval late.
const POLLS_PER_INTERVAL: u32 = 10;
const TAKEN: &[u8] = b"taken";

/// A job that calls cached methods for many records, so that the first visitor finds their values.
///
/// One run of a job happens at a time, across all processes. A record that fails does not stop it.
///
/// ```no_run
/// # mod user {
/// #     use cached_model::{CachedDb, CachedModel, cached};
/// #     use sea_orm::entity::prelude::*;
/// #     #[derive(Clone, Debug, PartialEq, DeriveEntityModel, CachedModel)]
/// #     #[sea_orm(table_name = "users")]
/// #     pub struct Model { #[sea_orm(primary_key)] pub id: i32 }
/// #     #[derive(Copy, Clone, Debug, EnumIter, DeriveRelation)]
/// #     pub enum Relation {}
/// #     impl ActiveModelBehavior for ActiveModel {}
/// #     impl Model { #[cached] pub async fn dashboard(&self, db: &CachedDb) -> Result<u64, DbErr> { Ok(0) } }
/// # }
/// # async fn job(db: &cached_model::CachedDb) -> Result<(), cached_model::Error> {
/// use cached_model::Pregenerate;
/// use sea_orm::EntityTrait;
///
/// let job = Pregenerate::new("dashboards", db, user::Entity::find()).incremental();
/// let summary = job.run(|user| async move { user.dashboard(db).await }).await?;
/// assert!(summary.is_success());
/// # Ok(()) }
/// ```
#[must_use = "a job does nothing until it is run"]
pub struct Pregenerate<E> {
    name: String,
    db: CachedDb,
    records: Records,
    page_size: usize,
    concurrency: usize,
    lock_ttl: Duration,
    is_incremental: bool,
    on_progress: Option<Box<dyn Fn(Progress) + Send + Sync>>,
    entity: PhantomData<fn() -> E>,
}

impl<E: EntityTrait> Pregenerate<E> {
    /// A job on the records that the query selects. The name identifies it to other processes.
    ///
    /// The query may join, group and limit, and must select the primary key. Pages go in the order of that key.
    pub fn new(name: impl Into<String>, db: &CachedDb, select: Select<E>) -> Self {
        Self::on(name.into(), db, Records::of(select, db))
    }

    /// A job on the records with these primary keys, which may be more than a query could hold.
    pub fn for_keys(name: impl Into<String>, db: &CachedDb, keys: impl IntoIterator<Item = Key<E>>) -> Self {
        Self::on(name.into(), db, Records::Listed(keys.into_iter().map(IntoValueTuple::into_value_tuple).collect()))
    }

    fn on(name: String, db: &CachedDb, records: Records) -> Self {
        Self {
            name,
            db: db.clone(),
            records,
            page_size: 500,
            concurrency: 4,
            lock_ttl: Duration::from_secs(30),
            is_incremental: false,
            on_progress: None,
            entity: PhantomData,
        }
    }

    /// How many records are in memory at once, up to 10,000. 500 by default.
    pub fn page_size(mut self, records: usize) -> Self {
        self.page_size = records;
        self
    }

    /// How many records are worked on at once. 4 by default.
    pub fn concurrency(mut self, records: usize) -> Self {
        self.concurrency = records;
        self
    }

    /// How long a run that died keeps others from starting. 30 s by default. A live run renews its lock.
    pub fn lock_ttl(mut self, ttl: Duration) -> Self {
        self.lock_ttl = ttl;
        self
    }

    /// Takes only the records that were written or touched since the last successful run began.
    ///
    /// It takes them all when it cannot tell, as after [`Cache::clear`](crate::Cache::clear) or a change of query.
    pub fn incremental(mut self) -> Self {
        self.is_incremental = true;
        self
    }

    /// Calls `report` at the start and at each step. The run takes one more query, to count the records.
    pub fn on_progress(mut self, report: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.on_progress = Some(Box::new(report));
        self
    }

    /// Runs `work` on each record, and returns when the values that it computed are in the store.
    ///
    /// In `work`, call a cached method to fill what is missing, or [`force`](crate::Entry::force) to replace it.
    ///
    /// # Errors
    /// If a setting is wrong, the store is down, or a page cannot be read. The errors of `work` are in the summary.
    pub async fn run<F: Future<Output = Result<T, X>>, T, X: Display>(
        &self,
        work: impl Fn(E::Model) -> F,
    ) -> Result<Summary, Error> {
        let keys = self.check()?;
        Run::new(self, &work, pin!(pending().fuse())).under_lock(&keys).await
    }

    /// Runs the job once per `interval`, however many processes call this, until `shutdown` completes.
    ///
    /// A run under way then finishes the records that it has begun, and releases its lock.
    /// A run that fails is logged and shows in [`JobStatus`], and the next one happens as usual.
    ///
    /// # Errors
    /// If a setting is wrong.
    pub async fn every<F: Future<Output = Result<T, X>>, T, X: Display>(
        &self,
        interval: Duration,
        shutdown: impl Future + Send,
        work: impl Fn(E::Model) -> F,
    ) -> Result<(), Error> {
        check_period("the interval", interval)?;
        let (keys, cache) = (self.check()?, self.db.cache());
        let mut shutdown = pin!(shutdown.map(drop).fuse());
        while !shutdown.is_terminated() {
            let ran = match request(cache, cache.data().swap(&keys.turn, None, Some(TAKEN), Some(interval))).await {
                Ok(true) => Run::new(self, &work, shutdown.as_mut()).under_lock(&keys).await.map(Some),
                other => other.map(|_| None),
            };
            match ran {
                // Another process can finish the job now.
                Ok(Some(Summary { ending: Ending::ShutDown, .. })) => {
                    drop(request(cache, cache.data().swap(&keys.turn, Some(TAKEN), None, None)).await);
                }
                Ok(Some(Summary { ending, progress, .. })) if progress.failed > 0 || ending == Ending::LostLock => {
                    tracing::warn!(job = self.name, ?ending, failed = progress.failed, "pre-generation was incomplete");
                }
                Ok(_) => {}
                Err(error) => tracing::warn!(job = self.name, %error, "pre-generation failed"),
            }
            if !shutdown.is_terminated() {
                within(interval / POLLS_PER_INTERVAL, shutdown.as_mut()).await;
            }
        }
        Ok(())
    }

    fn check(&self) -> Result<JobKeys, Error> {
        check_period("`lock_ttl`", self.lock_ttl)?;
        let mistake = if !(1..=MAX_PAGE_SIZE).contains(&self.page_size) {
            format!("`page_size` must be from 1 to {MAX_PAGE_SIZE}")
        } else if self.concurrency == 0 {
            "`concurrency` must be at least 1".to_owned()
        } else if self.db.__source().mode == Mode::NoFills {
            "nothing that is computed on a replica is kept: pre-generate on the primary".to_owned()
        } else {
            return Ok(JobKeys::of(&self.name, &self.db));
        };
        Err(Error::Invalid(mistake))
    }
}

fn check_period(name: &str, period: Duration) -> Result<(), Error> {
    match (MIN_PERIOD..=MAX_PERIOD).contains(&period) {
        true => Ok(()),
        false => Err(Error::Invalid(format!("{name} must be from 100 ms to 30 days"))),
    }
}

impl<E> fmt::Debug for Pregenerate<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pregenerate").field("name", &self.name).finish_non_exhaustive()
    }
}

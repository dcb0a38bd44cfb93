//! One run of a job.

use std::any::Any;
use std::fmt::Display;
use std::panic::AssertUnwindSafe;
use std::pin::{Pin, pin};
use std::time::{Duration, Instant, SystemTime};

use futures_util::future::{Either, FusedFuture, select};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use sea_orm::sea_query::FromValueTuple;
use sea_orm::{EntityTrait, ModelTrait};

use super::Pregenerate;
use super::changes::retain_changed;
use super::lock::Lock;
use super::records::{Cursor, load};
use super::status::{Baseline, Ending, Failure, History, JobKeys, Progress, Summary};
use crate::clock::{nanos, now, sleep_until};
use crate::data::Key;
use crate::entity::table_of;
use crate::error::Error;
use crate::read::{CachedConnection, storing};

const MAX_FAILURES: usize = 20;
const MAX_MESSAGE_CHARS: usize = 300;
/// How often a run looks whether the store is back.
const OUTAGE_POLL: Duration = Duration::from_millis(20);

pub(super) type Shutdown<'a> = Pin<&'a mut (dyn FusedFuture<Output = ()> + Send)>;

pub(super) struct Run<'a, E, W> {
    job: &'a Pregenerate<E>,
    work: &'a W,
    shutdown: Shutdown<'a>,
    summary: Summary,
    began: Option<Baseline>,
}

impl<'a, E, W, F, T, X> Run<'a, E, W>
where
    E: EntityTrait,
    W: Fn(E::Model) -> F,
    F: Future<Output = Result<T, X>>,
    X: Display,
{
    pub fn new(job: &'a Pregenerate<E>, work: &'a W, shutdown: Shutdown<'a>) -> Self {
        let summary = Summary {
            ending: Ending::AlreadyRunning,
            progress: Progress::default(),
            failures: Vec::new(),
            started_at: SystemTime::now(),
            duration: Duration::ZERO,
        };
        Self { job, work, shutdown, summary, began: None }
    }

    pub async fn under_lock(mut self, keys: &JobKeys) -> Result<Summary, Error> {
        let (db, started) = (&self.job.db, Instant::now());
        let Some(lock) = Lock::take(db.cache(), &keys.lock, self.job.lock_ttl).await? else {
            return Ok(self.summary);
        };
        let history = History::read(db, keys).await?;
        let ending = match select(pin!(self.walk(&lock, history.baseline)), pin!(lock.lost())).await {
            Either::Left((ending, _)) if lock.is_held() => ending,
            _ => Ok(Ending::LostLock),
        };
        self.summary.ending = ending.clone().unwrap_or_else(|error| Ending::Aborted(error.to_string()));
        self.summary.duration = started.elapsed();
        let recorded = match self.summary.ending {
            Ending::LostLock => Ok(()),
            _ => history.record(db, keys, &self.summary, self.began).await,
        };
        lock.release().await;
        ending.and(recorded).map(|()| self.summary)
    }

    async fn walk(&mut self, lock: &Lock, baseline: Option<Baseline>) -> Result<Ending, Error> {
        let Pregenerate { db, records, page_size, is_incremental, on_progress, .. } = self.job;
        let (table, ledger) = (table_of::<E>(), db.cache().ledger());
        let fingerprint = records.fingerprint(db, table.name) ^ db.__source().identity;
        // The mark comes before any record is read, so whatever this run misses is after it.
        while !ledger.catch_up(now()).await {
            if let Some(ending) = self.interruption(lock) {
                return Ok(ending);
            }
            sleep_until(now() + nanos(OUTAGE_POLL)).await;
        }
        ledger.expire_intents(now());
        self.began = Some(Baseline { fingerprint, mark: ledger.mark() });
        let since = baseline.filter(|baseline| *is_incremental && baseline.fingerprint == fingerprint);
        if on_progress.is_some() {
            self.summary.progress.total = Some(records.count::<E>(db).await?);
            self.report();
        }

        let mut cursor = Cursor::default();
        loop {
            let mut keys = records.next_keys::<E>(db, &mut cursor, *page_size).await?;
            let listed = keys.len();
            if let Some(since) = since {
                retain_changed(db, &table, since.mark, &mut keys).await?;
            }
            let page = load::<E>(db, keys).await?;
            if listed > page.len() {
                self.summary.progress.skipped += (listed - page.len()) as u64;
                self.report();
            }
            let interrupted = self.work_on(page, lock).await;
            let finished = (listed < *page_size).then_some(Ending::Finished);
            if let Some(ending) = interrupted.or(finished).or_else(|| self.interruption(lock)) {
                return Ok(ending);
            }
        }
    }

    /// If it is interrupted, it finishes the records that it has begun.
    async fn work_on(&mut self, page: Vec<E::Model>, lock: &Lock) -> Option<Ending> {
        let (mut waiting, mut running, mut ending) = (page.into_iter(), FuturesUnordered::new(), None);
        loop {
            while ending.is_none() && waiting.len() > 0 && running.len() < self.job.concurrency {
                ending = self.interruption(lock);
                // What is computed while the store is down is not kept.
                if ending.is_some() || !self.job.db.cache().is_trustworthy() {
                    break;
                }
                running.extend(waiting.next().map(|record| visit(self.job, self.work, record)));
            }
            match running.next().await {
                Some(outcome) => self.count(outcome),
                None if ending.is_some() || waiting.len() == 0 => return ending,
                None => sleep_until(now() + nanos(OUTAGE_POLL)).await,
            }
        }
    }

    fn interruption(&mut self, lock: &Lock) -> Option<Ending> {
        if !lock.is_held() {
            return Some(Ending::LostLock);
        }
        self.shutdown.as_mut().now_or_never().map(|()| Ending::ShutDown)
    }

    fn count(&mut self, outcome: Result<(), Failure>) {
        let Summary { progress, failures, .. } = &mut self.summary;
        match outcome {
            Ok(()) => progress.succeeded += 1,
            Err(failure) => {
                progress.failed += 1;
                failures.extend((failures.len() < MAX_FAILURES).then_some(failure));
            }
        }
        self.report();
    }

    fn report(&self) {
        self.job.on_progress.as_ref().inspect(|report| report(self.summary.progress));
    }
}

async fn visit<E: EntityTrait, F: Future<Output = Result<T, X>>, T, X: Display>(
    job: &Pregenerate<E>,
    work: &impl Fn(E::Model) -> F,
    record: E::Model,
) -> Result<(), Failure> {
    let key = record.get_primary_key_value();
    let work = async { work(record).await.map(drop).map_err(|error| error.to_string()) };
    let error = match storing::awaited(AssertUnwindSafe(work).catch_unwind()).await {
        Ok(Ok(())) if job.db.cache().is_trustworthy() => return Ok(()),
        Ok(Ok(())) => "the store failed before the value was kept".to_owned(),
        Ok(Err(error)) => error,
        Err(panic) => format!("panicked: {}", message(&*panic)),
    };
    let record = format!("{:?}", Key::<E>::from_value_tuple(key));
    Err(Failure { record, error: error.chars().take(MAX_MESSAGE_CHARS).collect() })
}

fn message(panic: &(dyn Any + Send)) -> &str {
    panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str)).unwrap_or_default()
}

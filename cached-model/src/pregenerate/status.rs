//! What a run reports, and what it leaves in the store for other processes.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::data::{Place, request};
use crate::error::Error;
use crate::handle::CachedDb;
use crate::ledger::Mark;

/// How far a run has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Progress {
    /// Records whose work succeeded.
    pub succeeded: u64,
    /// Records whose work failed or panicked.
    pub failed: u64,
    /// Records that had not changed, or no longer exist.
    pub skipped: u64,
    /// How many records there were when the run began. It is counted only for
    /// [`on_progress`](crate::Pregenerate::on_progress).
    pub total: Option<u64>,
}

impl Progress {
    /// Those that succeeded, failed or were skipped.
    pub fn done(&self) -> u64 {
        self.succeeded + self.failed + self.skipped
    }
}

/// Why a run ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Ending {
    /// It reached the last record.
    Finished,
    /// It did nothing, because another run holds the lock.
    AlreadyRunning,
    /// It could not renew its lock.
    LostLock,
    /// Its shutdown future completed.
    ShutDown,
    /// The database or the store failed, with this message. Only a [`JobStatus`] has it: the run returns the error.
    Aborted(String),
}

/// A record whose work failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Failure {
    /// Its primary key, as `Debug` prints it.
    pub record: String,
    /// The start of the error's or the panic's message.
    pub error: String,
}

/// What one run did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// Why it ended.
    pub ending: Ending,
    /// How many records it handled.
    pub progress: Progress,
    /// The first 20 failures.
    pub failures: Vec<Failure>,
    /// When it began, by the clock of the machine that ran it.
    pub started_at: SystemTime,
    /// How long it took.
    pub duration: Duration,
}

impl Summary {
    /// Whether it reached the last record, and none failed.
    pub fn is_success(&self) -> bool {
        self.ending == Ending::Finished && self.progress.failed == 0
    }
}

/// The state of a [`Pregenerate`](crate::Pregenerate) job, as any process sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct JobStatus {
    /// Whether some process holds its lock.
    pub is_running: bool,
    /// The latest run that ended while it held the lock.
    pub last_run: Option<Summary>,
    /// The latest of those that succeeded. Alert when it is too old.
    pub last_success: Option<Summary>,
}

impl JobStatus {
    /// The status of the job with this name, on this database.
    ///
    /// # Errors
    /// If the store is down.
    pub async fn of(name: &str, db: &CachedDb) -> Result<Self, Error> {
        let keys = JobKeys::of(name, db);
        let is_running = request(db.cache(), db.cache().data().slot(&keys.lock)).await?.is_some();
        let History { last_run, last_success, .. } = History::read(db, &keys).await?;
        Ok(Self { is_running, last_run, last_success })
    }
}

pub(super) struct JobKeys {
    pub lock: String,
    /// Held for one interval by whoever ran last on a schedule.
    pub turn: String,
    history: String,
}

impl JobKeys {
    pub fn of(name: &str, db: &CachedDb) -> Self {
        let job = Place::in_database(db, "job").under(name).key();
        let [lock, turn, history] = [":lock", ":turn", ":history"].map(|part| [&job, part].concat());
        Self { lock, turn, history }
    }
}

/// Where in the ledger a successful run began.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Baseline {
    /// Of the records that it was given. It says nothing about others.
    pub fingerprint: u64,
    pub mark: Mark,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct History {
    last_run: Option<Summary>,
    last_success: Option<Summary>,
    pub baseline: Option<Baseline>,
    #[serde(skip)]
    stored: Option<Vec<u8>>,
}

impl History {
    /// One that cannot be read counts as none, which costs a full run.
    pub async fn read(db: &CachedDb, keys: &JobKeys) -> Result<Self, Error> {
        let stored = request(db.cache(), db.cache().data().slot(&keys.history)).await?;
        let history: Option<Self> = stored.as_ref().and_then(|json| serde_json::from_slice(json).ok());
        Ok(Self { stored, ..history.unwrap_or_default() })
    }

    /// Does nothing if another run has been recorded since this was read.
    pub async fn record(
        mut self,
        db: &CachedDb,
        keys: &JobKeys,
        summary: &Summary,
        began: Option<Baseline>,
    ) -> Result<(), Error> {
        self.last_run = Some(summary.clone());
        if summary.is_success() {
            (self.last_success, self.baseline) = (Some(summary.clone()), began);
        }
        let json = serde_json::to_vec(&self).map_err(|error| Error::Invalid(error.to_string()))?;
        let swap = db.cache().data().swap(&keys.history, self.stored.as_deref(), Some(&json), None);
        request(db.cache(), swap).await.map(drop)
    }
}

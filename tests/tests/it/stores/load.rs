//! Readers and writers in two processes, which check every read against the writes that returned before it began.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};
use std::time::{Duration, Instant};

use cached_model::CacheBuilder;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::meter;
use super::site::{Process, Site, until};
use crate::support::Result;

/// Rows below this are written all the time.
const HOT_ROWS: i32 = 4;
/// The others are written only when the test says, so that no later write hides a lost invalidation.
/// Rows from here on are left to the test.
pub const LOADED_ROWS: i32 = 16;

#[derive(Default)]
struct Record {
    written: [AtomicI64; LOADED_ROWS as usize],
    reads: AtomicU64,
    writes: AtomicU64,
    stale: AtomicU64,
    failed: AtomicU64,
    slowest_micros: AtomicU64,
    is_over: AtomicBool,
}

pub struct Load<'a> {
    pub processes: [Process; 2],
    site: &'a Site,
    record: Arc<Record>,
    tasks: JoinSet<()>,
}

impl<'a> Load<'a> {
    /// With default settings. Returns once every cold row is cached.
    pub async fn start(site: &'a Site) -> Result<Self> {
        Self::start_with(site, site.defaults()).await
    }

    pub async fn start_with(site: &'a Site, settings: CacheBuilder) -> Result<Self> {
        let processes = [site.start(settings.clone()).await?, site.start(settings).await?];
        let (record, mut tasks) = (Arc::<Record>::default(), JoinSet::new());
        for id in 0..LOADED_ROWS {
            record.written[id as usize].store(meter::uncached(&site.plain, id).await?, SeqCst);
        }
        for (first_row, process) in (0..).zip(&processes) {
            tasks.spawn(Arc::clone(&record).keep_reading(process.clone()));
            tasks.spawn(Arc::clone(&record).keep_reading(process.clone()));
            tasks.spawn(Arc::clone(&record).keep_writing(process.clone(), first_row));
        }
        let load = Self { processes, site, record, tasks };
        load.until_cached().await?;
        Ok(load)
    }

    pub async fn write_cold_rows(&self) {
        for id in HOT_ROWS..LOADED_ROWS {
            self.record.write(&self.processes[id as usize % 2], id).await;
        }
    }

    /// Lets the writers make this many more writes.
    pub async fn run_for(&self, writes: u64) -> Result {
        let goal = self.record.writes.load(SeqCst) + writes;
        until("more writes", async || Ok(self.record.writes.load(SeqCst) >= goal)).await
    }

    /// Waits until the readers alone have brought each cold row back into each process's cache.
    pub async fn until_cached(&self) -> Result {
        for process in &self.processes {
            for id in HOT_ROWS..LOADED_ROWS {
                until("hits", async || Ok(meter::read_cache(&process.db, id).peek().await.is_some())).await?;
            }
            let hits = process.hits();
            until("hits", async || Ok(process.hits() > hits)).await?;
        }
        Ok(())
    }

    /// For a fault of the database, under which its own calls fail as they would with no cache.
    pub fn excuse_failures(&self) -> u64 {
        self.record.failed.swap(0, SeqCst)
    }

    /// Checks that hits resume, and that no read was stale, no call failed and no write was lost.
    pub async fn finish(mut self, fault: &str) -> Result {
        let healed = Instant::now();
        self.until_cached().await?;
        let resumed = healed.elapsed();
        self.run_for(20).await?;
        self.record.is_over.store(true, SeqCst);
        while let Some(ended) = self.tasks.join_next().await {
            ended?;
        }
        for id in 0..LOADED_ROWS {
            let written = self.record.written[id as usize].load(SeqCst);
            assert_eq!(meter::uncached(&self.site.plain, id).await?, written, "{fault}: a write was lost");
            for process in &self.processes {
                assert_eq!(process.read(id).await?, written, "{fault}: row {id} stayed stale");
            }
        }
        let Record { reads, writes, stale, failed, slowest_micros, .. } = &*self.record;
        let [reads, writes, stale, failed, slowest] =
            [reads, writes, stale, failed, slowest_micros].map(|count| count.load(SeqCst));
        let (slowest, resumed) = (slowest / 1000, resumed.as_millis());
        println!("| {fault} | {reads} | {writes} | {stale} | {failed} | {slowest} ms | {resumed} ms |");
        assert_eq!((stale, failed), (0, 0), "{fault}: stale reads and failed calls");
        Ok(())
    }
}

impl Record {
    async fn timed<T>(&self, calls: &AtomicU64, call: impl Future<Output = Result<T>>) -> Option<T> {
        let started = Instant::now();
        let result = call.await;
        self.slowest_micros.fetch_max(started.elapsed().as_micros() as u64, SeqCst);
        let count = if result.is_ok() { calls } else { &self.failed };
        count.fetch_add(1, SeqCst);
        result.inspect_err(|error| println!("a call failed: {error}")).ok()
    }

    async fn write(&self, process: &Process, id: i32) {
        let value = self.written[id as usize].load(SeqCst) + 1;
        if self.timed(&self.writes, process.write(id, value)).await.is_some() {
            self.written[id as usize].store(value, SeqCst);
        }
    }

    async fn keep_writing(self: Arc<Self>, process: Process, first_row: i32) {
        for id in (first_row..HOT_ROWS).step_by(2).cycle().take_while(|_| !self.is_over.load(SeqCst)) {
            self.write(&process, id).await;
            sleep(Duration::from_millis(10)).await;
        }
    }

    /// In bursts, which are quick enough to make the process use a read window.
    async fn keep_reading(self: Arc<Self>, process: Process) {
        while !self.is_over.load(SeqCst) {
            let started = Instant::now();
            for id in 0..LOADED_ROWS {
                let written = self.written[id as usize].load(SeqCst);
                if self.timed(&self.reads, process.read(id)).await.is_some_and(|value| value < written) {
                    self.stale.fetch_add(1, SeqCst);
                }
            }
            // On a busy machine, readers that never rested would keep the heartbeats late.
            sleep((started.elapsed() * 2).min(Duration::from_millis(100))).await;
        }
    }
}

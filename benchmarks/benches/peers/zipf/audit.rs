//! Counting hits and stale reads from the logs of both processes.

use std::collections::HashMap;
use std::fmt;

use super::worker::{Call, Log};

/// One contender's record over all its rounds.
#[derive(Default)]
pub struct Audit {
    /// For each key, when each write returned and the highest value written by then.
    history: HashMap<i32, Vec<(u64, i64)>>,
    checked_reads: usize,
    stale_reads: usize,
    measured_reads: u64,
    measured_queries: u64,
}

impl Audit {
    /// Checks every read of a round against the writes of this round and earlier ones.
    pub fn check(&mut self, log: &Log) {
        let mut writes: Vec<_> = log.writes.iter().collect();
        writes.sort_by_key(|write| write.ended);
        for write in writes {
            let history = self.history.entry(write.key).or_default();
            let highest = history.last().map_or(write.value, |&(_, value)| value.max(write.value));
            history.push((write.ended, highest));
        }
        self.checked_reads += log.reads.len();
        self.stale_reads += log.reads.iter().filter(|read| self.is_stale(read)).count();
    }

    /// Adds a round to the hit rate.
    pub fn count_hits(&mut self, log: &Log) {
        self.measured_reads += log.reads.len() as u64;
        self.measured_queries += log.queries;
    }

    /// Whether no read was stale.
    pub fn is_clean(&self) -> bool {
        self.stale_reads == 0
    }

    /// A read is stale if it missed a write that had returned before it started.
    fn is_stale(&self, read: &Call) -> bool {
        self.history.get(&read.key).is_some_and(|history| {
            let returned = history.partition_point(|&(ended, _)| ended < read.started);
            history[..returned].last().is_some_and(|&(_, highest)| read.value < highest)
        })
    }
}

impl fmt::Display for Audit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hits = 100.0 * (1.0 - self.measured_queries as f64 / self.measured_reads as f64);
        write!(f, "{hits:.0}% hits, {} of {} stale", self.stale_reads, self.checked_reads)
    }
}

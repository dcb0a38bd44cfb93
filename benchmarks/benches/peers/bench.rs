//! Choosing rows, and running each row's contenders in interleaved rounds.

use std::io;
use std::path::Path;

use tempfile::TempDir;

use crate::network;
use crate::report::{self, Series, Target};
use crate::timing::Contender;

const WARM_UP_ROUNDS: usize = 3;
const ROUNDS: usize = 21;

/// One run of the benchmarks.
pub struct Bench {
    filters: Vec<String>,
    folder: TempDir,
}

impl Bench {
    /// A run of the rows that match any filter, or of all rows if there is none.
    pub fn new(filters: &[String]) -> io::Result<Self> {
        Ok(Self { filters: filters.iter().map(|word| word.to_lowercase()).collect(), folder: TempDir::new()? })
    }

    /// A folder that lasts for the run.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The row of that name, unless it is filtered out.
    pub fn row(&self, name: impl Into<String>) -> Option<Row> {
        let name = name.into() + &network::label();
        let lowercase = name.to_lowercase();
        let matches = |word: &String| lowercase.contains(word);
        (self.filters.is_empty() || self.filters.iter().any(matches)).then_some(Row { name })
    }
}

/// One piece of work, done by us and by each peer.
pub struct Row {
    /// What the table calls it.
    pub name: String,
}

impl Row {
    /// Measures the contenders and prints a line for each peer.
    pub async fn compare(self, ours: Contender, peers: impl IntoIterator<Item = (&'static str, Target, Contender)>) {
        let mut contenders = vec![ours];
        let mut labels = Vec::new();
        for (name, target, contender) in peers {
            labels.push((name, target));
            contenders.push(contender);
        }

        let mut series = vec![Series::default(); contenders.len()];
        for (round, index) in interleave(WARM_UP_ROUNDS + ROUNDS, contenders.len()) {
            let measured = contenders[index].round().await;
            if round >= WARM_UP_ROUNDS {
                series[index].push(measured);
            }
        }
        for ((name, target), peer) in labels.into_iter().zip(&series[1..]) {
            report::print_line(&self.name, &series[0], name, peer, target);
        }
    }
}

/// `(round, contender)` pairs. The order rotates, so that going first favours nobody.
pub fn interleave(rounds: usize, contenders: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..rounds).flat_map(move |round| (0..contenders).map(move |turn| (round, (round + turn) % contenders)))
}

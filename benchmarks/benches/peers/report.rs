//! The Markdown table.

use std::fmt;
use std::time::Duration;

use crate::timing::{Round, quantile};

/// What we aim for against one peer.
#[derive(Clone, Copy)]
pub enum Target {
    /// The peer is shown for scale only.
    None,
    /// At least this many times faster.
    Faster(f64),
    /// At most this multiple of the peer's time.
    Within(f64),
    /// At most this multiple of the peer's time, plus a fixed allowance.
    WithinPlus(f64, Duration),
}

impl Target {
    fn verdict(self, ratio: f64, peer_seconds: f64) -> &'static str {
        let limit = match self {
            Self::None => return "",
            Self::Faster(times) => 1.0 / times,
            Self::Within(times) => times,
            Self::WithinPlus(times, extra) => times + extra.as_secs_f64() / peer_seconds,
        };
        if ratio <= limit { "met" } else { "**missed**" }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => Ok(()),
            Self::Faster(times) => write!(f, "{times}x faster"),
            Self::Within(times) => write!(f, "at most {times}x"),
            Self::WithinPlus(times, extra) => write!(f, "at most {times}x + {extra:?}"),
        }
    }
}

/// One contender's rounds in one row.
#[derive(Clone, Default)]
pub struct Series {
    per_call: Vec<f64>,
    latencies: Vec<f64>,
    /// Shown in brackets after the time.
    pub note: Option<String>,
}

impl Series {
    /// Adds the next round.
    pub fn push(&mut self, round: Round) {
        self.per_call.push(round.per_call);
        self.latencies.extend(round.latencies);
    }

    /// Seconds per call in the median round.
    pub fn median(&self) -> f64 {
        quantile(&self.per_call, 0.5)
    }

    fn p99(&self) -> String {
        time(quantile(&self.latencies, 0.99))
    }
}

impl fmt::Display for Series {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&time(self.median()))?;
        match &self.note {
            Some(note) => write!(f, " ({note})"),
            None => Ok(()),
        }
    }
}

/// Prints the top of the table.
pub fn print_header() {
    println!("| Row | Ours | Peer | Its time | Ratio | Target | Result | Spread | p99, ours / peer |");
    println!("| --- | ---: | --- | ---: | --- | --- | --- | --- | ---: |");
}

/// Prints how we did against one peer.
pub fn print_line(row: &str, ours: &Series, peer_name: &str, peer: &Series, target: Target) {
    let rounds = ours.per_call.iter().zip(&peer.per_call);
    let ratios: Vec<_> = rounds.map(|(ours, peer)| ours / peer).collect();
    let [low, ratio, high] = [0.25, 0.5, 0.75].map(|share| quantile(&ratios, share));
    let comparison = if ratio < 1.0 {
        format!("{}x faster", three_digits(1.0 / ratio))
    } else {
        format!("{}x the time", three_digits(ratio))
    };
    println!(
        "| {row} | {ours} | {peer_name} | {peer} | {comparison} | {target} | {} | ±{:.0}% | {} / {} |",
        target.verdict(ratio, peer.median()),
        (high - low) / ratio * 50.0,
        ours.p99(),
        peer.p99(),
    );
}

/// Prints how to read the table.
pub fn print_legend() {
    println!(
        "\nTimes are per call, in the median round. With several tasks they are elapsed time over \
         all calls.\nThe ratio is the median of the rounds' ratios, and the spread is half their \
         interquartile range.\np99 is of calls timed one by one, and includes reading the clock.\n\
         The store is Redis, and the database is PostgreSQL unless the row names another."
    );
}

fn time(seconds: f64) -> String {
    let (scale, unit) = match seconds {
        ..1e-6 => (1e9, "ns"),
        1e-6..1e-3 => (1e6, "µs"),
        _ => (1e3, "ms"),
    };
    format!("{} {unit}", three_digits(seconds * scale))
}

fn three_digits(number: f64) -> String {
    let decimals = match number {
        ..10.0 => 2,
        10.0..100.0 => 1,
        _ => 0,
    };
    format!("{number:.decimals$}")
}

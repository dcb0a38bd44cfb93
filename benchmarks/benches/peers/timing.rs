//! The measured loops. They run in spawned tasks, as request handlers do.

use std::fmt::Debug;
use std::hint::black_box;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

/// Short rounds, and many, so that a drift in the machine's speed reaches all contenders alike.
const ROUND: Duration = Duration::from_millis(25);
const MIN_CALLS: usize = 5;

/// Reading the clock would distort calls quicker than this, so most of them go untimed.
const QUICK: Duration = Duration::from_micros(5);
const UNTIMED_CALLS: usize = 128;

/// What one contender did in one round.
pub struct Round {
    /// The figure that is compared, in seconds.
    pub per_call: f64,
    /// The seconds taken by each call that was timed alone.
    pub latencies: Vec<f64>,
}

type PendingRound = Pin<Box<dyn Future<Output = Round> + Send>>;

/// One way to do a row's work.
pub struct Contender(Box<dyn Fn() -> PendingRound>);

impl Contender {
    /// Calls back to back in each of `tasks`. The figure is elapsed time over all their calls,
    /// so a slow call now and then counts in full.
    pub fn throughput<C, F, T, E>(tasks: usize, call: C) -> Self
    where
        C: Fn(usize) -> F + Copy + Send + 'static,
        F: Future<Output = Result<T, E>> + Send + 'static,
        T: 'static,
        E: Debug + 'static,
    {
        Self(Box::new(move || {
            Box::pin(async move {
                let started = Instant::now();
                let running: Vec<_> =
                    (0..tasks).map(|task| tokio::spawn(repeat(call, task, started + ROUND, tasks > 1))).collect();
                let (mut calls, mut latencies) = (0, Vec::new());
                for task in running {
                    let (count, timed) = task.await.expect("a measured task failed");
                    calls += count;
                    latencies.extend(timed);
                }
                Round { per_call: started.elapsed().as_secs_f64() / calls as f64, latencies }
            })
        }))
    }

    /// One call at a time, each with a number never used before. A call may prepare itself, and
    /// returns what [`timed`] gave for the part that counts. The figure is the median.
    pub fn latency<C, F>(call: C) -> Self
    where
        C: Fn(usize) -> F + Copy + Send + 'static,
        F: Future<Output = Duration> + Send,
    {
        let next = Arc::new(AtomicUsize::new(0));
        Self(Box::new(move || {
            let next = Arc::clone(&next);
            Box::pin(async move {
                let started = Instant::now();
                let mut latencies = Vec::new();
                while latencies.len() < MIN_CALLS || started.elapsed() < ROUND {
                    let number = next.fetch_add(1, Ordering::Relaxed);
                    latencies.push(call(number).await.as_secs_f64());
                }
                Round { per_call: quantile(&latencies, 0.5), latencies }
            })
        }))
    }

    /// One long call in each round.
    pub fn once<F: Future<Output = Duration> + Send + 'static>(call: impl Fn() -> F + 'static) -> Self {
        Self(Box::new(move || {
            let call = call();
            Box::pin(async move {
                let seconds = call.await.as_secs_f64();
                Round { per_call: seconds, latencies: vec![seconds] }
            })
        }))
    }

    /// Starts calls at a steady rate, whether or not earlier ones have ended. The figure is the median.
    pub fn paced<C, F>(per_second: u32, call: C) -> Self
    where
        C: Fn(usize) -> F + Copy + Send + 'static,
        F: Future<Output = Duration> + Send + 'static,
    {
        let gap = Duration::from_secs(1) / per_second;
        let calls = ROUND.div_duration_f64(gap).ceil() as usize;
        Self(Box::new(move || {
            Box::pin(async move {
                // A thread, because Tokio's timer cannot space calls less than a millisecond apart.
                let running = tokio::task::spawn_blocking(move || {
                    let (mut due, first) = (Instant::now(), fastrand::usize(..1 << 20));
                    let start = |number| {
                        due += gap;
                        std::thread::sleep(due.saturating_duration_since(Instant::now()));
                        tokio::spawn(call(number))
                    };
                    (first..first + calls).map(start).collect::<Vec<_>>()
                });
                let mut latencies = Vec::new();
                for call in running.await.expect("the pacer failed") {
                    latencies.push(call.await.expect("a measured task failed").as_secs_f64());
                }
                Round { per_call: quantile(&latencies, 0.5), latencies }
            })
        }))
    }

    /// Runs one round.
    pub async fn round(&self) -> Round {
        let round = tokio::spawn((self.0)());
        round.await.expect("a measured task failed")
    }
}

/// How long `call` takes. It must succeed.
pub async fn timed<T, E: Debug>(call: impl Future<Output = Result<T, E>>) -> Duration {
    let started = Instant::now();
    black_box(call.await.expect("a measured call failed"));
    started.elapsed()
}

/// The value that the given share of `values` does not exceed.
pub fn quantile(values: &[f64], share: f64) -> f64 {
    let mut values = values.to_vec();
    let rank = ((values.len() - 1) as f64 * share).round() as usize;
    *values.select_nth_unstable_by(rank, f64::total_cmp).1
}

/// Calls until the deadline, numbering from `first`. Gives the count and the sampled latencies.
async fn repeat<F, T, E>(
    call: impl Fn(usize) -> F,
    first: usize,
    deadline: Instant,
    has_siblings: bool,
) -> (usize, Vec<f64>)
where
    F: Future<Output = Result<T, E>>,
    E: Debug,
{
    let (mut calls, mut latencies) = (0, Vec::new());
    while Instant::now() < deadline {
        let latency = timed(call(first + calls)).await;
        latencies.push(latency.as_secs_f64());
        calls += 1;
        if latency >= QUICK {
            continue;
        }
        for untimed in 0..UNTIMED_CALLS {
            black_box(call(first + calls).await.expect("a measured call failed"));
            calls += 1;
            // A hit in memory never waits, so one task would keep its thread for the whole round.
            // Yielding half-way keeps the timed call from always being the first after a pause.
            if has_siblings && untimed == UNTIMED_CALLS / 2 {
                tokio::task::yield_now().await;
            }
        }
    }
    (calls, latencies)
}

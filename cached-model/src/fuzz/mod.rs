//! Seeded fuzzing of what parses text or bytes from outside: no panic, hang, stack overflow or runaway memory.
//!
//! `CACHED_MODEL_FUZZ=0..100000` makes the run long, and `CACHED_MODEL_FUZZ=7..8` repeats one seed.

mod blog;
mod entries;
mod findings;
mod grammar;
mod notes;
mod statements;

use std::ops::Range;
use std::sync::mpsc;
use std::time::Duration;

use fastrand::Rng;

/// That of a Tokio worker.
const STACK_BYTES: usize = 2 << 20;
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_RESIDENT_KIB: u64 = 2 << 20;

fn seeds() -> Range<u64> {
    let range = std::env::var("CACHED_MODEL_FUZZ").unwrap_or_else(|_| "0..500".to_owned());
    let bounds = range.split_once("..").and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    bounds.expect("write CACHED_MODEL_FUZZ as a range, such as 0..100000")
}

/// Runs `case` for each seed. It tells whether its input was accepted, which some must be and some not.
pub(crate) fn run(name: &str, case: fn(&mut Rng) -> bool) {
    let (mut accepted, seeds) = (0, seeds());
    for seed in seeds.clone() {
        accepted += u64::from(bounded(format!("{name}, seed {seed}"), move || case(&mut Rng::with_seed(seed))));
    }
    let all = seeds.end - seeds.start;
    println!("{name}: {accepted} of {all} inputs were accepted");
    assert!(all < 100 || (all / 20..all).contains(&accepted), "{name}: {accepted} of {all} inputs were accepted");
}

/// A stack overflow ends the process, and reports only the thread's `name`.
fn bounded<T: Send + 'static>(name: String, work: impl FnOnce() -> T + Send + 'static) -> T {
    let (sender, receiver) = mpsc::channel();
    let thread = std::thread::Builder::new().name(name.clone()).stack_size(STACK_BYTES);
    thread.spawn(move || sender.send(work())).expect("a thread");
    let result = receiver.recv_timeout(PATIENCE).unwrap_or_else(|error| panic!("{name} hung or panicked: {error}"));
    assert!(peak_resident_kib().is_none_or(|peak| peak < MAX_RESIDENT_KIB), "{name} took too much memory");
    result
}

/// `None` except on Linux.
fn peak_resident_kib() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()
}

fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

/// How often to repeat something: mostly a little, at times around one of the limits, and rarely far past them.
fn repeats(random: &mut Rng) -> usize {
    match random.u32(..100) {
        0 => random.usize(..50_000),
        1..10 => random.usize(..1600),
        10..50 => random.usize(..60),
        _ => random.usize(..4),
    }
}

/// Makes up to three changes, which may put in some of `pieces`.
pub(crate) fn mutate<T: Clone>(random: &mut Rng, items: &mut Vec<T>, pieces: &[&[T]]) {
    const MAX_ITEMS: usize = 300_000;
    for _ in 0..random.usize(..4) {
        let start = random.usize(..=items.len());
        let mut span = start..items.len().min(start + random.usize(..9));
        let piece = pick(random, pieces);
        let replacement = match random.u32(..6) {
            0 => Vec::new(),
            1 => items[random.usize(..=start)..start].to_vec(),
            2 => {
                span.end = items.len().min(start + piece.len());
                piece.to_vec()
            }
            choice => {
                let once = if choice == 3 { piece } else { &items[span.clone()] };
                span.end = start;
                std::iter::repeat_n(once, repeats(random)).flatten().take(MAX_ITEMS).cloned().collect()
            }
        };
        items.splice(span, replacement);
    }
}

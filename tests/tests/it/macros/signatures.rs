//! A function with no connection behaves as it would without the attribute.

use std::fmt::Debug;
use std::num::ParseIntError;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cached_model::{Cacheable, cached};
use serde::Serialize;

use super::{Runs, note};

type Parsed = Result<i32, ParseIntError>;
type Fallible<T> = Result<T, String>;

impl note::Model {
    /// Doc comments, visibility and other attributes stay.
    #[must_use]
    #[cached(skip(runs))]
    #[inline]
    pub(crate) fn patterns(&self, (a, b): (u8, u8), mut c: u8, _: bool, &[d]: &[u8; 1], runs: &Runs) -> u8 {
        runs.add();
        c += a;
        if b == 0 {
            return 0;
        }
        c + d
    }

    #[cached(skip(runs))]
    async fn borrowing<'a>(&'a self, words: &[&'a str], owned: String, runs: &Runs) -> Arc<Vec<String>> {
        runs.add();
        tokio::task::yield_now().await;
        let title: &'a str = &self.title;
        Arc::new(words.iter().chain([&title]).map(|word| (*word).to_owned()).chain([owned]).collect())
    }

    #[cached]
    fn converted<T: From<i32> + Cacheable, U>(&self, _extra: U) -> T
    where
        U: Serialize + Debug,
    {
        static RUNS: std::sync::atomic::AtomicI32 = std::sync::atomic::AtomicI32::new(0);
        T::from(RUNS.fetch_add(1, std::sync::atomic::Ordering::SeqCst))
    }

    #[cached]
    async fn depth(&self, left: u32) -> u32 {
        if left == 0 { 0 } else { 1 + Box::pin(self.depth(left - 1)).await }
    }

    #[cached]
    fn r#match(&self, r#in: u8, db: u8) -> u8 {
        r#in + db
    }
}

#[test]
fn patterns_and_early_returns_work() {
    let (note, runs) = (note::titled(10, ""), Runs::default());
    for _ in 0..2 {
        assert_eq!(note.patterns((1, 1), 2, true, &[4], &runs), 7);
        assert_eq!(note.patterns((1, 0), 2, true, &[4], &runs), 0);
    }
    assert_eq!(runs.count(), 2);
    assert_eq!((note.r#match(1, 2), note.match_cache(1, 2).peek()), (3, Some(3)));
}

#[tokio::test]
async fn borrowed_arguments_work_in_a_spawned_task_and_hits_share_an_arc() {
    let task = tokio::spawn(async {
        let (note, runs, word) = (note::titled(11, "b"), Runs::default(), "a".to_owned());
        let first = note.borrowing(&[&word], "c".to_owned(), &runs).await;
        assert_eq!(*first, ["a", "b", "c"]);
        assert!(Arc::ptr_eq(&first, &note.borrowing(&[&word], "c".to_owned(), &runs).await));
        note.borrowing_cache(&[&word], "c".to_owned(), &runs).force().await;
        runs.count()
    });
    assert_eq!(task.await.unwrap(), 2);
}

#[test]
fn a_generic_method_and_its_entry_run_one_body() {
    let note = note::titled(12, "");
    assert_eq!([note.converted::<i64, _>(()), note.converted(())], [0, 0]);
    assert_eq!([note.converted_cache::<i64, _>(()).force(), note.converted(())], [1, 1]);
    assert_eq!(note.converted::<f64, _>(()), 2.0);
}

#[test]
fn errors_are_not_cached_however_the_result_is_spelled() {
    #[cached(skip(runs))]
    fn plain(text: &str, runs: &Runs) -> Result<i32, Box<dyn std::error::Error>> {
        runs.add();
        Ok(text.parse::<i32>()?)
    }
    #[cached(skip(runs))]
    fn aliased(text: &str, runs: &Runs) -> Parsed {
        runs.add();
        text.parse()
    }
    #[cached(skip(runs))]
    fn with_a_cacheable_error(text: &str, runs: &Runs) -> Fallible<i32> {
        runs.add();
        text.parse().map_err(|_| text.to_owned())
    }
    #[cached(skip(runs))]
    fn generic<T: Cacheable + std::str::FromStr>(text: &str, runs: &Runs) -> Fallible<T> {
        runs.add();
        text.parse().map_err(|_| text.to_owned())
    }
    #[cached(skip(runs))]
    fn of_io(text: &str, runs: &Runs) -> std::io::Result<i32> {
        runs.add();
        text.parse().map_err(std::io::Error::other)
    }
    type R<T> = Fallible<T>;
    #[cached(skip(runs))]
    fn by_one_letter(text: &str, runs: &Runs) -> R<i32> {
        runs.add();
        text.parse().map_err(|_| text.to_owned())
    }

    let functions: [fn(&str, &Runs) -> Option<i32>; 6] = [
        |text, runs| plain(text, runs).ok(),
        |text, runs| aliased(text, runs).ok(),
        |text, runs| with_a_cacheable_error(text, runs).ok(),
        |text, runs| generic(text, runs).ok(),
        |text, runs| of_io(text, runs).ok(),
        |text, runs| by_one_letter(text, runs).ok(),
    ];
    for (index, function) in functions.into_iter().enumerate() {
        let runs = Runs::default();
        assert_eq!(["1", "1", "x", "x"].map(|text| function(text, &runs)), [Some(1), Some(1), None, None]);
        assert_eq!(runs.count(), 3, "function {index}");
    }
}

#[test]
fn a_returned_value_is_coerced() {
    #[cached(version = "2")]
    fn digits(is_empty: bool) -> Arc<[u8]> {
        if is_empty {
            return Arc::new([]);
        }
        Arc::new([1, 2])
    }
    assert_eq!([digits(true).len(), digits(false).len()], [0, 2]);
}

#[test]
fn none_is_cached() {
    #[cached(skip(runs))]
    fn first(text: &str, runs: &Runs) -> Option<char> {
        runs.add();
        Some(text.chars().next()?.to_ascii_uppercase())
    }
    let runs = Runs::default();
    assert_eq!([first("", &runs), first("", &runs)], [None, None]);
    assert_eq!(runs.count(), 1);
}

#[tokio::test]
async fn a_future_is_send_exactly_when_its_body_is() {
    #[cached]
    async fn with_a_local_error(text: &str) -> Result<i32, Box<dyn std::error::Error>> {
        tokio::task::yield_now().await;
        Ok(text.parse::<i32>()?)
    }
    #[cached(skip(shared))]
    async fn local(shared: Rc<u8>) -> u8 {
        tokio::task::yield_now().await;
        *shared
    }
    assert_eq!(tokio::spawn(async { with_a_local_error("1").await.ok() }).await.unwrap(), Some(1));
    assert_eq!([local(Rc::new(1)).await, local(Rc::new(2)).await], [1, 1]);
}

#[tokio::test]
async fn a_skipped_argument_lives_until_the_body_ends() {
    #[cached(skip(_permit, permits))]
    async fn free_permits(_permit: tokio::sync::SemaphorePermit<'_>, permits: &tokio::sync::Semaphore) -> usize {
        permits.available_permits()
    }
    let permits = tokio::sync::Semaphore::new(1);
    assert_eq!(free_permits(permits.acquire().await.unwrap(), &permits).await, 0);
    assert_eq!(permits.available_permits(), 1);
}

#[test]
fn a_recursive_function_computes_each_value_once() {
    #[cached(ttl = "never", skip(runs))]
    fn fibonacci(n: u64, runs: &Runs) -> u64 {
        runs.add();
        if n < 2 { n } else { fibonacci(n - 1, runs) + fibonacci(n - 2, runs) }
    }
    let runs = Runs::default();
    assert_eq!(fibonacci(60, &runs), 1_548_008_755_920);
    assert_eq!(runs.count(), 61);
}

#[tokio::test]
async fn an_async_method_can_call_itself() {
    assert_eq!(tokio::spawn(async { note::titled(13, "").depth(20).await }).await.unwrap(), 20);
    assert_eq!(note::titled(13, "").depth_cache(7).peek().await, Some(7));
}

#[test]
fn forgetting_an_inner_entry_drops_what_was_made_of_it() {
    #[cached(skip(runs))]
    fn inner(runs: &Runs) -> usize {
        runs.add()
    }
    #[cached(skip(runs))]
    fn outer(runs: &Runs) -> usize {
        inner(runs) * 10
    }
    let runs = Runs::default();
    assert_eq!([inner(&runs), outer(&runs), outer(&runs)], [1, 10, 10]);
    inner_cache(&runs).forget();
    assert_eq!(outer(&runs), 20);
}

#[test]
fn an_entry_expires_after_its_ttl() {
    #[cached(ttl = "300 ms", skip(runs))]
    fn brief(runs: &Runs) -> usize {
        runs.add()
    }
    let (runs, started) = (Runs::default(), Instant::now());
    assert_eq!(brief(&runs), 1);
    assert!(brief(&runs) == 1 || started.elapsed() > Duration::from_millis(250));
    std::thread::sleep(Duration::from_millis(301));
    assert!(brief(&runs) > 1);
}

#[test]
fn a_function_written_by_another_macro_works() {
    macro_rules! scaled {
        ($name:ident, $ty:ty, $factor:expr) => {
            #[cached]
            fn $name(value: $ty) -> Result<$ty, String> {
                Ok(value * $factor)
            }
        };
    }
    scaled!(tripled, u32, 1 + 2);
    assert_eq!((tripled(2), tripled_cache(2).peek()), (Ok(6), Some(6)));
}

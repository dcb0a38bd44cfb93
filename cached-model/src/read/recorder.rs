//! Collects what a running body reads.

use std::fmt::Display;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::cache::Cache;
use crate::clock::Nanos;
use crate::tag::Tag;
use crate::tier::Flight;

tokio::task_local!(static AMBIENT: Arc<Recorder>);

/// Holds the values of methods that take no connection.
pub(super) static PROCESS_CACHE: LazyLock<Cache> = LazyLock::new(Cache::memory);

pub(crate) type Recorders = SmallVec<[Arc<Recorder>; 2]>;

/// How much a computation cares what it reads.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tracking {
    Full,
    /// The user has listed what its opaque reads depend on.
    Declared,
    Manual,
}

#[derive(Clone)]
pub(super) enum Refusal {
    /// Worth a warning that names the fix.
    Fixable(String),
    /// Part of normal work.
    Passing(&'static str),
}

pub(crate) struct Recorder {
    cache: Cache,
    tracking: Tracking,
    /// The computations that called this one. They depend on whatever it does.
    callers: Recorders,
    flight: Arc<Flight>,
    is_running: AtomicBool,
    expires: AtomicU64,
    refusal: Mutex<Option<Refusal>>,
    /// Tags in words, kept only for `explain`.
    notes: Option<Mutex<Vec<(Tag, String)>>>,
}

impl Recorder {
    pub(super) fn new(
        cache: &Cache,
        tracking: Tracking,
        callers: Recorders,
        flight: Arc<Flight>,
        explains: bool,
    ) -> Arc<Self> {
        let notes = (explains || callers.iter().any(|caller| caller.is_explaining())).then(Mutex::default);
        let (is_running, expires, refusal) = (true.into(), Nanos::MAX.into(), Mutex::default());
        Arc::new(Self { cache: cache.clone(), tracking, callers, flight, is_running, expires, refusal, notes })
    }

    #[inline]
    pub fn current() -> Option<Arc<Self>> {
        AMBIENT.try_with(Arc::clone).ok()
    }

    /// The running computations that a call or statement belongs to.
    #[inline]
    pub fn around(captured: Option<&Arc<Self>>) -> Recorders {
        let mut recorders = Recorders::new();
        recorders.extend(Self::current());
        let is_other = |captured: &&Arc<Self>| recorders.first().is_none_or(|ambient| !Arc::ptr_eq(ambient, captured));
        let captured = captured.filter(|captured| captured.is_running()).filter(is_other).cloned();
        recorders.extend(captured);
        recorders
    }

    #[inline]
    pub(super) fn is_any_around(captured: Option<&Arc<Self>>) -> bool {
        captured.is_some_and(|captured| captured.is_running()) || AMBIENT.try_with(|_| ()).is_ok()
    }

    pub(super) fn scope<F: Future>(self: &Arc<Self>, body: F) -> impl Future<Output = F::Output> + use<F> {
        AMBIENT.scope(Arc::clone(self), body)
    }

    pub fn is_running(&self) -> bool {
        self.is_running.load(Relaxed)
    }

    pub(super) fn stop(&self) {
        self.is_running.store(false, Relaxed);
    }

    pub fn read(&self, cache: &Cache, tags: impl IntoIterator<Item = Tag>) {
        self.note_tags(cache, &tags.into_iter().collect::<SmallVec<[Tag; 8]>>(), false);
    }

    /// Tags that count even for a `manual` method: its own, and those that the user named.
    pub(super) fn hold(&self, tags: &[Tag]) {
        self.note_tags(&self.cache, tags, true);
    }

    fn note_tags(&self, cache: &Cache, tags: &[Tag], always: bool) {
        self.callers.iter().for_each(|caller| caller.note_tags(cache, tags, false));
        if self.tracking == Tracking::Manual && !always {
            return;
        }
        if cache.id() == self.cache.id() {
            let held = &mut self.flight.progress.lock().tags;
            // One over the limit is enough to refuse it.
            if held.len() <= cache.settings().max_tags_per_entry {
                held.extend(tags.iter().copied());
            }
        } else if cache.id() != PROCESS_CACHE.id() {
            self.refuse("it reads through a handle of another cache: pass that handle as the method's connection");
        }
    }

    /// How many more rows it should name, before it names whole tables instead.
    pub fn room(&self) -> usize {
        let own =
            (self.cache.settings().max_tags_per_entry * 3 / 4).saturating_sub(self.flight.progress.lock().tags.len());
        self.callers.iter().map(|caller| caller.room()).fold(own, usize::min)
    }

    /// It read something whose changes the cache cannot see.
    pub fn opaque(&self, why: impl Display) {
        self.note_opaque(&why);
    }

    fn note_opaque(&self, why: &dyn Display) {
        if self.tracking == Tracking::Full {
            self.refusal.lock().get_or_insert_with(|| Refusal::Fixable(why.to_string()));
            self.callers.iter().for_each(|caller| caller.note_opaque(why));
        }
    }

    pub fn refuse(&self, why: impl Display) {
        self.note_refusal(&Refusal::Fixable(why.to_string()));
    }

    pub(super) fn note_refusal(&self, refusal: &Refusal) {
        self.refusal.lock().get_or_insert_with(|| refusal.clone());
        self.callers.iter().for_each(|caller| caller.note_refusal(refusal));
    }

    pub(super) fn expire_callers_by(&self, moment: Nanos) {
        self.callers.iter().for_each(|caller| caller.expire_by(moment));
    }

    pub fn expire_by(&self, moment: Nanos) {
        self.expire_callers_by(moment);
        if self.tracking != Tracking::Manual {
            self.expires.fetch_min(moment, Relaxed);
        }
    }

    pub fn is_explaining(&self) -> bool {
        self.notes.is_some()
    }

    pub fn describe(&self, tag: Tag, words: &str) {
        self.callers.iter().for_each(|caller| caller.describe(tag, words));
        if let Some(notes) = &self.notes {
            notes.lock().push((tag, words.to_owned()));
        }
    }

    pub(super) fn descriptions(&self) -> Vec<(Tag, String)> {
        self.notes.as_ref().map(|notes| notes.lock().clone()).unwrap_or_default()
    }

    pub(super) fn expires(&self) -> Nanos {
        self.expires.load(Relaxed)
    }

    pub(super) fn tags(&self) -> Result<Vec<Tag>, Refusal> {
        let (tags, limit) = (self.flight.progress.lock().tags.to_vec(), self.cache.settings().max_tags_per_entry);
        match self.refusal.lock().clone() {
            Some(refusal) => Err(refusal),
            None if tags.len() > limit => Err(Refusal::Fixable(format!(
                "it depends on over {limit} tags: split it, or raise `max_tags_per_entry`"
            ))),
            None => Ok(tags),
        }
    }
}

//! Runs a body under a recorder, and keeps its value if that is safe.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::{Either, select};
use tracing::Instrument;

use super::call::Call;
use super::claim::Claim;
use super::recorder::{Recorder, Refusal, Tracking};
use super::stored::StoredKey;
use crate::cache::Cache;
use crate::clock::{Nanos, nanos, now};
use crate::ledger::{Mark, Witness};
use crate::stats::{Count, Tally};
use crate::store::Command;
use crate::tag::{Columns, Tag};
use crate::tier::{Computed, Flight, Item, Lead};
use crate::value::{AnyValue, Codec};

/// Entries expire up to this share of their ttl early, so that those filled together do not expire together.
const JITTER: f64 = 0.1;

/// The right to keep a value. Dropping it frees whoever waits for that value.
pub(super) struct Fill<'a> {
    pub recorder: Arc<Recorder>,
    cache: &'a Cache,
    codec: &'static Codec,
    tally: Arc<Tally>,
    flight: Arc<Flight>,
    mark: Mark,
    began: Nanos,
    lead: Option<Lead<'a>>,
    claim: Option<Claim>,
    key: Option<StoredKey>,
}

impl<'a> Fill<'a> {
    pub async fn begin(call: &Call<'a>, codec: &'static Codec, lead: Option<Lead<'a>>, explains: bool) -> Self {
        let (cache, began) = (call.cache(), now());
        cache.ledger().expire_intents(began);
        let mark = cache.ledger().mark_to_fill().await;
        let flight = lead.as_ref().map(|lead| Arc::clone(&lead.flight)).unwrap_or_default();
        flight.progress.lock().began = Some((mark, began));
        let recorder = Recorder::new(cache, call.tracking(), call.callers(), Arc::clone(&flight), explains);
        let fill =
            Self { recorder, cache, codec, tally: call.tally(), flight, mark, began, lead, claim: None, key: None };
        match call.standing_tags().await {
            Ok(tags) => fill.recorder.hold(&tags),
            Err(why) => fill.recorder.refuse(why),
        }
        fill.recorder.expire_callers_by(call.expiry(began));
        fill
    }

    pub fn holding(mut self, claim: Option<Claim>, key: Option<StoredKey>) -> Self {
        (self.claim, self.key) = (claim, key);
        self
    }

    pub async fn run<F: Future>(&mut self, body: F) -> F::Output {
        let span = tracing::debug_span!("cached_model.compute", method = self.tally.name);
        let body = pin!(self.recorder.scope(body).instrument(span));
        match select(body, pin!(Claim::keep(&mut self.claim, self.cache.ledger(), &self.flight))).await {
            Either::Left((output, _)) => output,
        }
    }

    /// The encoding and the tags of a value that may be kept.
    pub fn admit(&self, value: &AnyValue) -> Result<(Vec<u8>, Vec<Tag>), Refusal> {
        let (tags, limit) = (self.recorder.tags()?, self.cache.settings().max_value_bytes);
        match self.codec.encode(value) {
            Some(payload) if payload.len() <= limit => Ok((payload, tags)),
            Some(_) => Err(Refusal::Fixable(format!(
                "its value is over {limit} bytes: return less, or raise `max_value_bytes`"
            ))),
            None => Err(Refusal::Fixable(format!(
                "its `{}` failed to serialize: fix `Serialize` for it",
                self.codec.name()
            ))),
        }
    }

    /// Keeps the value in this process. The returned future sends it to the store.
    pub fn finish(&mut self, call: &Call, value: Option<Box<AnyValue>>) -> Option<impl Future<Output = ()> + use<>> {
        self.tally.add(Count::ComputeNanos, now() - self.began);
        let Some(value) = value else {
            [Count::Miss, Count::Error].into_iter().for_each(|count| self.tally.add(count, 1));
            return None;
        };
        let admitted = self.admit(&*value);
        call.was_uncacheable(&self.tally).store(matches!(admitted, Err(Refusal::Fixable(_))), Relaxed);
        let (payload, tags) = admitted.inspect_err(|refusal| self.tally.refuse(refusal)).ok()?;
        self.tally.add(Count::Miss, 1);
        tracing::debug!(method = self.tally.name, tags = tags.len(), bytes = payload.len(), "computed");

        let expires = call.expiry(self.began).min(self.recorder.expires());
        let expires = expires
            - if expires == Nanos::MAX {
                0
            } else {
                (expires.saturating_sub(self.began) as f64 * JITTER * fastrand::f64()) as Nanos
            };
        let witness = Witness::new(self.mark, tags);
        let computed = Computed { value, encoded_bytes: payload.len(), witness, started: self.began, expires };
        let item = Item::new(call.near_key(), computed, Arc::clone(&self.tally));
        if let Some(lead) = &mut self.lead {
            lead.result = Some(Arc::clone(&item));
        }
        // Every hit checks the ledger again. This only keeps an outdated value from replacing a newer one.
        if !self.cache.ledger().vouches_for(&item.witness) {
            return None;
        }
        self.cache.near().insert(&item);

        let remote = Arc::clone(self.cache.ledger().remote()?);
        let key = self.key.take().unwrap_or_else(|| StoredKey::of(call, self.codec));
        let (claim, codec, began, stale) = (self.claim.take(), self.codec, self.began, call.stale());
        Some(async move {
            if !codec.survives(&*item.value, &payload) {
                let why = format!(
                    "its `{}` changes when serialized, so it stays in this process: look for `serde(skip)`, `Some(None)`, NaN or very deep nesting",
                    codec.name()
                );
                return item.tally.warn_once(&why);
            }
            let (bytes, ttl) = key.seal(&item, &payload, began, stale, &remote);
            let commands = [Command::Put(&key.text, &bytes, ttl), Command::Release(&key.text)];
            let commands = &commands[..1 + usize::from(claim.map(Claim::hand_over).is_some())];
            remote.write(commands).await;
        })
    }
}

impl Drop for Fill<'_> {
    fn drop(&mut self) {
        self.recorder.stop();
    }
}

impl Tally {
    fn refuse(&self, refusal: &Refusal) {
        self.add(Count::Uncacheable, 1);
        if let Refusal::Fixable(why) = refusal {
            self.warn_once(why);
        }
    }

    fn warn_once(&self, why: &str) {
        if !self.has_warned.swap(true, Relaxed) {
            tracing::warn!(method = self.name, "not cached, because {why}");
        }
    }
}

impl Call<'_> {
    fn tracking(&self) -> Tracking {
        match (self.method.manual, self.method.reads) {
            (true, _) => Tracking::Manual,
            (false, []) => Tracking::Full,
            (false, _) => Tracking::Declared,
        }
    }

    fn expiry(&self, began: Nanos) -> Nanos {
        self.ttl().map_or(Nanos::MAX, |ttl| began.saturating_add(nanos(ttl)))
    }

    /// The tags that the entry holds whatever its body reads.
    pub(super) async fn standing_tags(&self) -> Result<Vec<Tag>, String> {
        let mut tags = match self.method.manual {
            true => Vec::new(),
            false => self.source.origin.standing_tags(self.record, self.method.reads).await?,
        };
        tags.push(self.own_tag(Columns::ANY));
        tags.extend(self.named_tags());
        Ok(tags)
    }

    pub(super) fn unwritten_key(&self) -> Option<String> {
        self.key
            .unwritten()
            .map(|name| format!("`{name}` cannot be written into its key: implement `Serialize` and `Debug` for it"))
    }

    /// The body is about to run with no recorder of its own, so its callers' recorders stand in.
    pub(super) async fn run_uncached(&self, tally: &Tally) {
        self.unwritten_key().inspect(|why| tally.warn_once(why));
        for caller in self.callers() {
            caller.expire_by(self.expiry(now()));
            match self.standing_tags().await {
                Ok(tags) => caller.read(self.cache(), tags),
                Err(why) => caller.refuse(why),
            }
        }
    }
}

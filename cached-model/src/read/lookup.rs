//! Looks for many entries in both tiers, in one round trip, and computes none.

use std::sync::Arc;

use super::call::Call;
use super::stored::{Found, StoredKey};
use crate::clock::Nanos;
use crate::stats::Count;
use crate::store::Command;
use crate::tier::Item;
use crate::value::Codec;

/// The most entries in one request, which has to be answered within a deadline.
const MAX_PER_REQUEST: usize = 1000;

/// A current item, and the tier that it came from.
pub(super) type Hit = (Arc<Item>, Count);

pub(super) async fn look_up(calls: &[&Call<'_>], codec: &Codec, started: Nanos) -> Vec<Option<Hit>> {
    let mut hits = Vec::with_capacity(calls.len());
    for same_cache in calls.chunk_by(|a, b| a.cache().id() == b.cache().id()) {
        for calls in same_cache.chunks(MAX_PER_REQUEST) {
            let mut outdated = Vec::new();
            let found = look_up_together(calls, codec, started, &mut outdated).await;
            let mut found = found.unwrap_or_else(|| vec![None; calls.len()]);
            // Catching up has shown these to be outdated here, and the store may have newer ones.
            let again: Vec<_> = outdated.iter().map(|&at| calls[at]).collect();
            let newer = look_up_together(&again, codec, started, &mut Vec::new()).await.unwrap_or_default();
            outdated.into_iter().zip(newer).for_each(|(at, hit)| found[at] = hit);
            hits.extend(found);
        }
    }
    hits
}

/// Adds to `outdated` the calls whose near items did not survive the round trip.
async fn look_up_together(
    calls: &[&Call<'_>],
    codec: &Codec,
    asked: Nanos,
    outdated: &mut Vec<usize>,
) -> Option<Vec<Option<Hit>>> {
    let mut started = asked;
    for call in calls {
        started = started.max(call.check_outbox(asked).await?);
    }
    let ledger = calls.first()?.cache().ledger();
    let holds = |item: &Arc<Item>| started < item.expires && ledger.vouches_for(&item.witness);
    let in_near = |call: &&Call| call.cache().near().get(call.near_key()).filter(|item| call.may_hit() && holds(item));
    let near: Vec<_> = calls.iter().map(in_near).collect();
    let near_hit = |item: Option<Arc<Item>>| Some((item.filter(holds)?, Count::NearHit));
    let Some(remote) = ledger.remote() else {
        return Some(near.into_iter().map(near_hit).collect());
    };

    let wanted = calls
        .iter()
        .zip(&near)
        .map(|(call, near)| (near.is_none() && call.may_hit()).then(|| StoredKey::of(call, codec)));
    let keys: Vec<_> = wanted.collect();
    let commands: Vec<_> = keys.iter().flatten().map(|key| Command::Get(&key.text)).collect();
    let held: Vec<_> =
        near.iter().flatten().map(|item| &item.witness).filter(|held| !ledger.trusts(held, started)).collect();
    let needs_store = !commands.is_empty() || !held.is_empty();
    let mut answers = if needs_store { remote.read(&commands, &held).await? } else { Vec::new() }.into_iter();
    outdated.extend((0..near.len()).filter(|&at| near[at].as_ref().is_some_and(|item| !holds(item))));

    let hits = calls.iter().zip(near).zip(&keys).map(|((call, near), key)| {
        let Some(key) = key else { return near_hit(near) };
        let bytes = answers.next()??;
        let found = key.open(&bytes, call, remote).filter(|found| call.is_current(found, started))?;
        Some((call.adopt(found, codec)?, Count::StoreHit))
    });
    Some(hits.collect())
}

impl Call<'_> {
    /// The mirror must have been caught up since `started`.
    pub(super) fn is_current(&self, found: &Found, started: Nanos) -> bool {
        started < found.expires && self.cache().ledger().vouches_for(&found.witness)
    }

    /// Decodes an entry of the store into the near tier.
    pub(super) fn adopt(&self, found: Found, codec: &Codec) -> Option<Arc<Item>> {
        let item = Item::new(self.near_key(), found.decode(codec)?, self.tally());
        self.cache().near().insert(&item);
        Some(item)
    }
}

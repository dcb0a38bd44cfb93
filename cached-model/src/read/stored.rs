//! A call's entry in the store: its key, and the way to and from its bytes.

use std::borrow::Cow;
use std::fmt::Write;
use std::time::Duration;

use sea_orm::Value;

use super::call::Call;
use crate::clock::Nanos;
use crate::ledger::{Mark, Remote, Witness};
use crate::tag::Tag;
use crate::tier::{Computed, Item};
use crate::value::{Codec, Envelope};

/// The longest that the store keeps an entry, so that unused ones go.
const MAX_STORE_TTL: Duration = Duration::from_secs(30 * 24 * 3600);
/// With the namespace and the hash, a key stays under Memcached's 250 bytes.
const MAX_READABLE_PART: usize = 36;

#[derive(Clone)]
pub(super) struct StoredKey {
    pub text: String,
    /// Ties the bytes to this exact call.
    seed: u64,
}

/// An entry as found, not yet checked or decoded.
pub(super) struct Found<'a> {
    pub witness: Witness,
    pub started: Nanos,
    pub expires: Nanos,
    payload: Cow<'a, [u8]>,
}

impl StoredKey {
    pub fn of(call: &Call, codec: &Codec) -> Self {
        let hash = |key: &[u8], tags: &[Tag]| {
            let mut hasher = blake3::Hasher::new();
            let sizes = [codec.fingerprint(), call.owner.len() as u64, key.len() as u64].map(u64::to_le_bytes);
            hasher.update(sizes.as_flattened()).update(call.owner.as_bytes()).update(key).update(&Tag::encode(tags));
            hasher.finalize()
        };
        let whole = hash(call.key.bytes(), &[]);
        // An entry that never expires has one place for all its versions, or they would pile up.
        let place =
            call.ttl().map_or_else(|| hash(&call.key.bytes()[..call.arguments_end], &call.named_tags()), |_| whole);

        let mut text = String::with_capacity(128);
        text.extend([&call.cache().settings().namespace, ":v1:"]);
        push_readable(&mut text, call.table_or_owner().rsplit(':').next().unwrap_or_default());
        if let Some(record) = call.record {
            push_primary_key(&mut text, &record.__primary_key());
        }
        push_readable(&mut text, call.method.name);
        let _ = write!(text, "{:032x}", u128::from_be_bytes(place.as_bytes().as_chunks().0[0]));
        Self { text, seed: u64::from_le_bytes(whole.as_bytes().as_chunks().0[3]) }
    }

    pub fn open<'a>(&self, bytes: &'a [u8], call: &Call, remote: &Remote) -> Option<Found<'a>> {
        let envelope = Envelope::open(bytes, self.seed, call.cache().settings().max_value_bytes)?;
        Some(Found {
            witness: Witness::new(Mark { epoch: envelope.epoch, position: envelope.position }, envelope.tags),
            started: remote.to_own_time(envelope.computed_at),
            expires: remote.to_own_time(envelope.expires_at),
            payload: envelope.payload,
        })
    }

    /// The bytes to store, and how long to keep them.
    pub fn seal(
        &self,
        item: &Item,
        payload: &[u8],
        started: Nanos,
        stale: Duration,
        remote: &Remote,
    ) -> (Vec<u8>, Duration) {
        let Mark { epoch, position } = item.witness.mark();
        let (computed_at, expires_at) = (remote.to_store_time(started), remote.to_store_time(item.expires));
        let tags = item.witness.tags.to_vec();
        let bytes =
            Envelope { epoch, position, computed_at, expires_at, tags, payload: payload.into() }.seal(self.seed);
        (bytes, Duration::from_nanos(item.expires.saturating_sub(started)).saturating_add(stale).min(MAX_STORE_TTL))
    }
}

impl Found<'_> {
    pub fn decode(self, codec: &Codec) -> Option<Computed> {
        let Self { witness, started, expires, payload } = self;
        Some(Computed { value: codec.decode(&payload)?, encoded_bytes: payload.len(), witness, started, expires })
    }
}

fn push_primary_key(key: &mut String, primary_key: &[Value]) {
    let _ = match primary_key {
        [Value::Int(Some(number))] => write!(key, "{number}/"),
        [Value::BigInt(Some(number))] => write!(key, "{number}/"),
        values => {
            let texts: Vec<_> = values.iter().map(|value| value.to_string().trim_matches('\'').to_owned()).collect();
            return push_readable(key, &texts.join(","));
        }
    };
}

/// For people only: the hash is what tells keys apart.
fn push_readable(key: &mut String, part: &str) {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || matches!(letter, '-' | '_' | '.' | ',');
    if part.len() <= MAX_READABLE_PART && part.bytes().all(|byte| is_plain(byte.into())) {
        key.push_str(part);
    } else {
        key.extend(part.chars().take(MAX_READABLE_PART).map(|letter| if is_plain(letter) { letter } else { '_' }));
    }
    key.push('/');
}

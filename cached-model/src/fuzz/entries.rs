//! Entries and values that another program wrote, with checksums that match.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde::{Deserialize, Serialize};
use serde_json::json;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{bounded, mutate, pick, run};
use crate::tag::Tag;
use crate::value::{Cacheable, Codec, Envelope};

const KEY: u64 = 7;
const MAX_BYTES: usize = 1 << 20;

/// MessagePack's ways to nest and to claim a length, and lengths for an envelope's header.
#[rustfmt::skip]
const PIECES: &[&[u8]] = &[
    b"\x91", b"\x81\xa1a", b"\x81\xa4Wrap", b"\x81\xa4Many\x91", b"\x81\xa7replies\x91", b"\xdd\xff\xff\xff\xff",
    b"\xdf\xff\xff\xff\xff", b"\xdb\xff\xff\xff\xff", b"\xc6\x7f\xff\xff\xff", b"\xc9\xff\xff\xff\xff\x01", b"\xc0", b"\xc1",
    b"\x00", b"\xff", &[0xff; 8], &[0, 0, 0, 0, 0, 0x10, 0, 0], &[0x10, 0, 0, 0, 0, 0, 0, 0],
];

#[derive(Clone, PartialEq, Serialize, Deserialize)]
enum Tree {
    Leaf(u8),
    Wrap(Box<Tree>),
    Many(Vec<Tree>),
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Comment {
    replies: Vec<Comment>,
    votes: BTreeMap<String, Option<i64>>,
    body: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Loose {
    Number(f64),
    List(Vec<Loose>),
}

fn decodes<T: Cacheable>(random: &mut Rng, value: T) -> bool {
    let codec = Codec::of::<T>();
    let mut bytes = codec.encode(&value).expect("it encodes");
    mutate(random, &mut bytes, PIECES);
    codec.decode(&bytes).is_some_and(|decoded| codec.same(&*decoded, &*decoded))
}

#[test]
fn any_value_is_decoded_or_refused() {
    run("values", |random| {
        let votes = BTreeMap::from([("é".to_owned(), None), ("b".to_owned(), Some(i64::MIN))]);
        let comment = Comment { replies: vec![Comment::default(); 2], votes, body: "text".to_owned() };
        let decoded = [
            decodes(random, json!({"a": [1, -2.5, null, {"a": [["text"]]}], "b": true})),
            decodes(random, Tree::Many(vec![Tree::Wrap(Tree::Wrap(Tree::Leaf(1).into()).into())])),
            decodes(random, comment),
            decodes(random, Loose::List(vec![Loose::List(vec![Loose::Number(1.0)])])),
            decodes(random, vec![((), u128::MAX, uuid::Uuid::max(), 'é')]),
        ];
        pick(random, &decoded)
    });
}

#[test]
fn a_value_may_nest_256_deep_and_no_more() {
    fn decodes<T: Cacheable>(head: &[u8], level: &[u8], end: &[u8]) -> [bool; 3] {
        [255, 256, 100_000].map(|depth| {
            let bytes = [head, &level.repeat(depth), end].concat();
            bounded("a deep value".to_owned(), move || Codec::of::<T>().decode(&bytes).is_some())
        })
    }
    #[derive(Clone, PartialEq, Serialize, Deserialize)]
    struct IgnoresFields {}

    assert_eq!(decodes::<serde_json::Value>(b"\x91", b"\x91", b"\x01"), [true, false, false]);
    assert_eq!(decodes::<Tree>(b"", b"\x81\xa4Wrap", b"\x81\xa4Leaf\x01"), [true, false, false]);
    assert_eq!(decodes::<IgnoresFields>(b"\x81\xa1a", b"\x91", b"\x01"), [true, false, false]);
}

#[test]
fn any_envelope_is_opened_or_refused() {
    run("envelopes", |random| {
        let payload = b"a value ".repeat(pick(random, &[0, 1, 5, 3000]));
        let tags = vec![Tag::named(b"board"); random.usize(..3)];
        let envelope = Envelope { epoch: 1, position: 2, computed_at: 3, expires_at: 4, tags, payload: payload.into() };
        let mut bytes = envelope.seal(KEY);
        bytes.truncate(bytes.len() - size_of::<u64>());
        mutate(random, &mut bytes, PIECES);
        bytes.extend(xxh3_64_with_seed(&bytes, KEY).to_be_bytes());
        let opened = Envelope::open(&bytes, KEY, MAX_BYTES);
        opened.inspect(|opened| assert!(opened.payload.len() <= MAX_BYTES)).is_some()
    });
}

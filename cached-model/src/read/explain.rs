//! Says what an entry depends on, and why it is not cached.

use std::fmt;

use super::call::Call;
use super::fill::Fill;
use super::recorder::Refusal;
use super::source::Mode;
use super::stored::StoredKey;
use crate::clock::{Nanos, now};
use crate::ledger::{Mark, Witness};
use crate::store::Command;
use crate::tag::{Columns, Tag};
use crate::value::{AnyValue, Codec};

/// What [`Entry::explain`](crate::Entry::explain) found. Its `Display` is for people.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Explanation {
    /// The entry's key in the store.
    pub key: String,
    /// What a call would find now.
    pub status: Status,
    /// What invalidates the entry, in words. It holds key values from the method's queries.
    pub depends_on: Vec<String>,
}

/// What a cached call would find.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// A current value in this process.
    Near,
    /// A current value in the store.
    Stored,
    /// No value: it was never computed with this key, or was evicted.
    Absent,
    /// A value that has outlived its ttl.
    Expired,
    /// A value that this change has invalidated.
    Invalidated(String),
    /// The value cannot be kept, for this reason.
    Uncacheable(String),
    /// The store is down, or has only just come back.
    StoreDown,
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.key)?;
        match &self.status {
            Status::Near => write!(f, "hit: in this process"),
            Status::Stored => write!(f, "hit: in the store"),
            Status::Absent => write!(f, "miss: never computed with this key, or evicted"),
            Status::Expired => write!(f, "miss: expired"),
            Status::Invalidated(change) => write!(f, "miss: invalidated by {change}"),
            Status::Uncacheable(why) => write!(f, "not cached, because {why}"),
            Status::StoreDown => write!(f, "miss: the store is down, or has only just come back"),
        }?;
        self.depends_on.iter().try_for_each(|what| write!(f, "\ndepends on {what}"))
    }
}

pub(super) struct Inquiry<'a> {
    pub fill: Fill<'a>,
    key: String,
    /// `Err` holds the tag that invalidated the entry, if the ledger still knows it.
    found: Result<Status, Option<Tag>>,
}

pub(super) async fn begin<'a>(call: &Call<'a>, codec: &'static Codec) -> Inquiry<'a> {
    let key = StoredKey::of(call, codec);
    let found = find(call, &key).await;
    let fill = Fill::begin(call, codec, None, true).await;
    let origin = call.source.origin;
    let standing = [
        (origin.standing_tags(call.record, &[]).await, "a touch of its record"),
        (origin.standing_tags(None, call.method.reads).await, "the tables in its `reads(..)`"),
    ];
    for (tags, words) in standing {
        let tags = tags.unwrap_or_default().into_iter().filter(|tag| *tag != origin.everything());
        tags.for_each(|tag| fill.recorder.describe(tag, words));
    }
    Inquiry { fill, key: key.text, found }
}

async fn find(call: &Call<'_>, key: &StoredKey) -> Result<Status, Option<Tag>> {
    let ledger = call.cache().ledger();
    let judge = |witness: &Witness, expires: Nanos, hit: Status| {
        if now() >= expires {
            return Ok(Status::Expired);
        }
        let (mark, is_remembered): (Mark, _) =
            (witness.mark(), ledger.still_holds(witness.mark(), &Default::default()));
        let changed = |tag: &Tag| is_remembered && ledger.may_have_changed(mark, *tag);
        ledger.vouches_for(witness).then_some(hit).ok_or_else(|| witness.tags.iter().copied().find(changed))
    };
    if call.check_outbox(now()).await.is_none() {
        return Ok(Status::StoreDown);
    }
    let mut stored = None;
    if let Some(remote) = ledger.remote() {
        let Some(mut answers) = remote.read(&[Command::Get(&key.text)], &[]).await else {
            return Ok(Status::StoreDown);
        };
        let bytes = answers.pop().flatten().unwrap_or_default();
        stored = key.open(&bytes, call, remote).map(|found| judge(&found.witness, found.expires, Status::Stored));
    }
    match call.cache().near().get(call.near_key()).map(|item| judge(&item.witness, item.expires, Status::Near)) {
        Some(Ok(Status::Near)) => Ok(Status::Near),
        near => stored.or(near).unwrap_or(Ok(Status::Absent)),
    }
}

impl Inquiry<'_> {
    pub fn finish(self, call: &Call, value: Option<Box<AnyValue>>) -> Explanation {
        let mut described = vec![(call.own_tag(Columns::ANY), "its own `force` and `forget`".to_owned())];
        described.extend(
            call.named_tags().iter().zip(call.tag_names()).map(|(tag, name)| (*tag, format!("the tag {name:?}"))),
        );
        if !call.method.manual {
            described.push((call.source.origin.everything(), "a statement that may have changed any table".to_owned()));
            described.extend(self.fill.recorder.descriptions());
        }
        let status = match (self.refusal(call, value), self.found) {
            (Some(why), _) => Status::Uncacheable(why),
            (None, Ok(status)) => status,
            (None, Err(None)) => Status::Invalidated("a cleared, restarted or trimmed ledger".to_owned()),
            (None, Err(Some(changed))) => {
                let words = described
                    .iter()
                    .find(|(tag, _)| tag.scope == changed.scope && tag.columns.overlaps(changed.columns))
                    .map(|(_, words)| words.clone());
                Status::Invalidated(words.unwrap_or_else(|| "something that the body no longer reads".to_owned()))
            }
        };
        let mut depends_on: Vec<String> = described.into_iter().map(|(_, words)| words).collect();
        depends_on.sort();
        depends_on.dedup();
        Explanation { key: self.key, status, depends_on }
    }

    fn refusal(&self, call: &Call, value: Option<Box<AnyValue>>) -> Option<String> {
        let is_hit = matches!(self.found, Ok(Status::Near | Status::Stored));
        let why = match (call.source.mode, value) {
            _ if call.cache().is_off() => "the cache is switched off",
            _ if call.unwritten_key().is_some() => return call.unwritten_key(),
            (Mode::Bypass, _) => "its connection is a transaction or a mock, or has changed its role or search path",
            _ if is_hit => return None,
            (Mode::NoFills, _) => "its connection is to a replica, or reads uncommitted rows",
            (Mode::Caching, None) => "its body returned an error",
            (Mode::Caching, Some(value)) => match self.fill.admit(&*value).err()? {
                Refusal::Fixable(why) => return Some(why),
                Refusal::Passing(why) => why,
            },
        };
        Some(why.to_owned())
    }
}

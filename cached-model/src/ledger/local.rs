//! The intents of a cache that has no store, where the mirror is the ledger itself.

use super::mirror::Mirror;
use crate::clock::{Nanos, now};
use crate::tag::Tag;

#[derive(Default)]
pub(super) struct LocalIntents(Vec<(u64, Vec<Tag>, Nanos)>);

impl LocalIntents {
    pub fn open(&mut self, mirror: &mut Mirror, id: u64, tags: &[Tag], expires: Nanos) {
        mirror.blocked.extend(tags.iter().copied());
        self.0.push((id, tags.to_vec(), expires));
    }

    /// Also closes those that have expired.
    pub fn close(&mut self, mirror: &mut Mirror, id: Option<u64>, tags: &[Tag]) {
        let now = now();
        mirror.head.position += 1;
        tags.iter().for_each(|tag| mirror.bump(*tag, now));
        self.0.retain(|(open, ..)| Some(*open) != id);
        for (_, tags, _) in self.0.extract_if(.., |(.., expires)| *expires <= now) {
            tags.iter().for_each(|tag| mirror.bump(*tag, 0));
        }
        mirror.blocked.clear();
        mirror.blocked.extend(self.0.iter().flat_map(|(_, tags, _)| tags).copied());
    }

    pub fn any_expired(&self, now: Nanos) -> bool {
        self.0.first().is_some_and(|(.., expires)| *expires <= now)
    }
}

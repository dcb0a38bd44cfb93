//! Tags, where reads and writes meet. Every tag is derived here, and the derivation is a stored format.

use std::ops::{BitOr, BitOrAssign};

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64_with_seed as hash;

/// A set of columns, one bit each by a hash of the name. Two names on one bit cost a miss at most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Columns(pub u64);

impl Columns {
    /// The record's version, which only a touch moves.
    pub const VERSION: Self = Self(1);
    /// Which rows exist. Every read depends on it.
    pub const ROWS: Self = Self(2);
    /// The rows and all their columns.
    pub const DATA: Self = Self(!1);
    pub const ANY: Self = Self(!0);

    pub fn named(column: &str) -> Self {
        Self(4 << (hash(column.to_lowercase().as_bytes(), 0) % 62))
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

impl BitOr for Columns {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Columns {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

/// Some columns of some rows. A bump invalidates the entries that hold its scope and any of its columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tag {
    pub scope: u64,
    pub columns: Columns,
}

impl Tag {
    pub const BYTES: usize = 16;

    fn whole(scope: u64) -> Self {
        Self { scope, columns: Columns::ANY }
    }

    /// A tag that the user named.
    pub fn named(name: &[u8]) -> Self {
        Self::whole(hash(name, 1))
    }

    /// The tag that `force` and `forget` bump.
    pub fn entry(identity: &[u8]) -> Self {
        Self::whole(hash(identity, 2))
    }

    pub fn encode(tags: &[Self]) -> Vec<u8> {
        tags.iter().flat_map(|tag| [tag.scope.to_be_bytes(), tag.columns.0.to_be_bytes()]).flatten().collect()
    }

    pub fn decode(bytes: &[u8]) -> impl Iterator<Item = Self> {
        bytes.as_chunks::<{ Self::BYTES }>().0.iter().map(|bytes| {
            let both = u128::from_be_bytes(*bytes);
            Self { scope: (both >> 64) as u64, columns: Columns(both as u64) }
        })
    }
}

/// The tags of one database. Only its name goes in, so that replicas, roles and schemas share them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct DatabaseTags(u64);

impl DatabaseTags {
    pub fn new(name: &str) -> Self {
        Self(hash(name.to_lowercase().as_bytes(), 3))
    }

    /// Held by every entry that read the database.
    pub fn everything(self) -> Tag {
        Tag::whole(self.0)
    }

    /// Bumped when the definition of a table may have changed.
    pub fn schema(self) -> Tag {
        Tag::whole(hash(b"schema", self.0.rotate_left(1)))
    }

    /// `keys` lists the columns whose values this process puts in tags, and how it compares them.
    pub fn table(self, name: &str, keys: &str) -> TableTags {
        TableTags { table: hash(name.to_lowercase().as_bytes(), self.0), keys: hash(keys.as_bytes(), 4) as u32 }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct TableTags {
    table: u64,
    keys: u32,
}

impl TableTags {
    /// Held by reads of the whole table, and bumped by every write.
    pub fn any_row(self, columns: Columns) -> Tag {
        Tag { scope: self.table, columns }
    }

    /// The rows in which a key column has a value.
    pub fn rows(self, key: &str, value: &[u8], columns: Columns) -> Tag {
        Tag { scope: hash(value, hash(key.as_bytes(), self.table)), columns }
    }

    /// Held by reads that rely on [`Self::rows`].
    ///
    /// Its bits are the complement of [`Self::listed`], so the two overlap only where the writer has
    /// other key columns than the reader, as it may during a deploy.
    pub fn narrowed(self) -> Tag {
        self.narrowing(Columns(!self.listed().columns.0))
    }

    /// Bumped by writes that list their rows.
    pub fn listed(self) -> Tag {
        self.narrowing(Columns(u64::from(self.keys) << 32 | u64::from(!self.keys)))
    }

    /// Bumped by writes that do not.
    pub fn unlisted(self) -> Tag {
        self.narrowing(Columns::ANY)
    }

    fn narrowing(self, columns: Columns) -> Tag {
        Tag { scope: hash(b"narrowing", self.table.rotate_left(1)), columns }
    }
}

/// Tags, merged by scope.
#[derive(Clone, Debug, Default)]
pub(crate) struct TagSet(HashMap<u64, Columns>);

impl TagSet {
    pub fn insert(&mut self, tag: Tag) {
        *self.0.entry(tag.scope).or_default() |= tag.columns;
    }

    pub fn overlaps(&self, tag: Tag) -> bool {
        self.0.get(&tag.scope).is_some_and(|columns| columns.overlaps(tag.columns))
    }

    pub fn covers(&self, tag: Tag) -> bool {
        self.0.get(&tag.scope).is_some_and(|columns| tag.columns.without(*columns).is_empty())
    }

    pub fn iter(&self) -> impl Iterator<Item = Tag> {
        self.0.iter().map(|(&scope, &columns)| Tag { scope, columns })
    }

    pub fn to_vec(&self) -> Vec<Tag> {
        self.iter().collect()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

impl Extend<Tag> for TagSet {
    fn extend<I: IntoIterator<Item = Tag>>(&mut self, tags: I) {
        tags.into_iter().for_each(|tag| self.insert(tag));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writers_with_other_key_columns_invalidate_narrowed_reads() {
        let database = DatabaseTags::new("shop");
        let (old, new) = (database.table("posts", "id"), database.table("posts", "id,user_id"));
        assert!(!new.listed().columns.overlaps(new.narrowed().columns));
        assert_eq!(old.listed().scope, new.narrowed().scope);
        assert!(old.listed().columns.overlaps(new.narrowed().columns));
        assert!(new.listed().columns.overlaps(old.narrowed().columns));
    }

    /// Releases that run side by side invalidate each other only while this holds.
    #[test]
    fn the_derivation_does_not_drift() {
        let database = DatabaseTags::new("shop");
        let posts = database.table("posts", "id");
        let tags = [
            database.everything(),
            database.schema(),
            posts.any_row(Columns::named("title")),
            posts.rows("id", b"1", Columns::DATA),
            posts.listed(),
            Tag::named(b"board"),
            Tag::entry(b"users/1"),
        ];
        assert_eq!(Tag::decode(&Tag::encode(&tags)).collect::<Vec<_>>(), tags);
        assert_eq!(hash(&Tag::encode(&tags), 0), 3_949_630_719_906_489_430);
    }
}

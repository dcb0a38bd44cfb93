//! Where the count of one parent's children is kept. Readers and writers both derive it here.

use std::hash::{Hash, Hasher};

use xxhash_rust::xxh3::{Xxh3Default, xxh3_128};

use super::{Cell, ColumnId, Table};
use crate::tag::{Columns, Tag};

pub(crate) struct CountPlace {
    /// The same for all keys that may compare equal.
    id: u128,
    /// Tells those keys apart, since they may also differ.
    spelling: u64,
    /// Bumped by every write that moves the count.
    pub tag: Tag,
}

impl CountPlace {
    /// `None` for NULL, and for keys that have no reliable tag. A write to such a row bumps `unlisted`.
    pub fn of<'a>(child: &Table, key: impl Iterator<Item = (ColumnId, &'a Cell)>) -> Option<Self> {
        let (mut tags, mut spelling) = (Vec::new(), Xxh3Default::new());
        for (column, cell) in key {
            tags.push(child.rows_tag(column, cell, Columns::ROWS)?);
            child.columns[column].kind.coerce(cell.clone()).hash(&mut spelling);
        }
        let id = xxh3_128(&[child.schema.as_bytes(), &Tag::encode(&tags)].concat());
        Some(Self { id, spelling: spelling.finish(), tag: *tags.first()? })
    }

    /// On the ledger's node, so that a failover which loses a move also starts a new epoch.
    pub fn key(&self, namespace: &str) -> String {
        format!("{namespace}:v1:{{{namespace}}}:count:{:032x}", self.id)
    }

    /// Only those with the same spelling, database and role may read or move a count.
    pub fn owner(&self, identity: u64) -> u64 {
        self.spelling ^ identity
    }
}

//! The tags that a transaction will bump, kept to a bounded number.

use foldhash::HashMap;

use super::stored_counts::CountMoves;
use crate::schema::{Cell, Reach, Schema, Table, TableId};
use crate::tag::{Columns, TableTags, Tag, TagSet};

pub(crate) struct Invalidated {
    row_limit: usize,
    wide: TagSet,
    rows: HashMap<TableTags, Listing>,
    versions: HashMap<TableTags, Listing>,
    pub counts: CountMoves,
}

/// The tags of single rows of one table, until there are too many.
#[derive(Default)]
struct Listing {
    tags: TagSet,
    rows: usize,
}

impl Listing {
    /// Returns false if the row is one too many.
    fn add(&mut self, tags: impl Iterator<Item = Tag>, row_limit: usize) -> bool {
        if self.rows <= row_limit {
            let known = self.tags.len();
            self.tags.extend(tags);
            self.rows += usize::from(self.tags.len() > known);
        }
        if self.rows > row_limit {
            self.tags.clear();
        }
        self.rows <= row_limit
    }
}

impl Invalidated {
    pub fn new(row_limit: usize) -> Self {
        let (wide, rows, versions) = Default::default();
        Self { row_limit, wide, rows, versions, counts: CountMoves::new(row_limit) }
    }

    pub fn extend(&mut self, tags: impl IntoIterator<Item = Tag>) {
        self.wide.extend(tags);
    }

    pub fn tags(&self) -> Vec<Tag> {
        let listed = self.rows.values().chain(self.versions.values()).flat_map(|listing| listing.tags.iter());
        self.wide.iter().chain(listed).chain(self.counts.tags()).collect()
    }

    /// These columns changed in a row with these tracked values.
    pub(super) fn row(&mut self, table: &Table, image: &[Cell], columns: Columns) {
        if columns.overlaps(Columns::ROWS) && !table.stored_counts.is_empty() {
            self.wide.insert(table.tags.unlisted());
        }
        self.counted_row(table, image, columns);
    }

    /// As [`Self::row`], for a change that [`Self::counts`] hears of, and that so leaves stored counts in no doubt.
    pub(super) fn counted_row(&mut self, table: &Table, image: &[Cell], columns: Columns) {
        if !table.is_watched {
            return;
        }
        let mut are_all_known = true;
        let keys = image.iter().enumerate().filter(|&(id, cell)| table.columns[id].is_key && *cell != Cell::Null);
        let tags = keys.filter_map(|(id, cell)| {
            let tag = table.rows_tag(id, cell, columns);
            are_all_known &= tag.is_some();
            tag
        });
        let is_listed = self.rows.entry(table.tags).or_default().add(tags, self.row_limit) && are_all_known;
        self.extend([table.tags.any_row(columns), if is_listed { table.tags.listed() } else { table.tags.unlisted() }]);
    }

    /// The row with these tracked values was touched.
    pub(super) fn version(&mut self, table: &Table, image: &[Cell]) {
        let key: Vec<_> = table.primary_key.iter().map(|&id| image[id].clone()).collect();
        let listing = self.versions.entry(table.tags).or_default();
        if table.is_watched && !listing.add(table.version_bumped(&key), self.row_limit) {
            self.wide.insert(table.every_version());
        }
    }

    /// Any row within `reach` may have changed.
    pub fn reach(&mut self, schema: &Schema, reach: &Reach) {
        self.extend(reach.is_unbounded.then(|| schema.tags.everything()));
        for &id in reach.tables.keys() {
            let tags = schema.tables[id].tags;
            self.extend([tags.any_row(Columns::DATA), tags.unlisted()]);
            self.versions_above(schema, id);
        }
        // Our triggers go on to parents whose rows are not known either.
        let mut written: Vec<_> = reach.tables.keys().copied().filter(|&id| schema.tables[id].is_triggered).collect();
        let mut next = 0;
        while let Some(&child) = written.get(next) {
            next += 1;
            for link in schema.tables[child].links.iter().map(|&id| &schema.links[id]) {
                let parent = &schema.tables[link.parent];
                self.extend([parent.tags.any_row(parent.changed_by(link.column())), parent.tags.unlisted()]);
                written.extend((!written.contains(&parent.id)).then_some(parent.id));
            }
        }
    }

    /// Any row that `table` touches, up the chain, may have been touched.
    pub(super) fn versions_above(&mut self, schema: &Schema, table: TableId) {
        self.extend(schema.touches_above(table).iter().map(|touch| schema.tables[touch.parent].every_version()));
    }
}

//! A table, its columns and its ties to other tables.

use super::{Cell, Kind, Reach};
use crate::entity::LinkEffect;
use crate::tag::{Columns, TableTags, Tag};

/// An index into [`Schema::tables`](super::Schema).
pub(crate) type TableId = usize;
/// An index into [`Table::columns`].
pub(crate) type ColumnId = usize;
/// An index into [`Schema::links`](super::Schema).
pub(crate) type LinkId = usize;

#[derive(Debug, Default)]
pub(crate) struct Table {
    pub id: TableId,
    pub schema: String,
    pub name: String,
    /// Its name in a statement.
    pub sql: String,
    pub tags: TableTags,
    /// Whether its name alone means it.
    pub is_visible: bool,
    pub is_watched: bool,
    /// Whether a write to it can change a watched table.
    pub matters: bool,
    pub is_view: bool,
    /// Whether it can change outside transactions: a foreign, virtual or MyISAM table, a materialized view.
    pub is_untransacted: bool,
    pub has_row_security: bool,
    /// Whether its rows can be read and locked, and a write to it does what its text says.
    pub is_inspectable: bool,
    /// Whether it has any of the user's.
    pub has_triggers: bool,
    /// Whether triggers of ours keep its parents' versions and counters.
    pub is_triggered: bool,
    /// The table that it is a partition or an heir of.
    pub heir_of: Option<TableId>,
    /// Whether a trigger or a lax server can store other keys than a statement gives.
    pub alters_keys: bool,
    /// The first [`Self::tracked`] are those that a write must know of each row it changes.
    pub columns: Vec<Column>,
    pub tracked: usize,
    pub primary_key: Vec<ColumnId>,
    /// The primary key is among them. `None` for one on an expression or a prefix.
    pub unique_keys: Vec<Option<Vec<ColumnId>>>,
    /// The column that `#[cached_model(timestamps)]` keeps.
    pub stamped: Option<ColumnId>,
    /// The columns that a touch by hand moves.
    pub versions: Vec<ColumnId>,
    /// The foreign keys that refer to it.
    pub referrers: Vec<ForeignKey>,
    /// The links to its parents.
    pub links: Vec<LinkId>,
    /// The columns by which its rows are counted in the store.
    pub stored_counts: Vec<Vec<ColumnId>>,
    /// What else a write to it may change, through triggers, rules, views and inheritance.
    pub side_writes: Reach,
    /// Its place in the lock order, which has children before their parents.
    pub rank: usize,
}

impl Table {
    /// Why a read of it cannot be cached, if so.
    pub fn opacity(&self) -> Option<String> {
        let name = &self.name;
        let declare = "name the tables behind it in `#[cached(reads(..))]`";
        if self.is_view {
            Some(format!("`{name}` is a view: {declare}"))
        } else if self.is_untransacted {
            Some(format!("`{name}` is not an ordinary transactional table: {declare}"))
        } else if !self.is_watched {
            Some(format!("`{name}` is not watched: add `#[derive(CachedModel)]` to its model"))
        } else if self.has_row_security {
            Some(format!("`{name}` has row-level security: pass what its policies use as arguments, and {declare}"))
        } else {
            None
        }
    }

    /// The tag of the rows in which `key` equals `cell`, if writes can be relied on to bump it.
    pub fn rows_tag(&self, key: ColumnId, cell: &Cell, columns: Columns) -> Option<Tag> {
        let key = Some(&self.columns[key]).filter(|column| column.is_key)?;
        Some(self.tags.rows(&key.name, &key.kind.tag_bytes(cell)?, columns))
    }

    /// The columns that may change when `assigned` are.
    pub fn changed_by(&self, assigned: impl IntoIterator<Item = ColumnId>) -> Columns {
        if self.has_triggers {
            return Columns::DATA;
        }
        let derived = self.columns.iter().filter(|column| column.is_generated || column.changes_on_update);
        let changed = assigned.into_iter().map(|id| &self.columns[id]).chain(derived);
        changed.fold(Columns::default(), |all, column| all | column.bit)
    }

    /// What an entry of the record with this primary key holds.
    pub fn version_held(&self, primary_key: &[Cell]) -> [Tag; 2] {
        [self.every_version(), self.one_version(primary_key).unwrap_or(self.some_version())]
    }

    /// What a touch of the record with this primary key bumps.
    pub fn version_bumped(&self, primary_key: &[Cell]) -> impl Iterator<Item = Tag> + use<> {
        let may_be_doubtful = self.primary_key.iter().any(|&id| !self.columns[id].kind.is_exact());
        let own = self.one_version(primary_key).unwrap_or(self.every_version());
        [own].into_iter().chain(may_be_doubtful.then(|| self.some_version()))
    }

    /// Bumped when the touched records are not known.
    pub fn every_version(&self) -> Tag {
        self.tags.any_row(Columns::VERSION)
    }

    /// Held by records whose key has no reliable tag.
    fn some_version(&self) -> Tag {
        self.tags.rows("", b"", Columns::VERSION)
    }

    fn one_version(&self, primary_key: &[Cell]) -> Option<Tag> {
        let mut bytes = Vec::new();
        for (&id, cell) in self.primary_key.iter().zip(primary_key) {
            bytes.extend(self.columns[id].kind.tag_bytes(cell)?);
            bytes.push(0);
        }
        Some(self.tags.rows("", &bytes, Columns::VERSION))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Column {
    pub name: String,
    /// Its name in a statement.
    pub sql: String,
    /// The type that PostgreSQL is told to read a bound value as.
    pub sql_type: String,
    /// Its place in the table's definition.
    pub position: usize,
    pub kind: Kind,
    pub bit: Columns,
    /// Whether its values go in tags.
    pub is_key: bool,
    /// Whether an entity has it.
    pub is_declared: bool,
    pub is_generated: bool,
    pub is_auto_increment: bool,
    /// MySQL's `ON UPDATE CURRENT_TIMESTAMP`.
    pub changes_on_update: bool,
    /// How it moves as a version, if it can be one.
    pub clock: Option<Clock>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Clock {
    Integer,
    Timestamp { fraction_digits: u32, has_zone: bool },
}

/// A foreign key, seen from the table that it refers to.
#[derive(Debug)]
pub(crate) struct ForeignKey {
    pub child: TableId,
    pub from: Vec<ColumnId>,
    pub to: Vec<ColumnId>,
    pub on_delete: Action,
    pub on_update: Action,
    pub is_deferrable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Action {
    Refuse,
    Cascade,
    SetNull,
    SetDefault,
}

/// A trigger that this library installed, or without a table, the function of one.
#[derive(Debug)]
pub(crate) struct OwnObject {
    pub table: Option<TableId>,
    pub name: String,
}

/// A touch or a counter.
#[derive(Debug)]
pub(crate) struct Link {
    pub child: TableId,
    pub parent: TableId,
    pub from: Vec<ColumnId>,
    pub to: Vec<ColumnId>,
    pub effect: LinkEffect<ColumnId>,
}

impl Link {
    pub fn counter(&self) -> Option<ColumnId> {
        match self.effect {
            LinkEffect::Count(column) => Some(column),
            LinkEffect::Touch(..) => None,
        }
    }

    /// The parent's column that it keeps.
    pub fn column(&self) -> Option<ColumnId> {
        match self.effect {
            LinkEffect::Count(column) => Some(column),
            LinkEffect::Touch(version, _) => version,
        }
    }

    /// Whether a touch of the child goes on to the parent.
    pub fn passes_touches(&self) -> bool {
        matches!(self.effect, LinkEffect::Touch(_, events) if events.update)
    }
}

//! The tables that a write may change when its rows are not known.

use std::collections::BTreeMap;

use super::{Action, ColumnId, Schema, Table, TableId, words};

/// How far a write to a table may go. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Extent {
    /// Rows change, but keep their parents.
    Edits,
    /// Rows come or move, so counters may be off.
    Moves,
    /// Rows go or change their keys, so foreign keys may cascade.
    Removes,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Reach {
    pub tables: BTreeMap<TableId, Extent>,
    /// Whether it runs SQL that cannot be seen.
    pub is_unbounded: bool,
}

impl Reach {
    pub fn is_empty(&self) -> bool {
        self.tables.is_empty() && !self.is_unbounded
    }

    /// Returns whether that was news.
    pub fn add(&mut self, table: TableId, extent: Extent) -> bool {
        let is_news = self.tables.get(&table).is_none_or(|&known| known < extent);
        if is_news {
            self.tables.insert(table, extent);
        }
        is_news
    }

    /// Returns whether anything in `other` was news.
    pub fn merge(&mut self, other: &Self) -> bool {
        let is_news = other.is_unbounded && !self.is_unbounded;
        self.is_unbounded |= other.is_unbounded;
        other.tables.iter().fold(is_news, |is_news, (&table, &extent)| self.add(table, extent) | is_news)
    }
}

impl Schema {
    /// The reach of a statement that may do anything.
    pub fn reach_of_anything(&self) -> Reach {
        let watched = self.tables.iter().filter(|table| table.is_watched);
        Reach { tables: watched.map(|table| (table.id, Extent::Removes)).collect(), is_unbounded: true }
    }

    /// The reach of SQL, judged by its words.
    pub fn reach_of_text(&self, sql: &str) -> Reach {
        let lowercase = sql.to_lowercase();
        let words = words::split(&lowercase);
        // PostgreSQL's `U&"t\0061gs"` may name any table.
        if lowercase.contains("u&\"") && (0..words.len()).any(|at| verb(&words, at).is_some()) {
            return self.reach_of_anything();
        }
        let mut reach = self.scan(&words);
        reach.merge(&self.reach_of_calls(sql));
        self.spread(reach)
    }

    /// The reach of the routines that `sql` calls.
    pub fn reach_of_calls(&self, sql: &str) -> Reach {
        let mut reach = Reach::default();
        if self.has_writing_routines {
            for routine in words::called(sql).filter_map(|name| self.routines.get(&*words::lowercase(name))) {
                reach.merge(routine);
            }
        }
        reach
    }

    /// How far an update of `table` goes that assigns the columns for which `is_assigned` holds.
    pub fn extent_of_update(&self, table: &Table, is_assigned: impl Fn(ColumnId) -> bool) -> Extent {
        let any_assigned = |columns: &[ColumnId]| columns.iter().any(|&column| is_assigned(column));
        if table.referrers.iter().any(|key| key.on_update != Action::Refuse && any_assigned(&key.to)) {
            Extent::Removes
        } else if table.links.iter().any(|&link| any_assigned(&self.links[link].from)) {
            Extent::Moves
        } else {
            Extent::Edits
        }
    }

    /// Whether one of the tables in `reach` is counted, in a way that the write may upset.
    pub fn upsets_counters(&self, reach: &Reach) -> bool {
        self.links.iter().any(|link| link.counter().is_some() && reach.tables.get(&link.child) > Some(&Extent::Edits))
    }

    /// Follows triggers and foreign keys to the end, and keeps the watched tables.
    pub fn spread(&self, mut reach: Reach) -> Reach {
        let mut is_growing = true;
        while is_growing {
            is_growing = false;
            for (id, extent) in reach.tables.clone() {
                let table = &self.tables[id];
                is_growing |= reach.merge(&table.side_writes);
                for key in table.referrers.iter().filter(|_| extent == Extent::Removes) {
                    if key.on_delete != Action::Refuse || key.on_update != Action::Refuse {
                        is_growing |= reach.add(key.child, Extent::Removes);
                    }
                }
            }
        }
        reach.tables.retain(|&id, _| self.tables[id].is_watched);
        reach
    }

    /// Every table named in a statement that has a writing verb in it.
    pub(super) fn scan(&self, words: &[&str]) -> Reach {
        let mut reach = Reach { is_unbounded: words.contains(&"execute"), ..Reach::default() };
        for statement in words.split(|word| *word == ";") {
            let verbs = || (0..statement.len()).filter_map(|at| verb(statement, at));
            let Some(least) = verbs().max() else { continue };
            let updates = statement.contains(&"set") || statement.contains(&"duplicate");
            let named: BTreeMap<_, _> = self.named_in(statement).map(|table| (table.id, table)).collect();
            for table in named.into_values() {
                let is_assigned = |column: ColumnId| updates && words::assigns(statement, &table.columns[column].name);
                reach.add(table.id, least.max(self.extent_of_update(table, is_assigned)));
            }
        }
        reach
    }
}

fn verb(words: &[&str], at: usize) -> Option<Extent> {
    let before = at.checked_sub(1).map(|before| words[before]);
    match words[at] {
        // A function of that name, or a locking read.
        "replace" | "truncate" if words.get(at + 1) == Some(&"(") => None,
        "update" if matches!(before, Some("for" | "key")) => None,
        "update" => Some(Extent::Edits),
        "insert" | "copy" | "load" => Some(Extent::Moves),
        "delete" | "replace" | "truncate" | "merge" => Some(Extent::Removes),
        _ => None,
    }
}

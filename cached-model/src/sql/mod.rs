//! What a statement's text says it does. Nothing here talks to a database.

mod compose;
mod constant;
mod insert;
mod plan;
pub(crate) mod reads;
mod rows;
mod script;
mod tokens;
mod version;

use std::sync::Arc;

use foldhash::fast::RandomState;
use quick_cache::Weighter;
use quick_cache::sync::{Cache, DefaultLifecycle};

pub(crate) use self::compose::{Fragment, Sql, column_list, true_count};
pub(crate) use self::constant::Constant;
pub(crate) use self::insert::{Conflict, Insertion};
pub(crate) use self::plan::{Analysis, Plan, Write};
pub(crate) use self::rows::{Assignments, Filter, Part, Returning, RowWrite, Verb};
pub(crate) use self::script::{Boundary, Savepoint, Script, changes_session_by_call, may_call_set_config};
pub(crate) use self::version::next_version;
use crate::schema::Schema;
use crate::settings::Settings;

/// How much SQL text the memo holds.
const MEMO_BYTES: u64 = 8 << 20;
const MEMO_ENTRIES: usize = 4096;

/// A schema, with the analyses made under it.
pub(crate) struct Analyzer {
    pub schema: Arc<Schema>,
    limits: Limits,
    memo: Cache<String, Arc<Analysis>, ByLength, RandomState>,
}

#[derive(Clone, Copy)]
struct Limits {
    bytes: usize,
    depth: usize,
}

#[derive(Clone)]
struct ByLength;

impl Weighter<String, Arc<Analysis>> for ByLength {
    fn weight(&self, sql: &String, _: &Arc<Analysis>) -> u64 {
        (sql.len() as u64).max(MEMO_BYTES / MEMO_ENTRIES as u64)
    }
}

impl Analyzer {
    pub fn new(schema: Schema, settings: &Settings) -> Self {
        Self {
            schema: Arc::new(schema),
            limits: Limits { bytes: settings.max_sql_bytes, depth: settings.max_sql_depth },
            memo: Cache::with(MEMO_ENTRIES, MEMO_BYTES, ByLength, RandomState::default(), DefaultLifecycle::default()),
        }
    }

    pub fn analyze(&self, sql: &str) -> Arc<Analysis> {
        self.memo.get(sql).unwrap_or_else(|| {
            let analysis = Arc::new(Analysis::of(sql, &self.schema, self.limits));
            if sql.len() <= self.limits.bytes {
                self.memo.insert(sql.to_owned(), Arc::clone(&analysis));
            }
            analysis
        })
    }

    /// Whether a glance shows that `sql` changes nothing watched. It knows the forms that SeaORM writes.
    pub fn is_plainly_harmless(&self, sql: &str) -> bool {
        (sql.starts_with("SELECT ") || self.writes_unwatched_table(sql))
            && !sql.contains(';')
            && !may_call_set_config(sql)
            && self.schema.reach_of_calls(sql).is_empty()
    }

    fn writes_unwatched_table(&self, sql: &str) -> bool {
        const FORMS: [(&str, &str); 3] = [("INSERT INTO ", " ("), ("UPDATE ", " SET "), ("DELETE FROM ", " WHERE ")];
        let name = FORMS.iter().find_map(|(before, after)| {
            let (name, rest) = sql.strip_prefix(before)?.strip_prefix(['"', '`'])?.split_once(['"', '`'])?;
            rest.starts_with(after).then_some(name)
        });
        name.and_then(|name| self.schema.find(None, name)).is_some_and(|table| !table.matters)
    }
}

//! Statements other than queries and row writes, and strings of several. They are judged by their first words.

use sea_orm::{DbBackend, Statement, Value};

/// SQL that runs exactly as given, in no transaction of ours.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Script {
    /// Whether it may write rows of the tables and routines that it names.
    pub writes: bool,
    /// Whether it may write any others.
    pub is_unbounded: bool,
    pub changes_schema: bool,
    /// Whether later queries on its connection may mean other tables, or see other rows.
    pub changes_session: bool,
    pub may_commit: bool,
    /// The last thing that it does to a transaction.
    pub boundary: Option<Boundary>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Boundary {
    Begin,
    End,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Savepoint {
    Set(String),
    Release(String),
    RollBack(String),
}

impl Savepoint {
    pub(super) fn of(words: &[&str]) -> Option<Self> {
        let name = |words: &[&str]| words.strip_prefix(&["savepoint"]).unwrap_or(words).concat();
        match words {
            ["savepoint", rest @ ..] => Some(Self::Set(rest.concat())),
            ["release", rest @ ..] => Some(Self::Release(name(rest))),
            ["rollback", "to", rest @ ..] | ["rollback", _, "to", rest @ ..] => Some(Self::RollBack(name(rest))),
            _ => None,
        }
    }
}

/// Whether the statement is a query or a write of rows.
pub(super) fn is_about_rows(words: &[&str]) -> bool {
    const VERBS: [&str; 10] =
        ["select", "with", "values", "table", "(", "insert", "update", "delete", "replace", "merge"];
    words.first().is_some_and(|word| VERBS.contains(word))
}

impl Script {
    pub fn changes_data(&self) -> bool {
        self.writes || self.is_unbounded || self.changes_schema || self.may_commit
    }

    /// Takes in one more statement, in lowercase words.
    pub(super) fn add(&mut self, words: &[&str], backend: DbBackend) {
        let is_mysql = backend == DbBackend::MySql;
        let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(word));
        match words {
            [] => {}
            _ if is_about_rows(words) => self.writes = true,
            _ if let Some(savepoint) = Savepoint::of(words) => {
                // It may undo counter updates that were sent for earlier statements.
                self.is_unbounded |= matches!(savepoint, Savepoint::RollBack(_));
                self.writes = true;
            }
            ["begin", "not", ..] => self.run_anything(backend),
            ["begin", ..] | ["start", "transaction", ..] | ["xa", "start" | "begin", ..] => {
                self.may_commit |= is_mysql;
                self.boundary = Some(Boundary::Begin);
            }
            ["commit" | "end" | "rollback" | "abort" | "xa", ..] | ["prepare", "transaction", ..] => {
                self.cross(if has(&["chain"]) && !has(&["no"]) { Boundary::Begin } else { Boundary::End });
            }
            ["lock", ..] if is_mysql => self.cross(Boundary::Begin),
            ["unlock", ..] => self.cross(Boundary::End),
            ["set", "statement", ..] => self.writes = true,
            ["set", ..] if has(&["autocommit"]) => {
                self.cross(if has(&["0", "off", "false"]) { Boundary::Begin } else { Boundary::End });
            }
            ["set", "local", ..] => {}
            ["set" | "pragma", ..] => {
                let setting = &words[..words.len().min(3)];
                let renames = ["search_path", "schema", "role", "authorization"].iter().any(|it| setting.contains(it));
                self.changes_session |= renames || (has(&["uncommitted", "read_uncommitted"]) && is_lasting(words));
                // MySQL evaluates any expression here.
                self.writes |= is_mysql && has(&["("]) && !has(&["sql_mode"]);
            }
            ["use", ..] => self.changes_session = true,
            ["explain" | "describe" | "desc", ..] => self.writes |= has(&["analyze", "analyse"]) && has_verb(words),
            ["analyze" | "optimize" | "check" | "repair" | "flush", ..] => {
                self.may_commit |= is_mysql;
                self.writes |= has_verb(words);
            }
            ["show" | "reset" | "discard" | "vacuum" | "reindex" | "cluster" | "checkpoint" | "lock" | "kill", ..]
            | ["listen" | "unlisten" | "notify" | "prepare" | "deallocate", ..]
            | ["declare" | "fetch" | "move" | "close", ..] => {}
            ["create" | "alter" | "drop" | "rename" | "grant" | "revoke" | "comment" | "refresh", ..]
            | ["attach" | "detach", ..] => {
                self.changes_schema = true;
                // PostgreSQL's CREATE TABLE AS runs a query, which may write.
                self.writes |= words.windows(2).any(|pair| pair == ["as", "with"]) && has_verb(words);
                self.may_commit |= is_mysql && !words.iter().take(4).any(|word| *word == "temporary");
            }
            ["truncate" | "copy" | "load", ..] => {
                self.writes = true;
                self.may_commit |= is_mysql && words[0] == "truncate";
            }
            _ => self.run_anything(backend),
        }
    }

    fn cross(&mut self, boundary: Boundary) {
        self.may_commit = true;
        self.boundary = Some(boundary);
    }

    fn run_anything(&mut self, backend: DbBackend) {
        self.is_unbounded = true;
        self.changes_schema = true;
        self.may_commit |= backend == DbBackend::MySql;
    }
}

fn has_verb(words: &[&str]) -> bool {
    words.iter().any(|word| ["insert", "update", "delete", "replace", "merge"].contains(word))
}

fn is_lasting(words: &[&str]) -> bool {
    match words {
        ["set", "transaction", ..] => false,
        ["pragma", ..] => words.iter().any(|word| ["1", "on", "true", "yes"].contains(word)),
        _ => true,
    }
}

pub(crate) fn may_call_set_config(sql: &str) -> bool {
    sql.contains("set_config") || sql.contains("SET_CONFIG")
}

/// Whether a query sets the search path or the role with `set_config`, beyond its transaction.
pub(crate) fn changes_session_by_call(statement: &Statement) -> bool {
    if !may_call_set_config(&statement.sql) {
        return false;
    }
    let values = statement.values.as_ref().map_or(&[][..], |values| &values.0);
    let sql = statement.sql.to_lowercase();
    let is_named = |name: &str| sql.contains(&format!("'{name}'")) || values.contains(&name.into());
    let is_local = (sql.contains("true") || values.contains(&Value::Bool(Some(true)))) && !sql.contains("false");
    (is_named("search_path") || is_named("role")) && !is_local
}

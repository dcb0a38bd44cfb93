//! Sorts a statement into what the handle must do about it.

use std::ops::ControlFlow;

use sea_orm::DbBackend;
use sqlparser::ast::{
    CascadeOption, FromTable, ObjectName, Query, SetExpr, Statement, TableObject, Truncate, Visit, Visitor,
    visit_relations,
};

use super::reads::ReadPlan;
use super::rows::{self, Part, RowWrite};
use super::script::{self, Savepoint, Script};
use super::tokens::Tokens;
use super::{Limits, insert};
use crate::schema::{Extent, Reach, Schema, Table, TableId, words};

#[derive(Debug)]
pub(crate) struct Analysis {
    pub plan: Plan,
    /// Tables and columns that it names and the schema lacks, which may be out of date.
    pub missing: Vec<String>,
}

#[derive(Debug)]
pub(crate) enum Plan {
    /// `None` if it could not be parsed.
    Read(Option<ReadPlan>),
    /// A write that changes nothing watched.
    Unwatched,
    Write(Box<Write>),
    /// Several queries and writes in one string, and the same as a whole.
    Batch(Vec<String>, Script),
    /// With the tables that it truncates.
    Script(Script, Vec<TableId>),
    Savepoint(Savepoint),
}

#[derive(Debug, Default)]
pub(crate) struct Write {
    /// The text to send instead, which also sets `updated_at`.
    pub stamped: Option<String>,
    /// How to learn its rows, if that is possible.
    pub rows: Option<RowWrite>,
    /// Without `rows`, what it does to each of the tables that it joins.
    pub parts: Vec<Part>,
    /// Without `rows`, the tables to search afterwards for the rows that it changed.
    pub traced: Vec<TableId>,
    /// What it may change apart from those rows.
    pub reach: Reach,
    /// The tables that it truncates.
    pub emptied: Vec<TableId>,
}

impl Analysis {
    pub(super) fn of(sql: &str, schema: &Schema, limits: Limits) -> Self {
        let mut planner = Planner { schema, limits, missing: Vec::new() };
        let plan = planner.plan(sql);
        Self { plan, missing: planner.missing }
    }

    /// False for migrations and transaction control, which must not wait for the schema to be read again.
    pub fn depends_on_schema(&self) -> bool {
        match &self.plan {
            Plan::Savepoint(_) => false,
            Plan::Script(script, _) => {
                script.writes && !script.changes_schema && !script.is_unbounded && script.boundary.is_none()
            }
            _ => true,
        }
    }
}

pub(super) struct Planner<'a> {
    pub schema: &'a Schema,
    limits: Limits,
    pub missing: Vec<String>,
}

impl<'a> Planner<'a> {
    fn plan(&mut self, sql: &str) -> Plan {
        let Some(tokens) = (sql.len() <= self.limits.bytes).then(|| Tokens::of(sql, self.schema.backend)).flatten()
        else {
            return self.by_words(sql);
        };
        let statements = tokens.statements();
        let lowercase: Vec<_> = statements.iter().map(|statement| statement.to_lowercase()).collect();
        let words: Vec<_> = lowercase.iter().map(|statement| words::split(statement)).collect();
        let mut script = Script::default();
        words.iter().for_each(|words| script.add(words, self.schema.backend));
        // Only PostgreSQL truncates inside a transaction.
        let fits_a_batch = |words: &Vec<&str>| {
            script::is_about_rows(words)
                || (self.schema.backend == DbBackend::Postgres && words.first() == Some(&"truncate"))
        };
        let is_batch = words.len() > 1 && words.iter().all(fits_a_batch);
        match &words[..] {
            [words] if let Some(savepoint) = Savepoint::of(words) => Plan::Savepoint(savepoint),
            [words] if script::is_about_rows(words) || words.first() == Some(&"truncate") => {
                let plan = tokens.parse(self.limits.depth, |statement| match statement {
                    Statement::Truncate(truncate) => self.truncate(&truncate, script),
                    statement => self.statement(&statement, &tokens),
                });
                plan.unwrap_or_else(|| self.by_words(statements[0]))
            }
            _ if is_batch => {
                let is_write = |sql: &&&str| !matches!(self.plan(sql), Plan::Read(_) | Plan::Unwatched);
                match statements.iter().filter(is_write).count() {
                    0 => Plan::Unwatched,
                    _ => Plan::Batch(statements.into_iter().map(String::from).collect(), script),
                }
            }
            _ => Plan::Script(script, Vec::new()),
        }
    }

    /// Plans for SQL that is too long, too deep or too unusual to parse.
    fn by_words(&self, sql: &str) -> Plan {
        let lowercase = sql.to_lowercase();
        let words = words::split(&lowercase);
        let statements: Vec<_> = words.split(|word| *word == ";").filter(|words| !words.is_empty()).collect();
        if let [words] = statements[..]
            && script::is_about_rows(words)
        {
            let is_query = !matches!(words[0], "insert" | "update" | "delete" | "replace" | "merge");
            let reach =
                if words[0] == "select" { self.schema.reach_of_calls(sql) } else { self.schema.reach_of_text(sql) };
            return match reach.is_empty() {
                true if is_query => Plan::Read(None),
                true => Plan::Unwatched,
                false => Plan::Write(Box::new(Write { reach, ..Write::default() })),
            };
        }
        let mut script = Script::default();
        statements.iter().for_each(|words| script.add(words, self.schema.backend));
        // These semicolons may be inside strings, whose words must not be taken for a lasting change.
        Plan::Script(Script { boundary: None, changes_session: false, ..script }, Vec::new())
    }

    fn statement(&mut self, statement: &Statement, tokens: &Tokens) -> Plan {
        let mut survey = Survey { planner: self, reach: Reach::default(), writes: 0, ctes: Vec::new() };
        let _ = statement.visit(&mut survey);
        let Survey { reach, writes, ctes, .. } = survey;
        let calls = self.schema.reach_of_calls(tokens.text);
        if let (Statement::Query(query), 0, true) = (statement, writes, calls.is_empty()) {
            return Plan::Read(Some(ReadPlan::of(query, self.schema)));
        }
        let outermost = match statement {
            Statement::Query(query) => match &*query.body {
                SetExpr::Insert(write) | SetExpr::Update(write) | SetExpr::Delete(write) => write,
                _ => statement,
            },
            _ => statement,
        };
        let mut write = match outermost {
            Statement::Insert(insert) => insert::plan(self, insert, tokens),
            Statement::Update(update) => rows::plan_update(self, update, tokens),
            Statement::Delete(delete) => rows::plan_delete(self, delete, tokens),
            _ => None,
        }
        .unwrap_or_default();
        // A query for its rows would read the CTE of that name instead of the table.
        write.rows = write.rows.filter(|rows| !ctes.contains(&self.schema.tables[rows.table].name.to_lowercase()));
        write.rows = write.rows.filter(|rows| writes == 1 && self.schema.tables[rows.table].matters);
        if write.rows.is_none() {
            write.reach = self.schema.spread(reach);
            write.traced = write.reach.tables.keys().copied().filter(|&id| self.should_trace(id, &calls)).collect();
        }
        write.reach.merge(&calls);
        if write.rows.is_none() && write.reach.is_empty() { Plan::Unwatched } else { Plan::Write(Box::new(write)) }
    }

    fn should_trace(&self, id: TableId, calls: &Reach) -> bool {
        let (schema, table) = (self.schema, &self.schema.tables[id]);
        // PostgreSQL refuses to truncate a table on which a cursor is open.
        let may_truncate = |reach: &Reach| reach.is_unbounded || reach.tables.get(&id) == Some(&Extent::Removes);
        let triggers = schema.tables.iter().filter(|table| table.has_triggers).map(|table| &table.side_writes);
        schema.backend == DbBackend::Postgres
            && table.is_inspectable
            && !table.is_triggered
            && schema.touches_above(id).iter().any(|touch| touch.column().is_some())
            && !triggers.chain([calls]).any(may_truncate)
    }

    fn truncate(&mut self, truncate: &Truncate, script: Script) -> Plan {
        let named = truncate.table_names.iter().filter_map(|target| self.table(&target.name));
        let mut emptied: Vec<_> = named.map(|table| table.id).collect();
        let mut next = 0;
        while truncate.cascade == Some(CascadeOption::Cascade) && next < emptied.len() {
            for key in &self.schema.tables[emptied[next]].referrers {
                if !emptied.contains(&key.child) {
                    emptied.push(key.child);
                }
            }
            next += 1;
        }
        if script.may_commit {
            return Plan::Script(script, emptied);
        }
        let tables = emptied.iter().map(|&table| (table, Extent::Moves)).collect();
        let reach = self.schema.spread(Reach { tables, is_unbounded: false });
        if reach.is_empty() {
            Plan::Unwatched
        } else {
            Plan::Write(Box::new(Write { reach, emptied, ..Write::default() }))
        }
    }

    pub fn table(&mut self, name: &ObjectName) -> Option<&'a Table> {
        let table = self.schema.table(name);
        if table.is_none() {
            self.missing.extend(name.0.last().and_then(|part| part.as_ident()).map(|ident| self.schema.fold(ident)));
        }
        table
    }
}

/// Finds every write in a statement, and looks up every table.
struct Survey<'a, 'b> {
    planner: &'a mut Planner<'b>,
    reach: Reach,
    writes: usize,
    ctes: Vec<String>,
}

impl Survey<'_, '_> {
    fn add(&mut self, targets: &impl Visit, extent: impl Fn(&Table) -> Extent) {
        let schema = self.planner.schema;
        let _ = visit_relations(targets, |name| {
            if let Some(table) = schema.table(name) {
                self.reach.add(table.id, extent(table));
            }
            ControlFlow::<()>::Continue(())
        });
    }
}

impl Visitor for Survey<'_, '_> {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        let ctes = query.with.iter().flat_map(|with| &with.cte_tables);
        self.ctes.extend(ctes.map(|cte| cte.alias.name.value.to_lowercase()));
        ControlFlow::Continue(())
    }

    fn pre_visit_relation(&mut self, name: &ObjectName) -> ControlFlow<()> {
        let last = name.0.last().and_then(|part| part.as_ident());
        if last.is_some_and(|last| !self.ctes.contains(&last.value.to_lowercase())) {
            self.planner.table(name);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_statement(&mut self, statement: &Statement) -> ControlFlow<()> {
        let schema = self.planner.schema;
        let extent_of = |table: &Table, assignments| {
            let assigned = rows::assigned_columns(schema, table, assignments);
            schema.extent_of_update(table, |column| table.alters_keys || assigned.contains(&Some(column)))
        };
        // A constraint of SQLite's may say ON CONFLICT REPLACE.
        let may_replace = |table: &Table| schema.backend == DbBackend::Sqlite && !table.is_inspectable;
        match statement {
            Statement::Query(_) => return ControlFlow::Continue(()),
            Statement::Insert(insert) if matches!(insert.table, TableObject::TableName(_)) => {
                self.add(&insert.table, |table| match insert::replaces(insert) || may_replace(table) {
                    true => Extent::Removes,
                    false => extent_of(table, insert::conflict_assignments(insert)).max(Extent::Moves),
                });
            }
            Statement::Update(update) => {
                self.add(&update.table, |table| match update.or.is_some() || may_replace(table) {
                    true => Extent::Removes,
                    false => extent_of(table, &update.assignments),
                })
            }
            Statement::Delete(delete) => {
                let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) = &delete.from;
                self.add(from, |_| Extent::Removes);
                if schema.backend == DbBackend::MySql {
                    self.add(&delete.using, |_| Extent::Removes);
                }
            }
            Statement::Merge(merge) => self.add(&merge.table, |_| Extent::Removes),
            _ => drop(self.reach.merge(&schema.reach_of_anything())),
        }
        self.writes += 1;
        ControlFlow::Continue(())
    }
}

//! Walks a query once, and finds every table, column and function that it uses.

use std::ops::ControlFlow::{self, Continue};
use std::ptr;

use foldhash::{HashMap, HashSet};
use sea_orm::DbBackend;
use sqlparser::ast::{
    BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, GroupByExpr, Ident, InTarget,
    JoinConstraint, JoinOperator, ObjectName, Query, Select, SelectItem, SelectItemQualifiedWildcardKind, SetExpr,
    TableFactor, TableWithJoins, Value, ValueWithSpan, Visit, Visitor,
};

use super::confine::{self, Source};
use super::mentions::Mentions;
use super::{ReadPlan, Scan};
use crate::schema::{Schema, Table};
use crate::tag::Columns;

const DECLARE: &str = "name the tables behind it in `#[cached(reads(..))]`, and pass anything else as an argument";

/// Built-in functions that read or change what no table holds, or that run SQL of their own.
const STATEFUL_PREFIXES: [&str; 7] = ["pg_", "pragma_", "lo_", "txid_", "query_to_", "table_to_", "dblink"];
const STATEFUL_FUNCTIONS: [&str; 18] = [
    "nextval",
    "currval",
    "lastval",
    "setval",
    "current_setting",
    "set_config",
    "ts_stat",
    "last_insert_id",
    "last_insert_rowid",
    "found_rows",
    "row_count",
    "changes",
    "total_changes",
    "get_lock",
    "release_lock",
    "is_free_lock",
    "is_used_lock",
    "load_file",
];
/// These have a prefix of that list, and no state.
const HARMLESS_FUNCTIONS: [&str; 4] = ["pg_sleep", "pg_typeof", "pg_size_pretty", "pg_column_size"];

pub(super) fn plan(query: &Query, schema: &Schema) -> ReadPlan {
    let mut survey = Survey {
        schema,
        plan: ReadPlan::default(),
        names: Vec::new(),
        mentions: Mentions::default(),
        ctes: HashSet::default(),
        seen: HashSet::default(),
        unused: counted_columns(query).unwrap_or_default(),
        parents: Vec::new(),
        may_be_misparsed: false,
    };
    let _ = query.visit(&mut survey);
    let Survey { mut plan, names, mentions, may_be_misparsed, .. } = survey;
    let mut columns = HashMap::default();
    for (scan, name) in plan.scans.iter_mut().zip(&names) {
        let table = &schema.tables[scan.table];
        scan.columns |= *columns.entry((table.id, &name.value)).or_insert_with(|| mentions.columns(table, name));
        scan.bounds.retain(|_| !may_be_misparsed);
    }
    plan
}

/// What an expression is to those inside it.
#[derive(Clone, Copy, PartialEq)]
enum Parent {
    Path,
    /// An OR can stand directly inside it.
    Encloses,
    Operator,
}

struct Survey<'a> {
    schema: &'a Schema,
    plan: ReadPlan,
    /// What each scan's table is called in the query.
    names: Vec<Ident>,
    mentions: Mentions,
    ctes: HashSet<String>,
    /// The table names that a SELECT has accounted for.
    seen: HashSet<*const ObjectName>,
    /// Columns that are selected only to be counted.
    unused: HashSet<*const Expr>,
    parents: Vec<Parent>,
    /// The parser may have ranked the operators otherwise than the database does.
    may_be_misparsed: bool,
}

impl<'a> Survey<'a> {
    fn opaque(&mut self, why: String) {
        self.plan.opaque.get_or_insert(why);
    }

    fn may_be_cte(&self, name: &ObjectName) -> bool {
        matches!(&name.0[..], [only] if only.as_ident().is_some_and(|only| self.ctes.contains(&only.value.to_lowercase())))
    }

    fn add(&mut self, table: &Table, name: &Ident, scan: Scan) {
        self.plan.opaque = self.plan.opaque.take().or_else(|| table.opacity());
        self.plan.scans.push(scan);
        self.names.push(name.clone());
    }

    fn add_whole(&mut self, name: &ObjectName) {
        match (self.schema.table(name), last(name)) {
            (Some(table), Some(last)) => {
                self.add(table, last, Scan { table: table.id, columns: Columns::DATA, bounds: Vec::new() })
            }
            _ if self.may_be_cte(name) => {}
            _ => self.opaque(format!("{name} is not a table that the cache can watch: {DECLARE}")),
        }
    }

    fn source<'q>(&self, factor: &'q TableFactor) -> Source<'q>
    where
        'a: 'q,
    {
        match factor {
            TableFactor::Table { name, alias, args: None, version: None, .. }
                if !self.may_be_cte(name) && alias.as_ref().is_none_or(|alias| alias.columns.is_empty()) =>
            {
                Source {
                    factor,
                    table: self.schema.table(name),
                    name: alias.as_ref().map(|alias| &alias.name).or(last(name)),
                }
            }
            _ => Source { factor, table: None, name: None },
        }
    }

    fn call(&mut self, function: &ObjectName) {
        let name = last(function).map(|name| name.value.to_lowercase()).unwrap_or_default();
        let has_state =
            STATEFUL_FUNCTIONS.contains(&&*name) || STATEFUL_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
        if self.schema.is_routine(&name) || has_state && !HARMLESS_FUNCTIONS.contains(&&*name) {
            self.opaque(format!("the cache cannot see what `{name}` reads: {DECLARE}"));
        }
    }

    fn arguments(&mut self, arguments: &[FunctionArg]) {
        for argument in arguments {
            let (FunctionArg::Named { arg, .. } | FunctionArg::ExprNamed { arg, .. } | FunctionArg::Unnamed(arg)) =
                argument;
            if let FunctionArgExpr::QualifiedWildcard(source) = arg {
                self.mentions.all_of(source);
            }
        }
    }
}

impl Visitor for Survey<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        self.ctes
            .extend(query.with.iter().flat_map(|with| &with.cte_tables).map(|cte| cte.alias.name.value.to_lowercase()));
        let mut bodies = vec![&*query.body];
        while let Some(body) = bodies.pop() {
            match body {
                SetExpr::SetOperation { left, right, .. } => bodies.extend([&**left, &**right]),
                SetExpr::Select(_) | SetExpr::Query(_) | SetExpr::Values(_) => {}
                _ => self.opaque("a `TABLE` query is not analysed: write it as a SELECT".into()),
            }
        }
        Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<()> {
        let factors = select
            .from
            .iter()
            .flat_map(|chain| [&chain.relation].into_iter().chain(chain.joins.iter().map(|join| &join.relation)));
        let sources: Vec<Source> = factors.map(|factor| self.source(factor)).collect();
        let mut columns = Columns::ROWS;
        for item in &select.projection {
            match item {
                SelectItem::Wildcard(_) => columns = Columns::DATA,
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), _) => {
                    self.mentions.all_of(name)
                }
                _ => {}
            }
        }
        self.mentions.is_total |= select.from.iter().any(is_natural);
        let mut bounds = vec![Vec::new(); sources.len()];
        for ((source, column), operands) in confine::bounds(select, &sources, self.schema) {
            bounds[source].push((column, operands));
        }
        for (source, mut bounds) in sources.iter().zip(bounds) {
            if let Source { factor: TableFactor::Table { name: written, .. }, table: Some(table), name: Some(name) } =
                source
            {
                bounds.retain(|(column, _)| table.columns[*column].is_key);
                bounds.sort_by_key(|(column, operands)| (table.primary_key != [*column], operands.len(), *column));
                self.seen.insert(ptr::from_ref(written));
                self.add(table, name, Scan { table: table.id, columns, bounds });
            }
        }
        Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
        match factor {
            TableFactor::Table { name, args: Some(arguments), .. } if self.schema.table(name).is_none() => {
                self.seen.insert(ptr::from_ref(name));
                self.call(name);
                self.arguments(&arguments.args);
            }
            TableFactor::Function { name, args, .. } => {
                self.call(name);
                self.arguments(args);
            }
            TableFactor::NestedJoin { table_with_joins, .. } => self.mentions.is_total |= is_natural(table_with_joins),
            _ => {}
        }
        Continue(())
    }

    fn pre_visit_relation(&mut self, name: &ObjectName) -> ControlFlow<()> {
        if !self.seen.contains(&ptr::from_ref(name)) {
            self.add_whole(name);
        }
        Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        let is_mysql = self.schema.backend == DbBackend::MySql;
        let parent = self.parents.last().copied();
        self.parents.push(match expr {
            Expr::CompoundIdentifier(_) => Parent::Path,
            Expr::Nested(_) | Expr::Function(_) | Expr::Case { .. } | Expr::Exists { .. } | Expr::Subquery(_) => {
                Parent::Encloses
            }
            Expr::In { .. } | Expr::BinaryOp { op: BinaryOperator::Or, .. } => Parent::Encloses,
            _ => Parent::Operator,
        });
        match expr {
            Expr::Identifier(name) => self.mentions.value(name),
            Expr::CompoundIdentifier(parts) if !self.unused.contains(&ptr::from_ref(expr)) => self.mentions.path(parts),
            Expr::QualifiedWildcard(source, _) => self.mentions.all_of(source),
            Expr::Wildcard(_) => self.mentions.is_total = true,
            Expr::In { target: InTarget::Table { name, .. }, .. } => self.add_whole(name),
            Expr::BinaryOp { op: BinaryOperator::Or, .. } => self.may_be_misparsed |= parent == Some(Parent::Operator),
            // In MySQL, `||` is OR, and all three rank below AND.
            Expr::BinaryOp {
                op: BinaryOperator::StringConcat | BinaryOperator::Xor | BinaryOperator::Assignment,
                ..
            } => {
                self.may_be_misparsed |= is_mysql;
            }
            Expr::Function(function) => {
                self.call(&function.name);
                if let FunctionArguments::List(list) = &function.args {
                    self.arguments(&list.args);
                }
            }
            _ => {}
        }
        Continue(())
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.parents.pop();
        Continue(())
    }

    fn pre_visit_ident(&mut self, name: &Ident) -> ControlFlow<()> {
        if self.schema.backend == DbBackend::MySql && name.quote_style.is_none() && name.value.starts_with('@') {
            self.opaque("it reads a session variable: pass the value as an argument".into());
        }
        if self.parents.last() != Some(&Parent::Path) {
            self.mentions.name(name);
        }
        Continue(())
    }

    fn pre_visit_value(&mut self, value: &ValueWithSpan) -> ControlFlow<()> {
        // A name, under MySQL's ANSI_QUOTES.
        self.mentions.is_total |= matches!(value.value, Value::DoubleQuotedString(_));
        Continue(())
    }
}

fn last(name: &ObjectName) -> Option<&Ident> {
    name.0.last()?.as_ident()
}

fn is_natural(chain: &TableWithJoins) -> bool {
    use JoinOperator::{CrossJoin, FullOuter, Inner, Join, Left, LeftOuter, Right, RightOuter};
    chain.joins.iter().any(|join| match &join.join_operator {
        Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on)
        | CrossJoin(on) => *on == JoinConstraint::Natural,
        _ => true,
    })
}

/// SeaORM counts with `SELECT COUNT(*) FROM (SELECT every column ..)`, which uses none of those columns.
fn counted_columns(query: &Query) -> Option<HashSet<*const Expr>> {
    fn plain(query: &Query) -> Option<&Select> {
        let select = query.body.as_select()?;
        let is_ungrouped = matches!(&select.group_by, GroupByExpr::Expressions(groups, _) if groups.is_empty());
        (is_ungrouped && select.distinct.is_none() && select.having.is_none() && query.order_by.is_none())
            .then_some(select)
    }
    let outer = plain(query).filter(|outer| outer.selection.is_none())?;
    let (
        [SelectItem::ExprWithAlias { expr: count, .. }],
        [TableWithJoins { relation: TableFactor::Derived { subquery, .. }, joins }],
    ) = (&outer.projection[..], &outer.from[..])
    else {
        return None;
    };
    let inner = plain(subquery).filter(|_| joins.is_empty() && count.to_string().eq_ignore_ascii_case("count(*)"))?;
    let columns = inner.projection.iter().filter_map(|item| match item {
        SelectItem::UnnamedExpr(column @ Expr::CompoundIdentifier(_)) => Some(ptr::from_ref(column)),
        _ => None,
    });
    Some(columns.collect())
}

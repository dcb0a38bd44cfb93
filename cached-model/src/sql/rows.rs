//! How to learn which rows a write to one table changes.

use sea_orm::DbBackend;
use sqlparser::ast::{
    Assignment, AssignmentTarget, BinaryOperator, Delete, Expr, FromTable, Ident, ObjectName, SelectItem, TableFactor,
    TableWithJoins, Update, UpdateTableFromKind,
};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::Token;

use super::plan::{Planner, Write};
use super::tokens::Tokens;
use super::{Constant, Fragment, Insertion, column_list, next_version};
use crate::schema::{ColumnId, Kind, Schema, Table, TableId};
use crate::tag::Columns;

/// MySQL refuses to join more tables.
const MAX_JOINED: usize = 61;

#[derive(Debug)]
pub(crate) struct RowWrite {
    pub table: TableId,
    pub verb: Verb,
    pub returning: Returning,
}

#[derive(Debug)]
pub(crate) enum Verb {
    Insert(Insertion),
    Update(Filter, Assignments),
    Delete(Filter),
}

/// What a statement of MySQL's that writes several tables does to one of them.
#[derive(Debug)]
pub(crate) struct Part {
    pub table: TableId,
    /// As [`Filter::select`].
    pub select: Fragment,
    /// `None` for a delete.
    pub assignments: Option<Assignments>,
}

#[derive(Debug)]
pub(crate) enum Returning {
    /// The statement returns every column.
    Star,
    /// Where it returns each tracked column.
    At(Vec<Option<usize>>),
    /// It returns nothing, but this text for it would return the tracked columns.
    Addable(String),
    Unavailable,
}

#[derive(Debug)]
pub(crate) struct Assignments {
    pub columns: Columns,
    /// The tracked columns that may change.
    pub tracked: Vec<(ColumnId, Option<Constant>)>,
}

/// The rows that an UPDATE or DELETE picks.
#[derive(Debug)]
pub(crate) struct Filter {
    /// A query for their tracked columns, short of its locking clause, if it picks the same rows again.
    pub select: Option<Fragment>,
    /// Whether a row that it picked, and that is locked, is sure to be picked again.
    pub is_stable: bool,
    /// What each tracked column must equal.
    pub pins: Vec<Option<Constant>>,
}

/// The written table, as a statement names it.
pub(super) struct Target<'a> {
    pub schema: &'a Schema,
    pub table: &'a Table,
    pub name: &'a Ident,
}

impl<'a> Target<'a> {
    pub fn new(schema: &'a Schema, name: &'a ObjectName, alias: Option<&'a Ident>) -> Option<Self> {
        Some(Self { schema, table: schema.table(name)?, name: alias.or(name.0.last()?.as_ident())? })
    }

    fn of(schema: &'a Schema, factor: &'a TableFactor) -> Option<Self> {
        let TableFactor::Table { name, alias, .. } = factor else { return None };
        Self::new(schema, name, alias.as_ref().map(|alias| &alias.name))
    }

    fn is_called(&self, name: &Ident) -> bool {
        self.schema.fold(name) == self.schema.fold(self.name)
    }

    pub fn qualifier(&self) -> String {
        format!("{}.", self.name)
    }

    pub fn column(&self, expr: &Expr) -> Option<ColumnId> {
        match expr {
            Expr::Identifier(column) => self.schema.column(self.table, column),
            Expr::CompoundIdentifier(parts) => match &parts[..] {
                [.., table, column] if self.is_called(table) => self.schema.column(self.table, column),
                _ => None,
            },
            _ => None,
        }
    }

    /// `sql` is the text that will be sent, which may be longer than that of `tokens`.
    pub fn returning(&self, items: Option<&[SelectItem]>, tokens: &Tokens, sql: &str) -> Returning {
        let (backend, table) = (self.schema.backend, self.table);
        match items {
            Some([SelectItem::Wildcard(_)]) => Returning::Star,
            Some(items) => {
                let plain = items.iter().map_while(|item| match item {
                    SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(self.column(expr)),
                    _ => None,
                });
                let plain: Vec<_> = plain.collect();
                let place = |id| plain.iter().position(|it| *it == Some(id) && table.columns[id].kind != Kind::Other);
                Returning::At((0..table.tracked).map(place).collect())
            }
            // Under row-level security, RETURNING refuses rows that the statement alone may write.
            None if backend == DbBackend::MySql || table.has_row_security => Returning::Unavailable,
            None => {
                let qualifier = if backend == DbBackend::Postgres { self.qualifier() } else { String::new() };
                let end = sql.len() - (tokens.text.len() - tokens.end_before(tokens.end()));
                let columns = column_list(backend, table, &qualifier, 0..table.tracked);
                Returning::Addable(format!("{} RETURNING {columns}", &sql[..end]))
            }
        }
    }

    /// `None` if the schema lacks one of the columns, which is then noted as missing.
    pub fn assignments(&self, planner: &mut Planner, list: &[Assignment]) -> Option<Assignments> {
        let table = self.table;
        let Some(columns) = assigned_columns(self.schema, table, list).into_iter().collect::<Option<Vec<_>>>() else {
            planner.missing.extend(list.iter().map(|assignment| format!("{}.{}", table.name, assignment.target)));
            return None;
        };
        let is_rewritten = |id: ColumnId| {
            let column = &table.columns[id];
            let by_trigger = table.has_triggers && table.alters_keys && !table.primary_key.contains(&id);
            column.is_generated || column.changes_on_update || by_trigger
        };
        let constant = |id| {
            let is_it = |assignment: &&Assignment| {
                assigned_columns(self.schema, table, std::slice::from_ref(assignment)).contains(&Some(id))
            };
            Constant::of(&list.iter().rfind(is_it)?.value).filter(|_| !table.alters_keys)
        };
        let tracked = (0..table.tracked).filter(|&id| columns.contains(&id) || is_rewritten(id));
        Some(Assignments {
            tracked: tracked.map(|id| (id, constant(id))).collect(),
            columns: table.changed_by(columns.iter().copied().chain(table.stamped)),
        })
    }

    /// The assignment that keeps `updated_at`, if the table asks for one and `list` has none.
    pub fn stamp(&self, list: &[Assignment]) -> Option<String> {
        let id =
            self.table.stamped.filter(|&id| !assigned_columns(self.schema, self.table, list).contains(&Some(id)))?;
        let (backend, column, qualifier) = (self.schema.backend, &self.table.columns[id], self.qualifier());
        let owner = if backend == DbBackend::MySql { &qualifier } else { "" };
        Some(format!("{owner}{} = {}", column.sql, next_version(backend, column, &qualifier)))
    }

    /// `from` is the target with its own joins, and `others` are the tables of a FROM or USING clause.
    fn filter(
        &self,
        tokens: &Tokens,
        from: &[TableWithJoins],
        others: &[TableWithJoins],
        condition: Option<&Expr>,
    ) -> Filter {
        let verb = tokens.find(0, &[Keyword::UPDATE, Keyword::DELETE]);
        let is_joined = factors(from).count() + others.len() > 1;
        let mut pins = vec![None; self.table.tracked];
        let mut conditions = Vec::from_iter(condition);
        while let Some(condition) = conditions.pop() {
            match condition {
                Expr::Nested(inner) => conditions.push(inner),
                Expr::BinaryOp { left, op: BinaryOperator::And, right } => conditions.extend([&**left, right]),
                Expr::BinaryOp { left, op: BinaryOperator::Eq, right } => {
                    if let Some(pin) = self.column(left).and_then(|column| pins.get_mut(column)) {
                        *pin = Constant::of(right).or(pin.take());
                    }
                }
                _ => {}
            }
        }
        let is_call_or_query = |item| match (tokens.token(item), tokens.token(item + 1)) {
            (Token::Word(word), Token::LParen) => {
                ![Keyword::IN, Keyword::AND, Keyword::OR, Keyword::NOT, Keyword::WHERE, Keyword::CAST]
                    .contains(&word.keyword)
            }
            _ => matches!(tokens.keyword(item), Keyword::SELECT | Keyword::LIMIT),
        };
        let is_stable =
            !is_joined && !(tokens.find(verb, &[Keyword::WHERE, Keyword::LIMIT])..tokens.end()).any(is_call_or_query);
        Filter { select: self.select(tokens, from, others), is_stable, pins }
    }

    fn part(&self, tokens: &Tokens, from: &[TableWithJoins], assignments: Option<Assignments>) -> Option<Part> {
        let is_of_use = self.schema.backend == DbBackend::MySql && self.table.matters && self.table.is_inspectable;
        let select = self.select(tokens, from, &[]).filter(|_| is_of_use)?;
        Some(Part { table: self.table.id, select, assignments })
    }

    fn select(&self, tokens: &Tokens, from: &[TableWithJoins], others: &[TableWithJoins]) -> Option<Fragment> {
        let backend = self.schema.backend;
        let verb = tokens.find(0, &[Keyword::UPDATE, Keyword::DELETE]);
        let end = tokens.find(verb, &[Keyword::RETURNING]);
        let start = tokens.find(verb, &[Keyword::WHERE, Keyword::ORDER, Keyword::LIMIT]).min(end);
        // Asked twice, these would answer differently or act twice.
        let is_unrepeatable = |item| match tokens.token(item) {
            Token::Word(word) if *tokens.token(item + 1) == Token::LParen => {
                const VOLATILE: [&str; 6] = ["rand", "random", "nextval", "sleep", "get_lock", "last_insert_id"];
                let name = word.value.to_lowercase();
                VOLATILE.contains(&&*name) || name.contains("advisory") || self.schema.is_routine(&name)
            }
            Token::Assignment => true,
            _ => tokens.keyword(item) == Keyword::CURRENT,
        };
        let is_cut_anywhere = tokens.find(start, &[Keyword::LIMIT]) < end && !self.is_ordered_by_key(tokens, start);
        if is_cut_anywhere || (0..verb).chain(start..end).any(is_unrepeatable) {
            return None;
        }
        let listed = |tables: &[TableWithJoins]| {
            let text = tables.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
            let tokens = Tokens::of(&text, backend)?;
            tokens.fragment(0..tokens.end())
        };
        let mut select = tokens.fragment(0..verb)?;
        select.push(if factors(from).count() > 1 { " SELECT DISTINCT " } else { " SELECT " });
        select.push(&column_list(backend, self.table, &self.qualifier(), 0..self.table.tracked));
        select.push(" FROM ");
        select.append(&listed(from)?);
        if !others.is_empty() {
            select.push(" WHERE EXISTS (SELECT 1 FROM ");
            select.append(&listed(others)?);
        }
        select.push(" ");
        select.append(&tokens.fragment(start..end)?);
        select.push(if others.is_empty() { "" } else { ")" });
        Some(select)
    }

    fn is_ordered_by_key(&self, tokens: &Tokens, start: usize) -> bool {
        let order = tokens.find(start, &[Keyword::ORDER])..tokens.find(start, &[Keyword::LIMIT]);
        let is_listed = |&column: &ColumnId| {
            let name = &self.table.columns[column].name;
            order.clone().any(|item| matches!(tokens.token(item), Token::Word(word) if word.value == *name))
        };
        !self.table.primary_key.is_empty() && self.table.primary_key.iter().all(is_listed)
    }
}

pub(super) fn plan_update(planner: &mut Planner, update: &Update, tokens: &Tokens) -> Option<Write> {
    let from = std::slice::from_ref(&update.table);
    let schema = planner.schema;
    // MySQL can assign to any of the joined tables.
    let owns = |target: &Target, assignment: &Assignment| {
        assigned_names(assignment).iter().all(|name| match &name.0[..] {
            [.., table, _] => table.as_ident().is_some_and(|table| target.is_called(table)),
            _ => name.0[0].as_ident().is_some_and(|column| schema.column(target.table, column).is_some()),
        })
    };
    let targets = || factors(from).filter_map(|factor| Target::of(schema, factor));
    let owns_all = |target: &Target| update.assignments.iter().all(|assignment| owns(target, assignment));
    let Some(target) = targets().find(|target| update.table.joins.is_empty() || owns_all(target)) else {
        let part = |target: Target| {
            let own: Vec<_> = update.assignments.iter().filter(|it| owns(&target, it)).cloned().collect();
            own.first()?;
            target.part(tokens, from, Some(target.assignments(planner, &own)?))
        };
        return Some(Write { parts: targets().take(MAX_JOINED).filter_map(part).collect(), ..Write::default() });
    };
    let assignments = target.assignments(planner, &update.assignments)?;

    let stamped = target.stamp(&update.assignments).and_then(|stamp| match schema.backend {
        // Last, because each of MySQL's assignments sees those before it.
        DbBackend::MySql => {
            let set = tokens.find(0, &[Keyword::SET]);
            let end = tokens.find(set, &[Keyword::WHERE, Keyword::ORDER, Keyword::LIMIT, Keyword::RETURNING]);
            Some(splice(tokens.text, &[(tokens.end_before(end), format!(", {stamp}"))]))
        }
        _ => Some(splice(tokens.text, &[(tokens.end_of_set()?, format!(" {stamp},"))])),
    });
    let others = match &update.from {
        Some(UpdateTableFromKind::BeforeSet(others) | UpdateTableFromKind::AfterSet(others)) => &others[..],
        None => &[],
    };
    let rows = (target.table.is_inspectable && update.or.is_none()).then(|| RowWrite {
        table: target.table.id,
        verb: Verb::Update(target.filter(tokens, from, others, update.selection.as_ref()), assignments),
        returning: match update.limit {
            Some(_) if update.returning.is_none() => Returning::Unavailable,
            _ => target.returning(update.returning.as_deref(), tokens, stamped.as_deref().unwrap_or(tokens.text)),
        },
    });
    Some(Write { stamped, rows, ..Write::default() })
}

pub(super) fn plan_delete(planner: &mut Planner, delete: &Delete, tokens: &Tokens) -> Option<Write> {
    let schema = planner.schema;
    let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) = &delete.from;
    let using = delete.using.as_deref().unwrap_or_default();
    // MySQL names its targets apart from the tables that it joins, in one of two ways.
    let (names, from, others): (Vec<_>, _, _) = match &from[..] {
        _ if !delete.tables.is_empty() => (delete.tables.iter().collect(), &from[..], &[][..]),
        _ if schema.backend == DbBackend::MySql && !using.is_empty() => {
            (factors(from).map(table_name).collect::<Option<_>>()?, using, &[][..])
        }
        [only] if only.joins.is_empty() => (Vec::new(), &from[..], using),
        _ => return None,
    };
    let is_named = |target: &Target| {
        names.is_empty() || names.iter().filter_map(|name| name.0.last()?.as_ident()).any(|name| target.is_called(name))
    };
    let mut targets = factors(from).filter_map(|factor| Target::of(schema, factor)).filter(is_named);
    if names.len() > 1 {
        let parts = targets.take(MAX_JOINED).filter_map(|target| target.part(tokens, from, None)).collect();
        return Some(Write { parts, ..Write::default() });
    }
    let target = targets.next()?;
    let rows = target.table.is_inspectable.then(|| RowWrite {
        table: target.table.id,
        verb: Verb::Delete(target.filter(tokens, from, others, delete.selection.as_ref())),
        returning: match delete.limit {
            Some(_) if delete.returning.is_none() => Returning::Unavailable,
            _ => target.returning(delete.returning.as_deref(), tokens, tokens.text),
        },
    });
    Some(Write { rows, ..Write::default() })
}

fn factors(tables: &[TableWithJoins]) -> impl Iterator<Item = &TableFactor> {
    tables.iter().flat_map(|table| [&table.relation].into_iter().chain(table.joins.iter().map(|join| &join.relation)))
}

fn table_name(factor: &TableFactor) -> Option<&ObjectName> {
    if let TableFactor::Table { name, .. } = factor { Some(name) } else { None }
}

fn assigned_names(assignment: &Assignment) -> &[ObjectName] {
    match &assignment.target {
        AssignmentTarget::ColumnName(name) => std::slice::from_ref(name),
        AssignmentTarget::Tuple(names) => names,
    }
}

/// `None` for each that `table` lacks.
pub(super) fn assigned_columns(schema: &Schema, table: &Table, list: &[Assignment]) -> Vec<Option<ColumnId>> {
    list.iter().flat_map(assigned_names).map(|name| named_column(schema, table, name)).collect()
}

pub(super) fn named_column(schema: &Schema, table: &Table, name: &ObjectName) -> Option<ColumnId> {
    // `a.b` is a field of a column in PostgreSQL, and a column of a table elsewhere.
    let part = if schema.backend == DbBackend::Postgres { name.0.first() } else { name.0.last() };
    schema.column(table, part?.as_ident()?)
}

/// Inserts each text at its byte, which are in order.
pub(super) fn splice(sql: &str, insertions: &[(usize, String)]) -> String {
    let (mut spliced, mut copied) = (String::new(), 0);
    for (at, text) in insertions {
        spliced.extend([&sql[copied..*at], text]);
        copied = *at;
    }
    spliced + &sql[copied..]
}

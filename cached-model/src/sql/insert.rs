//! How to learn which rows an INSERT adds, and which it runs into.

use sea_orm::DbBackend;
use sqlparser::ast::{
    Assignment, BinaryOperator, ConflictTarget, Expr, Insert, OnConflict, OnConflictAction, OnInsert, SetExpr,
    SqliteOnConflict, TableObject,
};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::Token;

use super::plan::{Planner, Write};
use super::rows::{Target, assigned_columns, named_column, splice};
use super::tokens::Tokens;
use super::version::first_version;
use super::{Assignments, Constant, Fragment, RowWrite, Verb};
use crate::schema::{Cell, ColumnId};

#[derive(Debug)]
pub(crate) struct Insertion {
    /// The tracked columns of each row of VALUES. An auto-increment column that is left out is NULL.
    pub rows: Option<Vec<Vec<Option<Constant>>>>,
    /// The tracked auto-increment column, if the statement leaves it out.
    pub numbered: Option<ColumnId>,
    pub conflict: Conflict,
    /// For each row of VALUES, a condition that finds every row it can run into, and afterwards the row itself.
    pub rivals: Option<Vec<Fragment>>,
}

#[derive(Debug)]
pub(crate) enum Conflict {
    Fail,
    Skip,
    Update(Assignments),
    Replace,
}

pub(super) fn replaces(insert: &Insert) -> bool {
    insert.replace_into || insert.or == Some(SqliteOnConflict::Replace)
}

pub(super) fn conflict_assignments(insert: &Insert) -> &[Assignment] {
    match &insert.on {
        Some(OnInsert::DuplicateKeyUpdate(list)) => list,
        Some(OnInsert::OnConflict(OnConflict { action: OnConflictAction::DoUpdate(update), .. })) => {
            &update.assignments
        }
        _ => &[],
    }
}

pub(super) fn plan(planner: &mut Planner, insert: &Insert, tokens: &Tokens) -> Option<Write> {
    let schema = planner.schema;
    let TableObject::TableName(name) = &insert.table else { return None };
    let target = Target::new(schema, name, insert.table_alias.as_ref().map(|alias| &alias.alias))?;
    let table = target.table;

    let values: Option<Vec<Vec<&Expr>>> = match insert.source.as_deref() {
        Some(query) if let SetExpr::Values(values) = &*query.body => {
            let rows = values.rows.iter().map(|row| row.content.iter().collect());
            query.limit_clause.is_none().then(|| rows.collect())
        }
        Some(_) => None,
        None => Some(vec![insert.assignments.iter().map(|assignment| &assignment.value).collect()]),
    };
    let listed: Vec<_> = if !insert.columns.is_empty() {
        insert.columns.iter().map(|name| named_column(schema, table, name)).collect()
    } else if insert.source.is_none() {
        assigned_columns(schema, table, &insert.assignments)
    } else {
        let is_skipped = |id: ColumnId| schema.backend == DbBackend::Sqlite && table.columns[id].is_generated;
        let mut all: Vec<_> = (0..table.columns.len()).filter(|&id| !is_skipped(id)).collect();
        all.sort_by_key(|&id| table.columns[id].position);
        let width = values.as_ref().and_then(|rows| rows.first()).map_or(all.len(), Vec::len);
        // MySQL has columns that such a statement passes over.
        let is_sure = schema.backend != DbBackend::MySql || width == all.len();
        all.into_iter().take(width).map(|id| is_sure.then_some(id)).collect()
    };
    let Some(listed) = listed.into_iter().collect::<Option<Vec<_>>>() else {
        planner.missing.extend(insert.columns.iter().map(|column| format!("{}.{column}", table.name)));
        return None;
    };

    let updates = conflict_assignments(insert);
    // `id = id` is how MySQL says DO NOTHING.
    let is_idle = |assignment: &Assignment| {
        let column = target.column(&assignment.value);
        column.is_some() && assigned_columns(schema, table, std::slice::from_ref(assignment)) == [column]
    };
    let contested = contested_keys(&target, insert, &listed);
    // MySQL reports no rows, so they are easier to learn from a statement that can only insert.
    let is_unrivalled =
        schema.backend == DbBackend::MySql && !insert.ignore && contested.as_ref().is_some_and(Vec::is_empty);
    let conflict = if is_unrivalled {
        Conflict::Fail
    } else if replaces(insert) {
        Conflict::Replace
    } else if updates.iter().any(|update| schema.backend != DbBackend::MySql || !is_idle(update)) {
        Conflict::Update(target.assignments(planner, updates)?)
    } else if insert.on.is_some() || insert.ignore || insert.or == Some(SqliteOnConflict::Ignore) {
        Conflict::Skip
    } else {
        Conflict::Fail
    };

    let mut stamps = Vec::new();
    if values.is_some() && !insert.columns.is_empty() {
        stamps = stamp_values(&target, &listed, tokens).unwrap_or_default();
    }
    if matches!(conflict, Conflict::Update(_)) {
        stamps.extend(stamp_update(&target, updates, tokens));
    }
    let stamped = (!stamps.is_empty()).then(|| splice(tokens.text, &stamps));

    let numbered = (0..table.tracked).find(|id| table.columns[*id].is_auto_increment && !listed.contains(id));
    let constant = |row: &[&Expr], id| match listed.iter().position(|&listed| listed == id) {
        _ if table.alters_keys && (table.has_triggers || numbered != Some(id)) => None,
        Some(at) => Constant::of(row.get(at)?),
        None => (numbered == Some(id)).then_some(Constant::Literal(Cell::Null)),
    };
    let constants = |row: &Vec<&Expr>| (0..table.tracked).map(|id| constant(row, id)).collect();
    let computes_key = |row: &Vec<&Expr>| table.primary_key.iter().any(|&id| constant(row, id).is_none());
    let are_sought = |rows: &&Vec<_>| {
        !matches!(conflict, Conflict::Fail) || (schema.backend == DbBackend::MySql && rows.iter().any(computes_key))
    };
    let rivals = values.as_ref().filter(|rows| !table.alters_keys && are_sought(rows)).and_then(|rows| {
        let keys = contested?;
        rows.iter().map(|row| rivals_of(&target, &keys, &listed, row)).collect()
    });
    let insertion = Insertion {
        rows: values.as_ref().map(|rows| rows.iter().map(constants).collect()),
        numbered,
        conflict,
        rivals,
    };
    // OR FAIL keeps the rows before the one that fails.
    let rows = (table.is_inspectable && insert.or != Some(SqliteOnConflict::Fail)).then(|| RowWrite {
        table: table.id,
        verb: Verb::Insert(insertion),
        returning: target.returning(insert.returning.as_deref(), tokens, stamped.as_deref().unwrap_or(tokens.text)),
    });
    Some(Write { stamped, rows, ..Write::default() })
}

/// The unique keys on which the statement can meet another row.
fn contested_keys(target: &Target, insert: &Insert, listed: &[ColumnId]) -> Option<Vec<Vec<ColumnId>>> {
    let table = target.table;
    let mut keys: Vec<Vec<_>> = match &insert.on {
        Some(OnInsert::OnConflict(OnConflict {
            conflict_target: Some(ConflictTarget::Columns { columns, .. }),
            ..
        })) if !replaces(insert) => {
            vec![columns.iter().map(|column| target.schema.column(table, column)).collect::<Option<_>>()?]
        }
        _ => table.unique_keys.iter().cloned().collect::<Option<_>>()?,
    };
    keys.retain(|key| !key.iter().any(|id| table.columns[*id].is_auto_increment && !listed.contains(id)));
    Some(keys)
}

fn rivals_of(target: &Target, keys: &[Vec<ColumnId>], listed: &[ColumnId], row: &[&Expr]) -> Option<Fragment> {
    let backend = target.schema.backend;
    let mut condition = Fragment::default();
    condition.push(if keys.is_empty() { "1 = 0" } else { "" });
    for (at, key) in keys.iter().enumerate() {
        condition.push(if at == 0 { "" } else { " OR " });
        for (at, &id) in key.iter().enumerate() {
            let column = &target.table.columns[id];
            let value = row.get(listed.iter().position(|&listed| listed == id)?).filter(|value| is_fixed(value))?;
            let and = if at == 0 { "" } else { " AND " };
            let text = match backend {
                DbBackend::Postgres => format!("{and}{} = CAST({value} AS {})", column.sql, column.sql_type),
                _ => format!("{and}{} = {value}", column.sql),
            };
            let tokens = Tokens::of(&text, backend)?;
            condition.push(" ");
            condition.append(&tokens.fragment(0..tokens.end())?);
        }
    }
    Some(condition)
}

fn is_fixed(expr: &Expr) -> bool {
    match expr {
        Expr::Value(_) | Expr::TypedString(_) => true,
        Expr::Cast { expr, .. } | Expr::Nested(expr) => is_fixed(expr),
        Expr::UnaryOp { expr, .. } => matches!(**expr, Expr::Value(_)),
        Expr::BinaryOp { left, op: BinaryOperator::Plus | BinaryOperator::Minus | BinaryOperator::Multiply, right } => {
            is_fixed(left) && is_fixed(right)
        }
        _ => false,
    }
}

/// Adds `updated_at` to the list of columns and to each row.
fn stamp_values(target: &Target, listed: &[ColumnId], tokens: &Tokens) -> Option<Vec<(usize, String)>> {
    let column = &target.table.columns[target.table.stamped.filter(|id| !listed.contains(id))?];
    let verb = tokens.find(0, &[Keyword::INSERT, Keyword::REPLACE]);
    let outer = (verb..tokens.end()).filter(|&item| tokens.items[item].depth == 0);
    let is_values = |item| matches!(tokens.keyword(item), Keyword::VALUES | Keyword::VALUE);
    let values = outer.clone().find(|&item| is_values(item) && *tokens.token(item - 1) == Token::RParen)?;
    let version = format!(", {}", first_version(target.schema.backend, column));
    let is_in_rows = |&item: &usize| {
        matches!(tokens.token(item), Token::LParen | Token::RParen | Token::Comma)
            || tokens.keyword(item) == Keyword::ROW
    };
    let rows = outer.filter(|&item| item > values).take_while(is_in_rows);
    let ends = rows.filter(|&item| *tokens.token(item) == Token::RParen);
    let ends = ends.map(|item| (tokens.end_before(item), version.clone()));
    Some([(tokens.end_before(values - 1), format!(", {}", column.sql))].into_iter().chain(ends).collect())
}

fn stamp_update(target: &Target, list: &[Assignment], tokens: &Tokens) -> Option<(usize, String)> {
    let stamp = target.stamp(list)?;
    Some(match target.schema.backend {
        DbBackend::MySql => (tokens.end_before(tokens.find(0, &[Keyword::RETURNING])), format!(", {stamp}")),
        _ => (tokens.end_of_set()?, format!(" {stamp},")),
    })
}

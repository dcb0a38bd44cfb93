//! Expressions whose value is known before the statement runs.

use sea_orm::Value;
use sqlparser::ast::{self, DataType, Expr, UnaryOperator};

use crate::schema::{Cell, Kind};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Constant {
    /// An index into the statement's values.
    Bound(usize),
    Literal(Cell),
    Negated(Box<Self>),
    Cast(Box<Self>, Kind),
}

impl Constant {
    pub fn of(expr: &Expr) -> Option<Self> {
        match expr {
            Expr::Value(value) => Self::literal(&value.value),
            Expr::Nested(inner) => Self::of(inner),
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } => Some(Self::Negated(Self::of(expr)?.into())),
            Expr::Cast { expr, data_type, .. } => Some(Self::Cast(Self::of(expr)?.into(), lossless(data_type)?)),
            _ => None,
        }
    }

    fn literal(value: &ast::Value) -> Option<Self> {
        let cell = match value {
            ast::Value::Placeholder(name) => return value_index(name).map(Self::Bound),
            ast::Value::Null => Cell::Null,
            ast::Value::Boolean(value) => Cell::Int((*value).into()),
            ast::Value::Number(digits, _) => Cell::Int(digits.parse().ok()?),
            // What an escape means depends on the server's settings.
            ast::Value::SingleQuotedString(text) if !text.contains('\\') => Cell::Text(text.replace("''", "'")),
            _ => return None,
        };
        Some(Self::Literal(cell))
    }

    /// Its value in a statement with these bound values.
    pub fn cell(&self, values: &[Value]) -> Cell {
        match self {
            Self::Bound(index) => values.get(*index).map_or(Cell::Unknown, Cell::of),
            Self::Literal(cell) => cell.clone(),
            Self::Negated(inner) => match inner.cell(values) {
                Cell::Int(number) => Cell::Int(-number),
                _ => Cell::Unknown,
            },
            Self::Cast(inner, kind) => match (kind, inner.cell(values)) {
                (Kind::Text, Cell::Bytes(_)) => Cell::Unknown,
                (kind, cell) => kind.coerce(cell),
            },
        }
    }
}

/// The index of the value that `$1` or `?1` stands for.
pub(super) fn value_index(placeholder: &str) -> Option<usize> {
    placeholder.strip_prefix(['$', '?'])?.parse::<usize>().ok()?.checked_sub(1)
}

/// The kind of a type to which a cast changes no value that it accepts.
fn lossless(data_type: &DataType) -> Option<Kind> {
    use DataType::{BigInt, Int, Int2, Int4, Int8, Integer, SmallInt, Text, Uuid, Varchar};
    match data_type {
        SmallInt(_) | Int(_) | Integer(_) | BigInt(_) | Int2(_) | Int4(_) | Int8(_) => Some(Kind::Int),
        Text | Varchar(None) => Some(Kind::Text),
        Uuid => Some(Kind::Uuid),
        _ => None,
    }
}

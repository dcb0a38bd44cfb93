//! Proves which rows of each table in one SELECT can affect its result.

use foldhash::HashMap;
use sea_orm::{DbBackend, Value};
use sqlparser::ast::{BinaryOperator, Expr, Ident, InTarget, JoinConstraint, JoinOperator, Select, TableFactor};

use crate::schema::{Cell, ColumnId, Kind, Schema, Table};
use crate::sql::Constant;

/// Limits the work on a condition with very many parts. The rest only goes unused.
const MAX_FACTS: usize = 64;

#[derive(Clone, Debug)]
pub(super) enum Operand {
    One(Constant),
    /// The elements of a bound array.
    Elements(usize),
}

impl Operand {
    pub fn cells<'a>(&self, values: &'a [Value]) -> impl Iterator<Item = Cell> + use<'a> {
        let (one, elements) = match self {
            Self::One(constant) => (Some(constant.cell(values)), None),
            Self::Elements(index) => match values.get(*index) {
                Some(Value::Array(_, Some(elements))) => (None, Some(elements.iter().map(Cell::of))),
                _ => (Some(Cell::Unknown), None),
            },
        };
        one.into_iter().chain(elements.into_iter().flatten())
    }
}

/// An item of FROM.
pub(super) struct Source<'a> {
    pub factor: &'a TableFactor,
    /// `None` for anything but a plain table.
    pub table: Option<&'a Table>,
    pub name: Option<&'a Ident>,
}

/// A column of one source.
type Place = (usize, ColumnId);
type Facts = Vec<(Place, Vec<Operand>)>;

/// For each place: in every row of the result it has one of these values, or its source is absent from that row.
pub(super) fn bounds(select: &Select, sources: &[Source], schema: &Schema) -> HashMap<Place, Vec<Operand>> {
    let joins = || select.from.iter().flat_map(|chain| &chain.joins).map(|join| classify(&join.join_operator));
    // A RIGHT or FULL join can bring back rows that an earlier ON turned away.
    let trusts_on = joins().all(|join| join.is_some());
    let merges_columns = !joins().all(|join| matches!(join, Some((_, JoinConstraint::On(_) | JoinConstraint::None))));

    let mut conditions = Vec::new();
    conditions.extend(select.selection.as_ref().map(|condition| (condition, 0..sources.len(), None)));
    let mut first = 0;
    for chain in select.from.iter().filter(|_| trusts_on) {
        for (joined, join) in (first + 1..).zip(&chain.joins) {
            if let Some((is_left, JoinConstraint::On(condition))) = classify(&join.join_operator) {
                // The ON of a LEFT JOIN says nothing about the rows on its left.
                conditions.push((condition, first..joined + 1, is_left.then_some(joined)));
            }
        }
        first += 1 + chain.joins.len();
    }

    let (mut known, mut flows) = (HashMap::<Place, Vec<Operand>>::default(), Vec::new());
    for (condition, visible, only) in conditions {
        let scope = Scope { sources, visible, schema, merges_columns };
        let may_bind = |place: &Place| only.is_none_or(|only| place.0 == only);
        let mut equalities = Vec::new();
        for (place, operands) in
            scope.facts(condition, &mut equalities).into_iter().filter(|(place, _)| may_bind(place))
        {
            if known.get(&place).is_none_or(|known| operands.len() < known.len()) {
                known.insert(place, operands);
            }
        }
        flows.extend(equalities.into_iter().flat_map(|(a, b)| [(a, b), (b, a)]).filter(|(_, to)| may_bind(to)));
    }
    flows.truncate(2 * MAX_FACTS);
    while let Some((from, to)) = flows.iter().find(|(from, to)| known.contains_key(from) && !known.contains_key(to)) {
        known.insert(*to, known[from].clone());
    }
    known
}

/// Whether it is a LEFT join, and its constraint. `None` if it is not inner or left.
fn classify(operator: &JoinOperator) -> Option<(bool, &JoinConstraint)> {
    use JoinOperator::{CrossJoin, Inner, Join, Left, LeftOuter, StraightJoin};
    match operator {
        Join(constraint) | Inner(constraint) | CrossJoin(constraint) | StraightJoin(constraint) => {
            Some((false, constraint))
        }
        Left(constraint) | LeftOuter(constraint) => Some((true, constraint)),
        _ => None,
    }
}

struct Scope<'a> {
    sources: &'a [Source<'a>],
    visible: std::ops::Range<usize>,
    schema: &'a Schema,
    /// USING and NATURAL make columns that belong to no one table.
    merges_columns: bool,
}

impl Scope<'_> {
    /// What must hold for the condition to be true.
    fn facts(&self, condition: &Expr, equalities: &mut Vec<(Place, Place)>) -> Facts {
        match condition {
            Expr::Nested(inner) => self.facts(inner, equalities),
            Expr::BinaryOp { left, op: BinaryOperator::And, right } => {
                let mut facts = self.facts(left, equalities);
                facts.extend(self.facts(right, equalities));
                facts.truncate(MAX_FACTS);
                facts
            }
            Expr::BinaryOp { left, op: BinaryOperator::Or, right } => {
                let (mut facts, others) = (self.facts(left, &mut Vec::new()), self.facts(right, &mut Vec::new()));
                facts.retain_mut(|(place, operands)| {
                    let other = others.iter().find(|(other, _)| other == place);
                    other.map(|(_, more)| operands.extend_from_slice(more)).is_some()
                });
                facts
            }
            Expr::BinaryOp { left, op: BinaryOperator::Eq, right } => {
                if let (Some(a), Some(b)) = (self.place(left), self.place(right)) {
                    equalities
                        .extend((self.kind(a) == self.kind(b) && self.kind(a) != Some(Kind::Other)).then_some((a, b)));
                }
                [self.among(left, &[right]), self.among(right, &[left])].concat()
            }
            Expr::In { expr, target: InTarget::List(list), negated: false, .. } => {
                self.among(expr, &Vec::from_iter(list))
            }
            Expr::AnyOp { left, compare_op: BinaryOperator::Eq, right, .. } => match (&**right, Constant::of(right)) {
                (Expr::Array(array), _) => self.among(left, &Vec::from_iter(&array.elem)),
                (_, Some(Constant::Bound(index))) => {
                    Vec::from_iter(self.place(left).zip(Some(vec![Operand::Elements(index)])))
                }
                _ => Vec::new(),
            },
            _ => Vec::new(),
        }
    }

    /// What follows from `subject` being equal to one of `choices`.
    fn among(&self, subject: &Expr, choices: &[&Expr]) -> Facts {
        if let Expr::Tuple(parts) = subject {
            fn part_of(at: usize, choice: &Expr) -> Option<&Expr> {
                if let Expr::Tuple(parts) = choice { parts.get(at) } else { None }
            }
            let columns = parts.iter().take(MAX_FACTS).enumerate().filter_map(|(at, part)| {
                Some(self.among(part, &choices.iter().map(|choice| part_of(at, choice)).collect::<Option<Vec<_>>>()?))
            });
            return columns.flatten().collect();
        }
        let operands = || choices.iter().map(|choice| Constant::of(choice).map(Operand::One)).collect::<Option<_>>();
        Vec::from_iter(self.place(subject).and_then(|place| Some((place, operands()?))))
    }

    fn kind(&self, (source, column): Place) -> Option<Kind> {
        Some(self.sources[source].table?.columns[column].kind)
    }

    /// The column that an expression is, if it surely belongs to a table of this SELECT.
    fn place(&self, expr: &Expr) -> Option<Place> {
        let (column, qualifiers) = match expr {
            Expr::Nested(inner) => return self.place(inner),
            Expr::Identifier(column) if !self.merges_columns && !is_keyword(column) => (column, &[][..]),
            Expr::CompoundIdentifier(parts) => parts.split_last()?,
            _ => return None,
        };
        let ignores_case = self.schema.backend == DbBackend::Sqlite || self.schema.server.ignores_table_case;
        let means = |written: &Ident, name: &str| {
            let written = self.schema.fold(written);
            written == name || ignores_case && written.eq_ignore_ascii_case(name)
        };
        let mut places = self.visible.clone().filter_map(|at| {
            let (table, name) = (self.sources[at].table?, self.schema.fold(self.sources[at].name?));
            let is_meant = match qualifiers {
                [] => true,
                [source] => means(source, &name),
                [schema, source] => name == table.name && means(schema, &table.schema) && means(source, &name),
                _ => false,
            };
            Some((at, self.schema.column(table, column).filter(|_| is_meant)?))
        });
        places.next().filter(|_| places.next().is_none())
    }
}

/// Unquoted, these are functions even where a column has the name.
fn is_keyword(name: &Ident) -> bool {
    name.quote_style.is_none() && matches!(&*name.value.to_lowercase(), "user" | "current_role" | "current_schema")
}

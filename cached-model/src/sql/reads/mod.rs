//! The tags that a query's result depends on.

use std::ops::ControlFlow;

use sea_orm::Value;
use sqlparser::ast::{Expr, Query, visit_expressions, visit_relations};

use crate::schema::{Schema, TableId};
use crate::tag::{Columns, Tag};

#[derive(Debug, Default)]
pub(crate) struct ReadPlan {
    tables: Vec<TableId>,
    opaque: Option<String>,
}

impl ReadPlan {
    pub fn of(query: &Query, schema: &Schema) -> Self {
        let mut plan = Self::default();
        let _ = visit_relations(query, |name| {
            let table = schema.table(name);
            plan.tables.extend(table.map(|table| table.id));
            let opacity = table.map_or_else(|| Some(format!("{name} is not a known table")), |table| table.opacity());
            plan.opaque = plan.opaque.take().or(opacity);
            ControlFlow::<()>::Continue(())
        });
        let _ = visit_expressions(query, |expr| {
            if let Expr::Function(function) = expr
                && let Some(name) = function.name.0.last().and_then(|part| part.as_ident())
                && schema.is_routine(&name.value)
            {
                plan.opaque = Some(format!("{name} may read tables: name them in `#[cached(reads(..))]`"));
            }
            ControlFlow::<()>::Continue(())
        });
        plan
    }

    pub fn tags(&self, _values: &[Value], schema: &Schema) -> Vec<Tag> {
        self.tables.iter().map(|&table| schema.tables[table].tags.any_row(Columns::DATA)).collect()
    }

    /// Why the tags may not cover all that the query reads.
    pub fn opaque(&self) -> Option<&str> {
        self.opaque.as_deref()
    }
}

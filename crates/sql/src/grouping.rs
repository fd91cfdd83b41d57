//! Makes `group by name` group by a number.
//!
//! Names are interned, so hashing and comparing each row's text is wasted work. Where a query groups
//! by a looked-up text and uses it for nothing else, the lookup is moved above the aggregation.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::{Aggregate, LogicalPlan, Projection, SubqueryAlias};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use datafusion::prelude::Expr;

use crate::lookup;

#[derive(Debug)]
pub struct GroupByNumber;

impl OptimizerRule for GroupByNumber {
    fn name(&self) -> &str {
        "group_by_number"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Aggregate(aggregate) = &plan else { return Ok(Transformed::no(plan)) };
        Ok(rewrite(aggregate)?.map_or(Transformed::no(plan), Transformed::yes))
    }
}

fn rewrite(aggregate: &Aggregate) -> Result<Option<LogicalPlan>> {
    let Aggregate { input, group_expr: groups, aggr_expr: aggregates, .. } = aggregate;
    let Some(projection) = projection_under(input) else { return Ok(None) };
    let Some(columns) = groups.iter().map(Expr::try_as_col).collect::<Option<Vec<_>>>() else {
        return Ok(None);
    };
    let mut below = projection.expr.clone();
    let mut above: Vec<Expr> = aggregate.schema.columns().into_iter().map(Expr::Column).collect();
    for (column, shown) in columns.into_iter().zip(&mut above) {
        let source = &mut below[input.schema().index_of_column(column)?];
        if let Expr::Alias(alias) = source
            && !aggregates.iter().any(|expr| expr.column_refs().contains(column))
            && let Some((number, text)) = lookup::split(&alias.expr, shown.clone())
        {
            *alias.expr = number;
            *shown = text.alias_qualified(column.relation.clone(), &column.name);
        }
    }
    if below == projection.expr {
        return Ok(None);
    }
    let numbered = LogicalPlan::Projection(Projection::try_new(below, projection.input.clone())?);
    let grouped =
        Aggregate::try_new(with_aliases(input, numbered)?, groups.clone(), aggregates.clone())?;
    let shown = Projection::try_new(above, Arc::new(LogicalPlan::Aggregate(grouped)))?;
    Ok(Some(LogicalPlan::Projection(shown)))
}

fn projection_under(plan: &LogicalPlan) -> Option<&Projection> {
    match plan {
        LogicalPlan::Projection(projection) => Some(projection),
        LogicalPlan::SubqueryAlias(alias) => projection_under(&alias.input),
        _ => None,
    }
}

/// Wraps `projection` in the same subquery aliases that wrap the projection in `plan`.
fn with_aliases(plan: &LogicalPlan, projection: LogicalPlan) -> Result<Arc<LogicalPlan>> {
    let LogicalPlan::SubqueryAlias(SubqueryAlias { input, alias, .. }) = plan else {
        return Ok(Arc::new(projection));
    };
    let aliased = SubqueryAlias::try_new(with_aliases(input, projection)?, alias.clone())?;
    Ok(Arc::new(LogicalPlan::SubqueryAlias(aliased)))
}

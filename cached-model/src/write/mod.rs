//! Runs a write so that its rows become known, and keeps its parents' versions and counters.

mod cascade;
mod change;
pub(crate) mod failure;
mod insert;
mod invalidated;
mod notes;
mod parents;
mod pending;
mod record;
mod recount;
mod request;
mod spool;
mod statement;
mod stored_counts;
mod touching;
mod trace;
mod upsert;
mod work;

pub(crate) use invalidated::Invalidated;
pub(crate) use pending::Pending;
pub(crate) use request::{Connection, Method, Request, Response};
pub(crate) use statement::foresee;
pub(crate) use touching::Touching;
pub use touching::without_touching;
pub(crate) use work::{Scope, Work};

use crate::schema::Cell;

/// The tracked columns of one row.
type Image = Vec<Cell>;
/// The values of some columns that pick rows.
type Key = Vec<Cell>;

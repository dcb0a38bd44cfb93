//! What the tests share.

#[macro_use]
mod backend;
#[macro_use]
pub mod forum;
pub mod blog;
mod sql;
mod world;

pub use backend::{Backend, TestDatabase};
pub use sql::{Bound, Sql, cached_rows, cached_rows_cache};
pub use world::{World, hits, redis_cache};

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

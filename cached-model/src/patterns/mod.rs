//! Ways to cache without an attribute. Each only describes an entry.

mod options;
mod plain;
mod query;

pub use options::Options;
pub use plain::{depends_on, entry, fetch, invalidate_tag};
pub use query::{CachedQuery, CachedSelect};

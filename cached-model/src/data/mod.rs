//! State that lives in the store: counters, lists and relation counts.

mod counter;
mod list;
mod place;
mod relation_count;

pub use counter::Counter;
pub use list::List;
pub(crate) use place::{Key, Place, request};
pub(crate) use relation_count::count;
pub use relation_count::stored_count;

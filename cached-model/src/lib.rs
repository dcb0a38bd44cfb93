//! Method caching for SeaORM that is never stale by default.

mod builder;
mod cache;
mod clock;
mod data;
mod entity;
mod error;
mod handle;
#[cfg(feature = "http")]
pub mod http;
mod key;
mod ledger;
mod patterns;
mod pregenerate;
mod random;
mod read;
mod schema;
mod settings;
mod sql;
mod stats;
mod store;
mod tag;
mod tier;
mod value;
mod write;

pub use builder::CacheBuilder;
pub use cache::{Cache, Health};
pub use cached_model_derive::{CachedModel, cached, watch};
pub use data::{Counter, List, stored_count};
pub use entity::Record;
pub use error::Error;
pub use handle::{CachedDb, CachedTransaction, Touch};
pub use key::Argument;
pub use patterns::{CachedQuery, CachedSelect, Options, depends_on, entry, fetch, invalidate_tag};
pub use pregenerate::{Ending, Failure, JobStatus, Pregenerate, Progress, Summary};
pub use read::{Batch, CachedConnection, Entry, Explanation, Outcome, Status, SyncEntry};
pub use stats::MethodStats;
pub use value::Cacheable;
pub use write::without_touching;

/// For generated code only.
#[doc(hidden)]
pub mod __private {
    pub use inventory;
    pub use sea_orm::{EntityTrait, ModelTrait, Related, RelationTrait, Value};

    pub use crate::entity::{Declaration, Events, TableName, primary_key_of, table_of};
    pub use crate::key::{Field, KeyWriter, Probe, ReturnProbe, fallbacks};
    pub use crate::read::{Call, Method, Returns, Ttl, fetch, fetch_sync, process_source, source};
}

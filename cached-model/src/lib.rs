//! Method caching for SeaORM that is never stale by default.
//!
//! Derive [`CachedModel`] on your models, put [`#[cached]`](cached) on a method, and use the [`CachedDb`] from
//! [`Cache::attach`] in place of your connection. A miss records what the method reads, and a write through the handle
//! invalidates what read its rows. A cached call that starts after a write has returned sees that write, in every
//! process.
//!
//! ```no_run
//! use cached_model::{Cache, CachedDb, CachedModel, cached};
//! use sea_orm::entity::prelude::*;
//!
//! #[derive(Clone, Debug, PartialEq, DeriveEntityModel, CachedModel)]
//! #[sea_orm(table_name = "users")]
//! pub struct Model {
//!     #[sea_orm(primary_key)]
//!     pub id: i32,
//!     pub team_id: i32,
//! }
//! # #[derive(Copy, Clone, Debug, EnumIter, DeriveRelation)] pub enum Relation {}
//! # impl ActiveModelBehavior for ActiveModel {}
//!
//! impl Model {
//!     #[cached(ttl = "1h")]
//!     pub async fn team_size(&self, db: &CachedDb) -> Result<u64, DbErr> {
//!         Entity::find().filter(Column::TeamId.eq(self.team_id)).count(db).await
//!     }
//! }
//!
//! async fn run(connection: DatabaseConnection, user: Model) -> Result<(), DbErr> {
//!     let db = Cache::connect("redis://127.0.0.1").await?.attach(connection).await?;
//!     let size = user.team_size(&db).await?;
//!     Entity::delete_by_id(user.id).exec(&db).await?;
//!     assert_eq!(user.team_size(&db).await?, size - 1);
//!     Ok(())
//! }
//! # fn main() {}
//! ```
//!
//! Without an attribute, there are [`CachedQuery`] for selects and [`fetch`] for closures. [`Batch`] looks up many
//! entries at once. The `docs` folder of the repository has the full manual.

mod builder;
mod cache;
mod clock;
mod data;
mod entity;
mod error;
#[cfg(test)]
mod fuzz;
mod handle;
#[cfg(feature = "http")]
pub mod http;
mod key;
mod ledger;
mod outbox;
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
pub mod triggers;
mod value;
mod write;

pub use builder::CacheBuilder;
pub use cache::{Cache, Health};
/// Watches a model's table, so that writes to it invalidate what read it.
///
/// In SeaORM's compact format, derive it on the `Relation` enum too if a variant has one of these attributes.
///
/// | On a `belongs_to` relation | Meaning |
/// | --- | --- |
/// | `#[touch]` | A write to this row bumps its parent's `updated_at`, or a version in the store if it has none. |
/// | `#[touch(column = "version", on(insert, delete))]` | Another column, and only some kinds of write. |
/// | `#[counter_cache(column = "posts_count")]` | Keeps the parent's column equal to its number of children. |
///
/// On the model, `#[cached_model(timestamps)]` makes writes stamp its own `updated_at`.
///
/// ```
/// use cached_model::CachedModel;
/// use sea_orm::entity::prelude::*;
///
/// #[derive(Clone, Debug, PartialEq, DeriveEntityModel, CachedModel)]
/// #[sea_orm(table_name = "folders")]
/// pub struct Model {
///     #[sea_orm(primary_key)]
///     pub id: i32,
///     pub parent_id: Option<i32>,
///     pub version: i64,
/// }
///
/// #[derive(Copy, Clone, Debug, EnumIter, DeriveRelation, CachedModel)]
/// pub enum Relation {
///     #[touch(column = "version")]
///     #[sea_orm(belongs_to = "Entity", from = "Column::ParentId", to = "Column::Id")]
///     Parent,
/// }
/// # impl ActiveModelBehavior for ActiveModel {}
/// # fn main() {}
/// ```
pub use cached_model_derive::CachedModel;
/// Caches a method or function, and adds a sibling, `<name>_cache`, that returns its [`Entry`].
///
/// Its connection is `&CachedDb`, `&impl ConnectionTrait` or a generic `&C`. Without one, it is a function of `self`
/// and its arguments, and is cached in the process. Each argument is an [`Argument`], and the value is [`Cacheable`].
///
/// | Option | Meaning |
/// | --- | --- |
/// | `ttl = "90 min"` | The longest that a value is kept, or `"never"`. One hour by default. |
/// | `key = "updated_at"` | These fields of `self` version the entry. |
/// | `version = 2` | Change it to drop the stored values. |
/// | `skip(argument)` | Leaves arguments out of the key. |
/// | `reads(order::Entity)` | The tables behind a view or SQL function that the body reads. |
/// | `tags = ["board:{name}"]` | Tags for [`invalidate_tag`]. |
/// | `stale = "30s"` | Others may take the previous value for this long, while one caller recomputes. |
/// | `manual` | Only `force`, `forget`, a tag or the ttl change it. |
///
/// ```
/// #[cached_model::cached(ttl = "never")]
/// fn fibonacci(n: u32) -> u64 {
///     if n < 2 { n.into() } else { fibonacci(n - 1) + fibonacci(n - 2) }
/// }
///
/// assert_eq!(fibonacci(30), 832_040);
/// assert_eq!(fibonacci_cache(29).peek(), Some(514_229));
/// ```
///
/// A trait's `impl` has no room for the sibling. There, and for a model of another crate, cache a free function.
///
/// ```
/// use cached_model::{CachedDb, cached};
/// use sea_orm::entity::prelude::*;
/// # #[derive(Clone, Debug, PartialEq, DeriveEntityModel, cached_model::CachedModel)]
/// # #[sea_orm(table_name = "users")]
/// # pub struct Model { #[sea_orm(primary_key)] pub id: i32, pub team_id: i32 }
/// # #[derive(Copy, Clone, Debug, EnumIter, DeriveRelation)] pub enum Relation {}
/// # impl ActiveModelBehavior for ActiveModel {}
///
/// #[cached]
/// async fn team_size(db: &CachedDb, team_id: i32) -> Result<u64, DbErr> {
///     Entity::find().filter(Column::TeamId.eq(team_id)).count(db).await
/// }
///
/// async fn refresh(db: &CachedDb, user: &Model) -> Result<u64, DbErr> {
///     team_size_cache(db, user.team_id).force().await
/// }
/// # fn main() {}
/// ```
pub use cached_model_derive::cached;
/// Does what [`CachedModel`] does, from another file of the same crate, for entities that are regenerated.
///
/// Each relation names a variant of the entity's `Relation` enum, and then its parent. In the dense format, methods
/// of `Model` can be cached, but those of `ModelEx` need the derive.
///
/// ```
/// # mod user {
/// #     use sea_orm::entity::prelude::*;
/// #     #[sea_orm::model]
/// #     #[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
/// #     #[sea_orm(table_name = "users")]
/// #     pub struct Model { #[sea_orm(primary_key)] pub id: i32, pub posts_count: i32, pub updated_at: DateTimeUtc }
/// #     impl ActiveModelBehavior for ActiveModel {}
/// # }
/// # mod post {
/// #     use sea_orm::entity::prelude::*;
/// #     #[sea_orm::model]
/// #     #[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
/// #     #[sea_orm(table_name = "posts")]
/// #     pub struct Model {
/// #         #[sea_orm(primary_key)] pub id: i32,
/// #         pub user_id: i32,
/// #         #[sea_orm(belongs_to, from = "user_id", to = "id")] pub user: BelongsTo<super::user::Entity>,
/// #     }
/// #     impl ActiveModelBehavior for ActiveModel {}
/// # }
/// cached_model::watch! {
///     #[cached_model(timestamps)]
///     user::Entity,
///     post::Entity {
///         #[touch]
///         #[counter_cache(column = "posts_count")]
///         User => user::Entity,
///     },
/// }
/// # fn main() {}
/// ```
pub use cached_model_derive::watch;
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
    pub use crate::read::{
        Call, Method, Returns, Ttl, boxed_later, called_later, fetch, fetch_sync, process_source, source,
    };
}

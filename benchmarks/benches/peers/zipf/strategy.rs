//! How each contender reads and writes, doing no more than its own invalidation needs.
//!
//! `cached` is keyed on `updated_at`, so it loads the user before a read and touches it in a write.
//! The rest go by id alone.

use std::sync::atomic::{AtomicU64, Ordering};

use cached_model::CachedDb;
use sea_orm::entity::prelude::*;
use sea_orm::{ExprTrait, TransactionTrait};
use serde::{Deserialize, Serialize};

use crate::peers::{Peers, db_error};
use crate::tables::{bare_article, bare_user, comment, user};

static QUERIES: AtomicU64 = AtomicU64::new(0);

/// Notes that a method's body ran.
pub fn count_query() {
    QUERIES.fetch_add(1, Ordering::Relaxed);
}

/// How many bodies have run since the last call.
pub fn take_query_count() -> u64 {
    QUERIES.swap(0, Ordering::Relaxed)
}

/// One process's connections and caches.
pub struct Process {
    /// Our handle.
    pub db: CachedDb,
    /// The same pool without it.
    pub bare: DatabaseConnection,
    /// The other caches.
    pub peers: Peers,
}

/// A contender.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Strategy {
    Ours,
    Cached,
    CachedCsc,
    ByHand,
    Moka,
    Uncached,
}

impl Strategy {
    /// Ours, then the peers.
    pub const ALL: [Self; 6] = [Self::Ours, Self::Cached, Self::CachedCsc, Self::ByHand, Self::Moka, Self::Uncached];

    /// What the table calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ours => "ours",
            Self::Cached => "cached",
            Self::CachedCsc => "cached+CSC",
            Self::ByHand => "by hand",
            Self::Moka => "moka",
            Self::Uncached => "uncached",
        }
    }

    /// A user's views.
    pub async fn read(self, process: &Process, id: i32) -> Result<i64, DbErr> {
        let Process { db, bare, peers } = process;
        let query = async {
            let user = bare_user::Model { id, ..Default::default() };
            user.views(bare).await
        };
        match self {
            Self::Ours => {
                let user = user::Model { id, ..Default::default() };
                user.views(db).await
            }
            Self::Cached => load(bare, id).await?.cached_views(bare).await,
            Self::CachedCsc => load(bare, id).await?.csc_views(bare).await,
            Self::ByHand => peers.by_hand.fetch(format!("views:{id}"), query).await,
            Self::Moka => peers.moka_views.try_get_with(id, query).await.map_err(db_error),
            Self::Uncached => query.await,
        }
    }

    /// Adds a view to a user's only child, and returns the new total.
    pub async fn write(self, process: &Process, id: i32) -> Result<i64, DbErr> {
        let Process { db, bare, peers } = process;
        match self {
            Self::Ours => {
                let changed = comment::Entity::update_many()
                    .col_expr(comment::Column::Views, Expr::col(comment::Column::Views).add(1))
                    .filter(comment::Column::Id.eq(id))
                    .exec_with_returning(db)
                    .await?;
                Ok(changed[0].views)
            }
            Self::Cached | Self::CachedCsc => {
                let transaction = bare.begin().await?;
                let views = add_view(&transaction, id).await?;
                bare_user::touch_and_commit(transaction, &[id]).await?;
                Ok(views)
            }
            Self::ByHand => {
                let views = add_view(bare, id).await?;
                peers.by_hand.forget(format!("views:{id}")).await?;
                Ok(views)
            }
            Self::Moka => {
                let views = add_view(bare, id).await?;
                peers.moka_views.invalidate(&id).await;
                Ok(views)
            }
            Self::Uncached => add_view(bare, id).await,
        }
    }
}

async fn load(db: &DatabaseConnection, id: i32) -> Result<bare_user::Model, DbErr> {
    let found = bare_user::Entity::find_by_id(id).one(db).await?;
    found.ok_or_else(|| DbErr::RecordNotFound(format!("user {id}")))
}

async fn add_view(db: &impl ConnectionTrait, id: i32) -> Result<i64, DbErr> {
    let views = bare_article::Column::Views;
    let changed = bare_article::Entity::update_many()
        .col_expr(views, Expr::col(views).add(1))
        .filter(bare_article::Column::Id.eq(id))
        .exec_with_returning(db)
        .await?;
    Ok(changed[0].views)
}

//! The cached methods that the cases call.

use cached_model::{CachedDb, cached};
use sea_orm::{ConnectionTrait, DbErr, EntityTrait, ModelTrait, PaginatorTrait};
use tokio::sync::Notify;

use crate::support::blog::{comment, post, tag, user};

/// Holds a body between its query and its return.
#[derive(Default)]
pub struct Gate {
    reached: Notify,
    opened: Notify,
}

impl Gate {
    pub async fn reached(&self) {
        self.reached.notified().await;
    }

    pub fn open(&self) {
        self.opened.notify_one();
    }

    pub async fn pass(&self) {
        self.reached.notify_one();
        self.opened.notified().await;
    }
}

impl user::Model {
    #[cached]
    pub async fn post_total(&self, db: &impl ConnectionTrait) -> Result<u64, DbErr> {
        self.find_related(post::Entity).count(db).await
    }

    #[cached(key = "updated_at")]
    pub async fn versioned_total(&self, db: &CachedDb) -> Result<u64, DbErr> {
        self.find_related(post::Entity).count(db).await
    }

    #[cached(skip(gate))]
    pub async fn gated_total(&self, db: &CachedDb, gate: Option<&Gate>) -> Result<u64, DbErr> {
        let total = self.find_related(post::Entity).count(db).await?;
        if let Some(gate) = gate {
            gate.pass().await;
        }
        Ok(total)
    }

    #[cached]
    pub async fn comment_total(&self, db: &CachedDb) -> Result<u64, DbErr> {
        self.find_related(comment::Entity).count(db).await
    }

    #[cached]
    pub async fn current_name<C: ConnectionTrait>(&self, db: &C) -> Result<Option<String>, DbErr> {
        Ok(user::Entity::find_by_id(self.id).one(db).await?.map(|user| user.name))
    }
}

impl post::Model {
    #[cached]
    pub async fn byline(&self, db: &CachedDb) -> Result<Option<String>, DbErr> {
        Ok(self.find_related(user::Entity).one(db).await?.map(|user| user.name))
    }

    #[cached]
    pub async fn tag_total(&self, db: &CachedDb) -> Result<u64, DbErr> {
        self.find_related(tag::Entity).count(db).await
    }

    #[cached]
    pub async fn lookup(db: &CachedDb, id: i32) -> Result<Option<Self>, DbErr> {
        post::Entity::find_by_id(id).one(db).await
    }
}

//! The watched parent, with our cached methods.

use std::sync::Arc;

use cached_model::{CachedDb, CachedModel, cached};
use sea_orm::entity::prelude::*;

use super::{article, comment};
use crate::zipf::count_query;

#[derive(Clone, Debug, Default, PartialEq, DeriveEntityModel, CachedModel)]
#[sea_orm(table_name = "users")]
pub struct Model {
    #[sea_orm(primary_key)]
    pub id: i32,
    pub name: String,
    pub updated_at: DateTimeUtc,
}

impl Model {
    /// A value of 8 bytes.
    #[cached(ttl = "1h", key = "updated_at")]
    pub async fn articles_count(&self, db: &CachedDb) -> Result<u64, DbErr> {
        self.find_related(article::Entity).count(db).await
    }

    /// Rows that every hit has to copy.
    #[cached(ttl = "1h", key = "updated_at")]
    pub async fn articles(&self, db: &CachedDb) -> Result<Vec<article::Model>, DbErr> {
        self.find_related(article::Entity).all(db).await
    }

    /// Rows that hits share.
    #[cached(ttl = "1h", key = "updated_at")]
    pub async fn shared_articles(&self, db: &CachedDb) -> Result<Arc<Vec<article::Model>>, DbErr> {
        let articles = self.find_related(article::Entity).all(db).await?;
        Ok(Arc::new(articles))
    }

    /// A number that only grows, so that a stale read shows.
    #[cached(ttl = "1h")]
    pub async fn views(&self, db: &CachedDb) -> Result<i64, DbErr> {
        count_query();
        let comments = comment::Entity::find().filter(comment::Column::UserId.eq(self.id));
        Ok(comments.all(db).await?.iter().map(|row| row.views).sum())
    }
}

#[derive(Copy, Clone, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl Related<article::Entity> for Entity {
    fn to() -> RelationDef {
        article::Relation::User.def().rev()
    }
}

impl ActiveModelBehavior for ActiveModel {}

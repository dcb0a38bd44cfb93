use cached_model::{CachedDb, CachedModel, cached};
use sea_orm::entity::prelude::*;

use crate::article;

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, CachedModel)]
#[sea_orm(table_name = "example_users")]
pub struct Model {
    #[sea_orm(primary_key)]
    pub id: i32,
    pub name: String,
    pub updated_at: DateTimeUtc,
}

impl Model {
    #[cached(ttl = "1h", key = "updated_at")]
    pub async fn articles_count(&self, db: &CachedDb) -> Result<u64, DbErr> {
        self.find_related(article::Entity).count(db).await
    }
}

#[derive(Copy, Clone, Debug, EnumIter, DeriveRelation)]
pub enum Relation {
    #[sea_orm(has_many = "article::Entity")]
    Articles,
}

impl Related<article::Entity> for Entity {
    fn to() -> RelationDef {
        Relation::Articles.def()
    }
}

impl ActiveModelBehavior for ActiveModel {}

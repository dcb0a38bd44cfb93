//! A customer, with a counter of logins and the page that is worth pre-generating.

use std::time::Duration;

use cached_model::{CachedDb, CachedModel, Counter, cached};
use sea_orm::entity::prelude::*;
use sea_orm::{QueryOrder, QuerySelect};

use super::transaction;

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, CachedModel)]
#[sea_orm(table_name = "example_customers")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: i32,
    pub name: String,
}

impl Model {
    pub const LOGINS: Counter<Entity> = Counter::new("num_logins").expires(Duration::from_hours(7 * 24));

    #[cached(ttl = "1d")]
    pub async fn latest_transactions(&self, db: &CachedDb) -> Result<Vec<transaction::Model>, DbErr> {
        self.newest_first().all(db).await
    }

    pub fn newest_first(&self) -> Select<transaction::Entity> {
        let own = transaction::Entity::find().filter(transaction::Column::CustomerId.eq(self.id));
        own.order_by_desc(transaction::Column::Number).limit(10)
    }
}

#[derive(Copy, Clone, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}

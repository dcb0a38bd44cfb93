//! A line of a customer's statement.

use cached_model::CachedModel;
use sea_orm::entity::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, DeriveEntityModel, CachedModel)]
#[sea_orm(table_name = "example_transactions")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub customer_id: i32,
    #[sea_orm(primary_key, auto_increment = false)]
    pub number: i32,
    pub cents: i64,
}

#[derive(Copy, Clone, Debug, EnumIter, DeriveRelation, CachedModel)]
pub enum Relation {
    /// The touch is how an incremental run knows that the customer's page has changed.
    #[touch]
    #[sea_orm(belongs_to = "super::customer::Entity", from = "Column::CustomerId", to = "super::customer::Column::Id")]
    Customer,
}

impl ActiveModelBehavior for ActiveModel {}

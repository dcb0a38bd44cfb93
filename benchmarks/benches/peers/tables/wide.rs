//! A watched table with a string key and many columns.

use cached_model::{CachedDb, CachedModel, cached};
use sea_orm::entity::prelude::*;

use super::schema::BODY;

#[derive(Clone, Debug, Default, PartialEq, DeriveEntityModel, CachedModel)]
#[sea_orm(table_name = "products")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub code: String,
    pub name: String,
    pub summary: String,
    pub description: String,
    pub brand: Option<String>,
    pub colour: Option<String>,
    pub price: Decimal,
    pub weight: f64,
    pub stock: i32,
    pub sold: i64,
    pub shelf: Option<i32>,
    pub is_listed: bool,
    pub supplier: Uuid,
    pub retired_at: Option<DateTimeUtc>,
    pub created_at: DateTimeUtc,
    pub updated_at: DateTimeUtc,
}

impl Model {
    /// Reads one field.
    #[cached(key = "updated_at")]
    pub async fn name_length(&self, _db: &CachedDb) -> Result<usize, DbErr> {
        Ok(self.name.len())
    }

    /// Passes `self` on, which puts every field in the key.
    #[cached]
    pub async fn whole_length(&self, _db: &CachedDb) -> Result<usize, DbErr> {
        Ok(format!("{self:?}").len())
    }
}

#[derive(Copy, Clone, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}

/// Creates the table, and gives 100 models.
pub async fn create(db: &DatabaseConnection) -> Result<Vec<Model>, DbErr> {
    db.execute(&sea_orm::Schema::new(db.get_database_backend()).create_table_from_entity(Entity)).await?;
    let model = |number| Model {
        code: format!("catalogue/2027/spring/item-{number:06}"),
        name: format!("Product {number}"),
        summary: BODY.to_owned(),
        description: BODY.repeat(4),
        brand: Some("House brand".to_owned()),
        price: Decimal::new(1999, 2),
        ..Model::default()
    };
    Ok((0..100).map(model).collect())
}

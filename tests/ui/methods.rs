use cached_model::{CachedModel, cached};
use sea_orm::entity::prelude::*;

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, CachedModel)]
#[sea_orm(table_name = "users")]
pub struct Model {
    #[sea_orm(primary_key)]
    pub id: i32,
    pub updated_at: DateTimeUtc,
}

#[derive(Copy, Clone, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}

struct Opaque;

struct Unwatched;

impl Model {
    #[cached(key = "update_at")]
    fn unknown_column(&self) -> u8 {
        1
    }

    #[cached]
    fn bad_argument(&self, _filter: &Opaque) -> u8 {
        1
    }

    #[cached]
    fn bad_value(&self) -> Opaque {
        Opaque
    }

    #[cached]
    async fn bad_value_in_a_result(&self, _db: &impl ConnectionTrait) -> Result<Vec<Opaque>, DbErr> {
        Ok(Vec::new())
    }

    #[cached]
    fn mutable(&mut self) -> u8 {
        1
    }

    #[cached]
    async fn plain_connection(&self, db: &DatabaseConnection) -> Result<u64, DbErr> {
        Entity::find().count(db).await
    }

    #[cached]
    fn mistake_in_the_body(&self) -> u8 {
        "one"
    }
}

impl Unwatched {
    #[cached]
    fn missing_derive(&self) -> u8 {
        1
    }
}

fn main() {}

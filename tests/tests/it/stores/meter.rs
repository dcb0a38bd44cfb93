//! A table of numbers that only go up, so that a reader can tell a stale one.

use cached_model::{CachedDb, CachedModel, cached};
use sea_orm::entity::prelude::*;

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, CachedModel)]
#[sea_orm(table_name = "meters")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: i32,
    pub value: i64,
    /// Lets a test hold up a COMMIT.
    pub gate: Option<i32>,
}

#[derive(Copy, Clone, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}

pub async fn uncached(db: &impl ConnectionTrait, id: i32) -> Result<i64, DbErr> {
    Ok(Entity::find_by_id(id).one(db).await?.map_or(-1, |meter| meter.value))
}

#[cached]
pub async fn read(db: &CachedDb, id: i32) -> Result<i64, DbErr> {
    uncached(db, id).await
}

pub async fn write(db: &impl ConnectionTrait, id: i32, value: i64) -> Result<(), DbErr> {
    Entity::update_many().col_expr(Column::Value, Expr::value(value)).filter(Column::Id.eq(id)).exec(db).await.map(drop)
}

pub async fn insert(db: &impl ConnectionTrait, ids: impl Iterator<Item = i32>) -> Result<(), DbErr> {
    let rows = ids.map(|id| ActiveModel::from(Model { id, value: 0, gate: None }));
    Entity::insert_many(rows).exec_without_returning(db).await.map(drop)
}

/// On PostgreSQL its COMMIT waits for any open transaction that has taken gate 1.
pub async fn write_through_gate(db: &CachedDb, id: i32, value: i64) -> Result<(), DbErr> {
    let transaction = sea_orm::TransactionTrait::begin(db).await?;
    ActiveModel::from(Model { id, value, gate: Some(1) }).reset_all().update(&transaction).await?;
    transaction.commit().await
}

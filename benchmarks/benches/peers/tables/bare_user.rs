//! The unwatched twin of the parent, with the same methods uncached.

use chrono::Utc;
use sea_orm::entity::prelude::*;

use super::bare_article;
use crate::zipf::count_query;

#[derive(Clone, Debug, Default, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "bare_users")]
pub struct Model {
    #[sea_orm(primary_key)]
    pub id: i32,
    pub name: String,
    pub updated_at: DateTimeUtc,
}

impl Model {
    /// A value of 8 bytes.
    pub async fn articles_count(&self, db: &DatabaseConnection) -> Result<u64, DbErr> {
        self.find_related(bare_article::Entity).count(db).await
    }

    /// Many rows.
    pub async fn articles(&self, db: &DatabaseConnection) -> Result<Vec<bare_article::Model>, DbErr> {
        self.find_related(bare_article::Entity).all(db).await
    }

    /// A number that only grows, so that a stale read shows.
    pub async fn views(&self, db: &DatabaseConnection) -> Result<i64, DbErr> {
        count_query();
        let articles = bare_article::Entity::find().filter(bare_article::Column::UserId.eq(self.id));
        Ok(articles.all(db).await?.iter().map(|row| row.views).sum())
    }
}

#[derive(Copy, Clone, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl Related<bare_article::Entity> for Entity {
    fn to() -> RelationDef {
        bare_article::Relation::User.def().rev()
    }
}

impl ActiveModelBehavior for ActiveModel {}

/// The hand-written touch: one more statement in the write's transaction, then its commit.
pub async fn touch_and_commit(transaction: sea_orm::DatabaseTransaction, ids: &[i32]) -> Result<(), DbErr> {
    Entity::update_many()
        .col_expr(Column::UpdatedAt, Expr::value(Utc::now()))
        .filter(Column::Id.is_in(ids.iter().copied()))
        .exec(&transaction)
        .await?;
    transaction.commit().await
}

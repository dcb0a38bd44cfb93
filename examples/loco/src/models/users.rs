use cached_model::{CachedDb, cached};
use sea_orm::entity::prelude::*;

use super::_entities::articles;
use super::_entities::users::{ActiveModel, Model};

impl ActiveModelBehavior for ActiveModel {}

impl Model {
    #[cached(ttl = "1h")]
    pub async fn words_written(&self, db: &CachedDb) -> Result<usize, DbErr> {
        let articles = self.find_related(articles::Entity).all(db).await?;
        Ok(articles.iter().map(|article| article.body.split_whitespace().count()).sum())
    }
}

use loco_rs::schema::{ColType, create_table, drop_table};
use sea_orm_migration::prelude::*;

pub struct Migrator;

#[async_trait::async_trait]
impl MigratorTrait for Migrator {
    fn migrations() -> Vec<Box<dyn MigrationTrait>> {
        vec![Box::new(CreateBlog)]
    }
}

#[derive(DeriveMigrationName)]
struct CreateBlog;

#[async_trait::async_trait]
impl MigrationTrait for CreateBlog {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        let id = || ("id", ColType::PkAuto);
        let users = [id(), ("name", ColType::String), ("articles_count", ColType::BigIntegerWithDefault(0))];
        create_table(manager, "users", &users, &[]).await?;
        create_table(manager, "articles", &[id(), ("body", ColType::Text)], &[("user", "")]).await?;
        Ok(cached_model::triggers::install(manager.get_connection()).await?)
    }

    async fn down(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        cached_model::triggers::remove(manager.get_connection()).await?;
        drop_table(manager, "articles").await?;
        drop_table(manager, "users").await
    }
}

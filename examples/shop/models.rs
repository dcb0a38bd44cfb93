//! The shop's tables.

use sea_orm::{ConnectionTrait, DbErr, EntityTrait, Schema, Set};

pub mod item {
    use cached_model::CachedModel;
    use sea_orm::entity::prelude::*;

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel, CachedModel)]
    #[sea_orm(table_name = "shop_items")]
    pub struct Model {
        #[sea_orm(primary_key)]
        pub id: i32,
        pub name: String,
    }

    #[derive(Copy, Clone, Debug, EnumIter, DeriveRelation)]
    pub enum Relation {}

    impl Related<super::price::Entity> for Entity {
        fn to() -> RelationDef {
            super::price::Relation::Item.def().rev()
        }
    }

    impl ActiveModelBehavior for ActiveModel {}
}

pub mod price {
    use cached_model::CachedModel;
    use sea_orm::entity::prelude::*;

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel, CachedModel)]
    #[sea_orm(table_name = "shop_prices")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub item_id: i32,
        pub cents: i32,
    }

    #[derive(Copy, Clone, Debug, EnumIter, DeriveRelation, CachedModel)]
    pub enum Relation {
        #[touch]
        #[sea_orm(belongs_to = "super::item::Entity", from = "Column::ItemId", to = "super::item::Column::Id")]
        Item,
    }

    impl ActiveModelBehavior for ActiveModel {}
}

pub mod customer {
    use cached_model::CachedModel;
    use sea_orm::entity::prelude::*;

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel, CachedModel)]
    #[sea_orm(table_name = "shop_customers")]
    pub struct Model {
        #[sea_orm(primary_key)]
        pub id: i32,
        pub name: String,
        pub session: String,
        pub favourite_id: i32,
    }

    #[derive(Copy, Clone, Debug, EnumIter, DeriveRelation)]
    pub enum Relation {}

    impl ActiveModelBehavior for ActiveModel {}
}

/// Creates the tables, with three items and two customers.
pub async fn create(db: &impl ConnectionTrait) -> Result<(), DbErr> {
    let schema = Schema::new(db.get_database_backend());
    db.execute(&schema.create_table_from_entity(item::Entity)).await?;
    db.execute(&schema.create_table_from_entity(price::Entity)).await?;
    db.execute(&schema.create_table_from_entity(customer::Entity)).await?;
    for (name, cents) in [("Kettle", 2500), ("Teapot", 1800), ("Mug", 600)] {
        add_item(db, name, cents).await?;
    }
    let customers =
        [("Alice", "alice", 1), ("Bob", "bob", 2)].map(|(name, session, favourite)| customer::ActiveModel {
            name: Set(name.to_owned()),
            session: Set(session.to_owned()),
            favourite_id: Set(favourite),
            ..Default::default()
        });
    customer::Entity::insert_many(customers).exec(db).await.map(drop)
}

pub async fn add_item(db: &impl ConnectionTrait, name: &str, cents: i32) -> Result<(), DbErr> {
    let item = item::ActiveModel { name: Set(name.to_owned()), ..Default::default() };
    let id = item::Entity::insert(item).exec(db).await?.last_insert_id;
    let price = price::ActiveModel { item_id: Set(id), cents: Set(cents) };
    price::Entity::insert(price).exec_without_returning(db).await.map(drop)
}

//! Every macro, under strict lints and beside names that hide the prelude's.

#![deny(clippy::pedantic, clippy::nursery, rust_2018_idioms, unused, unused_lifetimes, unused_qualifications)]
#![allow(clippy::missing_errors_doc, clippy::future_not_send, clippy::derive_partial_eq_without_eq)]

#[allow(missing_docs, reason = "SeaORM generates undocumented items")]
pub mod shelf {
    use sea_orm::entity::prelude::*;

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel, cached_model::CachedModel)]
    #[sea_orm(table_name = "shop_shelves")]
    pub struct Model {
        #[sea_orm(primary_key)]
        pub id: i32,
        pub label: String,
        pub items_count: i32,
    }

    #[derive(Copy, Clone, Debug, EnumIter, DeriveRelation)]
    pub enum Relation {}

    impl ActiveModelBehavior for ActiveModel {}
}

/// As `sea-orm-cli` writes it: nothing here names the cache.
#[allow(missing_docs, reason = "SeaORM generates undocumented items")]
pub mod item {
    use sea_orm::entity::prelude::*;

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "shop_items")]
    pub struct Model {
        #[sea_orm(primary_key)]
        pub id: i32,
        pub shelf_id: i32,
        pub price: i32,
    }

    #[derive(Copy, Clone, Debug, EnumIter, DeriveRelation)]
    pub enum Relation {
        #[sea_orm(belongs_to = "super::shelf::Entity", from = "Column::ShelfId", to = "super::shelf::Column::Id")]
        Shelf,
    }

    impl ActiveModelBehavior for ActiveModel {}
}

#[allow(dead_code, unused_macros, non_snake_case, reason = "the names only hide the prelude's")]
mod methods {
    use cached_model::cached;
    use sea_orm::{ColumnTrait, ConnectionTrait, DbErr, EntityTrait, QueryFilter};

    use super::{item, shelf};

    struct Option;
    struct Some;
    struct None;
    struct Ok;
    struct Err;
    struct Result;
    struct Box;
    struct Vec;
    trait Future {}
    trait Send {}
    trait Clone {}
    trait Into {}
    mod std {}
    mod core {}
    macro_rules! vec {
        () => {};
    }
    macro_rules! format_args {
        () => {};
    }

    type Fallible<T> = ::core::result::Result<T, DbErr>;

    cached_model::watch! {
        item::Entity {
            #[touch]
            #[counter_cache(column = "items_count")]
            Shelf => shelf::Entity,
        }
    }

    impl shelf::Model {
        /// The price of the items that cost at least `least`, times `factor`.
        #[cached(ttl = "90 min", key = "label", tags = ["shelf:{self.id}"], reads(item::Entity), skip(_note))]
        pub async fn worth(&self, db: &impl ConnectionTrait, least: &i32, factor: i32, _note: &str) -> Fallible<i32> {
            let items = item::Entity::find().filter(item::Column::ShelfId.eq(self.id)).all(db).await?;
            Fallible::Ok(items.iter().map(|item| item.price).filter(|price| price >= least).sum::<i32>() * factor)
        }

        /// The label between two borrowed texts.
        #[must_use]
        #[cached]
        pub fn framed(&self, left: &str, right: &str, call: u8, _unused: bool) -> String {
            format!("{left}{}{right}{call}", self.label)
        }

        /// The number of shelves.
        #[cached(ttl = "never", version = 2)]
        pub async fn total<C>(db: &C) -> Fallible<usize>
        where
            C: ConnectionTrait,
        {
            shelf::Entity::find().all(db).await.map(|shelves| shelves.len())
        }
    }
}

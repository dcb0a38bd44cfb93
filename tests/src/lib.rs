//! Compiles the code in the README and the docs.

/// Defines the `user` and `article` entities that the docs speak of, and imports what they use.
#[macro_export]
macro_rules! blog {
    () => {
        use std::time::Duration;

        use cached_model::*;
        use sea_orm::entity::prelude::*;
        use sea_orm::{QueryOrder, QuerySelect, TransactionTrait};

        pub mod user {
            use sea_orm::entity::prelude::*;

            #[derive(
                Clone,
                Debug,
                PartialEq,
                DeriveEntityModel,
                cached_model::CachedModel,
                serde::Serialize,
                serde::Deserialize,
            )]
            #[sea_orm(table_name = "users")]
            pub struct Model {
                #[sea_orm(primary_key)]
                pub id: i32,
                pub name: String,
                pub updated_at: DateTimeUtc,
            }

            impl Model {
                #[cached_model::cached(key = "updated_at")]
                pub async fn articles_count(&self, db: &cached_model::CachedDb) -> Result<u64, DbErr> {
                    self.find_related(super::article::Entity).count(db).await
                }
            }

            #[derive(Copy, Clone, Debug, EnumIter, DeriveRelation)]
            pub enum Relation {}

            impl Related<super::article::Entity> for Entity {
                fn to() -> RelationDef {
                    super::article::Relation::User.def().rev()
                }
            }

            impl ActiveModelBehavior for ActiveModel {}
        }

        pub mod article {
            use sea_orm::entity::prelude::*;

            #[derive(Clone, Debug, PartialEq, DeriveEntityModel, serde::Serialize, serde::Deserialize)]
            #[sea_orm(table_name = "articles")]
            pub struct Model {
                #[sea_orm(primary_key)]
                pub id: i32,
                pub user_id: i32,
                pub title: String,
                pub views: i64,
            }

            #[derive(Copy, Clone, Debug, EnumIter, DeriveRelation)]
            pub enum Relation {
                #[sea_orm(belongs_to = "super::user::Entity", from = "Column::UserId", to = "super::user::Column::Id")]
                User,
            }

            impl ActiveModelBehavior for ActiveModel {}
        }
    };
}

#[cfg(doctest)]
macro_rules! pages {
    ($($name:ident = $path:literal,)*) => {$(
        #[doc = include_str!(concat!("../../", $path))]
        mod $name {}
    )*};
}

#[cfg(doctest)]
pages! {
    readme = "README.md",
    adopting = "docs/adopting.md",
    counters = "docs/counters.md",
    http = "docs/http.md",
    guarantees = "docs/guarantees.md",
    operations = "docs/operations.md",
    patterns = "docs/patterns.md",
    pregeneration = "docs/pregeneration.md",
    reference = "docs/reference.md",
}

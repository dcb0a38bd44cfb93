//! What the macros accept, and what the code that they write does.

mod connections;
mod expanded;
mod formats;
mod keys;
mod misuse;
#[path = "../../../edition-2021/src/shop.rs"]
pub mod shop_in_2024;
mod signatures;

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

/// Counts how often a body ran.
#[derive(Debug, Default)]
struct Runs(AtomicUsize);

impl Runs {
    fn add(&self) -> usize {
        self.0.fetch_add(1, SeqCst) + 1
    }

    fn count(&self) -> usize {
        self.0.load(SeqCst)
    }
}

mod note {
    use sea_orm::entity::prelude::*;

    #[derive(Clone, Debug, Default, PartialEq, DeriveEntityModel, cached_model::CachedModel)]
    #[sea_orm(table_name = "macro_notes")]
    pub struct Model {
        #[sea_orm(primary_key)]
        pub id: i32,
        pub title: String,
        pub r#type: Option<String>,
        pub revision: i32,
        #[sea_orm(ignore)]
        pub scratch: Vec<(u8, u8)>,
    }

    #[derive(Copy, Clone, Debug, EnumIter, DeriveRelation)]
    pub enum Relation {}

    impl ActiveModelBehavior for ActiveModel {}

    pub fn titled(id: i32, title: &str) -> Model {
        Model { id, title: title.to_owned(), ..Model::default() }
    }
}

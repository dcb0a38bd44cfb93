//! SeaORM's expanded format, whose model says nothing of its key.

use cached_model::{CachedModel, cached};
use sea_orm::entity::prelude::*;

#[derive(Copy, Clone, Default, Debug, DeriveEntity)]
#[sea_orm(table_name = "macro_labels")]
pub struct Entity;

#[derive(Clone, Debug, PartialEq, DeriveModel, DeriveActiveModel, CachedModel)]
pub struct Model {
    pub id: i32,
    #[sea_orm(ignore)]
    pub language: String,
}

#[derive(Copy, Clone, Debug, EnumIter, DeriveColumn)]
pub enum Column {
    Id,
}

impl ColumnTrait for Column {
    type EntityName = Entity;

    fn def(&self) -> ColumnDef {
        ColumnType::Integer.def()
    }
}

#[derive(Copy, Clone, Debug, EnumIter, DerivePrimaryKey)]
pub enum PrimaryKey {
    Id,
}

impl PrimaryKeyTrait for PrimaryKey {
    type ValueType = i32;

    fn auto_increment() -> bool {
        true
    }
}

#[derive(Copy, Clone, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}

impl Model {
    #[cached]
    fn shown(&self) -> String {
        format!("{self:?}")
    }
}

#[test]
fn a_field_that_is_no_column_is_in_the_key_once_self_escapes() {
    for label in ["en", "fr"].map(|language| Model { id: 1, language: language.into() }) {
        assert_eq!(label.shown(), format!("{label:?}"));
        assert_eq!(label.shown_cache().peek(), Some(format!("{label:?}")));
    }
}

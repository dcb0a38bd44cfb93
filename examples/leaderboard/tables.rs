pub mod score {
    use cached_model::CachedModel;
    use sea_orm::entity::prelude::*;

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel, CachedModel)]
    #[sea_orm(table_name = "example_scores")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub player_id: i32,
        #[sea_orm(primary_key, auto_increment = false)]
        pub attribute: String,
        #[sea_orm(primary_key, auto_increment = false)]
        pub period: String,
        pub points: i64,
    }

    #[derive(Copy, Clone, Debug, EnumIter, DeriveRelation)]
    pub enum Relation {}

    impl ActiveModelBehavior for ActiveModel {}
}

/// `friend_id` is on the boards of `player_id`.
pub mod friendship {
    use cached_model::CachedModel;
    use sea_orm::entity::prelude::*;

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel, CachedModel)]
    #[sea_orm(table_name = "example_friendships")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub player_id: i32,
        #[sea_orm(primary_key, auto_increment = false)]
        pub friend_id: i32,
    }

    #[derive(Copy, Clone, Debug, EnumIter, DeriveRelation)]
    pub enum Relation {}

    impl ActiveModelBehavior for ActiveModel {}
}

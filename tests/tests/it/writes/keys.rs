//! Parents whose key is a UUID and a date, which no tag can hold.

use cached_model::{Cache, CachedDb, Touch, cached};
use sea_orm::ActiveValue::Set;
use sea_orm::Schema;
use sea_orm::entity::prelude::*;

use crate::support::{Backend, Result};

on_each_database!(unusual_keys_are_touched_counted_and_invalidated);

mod event {
    use sea_orm::entity::prelude::*;

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel, cached_model::CachedModel)]
    #[sea_orm(table_name = "Odd Events")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub venue: Uuid,
        #[sea_orm(primary_key, auto_increment = false)]
        pub day: Date,
        pub tickets_count: i64,
        pub version: i16,
    }

    #[derive(Copy, Clone, Debug, EnumIter, DeriveRelation)]
    pub enum Relation {}

    impl ActiveModelBehavior for ActiveModel {}
}

mod ticket {
    use sea_orm::entity::prelude::*;

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel, cached_model::CachedModel)]
    #[sea_orm(table_name = "odd_tickets")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: Uuid,
        pub venue: Uuid,
        #[sea_orm(column_name = "Order")]
        pub day: Date,
    }

    #[derive(Copy, Clone, Debug, EnumIter, DeriveRelation, cached_model::CachedModel)]
    pub enum Relation {
        #[touch(column = "version")]
        #[counter_cache(column = "tickets_count")]
        #[sea_orm(
            belongs_to = "super::event::Entity",
            from = "(Column::Venue, Column::Day)",
            to = "(super::event::Column::Venue, super::event::Column::Day)"
        )]
        Event,
    }

    impl ActiveModelBehavior for ActiveModel {}
}

#[cached]
async fn events_at(db: &CachedDb, venue: Uuid) -> std::result::Result<Vec<(i64, i16)>, DbErr> {
    let mut events = event::Entity::find().filter(event::Column::Venue.eq(venue)).all(db).await?;
    events.sort_by_key(|event| event.day);
    Ok(events.iter().map(|event| (event.tickets_count, event.version)).collect())
}

async fn unusual_keys_are_touched_counted_and_invalidated(backend: Backend) -> Result {
    let database = backend.create();
    let db = Cache::memory().attach(database.connect(1).await).await?;
    let schema = Schema::new(db.get_database_backend());
    db.execute(&schema.create_table_from_entity(event::Entity)).await?;
    db.execute(&schema.create_table_from_entity(ticket::Entity)).await?;
    let (venue, days) = (Uuid::from_u128(0x20 << 64), ["2030-01-01".parse()?, "2030-01-02".parse()?]);
    let event = |day| event::ActiveModel { venue: Set(venue), day: Set(day), tickets_count: Set(0), version: Set(0) };
    let first = event(days[0]).insert(&db).await?;
    event(days[1]).insert(&db).await?;
    assert_eq!(events_at(&db, venue).await?, [(0, 0), (0, 0)]);
    assert!(events_at(&db, Uuid::max()).await?.is_empty());

    let ticket = |id| ticket::ActiveModel { id: Set(Uuid::from_u128(id)), venue: Set(venue), day: Set(days[0]) };
    ticket::Entity::insert_many([ticket(1), ticket(2)]).exec(&db).await?;
    assert_eq!(events_at(&db, venue).await?, [(2, 1), (0, 0)]);
    let moved = ticket::ActiveModel { day: Set(days[1]), ..ticket(1) }.update(&db).await?;
    assert_eq!(events_at(&db, venue).await?, [(1, 2), (1, 1)]);
    moved.delete(&db).await?;
    first.touch(&db).await?;
    assert_eq!(events_at(&db, venue).await?, [(1, 3), (0, 2)]);
    assert!(events_at_cache(&db, Uuid::max()).peek().await.is_some());
    Ok(())
}

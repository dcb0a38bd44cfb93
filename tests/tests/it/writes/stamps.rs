//! `#[cached_model(timestamps)]`, and the clocks of version columns.

use cached_model::{Cache, CachedDb, Touch};
use chrono::{TimeDelta, Utc};
use sea_orm::ActiveValue::{Set, Unchanged};
use sea_orm::entity::prelude::*;
use sea_orm::sea_query::OnConflict;

use self::draft::{ActiveModel, Column, Entity};
use crate::support::{Backend, Result, TestDatabase};

on_each_database!(every_write_stamps_unless_it_assigns, a_stamp_moves_on_from_a_time_in_the_future);

mod draft {
    use sea_orm::entity::prelude::*;

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel, cached_model::CachedModel)]
    #[sea_orm(table_name = "stamped_drafts")]
    #[cached_model(timestamps)]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: i32,
        pub words: i32,
        pub updated_at: DateTimeUtc,
    }

    #[derive(Copy, Clone, Debug, EnumIter, DeriveRelation)]
    pub enum Relation {}

    impl ActiveModelBehavior for ActiveModel {}
}

async fn open(backend: Backend) -> Result<(CachedDb, TestDatabase)> {
    let database = backend.create();
    let db = Cache::memory().attach(database.connect(1).await).await?;
    let time = if backend == Backend::MariaDb { "DATETIME(3)" } else { "TIMESTAMPTZ" };
    let columns = format!("id INTEGER PRIMARY KEY, words INTEGER NOT NULL, updated_at {time} NOT NULL");
    db.execute_unprepared(&format!("CREATE TABLE stamped_drafts ({columns})")).await?;
    Ok((db, database))
}

fn draft(id: i32) -> ActiveModel {
    ActiveModel { id: Set(id), words: Set(0), ..Default::default() }
}

async fn stamp(db: &CachedDb) -> Result<DateTimeUtc> {
    Ok(Entity::find_by_id(1).one(db).await?.ok_or("no draft")?.updated_at)
}

async fn every_write_stamps_unless_it_assigns(backend: Backend) -> Result {
    let (db, _database) = open(backend).await?;
    Entity::insert_many([draft(1), draft(2)]).exec(&db).await?;
    let mut stamps = vec![stamp(&db).await?];
    assert!((Utc::now() - stamps[0]).abs() < TimeDelta::minutes(1));

    stamps.push(ActiveModel { id: Unchanged(1), ..draft(1) }.update(&db).await?.updated_at);
    db.execute_unprepared("UPDATE stamped_drafts SET words = words + 1 -- every draft").await?;
    stamps.push(stamp(&db).await?);
    let rewrite = OnConflict::column(Column::Id).update_column(Column::Words).to_owned();
    Entity::insert(draft(1)).on_conflict(rewrite).exec_without_returning(&db).await?;
    stamps.push(stamp(&db).await?);
    assert!(stamps.is_sorted_by(|earlier, later| earlier < later), "{stamps:?}");

    let skip = OnConflict::column(Column::Id).do_nothing_on([Column::Id]).to_owned();
    Entity::insert(draft(1)).on_conflict(skip).exec_without_returning(&db).await?;
    assert_eq!(stamp(&db).await?, stamps[3]);
    let assigned = ActiveModel { id: Unchanged(1), updated_at: Set(DateTimeUtc::UNIX_EPOCH), ..draft(1) };
    assert_eq!(assigned.update(&db).await?.updated_at, DateTimeUtc::UNIX_EPOCH);
    Ok(())
}

async fn a_stamp_moves_on_from_a_time_in_the_future(backend: Backend) -> Result {
    let (db, _database) = open(backend).await?;
    let future: DateTimeUtc = "2037-01-01T00:00:59.999600123Z".parse()?;
    let model = ActiveModel { updated_at: Set(future), ..draft(1) }.insert(&db).await?;
    let mut last = model.updated_at;
    for _ in 0..5 {
        model.touch(&db).await?;
        let next = stamp(&db).await?;
        assert!(last < next && next < future + TimeDelta::seconds(1), "{last} then {next}");
        last = next;
    }
    Ok(())
}

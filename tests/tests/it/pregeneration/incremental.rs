//! Runs that take only what has changed.

use cached_model::{CachedDb, Pregenerate, Touch};
use sea_orm::{ActiveModelTrait, ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter, Set, TransactionTrait};

use super::{note, visit};
use crate::support::forum::{Forum, Home, member};
use crate::support::{Backend, Result};

on_homes!([Memory, Redis, Cluster, Memcached]: takes_what_was_written_or_touched);
on_each_database!(misses_no_late_commit_or_failed_record);

fn job(db: &CachedDb) -> Pregenerate<member::Entity> {
    Pregenerate::new("notes", db, member::Entity::find()).page_size(4).incremental()
}

fn member(id: i32) -> member::ActiveModel {
    member::ActiveModel { id: Set(id), name: Set("renamed".into()) }
}

async fn takes_what_was_written_or_touched(home: Home) -> Result {
    let forum = Forum::new(Backend::Sqlite, home, 10).await?;
    let db = &forum.db;
    assert_eq!(visit(&job(db)).await?.len(), 10);
    assert!(visit(&job(db)).await?.is_empty());
    member(2).update(db).await?.touch(db).await?;
    member(3).update(db).await?;
    note(1, 7).insert(db).await?;
    member(11).insert(db).await?;
    member::Entity::delete_by_id(5).exec(db).await?;
    assert_eq!(visit(&job(&forum.other_process().await?)).await?, [2, 3, 7, 11]);
    assert!(visit(&job(db)).await?.is_empty());

    db.cache().clear().await?;
    assert_eq!(visit(&job(db)).await?.len(), 10);
    db.execute_unprepared("BEGIN; UPDATE forum_members SET name = 'all'; COMMIT").await?;
    assert_eq!(visit(&job(db)).await?.len(), 10);
    let other_query = Pregenerate::new("notes", db, member::Entity::find().filter(member::Column::Id.lt(3)));
    assert_eq!(visit(&other_query.incremental()).await?, [1, 2]);
    assert_eq!(visit(&job(db)).await?.len(), 10);
    Ok(())
}

async fn misses_no_late_commit_or_failed_record(backend: Backend) -> Result {
    let forum = Forum::new(backend, Home::Memory, 10).await?;
    let db = &forum.db;
    visit(&job(db)).await?;
    let late = db.begin().await?;
    note(1, 4).insert(&late).await?;
    assert!(visit(&job(db)).await?.is_empty());
    late.commit().await?;

    let failed = job(db).run(async |_| Err::<(), _>("down")).await?;
    assert_eq!((failed.progress.failed, failed.progress.skipped), (1, 9));
    // It writes a member that the walk has passed.
    let summary = job(db).run(async |_| member(1).update(db).await).await?;
    assert_eq!(summary.progress.succeeded, 1);
    assert_eq!(visit(&job(db)).await?, [1]);
    Ok(())
}

//! Pre-generation: the walk, and what it leaves in the cache.

mod incremental;
mod locking;

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use cached_model::{Ending, Error, JobStatus, Pregenerate, Summary};
use sea_orm::prelude::{Expr, Uuid};
use sea_orm::{
    ColumnTrait, Condition, ConnectionTrait, DbErr, EntityTrait, JoinType, QueryFilter, QueryOrder, QuerySelect,
    RelationTrait, Set,
};

use crate::support::forum::{Forum, Home, badge, member, note};
use crate::support::{Backend, Result};

on_each_database!(walks_any_query_once, walks_a_composite_key);
on_homes!([Memory, Redis, Cluster, Memcached]: fills_the_cache_for_other_processes, goes_on_past_failures);

fn note(id: i32, member: i32) -> note::ActiveModel {
    note::ActiveModel { id: Set(id), member_id: Set(member) }
}

/// Runs the job, and gives the members that it visited.
async fn visit(job: &Pregenerate<member::Entity>) -> Result<Vec<i32>> {
    let visited = Mutex::new(Vec::new());
    let summary = job.run(async |member| visited.lock().map(|mut visited| visited.push(member.id))).await?;
    assert!(summary.is_success(), "{summary:?}");
    let mut visited = visited.into_inner()?;
    visited.sort_unstable();
    Ok(visited)
}

async fn walks_any_query_once(backend: Backend) -> Result {
    let forum = Forum::new(backend, Home::Memory, 12).await?;
    let db = &forum.db;
    let notes = [2, 2, 2, 2, 2, 7, 11, 11].into_iter().zip(1..).map(|(member, id)| note(id, member));
    note::Entity::insert_many(notes).exec_without_returning(db).await?;
    let (all, id) = (member::Entity::find, member::Column::Id);
    let joined = || all().join_rev(JoinType::InnerJoin, note::Relation::Member.def());
    for (select, wanted) in [
        (all().order_by_desc(member::Column::Name), Vec::from_iter(1..=12)),
        (all().filter(Condition::any().add(id.lt(3)).add(id.gt(9))), vec![1, 2, 10, 11, 12]),
        (all().order_by_desc(id).limit(4).offset(1), vec![8, 9, 10, 11]),
        (joined(), vec![2, 7, 11]),
        (joined().group_by(id).group_by(member::Column::Name).having(Expr::cust("COUNT(*) > 1")), vec![2, 11]),
        (all().filter(id.eq(0)), vec![]),
    ] {
        let reports = Arc::new(Mutex::new(Vec::new()));
        let reported = Arc::clone(&reports);
        let job = Pregenerate::new("walk", db, select).page_size(3);
        assert_eq!(visit(&job.on_progress(move |progress| reported.lock().unwrap().push(progress))).await?, wanted);
        let (reports, total) = (reports.lock().unwrap(), wanted.len() as u64);
        assert!(reports.is_sorted_by_key(|progress| progress.done()));
        assert_eq!(reports.last().map(|last| (last.done(), last.total)), Some((total, Some(total))));
    }
    assert_eq!(visit(&Pregenerate::for_keys("keys", db, [9, 99, 3, 4]).page_size(2)).await?, [3, 4, 9]);
    Ok(())
}

async fn walks_a_composite_key(backend: Backend) -> Result {
    let forum = Forum::new(backend, Home::Memory, 1).await?;
    let mut badges = Vec::new();
    for title in ["B", "a", "it's", "é"] {
        for (issuer, level) in [(1, 2), (1, 10), (u128::MAX, -1)] {
            badges.push(badge::Model { title: title.into(), issuer: Uuid::from_u128(issuer), level });
        }
    }
    let rows = badges.iter().cloned().map(badge::ActiveModel::from);
    badge::Entity::insert_many(rows).exec_without_returning(&forum.db).await?;
    let job = Pregenerate::new("badges", &forum.db, badge::Entity::find()).page_size(2).incremental();
    let visited = Mutex::new(Vec::new());
    job.run(async |badge| visited.lock().map(|mut visited| visited.push(badge))).await?;
    let mut visited = visited.into_inner()?;
    visited.sort_by_key(|badge| (badge.title.clone(), badge.issuer, badge.level));
    assert_eq!(visited, badges);

    let added = badge::Model { level: 3, ..badges[0].clone() };
    badge::Entity::insert(badge::ActiveModel::from(added)).exec_without_returning(&forum.db).await?;
    let levels = Mutex::new(Vec::new());
    job.run(async |badge| levels.lock().map(|mut levels| levels.push(badge.level))).await?;
    assert!(levels.lock().unwrap().contains(&3) && levels.lock().unwrap().len() < badges.len());
    Ok(())
}

async fn fills_the_cache_for_other_processes(home: Home) -> Result {
    let forum = Forum::new(Backend::Sqlite, home, 30).await?;
    let db = forum.other_process().await?;
    let run = tokio::spawn(async move {
        let (db, job) = (&db, Pregenerate::new("notes", &db, member::Entity::find()).page_size(7));
        job.run(|member| async move { member.notes(db).await }).await
    });
    assert_eq!((run.await??.progress.succeeded, forum.take_counts()), (30, 30));

    let (db, job) = (&forum.db, Pregenerate::new("notes", &forum.db, member::Entity::find()));
    job.run(|member| async move { member.notes(db).await }).await?;
    assert_eq!(forum.take_counts(), 0);
    job.run(|member| async move { member.notes_cache(db).force().await }).await?;
    assert_eq!(forum.take_counts(), 30);
    Ok(())
}

async fn goes_on_past_failures(home: Home) -> Result {
    let forum = Forum::new(Backend::Sqlite, home, 40).await?;
    let other = forum.other_process().await?;
    assert_eq!(JobStatus::of("notes", &other).await?.last_run, None);
    let job = Pregenerate::new("notes", &forum.db, member::Entity::find());
    let good = job.run(async |_| Ok::<_, DbErr>(())).await?;
    let bad = job.run(async |member| match member.id {
        1 => panic!("no statement for {}", member.id),
        2..=25 => Err("refused"),
        _ => Ok(()),
    });
    let bad = bad.await?;
    let Summary { progress, failures, .. } = &bad;
    assert_eq!((&bad.ending, progress.succeeded, progress.failed, failures.len()), (&Ending::Finished, 15, 25, 20));
    assert_eq!((&*failures[0].record, &*failures[0].error), ("1", "panicked: no statement for 1"));

    forum.db.cache().clear().await?;
    let status = JobStatus::of("notes", &other).await?;
    assert_eq!((status.is_running, status.last_run, status.last_success), (false, Some(bad), Some(good)));
    Ok(())
}

#[tokio::test]
async fn keeps_to_its_concurrency() -> Result {
    let forum = Forum::new(Backend::Sqlite, Home::Memory, 20).await?;
    let (running, most) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let job = Pregenerate::new("notes", &forum.db, member::Entity::find()).concurrency(3);
    job.run(async |_| {
        most.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
        tokio::task::yield_now().await;
        Ok::<_, DbErr>(running.fetch_sub(1, SeqCst))
    })
    .await?;
    assert_eq!(most.into_inner(), 3);
    Ok(())
}

#[tokio::test]
async fn returns_and_records_what_stops_it() -> Result {
    let forum = Forum::new(Backend::Sqlite, Home::Memory, 1).await?;
    let job = || Pregenerate::new("badges", &forum.db, badge::Entity::find());
    let work = async |_| Ok::<_, DbErr>(());
    for wrong in [job().page_size(0), job().page_size(10_001), job().concurrency(0), job().lock_ttl(Duration::ZERO)] {
        assert!(matches!(wrong.run(work).await, Err(Error::Invalid(_))));
    }
    assert!(matches!(job().every(Duration::ZERO, async {}, work).await, Err(Error::Invalid(_))));

    forum.db.execute_unprepared("DROP TABLE forum_badges").await?;
    assert!(matches!(job().run(work).await, Err(Error::Database(_))));
    let status = JobStatus::of("badges", &forum.db).await?;
    assert!(!status.is_running && status.last_run.is_some_and(|run| matches!(run.ending, Ending::Aborted(_))));
    Ok(())
}

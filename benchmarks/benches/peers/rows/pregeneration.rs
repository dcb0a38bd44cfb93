//! Filling the cache ahead of time. The bank example does it for 2,000 records.

use std::sync::atomic::{AtomicUsize, Ordering};

use cached_model::{CachedDb, Pregenerate};
use futures_util::{TryStreamExt, stream};
use sea_orm::{ConnectionTrait, DbErr, EntityTrait};

use crate::Result;
use crate::bench::Bench;
use crate::fixture::{Backend, Fixture};
use crate::report::Target;
use crate::tables::schema::USERS;
use crate::tables::{bare_user, user};
use crate::timing::{Contender, timed};

/// Runs the group.
pub async fn run(bench: &Bench) -> Result {
    for (size, records) in [("2,000", 2000), ("20,000", 20_000)] {
        let Some(row) = bench.row(format!("Pre-generate {size} records")) else { continue };
        let fixture @ Fixture { db, bare, .. } = Fixture::new(bench, Backend::Postgres).await?;
        for table in ["users", "bare_users"] {
            let rest = format!("generate_series({USERS} + 1, {records}) AS id");
            bare.execute_unprepared(&format!("INSERT INTO {table} SELECT id, 'User', now() FROM {rest}")).await?;
        }
        let ours = Contender::once(move || async move {
            db.cache().clear().await.expect("the store is up");
            timed(fill(db)).await
        });
        row.compare(ours, [("by hand", Target::None, Contender::once(move || timed(fill_by_hand(fixture))))]).await;
    }
    Ok(())
}

async fn fill(db: &'static CachedDb) -> Result {
    let job = Pregenerate::new("counts", db, user::Entity::find());
    let summary = job.run(|user| async move { user.articles_count(db).await }).await?;
    assert!(summary.is_success(), "{summary:?}");
    Ok(())
}

/// The same pages and concurrency, with no lock or status. New keys make each round start cold.
async fn fill_by_hand(Fixture { bare, peers, .. }: &'static Fixture) -> std::result::Result<(), DbErr> {
    static ROUNDS: AtomicUsize = AtomicUsize::new(0);
    let (round, mut last) = (ROUNDS.fetch_add(1, Ordering::Relaxed), 0);
    loop {
        let page = bare_user::Entity::find().cursor_by(bare_user::Column::Id).after(last).first(500).all(bare).await?;
        let Some(end) = page.last() else { return Ok(()) };
        last = end.id;
        let fill = |user: bare_user::Model| async move {
            peers.by_hand.fetch(format!("filled:{round}:{}", user.id), user.articles_count(bare)).await.map(drop)
        };
        stream::iter(page.into_iter().map(Ok)).try_for_each_concurrent(4, fill).await?;
    }
}

//! What the handle costs statements that have nothing to do with the cache.

use std::time::Duration;

use sea_orm::ActiveValue::{Set, Unchanged};
use sea_orm::{ActiveModelTrait, ConnectionTrait, EntityTrait};

use crate::Result;
use crate::bench::Bench;
use crate::fixture::{Backend, Fixture};
use crate::report::Target;
use crate::tables::{article, bare_article};
use crate::timing::{Contender, timed};

const TARGET: Target = Target::Within(1.03);

/// Runs the group.
pub async fn run(bench: &Bench) -> Result {
    for backend in Backend::ALL {
        if let Some(row) = bench.row(format!("Plain read, {backend}")) {
            let Fixture { db, bare, .. } = Fixture::new(bench, backend).await?;
            let ours = Contender::latency(move |_| read(db));
            let bare = Contender::latency(move |_| read(bare));
            row.compare(ours, [("bare connection", TARGET, bare)]).await;
        }
        if let Some(row) = bench.row(format!("Write to an unwatched table, {backend}")) {
            let Fixture { db, bare, .. } = Fixture::new(bench, backend).await?;
            // A row each, so that neither ever writes a value that is there already.
            let ours = Contender::latency(move |call| write(db, 1, call));
            let bare = Contender::latency(move |call| write(bare, 2, call));
            row.compare(ours, [("bare connection", TARGET, bare)]).await;
        }
    }
    Ok(())
}

/// Reads a watched table, outside any cached method.
async fn read(db: &impl ConnectionTrait) -> Duration {
    timed(article::Entity::find_by_id(1).one(db)).await
}

async fn write(db: &impl ConnectionTrait, id: i32, call: usize) -> Duration {
    let article = bare_article::ActiveModel { id: Unchanged(id), views: Set(call as i64 + 1), ..Default::default() };
    timed(article.update(db)).await
}

//! Warm hits through the interfaces that have no attribute.

use cached_model::{CachedQuery, Options};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};

use crate::Result;
use crate::bench::Bench;
use crate::fixture::{Backend, Fixture};
use crate::report::Target;
use crate::tables::article;
use crate::tables::schema::ORDINARY_USERS;
use crate::timing::Contender;

/// Runs the group.
pub async fn run(bench: &Bench) -> Result {
    let id = |call: usize| (call % ORDINARY_USERS as usize) as i32 + 1;
    let select = move |call| article::Entity::find().filter(article::Column::UserId.eq(id(call)));
    for backend in Backend::ALL {
        let Some(row) = bench.row(format!("Cached query, 10 rows, {backend}")) else { continue };
        let fixture @ Fixture { db, bare, .. } = Fixture::new(bench, backend).await?;
        let ours = Contender::throughput(1, move |call| select(call).cached(Options::new()).all(db));
        let csc = Contender::throughput(1, move |call| fixture.bare_user(id(call)).csc_articles(bare));
        let uncached = Contender::throughput(1, move |call| select(call).all(bare));
        row.compare(ours, [("cached+CSC", Target::None, csc), ("uncached", Target::None, uncached)]).await;
    }
    if let Some(row) = bench.row("Plain `fetch`, 8 B") {
        let fixture @ Fixture { db, bare, peers, .. } = Fixture::new(bench, Backend::Postgres).await?;
        let ours = Contender::throughput(1, move |call| {
            cached_model::fetch(db, ("count", id(call)), Options::new(), move || {
                fixture.user(id(call)).articles_count(db)
            })
        });
        let moka = Contender::throughput(1, move |call| peers.moka_count(fixture.bare_user(id(call)), bare));
        row.compare(ours, [("moka", Target::None, moka)]).await;
    }
    Ok(())
}

//! What a web request does: load a row, and make one cached call on it.

use sea_orm::EntityTrait;

use crate::bench::Bench;
use crate::fixture::{Backend, Fixture};
use crate::report::Target;
use crate::tables::schema::ORDINARY_USERS;
use crate::tables::{bare_user, user};
use crate::timing::{Contender, timed};
use crate::{Result, network};

/// Runs the group.
pub async fn run(bench: &Bench) -> Result {
    // A pool of 16 cannot carry the highest rate over a slow network.
    let rates = [("10", 10), ("1,000", 1000), ("10,000", 10_000)];
    for &(name, rate) in if network::round_trip().is_some() { &rates[1..2] } else { &rates[..] } {
        let Some(row) = bench.row(format!("Web request at {name} a second")) else { continue };
        let fixture @ Fixture { db, bare, peers, .. } = Fixture::new(bench, Backend::Postgres).await?;
        fixture.warm_counts().await?;
        let id = |call: usize| (call % ORDINARY_USERS as usize) as i32 + 1;
        macro_rules! request {
            ($table:ident, $db:ident, |$user:ident| $count:expr) => {
                Contender::paced(rate, move |call| {
                    timed(async move {
                        let $user = $table::Entity::find_by_id(id(call)).require_one($db).await?;
                        $count.await
                    })
                })
            };
        }
        let peers = [
            ("cached+CSC", request!(bare_user, bare, |user| user.csc_count(bare))),
            ("by hand", request!(bare_user, bare, |user| peers.count_by_hand(&user, bare))),
            ("uncached", request!(bare_user, bare, |user| user.articles_count(bare))),
        ];
        let ours = request!(user, db, |user| user.articles_count(db));
        row.compare(ours, peers.map(|(name, peer)| (name, Target::None, peer))).await;
    }
    Ok(())
}

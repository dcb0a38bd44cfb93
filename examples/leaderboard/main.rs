//! Boards by attribute, period and page, and a score that refreshes only its own: `cargo run --example leaderboard`.

mod boards;
#[path = "../setup.rs"]
mod setup;
mod tables;

use std::time::Instant;

use cached_model::{Cache, CachedDb};
use sea_orm::{EntityTrait, IntoActiveModel};
use setup::Result;
use tables::{friendship, score};

const PLAYERS: i32 = 500;
/// Each player's friends are the next so many players.
const FRIENDS: i32 = 20;
/// The players whose friends' boards are visited.
const VIEWERS: i32 = 50;
const ATTRIBUTES: [&str; 3] = ["speed", "power", "wisdom"];
const PERIODS: [&str; 2] = ["week", "all time"];
const PAGES: u64 = 2;

#[tokio::main]
async fn main() -> Result {
    let (cache, db) = setup::connect().await?;
    seed(&db).await?;
    let pages_per_board = PERIODS.len() as u64 * PAGES;
    let pages = (1 + VIEWERS as u64) * ATTRIBUTES.len() as u64 * pages_per_board;

    assert_eq!(visit_every_page("cold", &cache, &db).await?, pages);
    assert_eq!(visit_every_page("warm", &cache, &db).await?, 0);

    boards::award(&db, 30, "speed", 1_000_000).await?;
    println!("player 30 gains speed: it shows on the global speed board and on those of {FRIENDS} friends");
    assert_eq!(visit_every_page("after", &cache, &db).await?, (1 + FRIENDS as u64) * pages_per_board);
    assert_eq!(boards::global(&db, "speed", "week", 0).await?[0].0, 30);
    assert_eq!(boards::friends(&db, 29, "speed", "all time", 0).await?[0].0, 30);
    Ok(())
}

/// Checks each page against the database, and returns how many had to be computed.
async fn visit_every_page(label: &str, cache: &Cache, db: &CachedDb) -> Result<u64> {
    let misses = || cache.stats().iter().map(|method| method.misses).sum::<u64>();
    let (misses_before, mut visited, mut took) = (misses(), 0, std::time::Duration::ZERO);
    for (attribute, period) in ATTRIBUTES.into_iter().flat_map(|attribute| PERIODS.map(|period| (attribute, period))) {
        for page in 0..PAGES {
            let started = Instant::now();
            let mut pages = vec![boards::global(db, attribute, period, page).await?];
            for viewer in 1..=VIEWERS {
                pages.push(boards::friends(db, viewer, attribute, period, page).await?);
            }
            took += started.elapsed();
            visited += pages.len();

            assert_eq!(pages[0], boards::ranked(attribute, period, page).into_tuple().all(db).await?);
            for (viewer, cached) in (1..).zip(&pages[1..]) {
                assert_eq!(*cached, boards::friends_uncached(db, viewer, attribute, period, page).await?);
            }
        }
    }
    let computed = misses() - misses_before;
    println!("{label:<5} {visited} pages in {took:.1?}, {computed} computed");
    Ok(computed)
}

async fn seed(db: &CachedDb) -> Result {
    setup::empty_table(db, score::Entity).await?;
    setup::empty_table(db, friendship::Entity).await?;
    let mut random = fastrand::Rng::with_seed(1);
    for (attribute, period) in ATTRIBUTES.into_iter().flat_map(|attribute| PERIODS.map(|period| (attribute, period))) {
        let scores = (1..=PLAYERS).map(|player_id| {
            let points = random.i64(0..10_000);
            score::Model { player_id, attribute: attribute.into(), period: period.into(), points }.into_active_model()
        });
        score::Entity::insert_many(scores).exec_without_returning(db).await?;
    }
    for step in 1..=FRIENDS {
        let friendships = (1..=PLAYERS).map(|player_id| {
            friendship::Model { player_id, friend_id: (player_id + step - 1) % PLAYERS + 1 }.into_active_model()
        });
        friendship::Entity::insert_many(friendships).exec_without_returning(db).await?;
    }
    Ok(())
}

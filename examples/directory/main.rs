//! Each user's queries, cached until a write, a logout or their ttl: `cargo run --example directory`.

mod contact;
#[path = "../setup.rs"]
mod setup;

use std::time::{Duration, Instant};

use cached_model::{Cache, CachedDb, CachedQuery, Options, invalidate_tag};
use contact::{Column, Entity, Model};
use sea_orm::{ActiveModelTrait, ColumnTrait, EntityTrait, IntoActiveModel, QueryFilter, QueryOrder, Select};
use setup::Result;

const OWNERS: i32 = 20;
const CONTACTS: i32 = 300;
const CITIES: [&str; 4] = ["Lagos", "Lima", "Oslo", "Pune"];
const REQUESTS: i32 = 3000;
const HOUR: Duration = Duration::from_secs(3600);

fn contacts(owner: i32, city: &str) -> Select<Entity> {
    Entity::find().filter(Column::OwnerId.eq(owner)).filter(Column::City.eq(city)).order_by_asc(Column::Number)
}

fn login(owner: i32, ttl: Duration) -> Options {
    Options::new().ttl(ttl).tag(format!("login:{owner}"))
}

fn contact(owner_id: i32, number: i32) -> contact::ActiveModel {
    let city = CITIES[number as usize % CITIES.len()].into();
    Model { owner_id, number, name: format!("Contact {number}"), city }.into_active_model()
}

#[tokio::main]
async fn main() -> Result {
    let (cache, db) = setup::connect().await?;
    setup::empty_table(&db, Entity).await?;
    for owner in 1..=OWNERS {
        Entity::insert_many((0..CONTACTS).map(|number| contact(owner, number))).exec_without_returning(&db).await?;
    }
    traffic(&cache, &db).await?;

    for owner in [1, 2] {
        is_hit(&cache, &db, owner, HOUR).await?;
    }
    contact(1, CONTACTS + REQUESTS).insert(&db).await?;
    assert!(!is_hit(&cache, &db, 1, HOUR).await? && is_hit(&cache, &db, 2, HOUR).await?);
    println!("a write by user 1 dropped that user's queries, and kept those of user 2");

    invalidate_tag(&db, "login:2").await?;
    assert!(is_hit(&cache, &db, 1, HOUR).await? && !is_hit(&cache, &db, 2, HOUR).await?);
    println!("a logout by user 2 dropped that user's queries, and kept those of user 1");

    let second = Duration::from_secs(1);
    is_hit(&cache, &db, 1, second).await?;
    tokio::time::sleep(second).await;
    assert!(!is_hit(&cache, &db, 1, second).await? && is_hit(&cache, &db, 1, HOUR).await?);
    println!("a query with a ttl of one second was dropped after it");
    Ok(())
}

/// Random lookups, with a write after every hundred.
async fn traffic(cache: &Cache, db: &CachedDb) -> Result {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut with_cache, mut without) = (Duration::ZERO, Duration::ZERO);
    for request in 0..REQUESTS {
        let (owner, city) = (random.i32(1..=OWNERS), CITIES[random.usize(..CITIES.len())]);
        if request % 100 == 0 {
            contact(owner, CONTACTS + request).insert(db).await?;
        }
        let started = Instant::now();
        let cached = contacts(owner, city).cached(login(owner, HOUR)).all(db).await?;
        with_cache += started.elapsed();

        let started = Instant::now();
        let uncached = contacts(owner, city).all(db).await?;
        without += started.elapsed();
        assert_eq!(cached, uncached);
    }
    let rate = 100.0 * hits(cache) as f64 / f64::from(REQUESTS);
    println!("{REQUESTS} queries, {rate:.1}% hits: {with_cache:.1?} with the cache, {without:.1?} without");
    println!("time saved: {:.1?}", without.saturating_sub(with_cache));
    assert!(rate > 85.0);
    Ok(())
}

async fn is_hit(cache: &Cache, db: &CachedDb, owner: i32, ttl: Duration) -> Result<bool> {
    let before = hits(cache);
    contacts(owner, "Oslo").cached(login(owner, ttl)).all(db).await?;
    Ok(hits(cache) > before)
}

fn hits(cache: &Cache) -> u64 {
    cache.stats().iter().map(|method| method.hits()).sum()
}

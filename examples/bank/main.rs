//! Counts logins, and pre-generates the regulars' pages before the morning: `cargo run --example bank`.

mod customer;
#[path = "../setup.rs"]
mod setup;
mod transaction;

use std::io::{IsTerminal, stderr};
use std::time::Instant;

use cached_model::{CachedDb, JobStatus, Pregenerate, Progress};
use customer::Model as Customer;
use futures_util::{StreamExt, TryStreamExt, stream};
use sea_orm::{ActiveModelTrait, EntityTrait, IntoActiveModel, QueryOrder};
use setup::Result;

const CUSTOMERS: i32 = 10_000;
const TRANSACTIONS: i32 = 12;
const VISITORS_AT_ONCE: usize = 32;

fn logins_this_week(customer: i32) -> u64 {
    [3, 1, 0, 1, 0, 2, 1, 0, 1, 0][customer as usize % 10]
}

/// Every regular, and a few others.
fn comes_in_the_morning(customer: i32) -> bool {
    logins_this_week(customer) >= 2 || customer % 100 == 1
}

fn payment(customer_id: i32, number: i32) -> transaction::ActiveModel {
    transaction::Model { customer_id, number, cents: i64::from(customer_id * number % 9973) }.into_active_model()
}

#[tokio::main]
async fn main() -> Result {
    let (cache, db) = setup::connect().await?;
    let db = &db;
    let customers = open_accounts(db).await?;
    for customer in &customers {
        for _ in 0..logins_this_week(customer.id) {
            Customer::LOGINS.increment(db, customer.id).await?;
        }
    }
    let visitors: Vec<_> = customers.iter().filter(|customer| comes_in_the_morning(customer.id)).collect();
    assert_eq!(morning(db, "without pre-generation", &visitors).await?, visitors.len() as u64);
    // This spares the counters.
    cache.clear().await?;

    let regulars = Customer::LOGINS.at_least(db, 2).await?;
    println!("{} of {CUSTOMERS} customers logged in twice this week", regulars.len());
    assert_eq!(regulars.len(), 2000);
    let job = Pregenerate::<customer::Entity>::for_keys("statements", db, regulars.iter().map(|(id, _)| *id));
    let job = job.incremental().on_progress(draw);
    let fill = |customer: Customer| async move { customer.latest_transactions(db).await };
    let summary = job.run(fill).await?;
    println!("pre-generated {} pages in {:.1?}", summary.progress.succeeded, summary.duration);

    for (id, _) in &regulars[..25] {
        payment(*id, TRANSACTIONS).insert(db).await?;
    }
    let summary = job.run(fill).await?;
    println!("after a night's payments, refreshed {} in {:.1?}", summary.progress.succeeded, summary.duration);
    assert_eq!((summary.progress.succeeded, summary.progress.skipped), (25, 1975));
    assert_eq!(JobStatus::of("statements", db).await?.last_success, Some(summary));

    assert_eq!(morning(db, "with pre-generation", &visitors).await?, (visitors.len() - regulars.len()) as u64);
    for (id, _) in &regulars[..50] {
        let customer = &customers[*id as usize - 1];
        assert_eq!(customer.latest_transactions(db).await?, customer.newest_first().all(db).await?);
    }
    Ok(())
}

async fn open_accounts(db: &CachedDb) -> Result<Vec<Customer>> {
    setup::empty_table(db, customer::Entity).await?;
    setup::empty_table(db, transaction::Entity).await?;
    for ids in Vec::from_iter(1..=CUSTOMERS).chunks(500) {
        let customers = ids.iter().map(|&id| Customer { id, name: format!("Customer {id}") }.into_active_model());
        customer::Entity::insert_many(customers).exec_without_returning(db).await?;
        let payments = ids.iter().flat_map(|&id| (0..TRANSACTIONS).map(move |number| payment(id, number)));
        transaction::Entity::insert_many(payments).exec_without_returning(db).await?;
    }
    // A store may have the counts of an earlier run.
    for (id, _) in Customer::LOGINS.at_least(db, 1).await? {
        Customer::LOGINS.reset(db, id).await?;
    }
    Ok(customer::Entity::find().order_by_asc(customer::Column::Id).all(db).await?)
}

/// Each visitor opens their page once. Returns the number of queries, which is one for each miss.
async fn morning(db: &CachedDb, title: &str, visitors: &[&Customer]) -> Result<u64> {
    let misses = || db.cache().stats().iter().map(|method| method.misses).sum::<u64>();
    let before = misses();
    let visit = async |customer: &&Customer| {
        let started = Instant::now();
        customer.latest_transactions(db).await.map(|_| started.elapsed())
    };
    let visits = stream::iter(visitors).map(visit).buffer_unordered(VISITORS_AT_ONCE);
    let mut waits: Vec<_> = visits.try_collect().await?;
    waits.sort();
    let (queries, [median, slow]) = (misses() - before, [50, 90].map(|share| waits[waits.len() * share / 100]));
    println!("{} visits {title}: {queries} queries, median {median:.1?}, 90% within {slow:.1?}", waits.len());
    Ok(queries)
}

/// A log gets only the finished bar.
fn draw(progress: Progress) {
    let (done, total) = (progress.done(), progress.total.unwrap_or(0).max(1));
    let bar = format!("[{:<40}] {done}/{total}", "#".repeat((done * 40 / total) as usize));
    if stderr().is_terminal() {
        eprint!("\r{bar}{}", if done == total { "\n" } else { "" });
    } else if done == total {
        eprintln!("{bar}");
    }
}

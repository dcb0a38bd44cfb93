//! Cached responses under wrk, beside a constant handler, the uncached handler and Varnish.
//!
//! `cargo bench -p cached-model-benchmarks --bench http` prints a Markdown table. Two numbers after `--` set the
//! rounds and the seconds that each contender runs in a round.

#[path = "../../../examples/shop/client.rs"]
#[expect(dead_code, reason = "only GET is measured")]
mod client;
#[path = "../../../examples/shop/models.rs"]
mod models;
#[path = "../../../examples/shop/site.rs"]
#[expect(dead_code, reason = "only the public pages are measured")]
mod site;

use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::response::Html;
use axum::routing::{MethodRouter, get};
use cached_model::http::ResponseCache;
use cached_model::{Cache, CachedDb};
use cached_model_servers::{Postgres, Redis, Varnish};
use client::Client;
use sea_orm::{ConnectOptions, Database};
use tokio::process::Command;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const ITEMS: i32 = 1000;
const CONNECTIONS: &str = "32";
const TARGET: f64 = 0.8;

struct Contender {
    name: &'static str,
    port: u16,
    path: String,
    /// Requests per second in each round.
    rates: Vec<f64>,
}

// One thread, so that the server is the limit and wrk has a core of its own.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result {
    let numbers = std::env::args().skip(1).filter(|argument| !argument.starts_with("--")).map(|number| number.parse());
    let (rounds, seconds) = match numbers.collect::<std::result::Result<Vec<u32>, _>>().as_deref() {
        Ok([]) => (9, 1),
        Ok(&[rounds, seconds]) if rounds > 0 && seconds > 0 => (rounds, seconds),
        // Words choose rows of the other benchmarks.
        Err(_) => return Ok(()),
        Ok(_) => return Err("give no arguments, or the rounds and the seconds in each, as in `-- 9 1`".into()),
    };
    let mut options = ConnectOptions::new(Postgres::shared().create_database());
    options.sqlx_logging(false);
    let connection = Database::connect(options).await?;
    models::create(&connection).await?;
    for number in 4..=ITEMS {
        models::add_item(&connection, &format!("Item {number}"), number).await?;
    }
    // A pause of the machine must not pass for an outage.
    let cache = Cache::builder().deadline(Duration::from_secs(5)).connect(Redis::shared().url()).await?;
    let in_memory = Cache::memory().attach(connection.clone()).await?;
    let db = cache.attach(connection).await?;

    println!("| Body | Served by | Requests a second | Of the constant handler | Spread | Target |");
    println!("| ---: | --- | ---: | ---: | ---: | --- |");
    let small = site::show(State(db.clone()), axum::extract::Path(1)).await.map_err(|status| status.to_string())?;
    compare(&db, &in_memory, get(site::show), small, rounds, seconds).await?;
    let large = site::list(State(db.clone())).await.map_err(|status| status.to_string())?;
    compare(&db, &in_memory, get(site::list), large, rounds, seconds).await?;

    let (hits, misses) = cache.stats().iter().fold((0, 0), |(hits, misses), layer| {
        (hits + layer.hits(), misses + layer.misses + layer.uncacheable + layer.store_errors)
    });
    println!(
        "\nThe median of {rounds} interleaved rounds of {seconds} s, from wrk with one thread and {CONNECTIONS} \
         connections.\nThe share is the median of the rounds' shares, and the spread is half their interquartile \
         range.\nThe application has one thread, PostgreSQL and Redis; Varnish has all its threads.\n\
         The cache on Redis answered {hits} requests, and ran the handler for {misses}."
    );
    Ok(())
}

async fn compare(
    db: &CachedDb,
    in_memory: &CachedDb,
    handler: MethodRouter<CachedDb>,
    page: Html<String>,
    rounds: u32,
    seconds: u32,
) -> Result {
    let bytes = Bytes::from_static(page.0.clone().leak().as_bytes());
    let lasting = ResponseCache::new(db).public().max_age(Duration::from_secs(3600));
    let site = Router::new()
        .route("/constant/{id}", get(async move || Html(bytes)))
        .route("/cached/{id}", handler.clone().layer(ResponseCache::new(db).public()))
        .route(
            "/memory/{id}",
            handler.clone().layer(ResponseCache::new(in_memory).public()).with_state(in_memory.clone()),
        )
        .route("/lasting/{id}", handler.clone().layer(lasting))
        .route("/uncached/{id}", handler);
    let app = Client::serve(site.with_state(db.clone())).await?.port;
    let rules = include_str!("../../../examples/shop/revalidate.vcl");
    let varnish = tokio::task::spawn_blocking(move || Varnish::start(app, rules)).await?;

    let mut contenders = [
        ("a constant handler", app, "constant"),
        ("`ResponseCache` on Redis", app, "cached"),
        ("`ResponseCache` in memory", app, "memory"),
        ("the uncached handler", app, "uncached"),
        ("Varnish, with `max-age` (can be stale)", varnish.port(), "lasting"),
        ("Varnish, revalidating with `ResponseCache`", varnish.port(), "cached"),
    ]
    .map(|(name, port, route)| Contender { name, port, path: format!("/{route}/1"), rates: Vec::new() });
    for Contender { name, port, path, .. } in &contenders {
        if Client::of(*port).get(path, &[]).await?.body != page.0 {
            return Err(format!("{name} gives another page").into());
        }
    }
    for round in 0..rounds as usize {
        for turn in 0..contenders.len() {
            let contender = &mut contenders[(round + turn) % contenders.len()];
            contender.rates.push(wrk(contender.port, &contender.path, seconds).await?);
        }
    }

    for (place, Contender { name, rates, .. }) in contenders.iter().enumerate() {
        let [low, share, high] = quartiles(rates.iter().zip(&contenders[0].rates).map(|(rate, base)| rate / base));
        let [_, rate, _] = quartiles(rates.iter().copied());
        let verdict = if share >= TARGET { "met" } else { "**missed**" };
        let target = if matches!(place, 1 | 2) { format!("{:.0}%, {verdict}", TARGET * 100.0) } else { String::new() };
        let (size, spread) = (page.0.len(), (high - low) / share * 50.0);
        println!("| {size} B | {name} | {rate:.0} | {:.1}% | ±{spread:.0}% | {target} |", share * 100.0);
    }
    Ok(())
}

/// Requests per second. A failed request fails the run, so it can never pass for speed.
async fn wrk(port: u16, path: &str, seconds: u32) -> Result<f64> {
    let mut wrk = Command::new("wrk");
    wrk.args([
        "--threads",
        "1",
        "--connections",
        CONNECTIONS,
        "--timeout",
        "30s",
        "--duration",
        &format!("{seconds}s"),
    ]);
    let output = wrk.arg(format!("http://127.0.0.1:{port}{path}")).output().await;
    let report = String::from_utf8(output.map_err(|error| format!("cannot run wrk ({error}): install it"))?.stdout)?;
    let rate = report.lines().find_map(|line| line.strip_prefix("Requests/sec:"));
    match rate.filter(|_| !report.contains("Non-2xx") && !report.contains("Socket errors")) {
        Some(rate) => Ok(rate.trim().parse()?),
        None => Err(format!("wrk failed on {path}:\n{report}").into()),
    }
}

fn quartiles(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| values[((values.len() - 1) * quarter + 2) / 4])
}

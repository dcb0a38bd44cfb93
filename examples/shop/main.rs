//! A shop whose pages expire themselves, on SQLite with no server.
//!
//! `cargo run --example shop` visits it and prints what happens. With `-- --serve` it then stays up for a browser.

mod client;
mod models;
mod site;

use cached_model::Cache;
use client::{Client, Reply};
use sea_orm::Database;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[tokio::main]
async fn main() -> Result {
    let connection = Database::connect("sqlite::memory:").await?;
    models::create(&connection).await?;
    let cache = Cache::memory();
    let db = cache.attach(connection).await?;
    let shop = Client::serve(site::router(&db)).await?;

    let visit = async |what: &str, path: &str, headers: &[(&str, &str)]| -> Result<Reply> {
        let hits = || cache.stats().iter().map(|layer| layer.hits()).sum::<u64>();
        let before = hits();
        let reply = shop.get(path, headers).await?;
        let source = if hits() > before { "cache" } else { "handler" };
        let text = reply.body.split("<form").next().unwrap_or_default();
        println!("{what:<26} GET {path:<9} {} from the {source:<8} {text}", reply.status);
        Ok(reply)
    };

    let first = visit("A first visit", "/items/1", &[]).await?;
    let reload = [("if-none-match", first.header("etag"))];
    visit("Another visitor", "/items/1", &[]).await?;
    visit("A reload", "/items/1", &reload).await?;
    shop.set_price(2, 1900).await?;
    visit("Another price has changed", "/items/1", &reload).await?;
    shop.set_price(1, 1999).await?;
    visit("This price has changed", "/items/1", &reload).await?;
    for (who, cookie) in [("Alice", "session=alice"), ("Bob", "session=bob"), ("Alice again", "session=alice")] {
        visit(who, "/account", &[("cookie", cookie)]).await?;
    }

    if std::env::args().any(|argument| argument == "--serve") {
        println!("\nServing http://127.0.0.1:{}/ until Ctrl-C", shop.port);
        tokio::signal::ctrl_c().await?;
    }
    Ok(())
}

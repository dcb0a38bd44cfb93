//! A Loco application whose controllers write through `ctx.db`, as generated ones do. Triggers keep the cache right.
//!
//! With Redis running, in this folder: `cargo run -- start`, then `cargo run -- task pregenerate`.

mod app;
mod caching;
mod controllers;
mod migration;
mod models;
mod tasks;

#[tokio::main]
async fn main() -> loco_rs::Result<()> {
    loco_rs::cli::main::<app::App, migration::Migrator>().await
}

//! HTTP caching, over real sockets.

#[path = "../../../../examples/shop/client.rs"]
mod client;
#[path = "../../../../examples/shop/models.rs"]
mod models;
#[path = "../../../../examples/shop/site.rs"]
mod site;

mod audiences;
mod conditions;
mod expiry;
mod keys;
mod processes;
mod storing;
mod varnish;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use axum::Router;
use axum::routing::{MethodRouter, get};
use cached_model::http::ResponseCache;
use cached_model::{Cache, CachedDb};
use client::{Client, Reply};
use models::price;
use sea_orm::{ColumnTrait, ConnectionTrait, DbErr, EntityTrait, QueryFilter};

use crate::support::{Backend, Result, TestDatabase};

const ALICE: (&str, &str) = ("cookie", "session=alice");
const BOB: (&str, &str) = ("cookie", "session=bob");
const PATIENCE: Duration = Duration::from_secs(60);

/// The example's tables, in a database of their own.
struct Shop {
    cache: Cache,
    db: CachedDb,
    database: TestDatabase,
    queries: Counter,
}

impl Shop {
    async fn open() -> Result<Self> {
        Self::with(Backend::Sqlite, Cache::memory()).await
    }

    async fn with(backend: Backend, cache: Cache) -> Result<Self> {
        let (database, queries) = (backend.create(), Counter::default());
        let mut connection = database.connect(4).await;
        models::create(&connection).await?;
        let counter = queries.clone();
        connection.set_metric_callback(move |_| _ = counter.next());
        Ok(Self { db: cache.attach(connection).await?, cache, database, queries })
    }

    async fn serve_example(&self) -> Result<Client> {
        Client::serve(site::router(&self.db)).await
    }

    /// Serves one route, `/`, behind the layer.
    async fn serve(&self, route: MethodRouter<CachedDb>, layer: ResponseCache) -> Result<Client> {
        Client::serve(Router::new().route("/", route.layer(layer)).with_state(self.db.clone())).await
    }

    fn layer(&self) -> ResponseCache {
        ResponseCache::new(&self.db)
    }

    fn hits(&self) -> u64 {
        self.cache.stats().iter().map(|layer| layer.hits()).sum()
    }
}

#[derive(Clone, Default)]
struct Counter(Arc<AtomicU64>);

impl Counter {
    fn next(&self) -> u64 {
        self.0.fetch_add(1, SeqCst) + 1
    }

    fn get(&self) -> u64 {
        self.0.load(SeqCst)
    }
}

/// Answers with the number of times that it has run, so a repeated body is a hit.
fn counting<S: Clone + Send + Sync + 'static>() -> MethodRouter<S> {
    let runs = Counter::default();
    get(async move || runs.next().to_string())
}

impl Client {
    async fn text(&self, path: &str, headers: &[(&str, &str)]) -> Result<String> {
        Ok(self.get(path, headers).await?.body)
    }

    /// Asks until the page has a `Last-Modified`.
    async fn dated(&self, path: &str) -> Result<Reply> {
        let started = Instant::now();
        while started.elapsed() < PATIENCE {
            let reply = self.get(path, &[]).await?;
            if reply.headers.contains_key("last-modified") {
                return Ok(reply);
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Err("the page never had a Last-Modified".into())
    }
}

async fn cents(db: &impl ConnectionTrait, item: i32) -> std::result::Result<String, DbErr> {
    Ok(price::Entity::find_by_id(item).one(db).await?.map_or(0, |price| price.cents).to_string())
}

async fn set_cents(db: &impl ConnectionTrait, item: i32, cents: i32) -> Result {
    let update = price::Entity::update_many().col_expr(price::Column::Cents, cents.into());
    Ok(update.filter(price::Column::ItemId.eq(item)).exec(db).await.map(drop)?)
}

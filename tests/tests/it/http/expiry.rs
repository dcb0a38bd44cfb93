//! A response lasts until something that its handler read changes.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::routing::get;
use cached_model::{Cache, CachedDb, depends_on, invalidate_tag};
use futures_util::future::BoxFuture;
use http_body::{Frame, SizeHint};
use sea_orm::{DbErr, EntityTrait, TransactionTrait};
use tokio::sync::Semaphore;

use super::models::{add_item, item};
use super::{Counter, PATIENCE, Shop, cents, counting, set_cents};
use crate::support::{Backend, Result};

on_each_database!(a_page_lasts_until_its_own_rows_change);

async fn a_page_lasts_until_its_own_rows_change(backend: Backend) -> Result {
    let shop = Shop::with(backend, Cache::memory()).await?;
    let site = shop.serve_example().await?;
    let first = site.text("/items/1", &[]).await?;
    assert!(first.contains("Kettle $25.00"), "{first}");
    assert!(site.text("/", &[]).await?.contains("$18.00"));

    site.set_price(2, 1900).await?;
    assert_eq!((site.text("/items/1", &[]).await?, shop.hits()), (first, 1));
    assert!(site.text("/", &[]).await?.contains("$19.00"));
    site.set_price(1, 1999).await?;
    assert!(site.text("/items/1", &[]).await?.contains("Kettle $19.99"));

    assert_eq!(site.get("/items/4", &[]).await?.status, 404);
    add_item(&shop.db, "Spoon", 100).await?;
    assert!(site.text("/items/4", &[]).await?.contains("Spoon $1.00"));
    assert!(site.text("/", &[]).await?.contains("Spoon"));
    Ok(())
}

#[tokio::test]
async fn a_handler_names_a_record_whose_version_it_depends_on() -> Result {
    let (shop, runs) = (Shop::open().await?, Counter::default());
    let kettle = item::Entity::find_by_id(1).one(&shop.db).await?.ok_or("no kettle")?;
    let handler = get(async move |State(db): State<CachedDb>| {
        depends_on(&db, &kettle).await;
        runs.next().to_string()
    });
    let site = shop.serve(handler, shop.layer()).await?;
    assert_eq!(site.text("/", &[]).await?, "1");
    set_cents(&shop.db, 2, 1).await?;
    assert_eq!(site.text("/", &[]).await?, "1");
    set_cents(&shop.db, 1, 1).await?;
    assert_eq!(site.text("/", &[]).await?, "2");
    Ok(())
}

#[tokio::test]
async fn a_page_rendered_across_a_write_is_not_kept() -> Result {
    let (shop, has_read, may_answer) = (Shop::open().await?, Arc::new(Semaphore::new(0)), Arc::new(Semaphore::new(0)));
    let gates = (Arc::clone(&has_read), Arc::clone(&may_answer));
    let handler = get(async move |State(db): State<CachedDb>| {
        let page = cents(&db, 1).await.unwrap();
        gates.0.add_permits(1);
        drop(gates.1.acquire().await);
        page
    });
    let site = shop.serve(handler, shop.layer()).await?;
    let write = async {
        drop(has_read.acquire().await?);
        set_cents(&shop.db, 1, 7).await.inspect(|()| may_answer.add_permits(1))
    };
    assert_eq!(tokio::try_join!(site.text("/", &[]), write)?.0, "2500");
    assert_eq!([site.text("/", &[]).await?, site.text("/", &[]).await?], ["7", "7"]);
    assert_eq!(shop.hits(), 1);
    Ok(())
}

/// Four digits, which it looks up only when it is polled.
struct LazyPrice(Option<BoxFuture<'static, std::result::Result<String, DbErr>>>);

impl http_body::Body for LazyPrice {
    type Data = Bytes;
    type Error = DbErr;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<std::result::Result<Frame<Bytes>, DbErr>>> {
        let Some(query) = &mut self.0 else { return Poll::Ready(None) };
        let price = ready!(query.as_mut().poll(context));
        self.0 = None;
        Poll::Ready(Some(price.map(|price| Frame::data(price.into()))))
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(4)
    }
}

#[tokio::test]
async fn reads_count_in_a_body_a_task_or_a_nested_cached_call() -> Result {
    let shop = Shop::open().await?;
    // Not a clone made by the handler, which would carry the recorder with it.
    let shared = Arc::new(shop.db.clone());
    let handlers = [
        get(async move || Body::new(LazyPrice(Some(Box::pin(async move { cents(&*shared, 1).await }))))),
        get(async |State(db): State<CachedDb>| {
            tokio::spawn(async move { cents(&db, 1).await }).await.unwrap().unwrap()
        }),
        get(async |State(db): State<CachedDb>| {
            cached_model::fetch(&db, "price", PATIENCE, || cents(&db, 1)).await.unwrap()
        }),
    ];
    for handler in handlers {
        let site = shop.serve(handler, shop.layer()).await?;
        for price in [1111, 2222] {
            set_cents(&shop.db, 1, price).await?;
            assert_eq!(site.text("/", &[]).await?, price.to_string());
            let hits = shop.hits();
            assert_eq!((site.text("/", &[]).await?, shop.hits()), (price.to_string(), hits + 1));
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_handler_that_writes_or_reads_an_older_transaction_is_not_cached() -> Result {
    let shop = Shop::open().await?;
    let writes = get(async |State(db): State<CachedDb>| set_cents(&db, 3, 1).await.unwrap());
    let site = shop.serve(writes, shop.layer()).await?;
    for _ in 0..2 {
        set_cents(&shop.db, 3, 600).await?;
        site.get("/", &[]).await?;
        assert_eq!(cents(&shop.db, 3).await?, "1");
    }

    let older = Arc::new(shop.db.begin().await?);
    assert_eq!(cents(&*older, 1).await?, "2500");
    set_cents(&shop.db, 1, 7).await?;
    let runs = Counter::default();
    let reads = get(async move |State(db): State<CachedDb>| match runs.next() {
        1 => cents(&*older, 1).await.unwrap(),
        _ => cents(&db, 1).await.unwrap(),
    });
    let site = shop.serve(reads, shop.layer()).await?;
    assert_eq!([site.text("/", &[]).await?, site.text("/", &[]).await?], ["2500", "7"]);
    assert_eq!(shop.hits(), 0);
    Ok(())
}

#[tokio::test]
async fn a_tag_a_ttl_or_the_handlers_max_age_ends_a_page() -> Result {
    let shop = Shop::open().await?;
    let site = shop.serve(counting(), shop.layer().tag("menu")).await?;
    assert_eq!([site.text("/", &[]).await?, site.text("/", &[]).await?], ["1", "1"]);
    invalidate_tag(&shop.db, "menu").await?;
    assert_eq!(site.text("/", &[]).await?, "2");

    let runs = Counter::default();
    let brief = get(async move || ([("cache-control", "max-age=1")], runs.next().to_string()));
    for (handler, layer) in [(counting(), shop.layer().ttl(Duration::from_millis(100))), (brief, shop.layer())] {
        let (site, started) = (shop.serve(handler, layer).await?, Instant::now());
        while site.text("/", &[]).await? == "1" {
            assert!(started.elapsed() < PATIENCE, "it never expired");
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
    Ok(())
}

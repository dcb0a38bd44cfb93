//! A 304 is cheap when it is right, and is never given when it is wrong.

use axum::Router;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::routing::get;
use cached_model::CachedDb;
use cached_model::http::Validators;

use super::{Client, Counter, Shop, cents, set_cents};
use crate::support::Result;

const FAR_AHEAD: &str = "Fri, 01 Jan 2100 00:00:00 GMT";

/// The price of item 1 through the layer, and through the helper.
async fn both_ways(shop: &Shop) -> Result<Client> {
    let layered = get(async |State(db): State<CachedDb>| cents(&db, 1).await.unwrap()).layer(shop.layer().public());
    let helped = get(async |State(db): State<CachedDb>, headers: HeaderMap| {
        let (price, validators) = Validators::fetch(&db, "price", || cents(&db, 1)).await.unwrap();
        validators.respond(&headers, || price.into_response())
    });
    Client::serve(Router::new().route("/layer", layered).route("/helper", helped).with_state(shop.db.clone())).await
}

#[tokio::test]
async fn a_current_copy_gets_304_with_no_query() -> Result {
    let shop = Shop::open().await?;
    let site = both_ways(&shop).await?;
    for path in ["/layer", "/helper"] {
        set_cents(&shop.db, 1, 2500).await?;
        let page = site.dated(path).await?;
        let (etag, date, queries) = (page.header("etag"), page.header("last-modified"), shop.queries.get());
        let (weak, listed) = (format!("W/{etag}"), format!("\"other\", {etag}"));
        let current = [etag, &weak, &listed, "*"].map(|etags| ("if-none-match", etags));
        for condition in current.into_iter().chain([("if-modified-since", date)]) {
            let reply = site.get(path, &[condition]).await?;
            assert_eq!((reply.status, reply.header("etag"), reply.header("content-type")), (304, etag, ""));
            assert_eq!(reply.header("cache-control"), page.header("cache-control"));
        }
        for conditions in [
            &[("if-none-match", "\"other\""), ("if-modified-since", date)][..],
            &[("if-none-match", "nonsense")],
            &[("if-modified-since", FAR_AHEAD)],
            &[("if-modified-since", "yesterday")],
        ] {
            assert_eq!(site.text(path, conditions).await?, "2500", "{conditions:?}");
        }
        assert_eq!(shop.queries.get(), queries);

        set_cents(&shop.db, 1, 7).await?;
        assert_eq!(site.dated(path).await?.body, "7");
        assert_eq!(site.text(path, &[("if-none-match", etag)]).await?, "7");
        assert_eq!(site.text(path, &[("if-modified-since", date)]).await?, "7");
        assert!(shop.queries.get() > queries);
    }
    Ok(())
}

#[tokio::test]
async fn changes_in_one_second_never_give_a_wrong_304() -> Result {
    let shop = Shop::open().await?;
    let site = both_ways(&shop).await?;
    for path in ["/layer", "/helper"] {
        let mut held: Vec<(&str, String)> = Vec::new();
        for price in 1..=5 {
            set_cents(&shop.db, 1, price).await?;
            site.get(path, &[]).await?;
            let page = if price < 5 { site.get(path, &[]).await? } else { site.dated(path).await? };
            for (name, value) in &held {
                assert_eq!(site.text(path, &[(name, value)]).await?, price.to_string(), "{name}: {value}");
            }
            let validators =
                [("if-none-match", page.header("etag")), ("if-modified-since", page.header("last-modified"))];
            held.extend(validators.map(|(name, value)| (name, value.to_owned())));
        }
    }
    Ok(())
}

#[tokio::test]
async fn the_etag_follows_the_content_and_its_headers() -> Result {
    let shop = Shop::open().await?;
    let handler = get(async |State(db): State<CachedDb>| ([("x-price", cents(&db, 1).await.unwrap())], "page"));
    let site = shop.serve(handler, shop.layer()).await?;
    let first = site.get("/", &[]).await?;
    let held = [("if-none-match", first.header("etag"))];
    shop.cache.clear().await?;
    assert_eq!(site.get("/", &held).await?.status, 304);
    set_cents(&shop.db, 1, 7).await?;
    assert_eq!(site.get("/", &held).await?.status, 200);
    Ok(())
}

#[tokio::test]
async fn a_handlers_own_304_does_not_stop_a_fill() -> Result {
    let shop = Shop::open().await?;
    for (control, runs_in_all) in [("no-cache", 1), ("private", 3)] {
        let runs = Counter::default();
        let counter = runs.clone();
        let handler = get(async move |headers: HeaderMap| {
            counter.next();
            Validators::of(&"page").respond(&headers, || ([("cache-control", control)], "page").into_response())
        });
        let site = shop.serve(handler, shop.layer()).await?;
        let own = Validators::of(&"page").apply(().into_response());
        let held = [("if-none-match", own.headers()["etag"].to_str()?)];
        assert_eq!(site.get("/", &held).await?.status, 304);
        assert_eq!(site.text("/", &[]).await?, "page");
        assert_eq!((site.get("/", &held).await?.status, runs.get()), (304, runs_in_all));
    }
    Ok(())
}

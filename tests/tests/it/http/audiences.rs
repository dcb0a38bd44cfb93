//! Who is given which page.

use axum::extract::Request;
use axum::http::HeaderMap;
use axum::middleware::map_request;
use axum::routing::get;
use axum::{Extension, Router};
use futures_util::future::try_join_all;
use sea_orm::EntityTrait;

use super::models::customer;
use super::{ALICE, BOB, Client, Counter, Shop, counting};
use crate::support::Result;

#[derive(Clone)]
struct Tenant(u32);

#[tokio::test]
async fn two_users_never_see_each_others_page() -> Result {
    let shop = Shop::open().await?;
    let site = shop.serve_example().await?;
    let visit = async |turn: usize| -> Result {
        let (cookie, name) = [(ALICE, "<h1>Alice"), (BOB, "<h1>Bob")][turn % 2];
        let reply = site.get("/account", &[cookie]).await?;
        assert!(reply.body.starts_with(name), "{reply:?}");
        assert_eq!(reply.header("cache-control"), "private, no-cache");
        Ok(())
    };
    try_join_all((0..20).map(visit)).await?;
    assert_eq!(shop.hits(), 18);

    let alices = site.get("/account", &[ALICE]).await?;
    let held = ("if-none-match", alices.header("etag"));
    assert_eq!(site.get("/account", &[ALICE, held]).await?.status, 304);
    assert!(site.text("/account", &[BOB, held]).await?.starts_with("<h1>Bob"));
    assert_eq!(site.get("/account", &[held]).await?.status, 401);
    Ok(())
}

#[tokio::test]
async fn authentication_runs_on_a_hit() -> Result {
    let shop = Shop::open().await?;
    let site = shop.serve_example().await?;
    site.get("/account", &[ALICE]).await?;
    assert_eq!((site.get("/account", &[ALICE]).await?.status, shop.hits()), (200, 1));
    // Behind the cache's back, so that her page is still there.
    customer::Entity::delete_by_id(1).exec(&shop.database.connect(1).await).await?;
    assert_eq!(site.get("/account", &[ALICE]).await?.status, 401);
    Ok(())
}

#[tokio::test]
async fn credentials_neither_take_nor_leave_a_page() -> Result {
    let shop = Shop::open().await?;
    let site = shop.serve(counting(), shop.layer()).await?;
    let token = ("authorization", "Bearer token");
    let mut pages = Vec::new();
    for headers in [&[ALICE][..], &[token], &[], &[], &[ALICE], &[token]] {
        let reply = site.get("/", headers).await?;
        assert_eq!(reply.header("cache-control").contains("private"), !headers.is_empty());
        assert_eq!(reply.header("vary"), "cookie, authorization");
        pages.push(reply.body);
    }
    assert_eq!(pages, ["1", "2", "3", "3", "4", "5"]);
    Ok(())
}

#[tokio::test]
async fn a_public_handler_is_not_shown_credentials() -> Result {
    let shop = Shop::open().await?;
    let echo = get(async |headers: HeaderMap| format!("{:?}", [headers.get("cookie"), headers.get("authorization")]));
    let site = shop.serve(echo, shop.layer().public()).await?;
    assert_eq!(site.text("/", &[ALICE, ("authorization", "Bearer token")]).await?, "[None, None]");
    assert_eq!((site.get("/", &[BOB]).await?.header("cache-control"), shop.hits()), ("public, no-cache", 1));
    Ok(())
}

#[tokio::test]
async fn a_scope_that_is_set_inside_the_layer_caches_nothing() -> Result {
    let shop = Shop::open().await?;
    let authenticate = map_request(async |mut request: Request| {
        request.extensions_mut().insert(Tenant(1));
        request
    });
    let site = shop.serve(counting().layer(authenticate), shop.layer().scope(|tenant: &Tenant| tenant.0)).await?;
    for run in ["1", "2"] {
        let reply = site.get("/", &[]).await?;
        assert_eq!((reply.body.as_str(), reply.header("cache-control")), (run, "private, no-cache"));
    }
    Ok(())
}

#[tokio::test]
async fn a_scoped_page_is_private_whatever_its_handler_says() -> Result {
    let shop = Shop::open().await?;
    for (asked, told, second_page) in [
        ("public, s-maxage=600", "no-cache, private", "1"),
        ("public, max-age=600", "must-revalidate, private, max-age=600", "1"),
        // A scope may hold many users.
        ("private", "no-cache, private", "2"),
    ] {
        let runs = Counter::default();
        let headers = [("cache-control", asked), ("surrogate-control", "max-age=600")];
        let handler = get(async move || (headers, runs.next().to_string()));
        // A public layer further out must not share it either.
        let route = Router::new().route("/", handler).layer(shop.layer().scope(|tenant: &Tenant| tenant.0));
        let site = Client::serve(route.layer(Extension(Tenant(1))).layer(shop.layer().public())).await?;
        let hits = shop.hits();
        site.get("/", &[]).await?;
        let reply = site.get("/", &[]).await?;
        assert_eq!((reply.header("cache-control"), reply.header("surrogate-control")), (told, ""));
        assert_eq!((reply.body.as_str(), shop.hits() - hits), (second_page, u64::from(second_page == "1")));
    }
    let outer = shop.cache.stats();
    assert!(outer.iter().map(|layer| layer.uncacheable).sum::<u64>() >= 6, "{outer:?}");
    Ok(())
}

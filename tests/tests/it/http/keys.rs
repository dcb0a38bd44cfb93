//! Requests that could be answered differently never share an entry.

use axum::Router;
use axum::body::Body;
use axum::extract::Path;
use axum::http::{HeaderMap, Request};
use axum::routing::get;
use futures_util::future::try_join_all;
use hyper_util::client::legacy;
use hyper_util::rt::TokioExecutor;

use super::{Client, Counter, Shop, counting};
use crate::support::Result;

#[tokio::test]
async fn host_path_and_query_tell_pages_apart() -> Result {
    let shop = Shop::open().await?;
    let site = Client::serve(Router::new().route("/{page}", counting()).layer(shop.layer())).await?;
    let requests: [(_, &[_]); 8] = [
        ("/a", &[]),
        ("/b", &[]),
        ("/a?page=1", &[]),
        ("/a?page=2", &[]),
        ("/a", &[("host", "other.test")]),
        ("/a", &[("x-forwarded-host", "other.test")]),
        ("/a", &[("x-forwarded-proto", "https")]),
        ("/a", &[("forwarded", "for=192.0.2.1;host=other.test")]),
    ];
    for _ in 0..2 {
        for (run, (path, headers)) in (1..).zip(requests) {
            assert_eq!(site.text(path, headers).await?, run.to_string(), "{path} {headers:?}");
        }
    }
    assert_eq!(site.text("/a", &[("forwarded", "for=192.0.2.2;host=other.test")]).await?, "8");
    Ok(())
}

#[tokio::test]
async fn the_http2_authority_tells_pages_apart() -> Result {
    let shop = Shop::open().await?;
    let site = shop.serve(counting(), shop.layer()).await?;
    let connections = legacy::Client::builder(TokioExecutor::new()).http2_only(true).build_http::<Body>();
    for (host, page) in [("127.0.0.1", "1"), ("localhost", "2"), ("127.0.0.1", "1"), ("localhost", "2")] {
        let request = Request::get(format!("http://{host}:{}/", site.port)).body(Body::empty())?;
        let body = Body::new(connections.request(request).await?.into_body());
        assert_eq!(axum::body::to_bytes(body, 100).await?, page);
    }
    Ok(())
}

#[tokio::test]
async fn nested_routes_are_told_apart_by_their_whole_path() -> Result {
    let shop = Shop::open().await?;
    let inner = Router::new().route("/home", get(async |Path(tenant): Path<String>| tenant).layer(shop.layer()));
    let site = Client::serve(Router::new().nest("/{tenant}", inner)).await?;
    for tenant in ["acme", "globex", "acme", "globex"] {
        assert_eq!(site.text(&format!("/{tenant}/home"), &[]).await?, tenant);
    }
    assert_eq!(shop.hits(), 2);
    Ok(())
}

#[tokio::test]
async fn layers_made_on_one_line_share_nothing() -> Result {
    let shop = Shop::open().await?;
    for name in ["admin", "public"] {
        let site = shop.serve(get(async move || name), shop.layer()).await?;
        for _ in 0..2 {
            assert_eq!(site.text("/", &[("host", "shop.test")]).await?, name);
        }
    }
    assert_eq!(shop.hits(), 2);
    Ok(())
}

#[tokio::test]
async fn each_variant_is_computed_once_or_twice_and_never_mixed_up() -> Result {
    let (shop, runs) = (Shop::open().await?, Counter::default());
    let counter = runs.clone();
    let handler = get(async move |headers: HeaderMap| {
        counter.next();
        tokio::task::yield_now().await;
        ([("vary", "Accept, Accept-Language")], format!("{:?}", headers.get("accept-language")))
    });
    let site = shop.serve(handler, shop.layer().public()).await?;
    let visit = async |turn: usize| -> Result {
        let language = [Some("en"), Some("fr"), Some(""), None][turn % 4];
        let headers = language.map(|language| ("accept-language", language));
        assert_eq!(site.text("/", headers.as_slice()).await?, format!("{language:?}"));
        Ok(())
    };
    for _ in 0..3 {
        try_join_all((0..12).map(visit)).await?;
    }
    assert!((4..=5).contains(&runs.get()), "{}", runs.get());
    Ok(())
}

#[tokio::test]
async fn head_takes_the_page_of_get_and_leaves_none() -> Result {
    let shop = Shop::open().await?;
    let site = shop.serve(counting().head(async || ()), shop.layer()).await?;
    let head = async || site.send("HEAD", "/", &[], String::new()).await;
    assert_eq!(head().await?.status, 200);
    let (page, head) = (site.get("/", &[]).await?, head().await?);
    assert_eq!((page.body.as_str(), shop.hits()), ("1", 1));
    assert_eq!((head.header("etag"), head.header("content-length")), (page.header("etag"), "1"));
    Ok(())
}

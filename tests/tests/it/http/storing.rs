//! What is never stored, and how it passes through.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use axum::body::{Body, Bytes};
use axum::extract::Path;
use axum::http::{HeaderMap, Request, StatusCode};
use axum::routing::{any, get};
use axum::{Extension, Router};
use futures_util::future::try_join_all;
use futures_util::{StreamExt, stream};
use http_body::{Body as _, Frame, SizeHint};
use tokio::sync::{Barrier, Semaphore};
use tokio::time::timeout;

use super::{Client, Counter, PATIENCE, Shop, counting};
use crate::support::Result;

#[tokio::test]
async fn some_responses_are_never_stored() -> Result {
    let shop = Shop::open().await?;
    let plain = ("x-plain", "yes");
    for (status, header, is_stored) in [
        (200, plain, true),
        (301, ("location", "/elsewhere"), true),
        (200, ("cache-control", "no-cache"), true),
        (200, ("set-cookie", "session=alice"), false),
        (200, ("cache-control", "no-store"), false),
        (200, ("cache-control", "max-age=60, No-Store"), false),
        (200, ("cache-control", "private"), false),
        (200, ("cache-control", "private=\"x-user, x-role\""), false),
        (200, ("cache-control", "max-age=soon"), false),
        (200, ("vary", "accept, *"), false),
        (200, ("vary", "not a name"), false),
        (206, plain, false),
        (302, ("location", "/sign-in"), false),
        (404, plain, false),
        (500, plain, false),
    ] {
        let (runs, code) = (Counter::default(), StatusCode::from_u16(status)?);
        let site =
            shop.serve(get(async move || (code, [header], runs.next().to_string())), shop.layer().public()).await?;
        site.get("/", &[]).await?;
        let reply = site.get("/", &[]).await?;
        assert_eq!((reply.status, reply.header(header.0)), (status, header.1));
        assert_eq!(reply.body == "1", is_stored, "{status} {header:?}");
        assert!(reply.headers.contains_key("cache-control"), "a proxy would guess: {status} {header:?}");
    }
    assert_eq!(shop.cache.stats().iter().map(|layer| layer.errors).sum::<u64>(), 2, "only the 500s are errors");
    Ok(())
}

#[tokio::test]
async fn a_response_with_extensions_or_over_the_limit_is_not_stored() -> Result {
    let (shop, runs) = (Shop::open().await?, Counter::default());
    let extended = get(async move || (Extension(7_u8), runs.next().to_string()));
    for (handler, limit, second) in [(extended, 1, "2"), (counting(), 0, "2"), (counting(), 1, "1")] {
        let site = shop.serve(handler, shop.layer().max_body_bytes(limit)).await?;
        assert_eq!([site.text("/", &[]).await?, site.text("/", &[]).await?], ["1", second]);
    }
    Ok(())
}

#[tokio::test]
async fn some_requests_neither_take_nor_leave_a_page() -> Result {
    let shop = Shop::open().await?;
    for (method, header, body) in [
        ("POST", None, ""),
        ("GET", None, "a search"),
        ("GET", Some(("range", "bytes=0-0")), ""),
        ("GET", Some(("if-match", "\"old\"")), ""),
        ("GET", Some(("upgrade", "websocket")), ""),
    ] {
        let runs = Counter::default();
        let handler = any(async move |headers: HeaderMap, body: String| {
            format!("{} {} {body}", runs.next(), header.is_some_and(|(name, _)| headers.contains_key(name)))
        });
        let site = shop.serve(handler, shop.layer()).await?;
        for run in [1, 3] {
            let reply = site.send(method, "/", header.as_slice(), body.to_owned()).await?;
            assert_eq!(reply.body, format!("{run} {} {body}", header.is_some()));
            assert_eq!(site.text("/", &[]).await?, "2 false ");
        }
    }
    let (site, no_store) = (shop.serve(counting(), shop.layer()).await?, [("cache-control", "no-store")]);
    assert_eq!([site.text("/", &no_store).await?, site.text("/", &[]).await?], ["1", "2"]);
    Ok(())
}

#[tokio::test]
async fn a_hit_has_the_handlers_headers_less_those_of_the_connection() -> Result {
    let shop = Shop::open().await?;
    let handler = get(async || {
        let links = axum::response::AppendHeaders([("link", "</a>"), ("link", "</b>")]);
        ([("connection", "X-Hop"), ("x-hop", "1"), ("keep-alive", "timeout=5")], links, "page")
    });
    let site = shop.serve(handler, shop.layer()).await?;
    site.get("/", &[]).await?;
    let hit = site.get("/", &[]).await?;
    assert_eq!(hit.headers.get_all("link").iter().collect::<Vec<_>>(), ["</a>", "</b>"]);
    assert_eq!((["connection", "x-hop", "keep-alive"].map(|name| hit.header(name)), shop.hits()), ([""; 3], 1));
    Ok(())
}

async fn open(site: &Client) -> Result<Body> {
    let request = Request::get(format!("http://127.0.0.1:{}/", site.port)).body(Body::empty())?;
    Ok(Body::new(timeout(PATIENCE, site.connections.request(request)).await??.into_body()))
}

#[tokio::test]
async fn a_stream_arrives_before_it_ends() -> Result {
    let (shop, runs) = (Shop::open().await?, Counter::default());
    let handler = get(async move || {
        Body::from_stream(stream::iter([Ok::<_, Infallible>(runs.next().to_string())]).chain(stream::pending()))
    });
    let site = shop.serve(handler, shop.layer()).await?;
    let (first, second) = (open(&site).await?, open(&site).await?);
    for (body, run) in [(first, "1"), (second, "2")] {
        assert_eq!(timeout(PATIENCE, body.into_data_stream().next()).await?.ok_or("no data")??, run);
    }
    Ok(())
}

/// Promises four bytes, and fails after two.
struct Breaks(Option<Bytes>);

impl http_body::Body for Breaks {
    type Data = Bytes;
    type Error = std::io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<std::io::Result<Frame<Bytes>>>> {
        Poll::Ready(Some(self.0.take().map(Frame::data).ok_or_else(|| std::io::Error::other("broken"))))
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(4)
    }
}

#[tokio::test]
async fn a_body_that_fails_is_not_stored_in_part() -> Result {
    let (shop, runs) = (Shop::open().await?, Counter::default());
    let handler =
        get(async move || if runs.next() == 1 { Body::new(Breaks(Some("pa".into()))) } else { "page".into() });
    let site = shop.serve(handler, shop.layer()).await?;
    assert!(site.get("/", &[]).await.is_err());
    assert_eq!(site.text("/", &[]).await?, "page");
    assert_eq!((open(&site).await?.size_hint().exact(), shop.hits()), (Some(4), 1));
    Ok(())
}

#[tokio::test]
async fn visitors_wait_for_each_other_only_on_pages_that_can_be_stored() -> Result {
    const VISITORS: usize = 5;
    let (shop, runs, together) = (Shop::open().await?, Counter::default(), Arc::new(Barrier::new(VISITORS)));
    let (arrivals, fills) = (Arc::new(Semaphore::new(0)), Counter::default());
    let arrived = Arc::clone(&arrivals);
    let handler = get(async move |Path(page): Path<String>| match page.as_str() {
        "personal" => {
            if runs.next() > 1 {
                together.wait().await;
            }
            ([("cache-control", "no-store")], 0.to_string())
        }
        "crowded" => {
            drop(arrived.acquire_many(VISITORS as u32).await);
            ([("cache-control", "no-cache")], fills.next().to_string())
        }
        _ => ([("cache-control", "no-cache")], page),
    });
    let count_arrival = axum::middleware::map_request(move |request: axum::extract::Request| {
        arrivals.add_permits(usize::from(request.uri().path() == "/crowded"));
        std::future::ready(request)
    });
    let site = Client::serve(Router::new().route("/{page}", handler).layer(shop.layer()).layer(count_arrival)).await?;
    let crowd =
        |path| timeout(PATIENCE / 3, try_join_all((0..VISITORS).map(|_| site.text(path, &[])).collect::<Vec<_>>()));

    site.get("/personal", &[]).await?;
    site.get("/other", &[]).await?;
    // The handler answers only when all of them are in it at once.
    assert_eq!(crowd("/personal").await??, ["0"; VISITORS]);
    assert_eq!(crowd("/crowded").await??, ["1"; VISITORS]);
    Ok(())
}

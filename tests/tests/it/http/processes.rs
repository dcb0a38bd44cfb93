//! Application processes that share a database and Redis.

use std::process::Stdio;
use std::time::Duration;

use axum::routing::get;
use cached_model::Cache;
use cached_model::http::ResponseCache;
use cached_model_servers::{Proxy, Redis};
use sea_orm::Database;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::{Client, PATIENCE, Shop, site};
use crate::support::{Backend, Result};

/// Makes the test below serve the shop instead. It holds the database's URL, Redis's, and the namespace.
const AS_APP: &str = "CACHED_MODEL_TEST_SHOP";

async fn connect(url: &str, namespace: &str) -> Result<Cache> {
    Ok(Cache::builder().namespace(namespace).deadline(Duration::from_secs(5)).connect(url).await?)
}

async fn serve_until_stdin_closes(settings: &str) -> Result {
    let [database, redis, namespace] = settings.lines().collect::<Vec<_>>()[..] else { return Err(settings.into()) };
    let db = connect(redis, namespace).await?.attach(Database::connect(database).await?).await?;
    println!("\nport {}", Client::serve(site::router(&db)).await?.port);
    Ok(tokio::io::stdin().read_to_end(&mut Vec::new()).await.map(drop)?)
}

async fn start_app(settings: String) -> Result<(Child, Client)> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["http::processes::a_write_in_one_process", "--ignored", "--nocapture"]).env(AS_APP, settings);
    let mut app = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
    let mut lines = BufReader::new(app.stdout.as_mut().ok_or("no output")?).lines();
    while let Some(line) = timeout(PATIENCE, lines.next_line()).await?? {
        if let Some(port) = line.strip_prefix("port ") {
            return Ok((app, Client::of(port.parse()?)));
        }
    }
    Err("the application did not start".into())
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_write_in_one_process_changes_the_others_next_response() -> Result {
    if let Ok(settings) = std::env::var(AS_APP) {
        return serve_until_stdin_closes(&settings).await;
    }
    let (redis, namespace) = (Redis::shared().url(), format!("http-{:x}", fastrand::u64(..)));
    let shop = Shop::with(Backend::Sqlite, connect(&redis, &namespace).await?).await?;
    let here = shop.serve_example().await?;
    let (_app, there) = start_app([shop.database.url.as_str(), &redis, &namespace].join("\n")).await?;

    let host = ("host", "shop.test");
    let mut etag = String::new();
    for price in 10..40 {
        let (writer, reader) = if price % 2 == 0 { (&here, &there) } else { (&there, &here) };
        assert_eq!(writer.set_price(1, price).await?.status, 303);
        let page = reader.get("/items/1", &[host, ("if-none-match", &etag)]).await?;
        assert!(page.body.contains(&format!("$0.{price}")), "{page:?}");
        etag = page.header("etag").to_owned();
        for site in [reader, writer] {
            assert_eq!(site.get("/items/1", &[host, ("if-none-match", &etag)]).await?.status, 304);
        }
    }
    let (near, stored) =
        shop.cache.stats().iter().fold((0, 0), |sum, it| (sum.0 + it.near_hits, sum.1 + it.store_hits));
    assert!(near > 0 && stored > 0, "{:?}", shop.cache.stats());
    Ok(())
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_page_does_not_outlive_its_release() -> Result {
    let (redis, namespace) = (Redis::shared().url(), format!("http-{:x}", fastrand::u64(..)));
    let shop = Shop::with(Backend::Sqlite, connect(&redis, &namespace).await?).await?;
    let deploy = async |release: &str, page: &'static str| -> Result<String> {
        let db = connect(&redis, &namespace).await?.attach(shop.database.connect(1).await).await?;
        let site = shop.serve(get(async move || page), ResponseCache::new(&db).release(release)).await?;
        site.text("/", &[("host", "shop.test")]).await
    };
    assert_eq!(deploy("1.0", "old").await?, "old");
    // The page reaches Redis a moment after its response has left.
    let is_shared = async {
        while deploy("1.0", "from another process").await? != "old" {
            shop.cache.clear().await?;
            deploy("1.0", "old").await?;
        }
        Result::Ok(())
    };
    timeout(PATIENCE, is_shared).await??;
    assert_eq!(deploy("1.1", "new").await?, "new");
    Ok(())
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_warm_304_costs_no_query_and_at_most_the_read_window() -> Result {
    const REQUESTS: u64 = 200;
    let proxy = Proxy::start(Redis::shared().port());
    let cache =
        connect(&format!("redis://127.0.0.1:{}", proxy.port()), &format!("http-{:x}", fastrand::u64(..))).await?;
    let shop = Shop::with(Backend::Sqlite, cache).await?;
    let site = shop.serve_example().await?;
    let page = site.get("/items/1", &[]).await?;
    let (queries, trips, held) = (shop.queries.get(), proxy.round_trips(), [("if-none-match", page.header("etag"))]);
    let visitor = async |_| -> Result {
        for _ in 0..REQUESTS / 20 {
            assert_eq!(site.get("/items/1", &held).await?.status, 304);
        }
        Ok(())
    };
    futures_util::future::try_join_all((0..20).map(visitor)).await?;
    let trips = proxy.round_trips() - trips;
    assert!(trips < REQUESTS, "{trips} round trips");
    assert_eq!((shop.queries.get(), shop.cache.stats()[0].near_hits), (queries, REQUESTS));
    Ok(())
}

//! Starting a cache, rightly and wrongly.

use std::time::Duration;

use cached_model::{Cache, CacheBuilder, Error};
use cached_model_servers::{Memcached, Redis};
use tokio::runtime::Runtime;

use super::site::{Site, hosts};
use crate::support::Result;

const SECRET: &str = "hunter2";

/// Not even `start_while_down` lets it through.
async fn assert_refused(settings: CacheBuilder, url: &str, words: &str) {
    let error = settings.start_while_down(true).connect(url).await.expect_err(url);
    let text = format!("{error} {error:?}");
    assert!(matches!(error, Error::Invalid(_)) && text.contains(words) && !text.contains(SECRET), "{url}: {text}");
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_wrong_url_says_what_is_wrong_and_hides_the_password() {
    let host = hosts([Redis::shared().port()]);
    for (url, words) in [
        (format!(":{SECRET}@{host}"), "has no scheme"),
        (format!(":{SECRET}@redis://{host}"), "has no scheme"),
        (format!("http://:{SECRET}@{host}"), "no store has the URL scheme `http`"),
        (format!("redis+ring://:{SECRET}@{host}"), "no store has the URL scheme `redis+ring`"),
        (format!("redis://:{SECRET}/x@{host}"), "the Redis URL is wrong"),
        (format!("redis://:{SECRET}@{host}/first"), "database number"),
        (format!("redis://{host}/999"), "switch database"),
        (format!("redis+sentinel://:{SECRET}@{host}"), "must name the primary"),
        (format!("redis+sentinel://{host}/cache?password={SECRET}"), "`sentinel_password`"),
        (format!("redis+sentinel://:{SECRET}@{host},/cache"), "the Redis URL is wrong"),
        (format!("redis+cluster://:{SECRET}@{host}/1"), "only credentials and hosts"),
        (format!("redis+cluster://{host}"), "cluster support"),
        (format!("memcached://me:{SECRET}@{host}"), "only hosts and ports"),
        ("memcached://".to_owned(), "only hosts and ports"),
    ] {
        assert_refused(Cache::builder(), &url, words).await;
    }
    let url = Redis::shared().url();
    assert_refused(Cache::builder().namespace("{shop}"), &url, "the namespace").await;
    assert_refused(Cache::builder().deadline(Duration::MAX), &url, "`deadline`").await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_wrong_password_or_a_missing_permission_is_an_error() -> Result {
    let redis = Redis::start_with(&["--requirepass", "sesame"]);
    redis.command(&["ACL", "SETUSER", "reader", "on", &format!(">{SECRET}"), "~*", "+@read", "+info"]);
    let url = |credentials: &str| format!("redis://{credentials}{}", hosts([redis.port()]));
    assert_refused(Cache::builder(), &url(&format!(":{SECRET}@")), "refused the user name or password").await;
    assert_refused(Cache::builder(), &url(""), "needs a password").await;
    assert_refused(Cache::builder(), &url(&format!("reader:{SECRET}@")), "lacks a permission").await;
    Cache::connect(url(":sesame@")).await?;
    Ok(())
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_wrong_certificate_is_an_error() -> Result {
    let (redis, stranger) = (Redis::start_tls(), Redis::start_tls());
    let trusting = |pem: &[u8]| Cache::builder().tls_authority(pem);
    assert_refused(Cache::builder(), &redis.url(), "certificate").await;
    assert_refused(trusting(&std::fs::read(stranger.ca_path())?), &redis.url(), "certificate").await;
    assert_refused(trusting(b"ca.crt"), &redis.url(), "not a certificate in PEM form").await;
    assert_refused(trusting(&std::fs::read(redis.ca_path())?), &Redis::shared().url(), "`rediss`").await;
    Ok(())
}

#[tokio::test]
#[ignore = "needs Memcached"]
async fn memcached_without_cas_is_an_error() {
    assert_refused(Cache::builder(), &Memcached::start_with(&["-C"]).url(), "`-C`").await;
}

async fn starts_while_down(url: String, restart: impl FnOnce()) -> Result {
    assert!(matches!(Cache::connect(&url).await, Err(Error::Store(_))));
    let site = Site::new(url).await?;
    let process = site.start(site.defaults().start_while_down(true)).await?;
    process.write(1, 5).await?;
    assert_eq!((process.read(1).await?, process.read(1).await?, process.hits()), (5, 5, 0));
    restart();
    assert_eq!(process.warm(1).await?, 5);
    Ok(())
}

#[tokio::test]
#[ignore = "needs Redis and Memcached"]
async fn an_application_can_start_while_the_store_is_down() -> Result {
    let (redis, memcached) = (Redis::start(), Memcached::start());
    redis.kill();
    memcached.kill();
    starts_while_down(redis.url(), || redis.restart()).await?;
    starts_while_down(memcached.url(), || memcached.restart()).await
}

#[test]
#[ignore = "needs Redis and Memcached"]
fn a_cache_outlives_the_runtime_that_made_it() -> Result {
    for url in [Redis::shared().url(), Memcached::shared().url()] {
        let settings = Cache::builder().namespace("outlives").deadline(Duration::from_secs(5));
        let cache = Runtime::new()?.block_on(settings.clone().connect(&url))?;
        for round in 0..3 {
            Runtime::new()?.block_on(async {
                let site = Site::new(&url).await?;
                let old = site.attach(cache.clone()).await?;
                let new = site.start(settings.clone()).await?;
                new.write(1, round).await?;
                assert_eq!((old.read(1).await?, old.read(1).await?), (round, round));
                assert_eq!((old.hits(), old.count(|stats| stats.store_errors)), (round as u64 + 1, 0));
                Result::Ok(())
            })?;
        }
    }
    Ok(())
}

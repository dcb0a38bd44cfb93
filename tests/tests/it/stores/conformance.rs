//! One suite, which every store passes.

use std::time::Duration;

use cached_model::{Batch, Cache, Options, entry, fetch, invalidate_tag};
use cached_model_servers::{Cluster, Memcached, Redis, Sentinel};
use futures_util::future::try_join_all;
use sea_orm::DbErr;

use super::load::Load;
use super::meter;
use super::site::{Process, ROWS, Site, cluster_url, hosts, noise, sentinel_url, until};
use crate::support::{Backend, Result};

const HOUR: Duration = Duration::from_secs(3600);

async fn conforms(site: &Site) -> Result {
    let (a, b) = (site.process().await?, site.process().await?);
    entries_are_shared(&a, &b).await?;
    force_forget_and_tags_reach_every_process(&a, &b).await?;
    a_batch_takes_what_another_process_computed(&a, &b).await?;
    entries_of_any_size_and_life_are_right(&a, &b).await?;
    a_new_process_knows_which_entries_hold(site, &a).await?;
    clearing_spares_other_namespaces(site, &a, &b).await?;
    assert!(a.cache.health().await.store_bytes.is_some_and(|bytes| bytes > 0));

    let load = Load::start_with(site, site.patient()).await?;
    load.write_cold_rows().await;
    load.finish("No fault").await
}

/// The value that is cached under the key, or else `fresh`.
async fn text(process: &Process, key: &str, options: impl Into<Options>, fresh: &str) -> Result<String> {
    Ok(fetch(&process.db, key, options, async || Ok::<_, DbErr>(fresh.to_owned())).await?)
}

/// Returns once the store has it.
async fn put(process: &Process, key: &str, options: impl Into<Options>, value: &str) -> Result<String> {
    Ok(entry(&process.db, key, options, async || Ok::<_, DbErr>(value.to_owned())).force().await?)
}

async fn entries_are_shared(a: &Process, b: &Process) -> Result {
    assert_eq!([a.read(1).await?, b.read(1).await?, b.read(1).await?], [0; 3]);
    assert_eq!((a.misses(), b.misses()), (1, 0));
    assert_eq!((b.count(|stats| stats.store_hits), b.count(|stats| stats.near_hits)), (1, 1));
    for value in 1..=20 {
        a.write(1, value).await?;
        for _ in 0..10 {
            assert_eq!(b.read(1).await?, value);
        }
    }
    assert_eq!(b.misses(), 20);
    Ok(())
}

async fn force_forget_and_tags_reach_every_process(a: &Process, b: &Process) -> Result {
    let options = || Options::new().tag("news");
    for value in ["first", "forced"] {
        put(a, "page", options(), value).await?;
        assert_eq!(text(b, "page", options(), "missed").await?, value);
    }
    entry(&a.db, "page", options(), async || Ok::<_, DbErr>(String::new())).forget().await?;
    assert_eq!(text(b, "page", options(), "after forget").await?, "after forget");
    invalidate_tag(&a.db, "news").await?;
    assert_eq!(text(b, "page", options(), "after the tag").await?, "after the tag");
    Ok(())
}

async fn a_batch_takes_what_another_process_computed(a: &Process, b: &Process) -> Result {
    for id in (20..ROWS).step_by(2) {
        a.write(id, id.into()).await?;
        meter::read_cache(&a.db, id).force().await?;
    }
    let misses = b.misses();
    let values = Batch::of(20..ROWS, |id| meter::read_cache(&b.db, id)).fetch().await?;
    assert_eq!(values, (20..ROWS).map(|id| if id % 2 == 0 { id.into() } else { 0 }).collect::<Vec<i64>>());
    assert_eq!(b.misses() - misses, 10);
    Ok(())
}

async fn entries_of_any_size_and_life_are_right(a: &Process, b: &Process) -> Result {
    let key = "a key with spaces, {braces},\r\nand more than any store allows ".repeat(20);
    put(a, &key, HOUR * 24 * 90, "long-lived").await?;
    assert_eq!(text(b, &key, HOUR * 24 * 90, "missed").await?, "long-lived");

    let repetitive = "text ".repeat(300_000);
    put(a, "repetitive", HOUR, &repetitive).await?;
    assert!(text(b, "repetitive", HOUR, "missed").await? == repetitive);

    // Memcached refuses an item this large, so it may stay in one process.
    let large = noise(1_100_000);
    put(a, "large", HOUR, &large).await?;
    assert!(text(a, "large", HOUR, "missed").await? == large && text(b, "large", HOUR, &large).await? == large);

    let short = Duration::from_millis(200);
    put(a, "short-lived", short, "old").await?;
    text(b, "short-lived", short, "old").await?;
    tokio::time::sleep(short + Duration::from_millis(50)).await;
    assert_eq!(text(b, "short-lived", short, "new").await?, "new");
    Ok(())
}

async fn a_new_process_knows_which_entries_hold(site: &Site, a: &Process) -> Result {
    try_join_all([2, 3].map(|id| meter::read_cache(&a.db, id).force())).await?;
    a.write(3, 1).await?;
    // Enough to turn a few pages of a ledger in Memcached, with writers that race to do it.
    let bump = |writer| async move {
        for tag in 0..80 {
            invalidate_tag(&a.db, format!("{writer}/{tag}")).await?;
        }
        Result::Ok(())
    };
    try_join_all((0..8).map(bump)).await?;
    let new = site.process().await?;
    assert_eq!((new.read(2).await?, new.misses()), (0, 0));
    assert_eq!((new.read(3).await?, new.misses()), (1, 1));
    Ok(())
}

async fn clearing_spares_other_namespaces(site: &Site, a: &Process, b: &Process) -> Result {
    let neighbour = site.start(site.patient().namespace(format!("{}:other", site.namespace))).await?;
    put(&neighbour, "greeting", HOUR, "theirs").await?;
    put(b, "greeting", HOUR, "ours").await?;
    a.cache.clear().await?;
    assert_eq!(text(b, "greeting", HOUR, "recomputed").await?, "recomputed");
    assert_eq!(text(&neighbour, "greeting", HOUR, "recomputed").await?, "theirs");
    Ok(())
}

/// The user that docs/operations.md tells people to make.
pub fn add_documented_user(redis: &Redis) {
    let manual = include_str!("../../../../docs/operations.md");
    let line = manual.lines().find(|line| line.starts_with("ACL SETUSER")).expect("the command");
    let line = line.replace("PASSWORD", "p@ss/word").replace("NAMESPACE", "shop");
    assert_eq!(redis.command(&line.split(' ').collect::<Vec<_>>()), "OK");
    // Redis 7.0 has no such command, and refuses this.
    redis.command(&["ACL", "SETUSER", "cache", "+client|setinfo"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn redis_with_a_restricted_user_and_a_database_number() -> Result {
    let redis = Redis::start_with(&["--requirepass", "for the default user"]);
    add_documented_user(&redis);
    conforms(&Site::new(format!("redis://cache:p%40ss%2Fword@{}/3", hosts([redis.port()]))).await?).await?;
    assert_eq!((redis.info("db0"), redis.info("db3").is_some()), (None, true));
    assert_eq!(redis.command(&["ACL", "LOG"]), "");
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn redis_on_a_unix_socket_with_a_password() -> Result {
    let redis = Redis::start_with(&["--requirepass", "sesame"]);
    conforms(&Site::new(format!("redis+unix://{}?pass=sesame", redis.socket_path().display())).await?).await
}

async fn conforms_over_tls(url: String, node: &Redis) -> Result {
    let (url, authority) = (url.replace("redis+", "rediss+"), std::fs::read(node.ca_path())?);
    let connect = move |builder: cached_model::CacheBuilder| builder.tls_authority(&*authority).connect(url.clone());
    conforms(&Site::with(Backend::Sqlite, connect).await?).await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn redis_over_tls() -> Result {
    let redis = Redis::start_tls();
    conforms_over_tls(redis.url(), &redis).await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn sentinel_over_tls() -> Result {
    let sentinel = Sentinel::start_tls();
    conforms_over_tls(sentinel_url(&sentinel), sentinel.primary()).await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn cluster_over_tls() -> Result {
    let cluster = Cluster::start_tls();
    conforms_over_tls(cluster_url(&cluster), &cluster.nodes()[0]).await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn redis_through_the_applications_resp3_client() -> Result {
    let client = redis::Client::open(format!("{}?protocol=resp3", Redis::shared().url()))?;
    conforms(&Site::with(Backend::Sqlite, move |builder| builder.connect_redis(client.clone())).await?).await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn sentinel() -> Result {
    let sentinel = Sentinel::start();
    for node in sentinel.sentinels() {
        assert_eq!(
            node.command(&["ACL", "SETUSER", "watcher", "on", ">a&b", "+sentinel|get-master-addr-by-name"]),
            "OK"
        );
    }
    let url =
        |password| format!("{}/2?sentinel_username=watcher&sentinel_password={password}", sentinel_url(&sentinel));
    let refused = Cache::connect(url("guess")).await.unwrap_err().to_string();
    assert!(refused.contains("refused the user name or password"), "{refused}");
    conforms(&Site::new(url("a%26b")).await?).await?;
    assert!(sentinel.primary().info("db2").is_some());
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis"]
async fn cluster_by_url_and_through_the_applications_client() -> Result {
    let cluster = Cluster::start(0);
    cluster.nodes().iter().for_each(add_documented_user);
    conforms(&Site::new(cluster_url(&cluster).replace("://", "://cache:p%40ss%2Fword@")).await?).await?;
    for node in cluster.nodes() {
        assert!(node.command(&["DBSIZE"]).parse::<u32>()? > 2, "entries are spread over the shards");
        assert_eq!(node.command(&["ACL", "LOG"]), "");
    }

    let client = redis::cluster::ClusterClient::new([cluster.nodes()[0].url()])?;
    conforms(&Site::with(Backend::Sqlite, move |builder| builder.connect_redis_cluster(client.clone())).await?).await?;

    let one_node = Cache::connect(cluster.nodes()[0].url()).await.unwrap_err().to_string();
    assert!(one_node.contains("use `redis+cluster://`"), "{one_node}");
    let stranger = cluster_url(&cluster).replace("://", "://cache:guess@");
    let refused = Cache::builder().start_while_down(true).connect(stranger).await.unwrap_err().to_string();
    assert!(refused.contains("refused the user name or password"), "{refused}");
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Memcached"]
async fn memcached() -> Result {
    conforms(&Site::new(Memcached::shared().url()).await?).await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Memcached"]
async fn several_memcached_servers_in_any_order() -> Result {
    let servers = [(); 3].map(|()| Memcached::start());
    let ports = std::sync::Mutex::new(servers.each_ref().map(Memcached::port));
    let connect = move |builder: cached_model::CacheBuilder| {
        let mut ports = ports.lock().unwrap();
        ports.rotate_left(1);
        builder.connect(format!("memcached://{}", hosts(*ports)))
    };
    conforms(&Site::with(Backend::Sqlite, connect).await?).await?;
    let has_items = |server: &Memcached| !server.command("stats").contains("curr_items 0\r");
    until("entries on every server", async || Ok(servers.iter().all(has_items))).await
}

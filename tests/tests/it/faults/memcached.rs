//! Faults of Memcached.

use cached_model::invalidate_tag;
use cached_model_servers::Memcached;

use crate::stores::load::Load;
use crate::stores::meter;
use crate::stores::site::{Site, hosts, noise};
use crate::support::Result;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Memcached"]
async fn frozen_then_killed() -> Result {
    let memcached = Memcached::start();
    let site = Site::new(memcached.url()).await?;
    let load = Load::start(&site).await?;
    memcached.freeze();
    load.write_cold_rows().await;
    memcached.thaw();
    load.finish("Memcached frozen").await?;

    let load = Load::start(&site).await?;
    memcached.kill();
    load.write_cold_rows().await;
    memcached.restart();
    load.finish("Memcached killed, then restarted").await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Memcached"]
async fn flushed_evicting_and_damaged() -> Result {
    let memcached = Memcached::start_with(&["-m", "8"]);
    let site = Site::new(memcached.url()).await?;
    let load = Load::start(&site).await?;
    let (log, filler) = (format!("{}:v1:log", site.namespace), noise(5000));
    let fill = (0..3000).map(|key| format!("set filler{key} 0 0 5000 noreply\r\n{filler}\r\n")).collect::<String>();
    for damage in [
        "flush_all".to_owned(),
        format!("delete {log}"),
        format!("set {log} 0 0 7\r\nforeign"),
        format!("append {log} 0 0 7\r\nforeign"),
        fill + "mn",
    ] {
        load.write_cold_rows().await;
        assert!(["OK", "DELETED", "STORED", "MN"].contains(&&*memcached.command(&damage)));
        load.until_cached().await?;
    }
    assert!(!memcached.command("stats").contains("STAT evictions 0\r"));
    load.finish("Memcached flushed, evicting, or its ledger damaged").await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Memcached"]
async fn a_server_without_the_ledger_costs_only_its_entries() -> Result {
    let mut servers = [(); 2].map(|()| Memcached::start());
    servers.sort_by_key(Memcached::url);
    let site = Site::new(format!("memcached://{}", hosts(servers.iter().map(Memcached::port)))).await?;
    let load = Load::start(&site).await?;
    servers[1].freeze();
    load.write_cold_rows().await;
    load.until_cached().await?;
    // It comes back with the entries from before.
    servers[1].thaw();
    load.finish("One of several Memcached servers frozen").await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Memcached"]
async fn an_evicted_page_of_the_ledger_takes_older_entries_with_it() -> Result {
    let memcached = Memcached::start();
    let site = Site::new(memcached.url()).await?;
    let writer = site.process().await?;
    meter::read_cache(&writer.db, 1).force().await?;
    writer.write(1, 1).await?;
    for tag in 0..300 {
        invalidate_tag(&writer.db, tag.to_string()).await?;
    }
    let items = memcached.command("lru_crawler metadump hash").replace("%3A", ":");
    let keys = items.lines().filter_map(|line| line.strip_prefix("key=")?.split(' ').next());
    let page = keys.into_iter().find(|key| key.contains(":log:")).ok_or("no page")?;
    assert_eq!(memcached.command(&format!("delete {page}")), "DELETED");
    assert_eq!(site.process().await?.read(1).await?, 1);
    Ok(())
}

//! The example's site behind Varnish.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::middleware::map_response;
use axum::response::Response;
use cached_model_servers::Varnish;

use super::models::add_item;
use super::{ALICE, BOB, Client, Shop, counting, site};
use crate::support::Result;

const REVALIDATE: &str = include_str!("../../../../examples/shop/revalidate.vcl");

struct Behind {
    shop: Shop,
    front: Client,
    answers: Arc<Mutex<Vec<u16>>>,
    _varnish: Varnish,
}

impl Behind {
    async fn varnish_with(rules: &str) -> Result<Self> {
        let (shop, answers) = (Shop::open().await?, Arc::<Mutex<Vec<u16>>>::default());
        let lasting = counting().layer(shop.layer().public().max_age(Duration::from_secs(600)));
        let log = Arc::clone(&answers);
        let note = map_response(move |response: Response| {
            log.lock().unwrap().push(response.status().as_u16());
            std::future::ready(response)
        });
        let app =
            Client::serve(site::router(&shop.db).merge(Router::new().route("/lasting", lasting)).layer(note)).await?;
        let varnish = Varnish::start(app.port, rules);
        Ok(Self { shop, front: Client::of(varnish.port()), answers, _varnish: varnish })
    }

    /// The statuses that the application has given since the last call.
    fn answers(&self) -> Vec<u16> {
        std::mem::take(&mut self.answers.lock().unwrap())
    }

    async fn assert_current_and_private(&self) -> Result {
        let front = &self.front;
        for price in 10..20 {
            let before = front.get("/items/1", &[]).await?;
            let held = [("if-none-match", before.header("etag"))];
            assert_eq!(front.get("/items/1", &held).await?.status, 304);
            front.set_price(1, price).await?;
            assert!(front.text("/items/1", &held).await?.contains(&format!("$0.{price}")));
            assert!(front.text("/account", &[ALICE]).await?.contains(&format!("Kettle $0.{price}")));
            assert!(front.text("/account", &[BOB]).await?.starts_with("<h1>Bob"));
            assert_eq!(front.get("/account", &[]).await?.status, 401);
        }
        assert_eq!(front.get("/items/4", &[]).await?.status, 404);
        add_item(&self.shop.db, "Spoon", 100).await?;
        assert_eq!(front.get("/items/4", &[]).await?.status, 200);
        Ok(())
    }
}

#[tokio::test]
#[ignore = "needs Varnish"]
async fn stock_varnish_is_never_stale_and_keeps_pages_with_a_max_age() -> Result {
    let site = Behind::varnish_with("").await?;
    for _ in 0..3 {
        assert_eq!(site.front.text("/lasting", &[]).await?, "1");
    }
    assert_eq!(site.answers(), [200]);
    site.assert_current_and_private().await
}

#[tokio::test]
#[ignore = "needs Varnish"]
async fn varnish_revalidates_public_pages_and_never_shares_private_ones() -> Result {
    // As many sites do, it also looks in its cache for requests with cookies.
    let eager = "sub vcl_recv { if (req.method == \"GET\") { return (hash); } }";
    let site = Behind::varnish_with(&[REVALIDATE, eager].concat()).await?;
    let page = site.front.text("/items/1", &[]).await?;
    for _ in 0..3 {
        assert_eq!(site.front.text("/items/1", &[]).await?, page);
    }
    assert_eq!(site.answers(), [200, 304, 304, 304]);
    site.assert_current_and_private().await
}

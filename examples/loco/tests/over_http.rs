//! Starts the application, and uses it as a client would.

use std::net::TcpListener;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use cached_model_servers::{Postgres, Redis};
use serde_json::{Value, json};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        drop((self.0.kill(), self.0.wait()));
    }
}

#[test]
fn on_sqlite() -> Result {
    let folder = tempfile::tempdir()?;
    cached_calls_follow_the_controllers(&format!("sqlite://{}?mode=rwc", folder.path().join("blog.sqlite").display()))
}

#[test]
fn on_postgres() -> Result {
    cached_calls_follow_the_controllers(&Postgres::shared().create_database())
}

fn cached_calls_follow_the_controllers(database: &str) -> Result {
    let (redis, port) = (Redis::start(), TcpListener::bind("127.0.0.1:0")?.local_addr()?.port());
    let app = || {
        let mut app = Command::new(env!("CARGO_BIN_EXE_loco-blog"));
        app.env("DATABASE_URL", database).env("REDIS_URL", redis.url()).env("PORT", port.to_string());
        app
    };
    let _server = Server(app().arg("start").spawn()?);
    let url = |path: &str| format!("http://127.0.0.1:{port}{path}");
    let get = |path: &str| -> Result<Value> { Ok(ureq::get(url(path)).call()?.body_mut().read_json()?) };
    let profile = |id: u32| get(&format!("/users/{id}")).map(|user| json!([user["articles_count"], user["words"]]));
    let is_hit = |id: u32| -> Result<bool> {
        let before = get("/hits")?;
        profile(id)?;
        Ok(get("/hits")? != before)
    };
    eventually("the server starts", || Ok(get("/hits").is_ok()))?;

    for name in ["Ann", "Bob"] {
        ureq::post(url("/users")).send_json(json!({ "name": name }))?;
    }
    eventually("a repeated call hits", || is_hit(1))?;
    let untouched = get("/users/1")?["updated_at"].clone();
    ureq::post(url("/articles")).send_json(json!({ "user_id": 1, "body": "one two three" }))?;
    assert_eq!(profile(1)?, json!([1, 3]));
    assert_ne!(get("/users/1")?["updated_at"], untouched);
    ureq::put(url("/articles/1")).send_json(json!({ "user_id": 2, "body": "one two" }))?;
    assert_eq!([profile(1)?, profile(2)?], [json!([0, 0]), json!([1, 2])]);
    ureq::delete(url("/articles/1")).call()?;
    assert_eq!(profile(2)?, json!([0, 0]));

    // Each try invalidates the value first, so only the task can have computed it.
    eventually("the first call after the task hits", || {
        ureq::post(url("/articles")).send_json(json!({ "user_id": 1, "body": "more" }))?;
        Ok(app().args(["task", "pregenerate"]).status()?.success() && is_hit(1)?)
    })
}

/// On a busy machine a call may miss the cache's deadline, and run its body.
fn eventually(what: &str, holds: impl Fn() -> Result<bool>) -> Result {
    let end = Instant::now() + Duration::from_secs(60);
    while !holds()? {
        assert!(Instant::now() < end, "{what}");
        std::thread::sleep(Duration::from_millis(50));
    }
    Ok(())
}

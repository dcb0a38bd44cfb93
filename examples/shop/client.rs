//! A small HTTP client for a site on loopback.

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::{HeaderMap, Request};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use tokio::net::TcpListener;

use super::Result;

#[derive(Clone)]
pub struct Client {
    pub port: u16,
    pub connections: legacy::Client<HttpConnector, Body>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Client {
    pub fn of(port: u16) -> Self {
        Self { port, connections: legacy::Client::builder(TokioExecutor::new()).build_http() }
    }

    /// Serves the site on a free port for as long as the runtime lasts.
    pub async fn serve(site: Router) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let client = Self::of(listener.local_addr()?.port());
        tokio::spawn(axum::serve(listener, site).into_future());
        Ok(client)
    }

    pub async fn get(&self, path: &str, headers: &[(&str, &str)]) -> Result<Reply> {
        self.send("GET", path, headers, String::new()).await
    }

    pub async fn set_price(&self, item: i32, cents: i32) -> Result<Reply> {
        let form = [("content-type", "application/x-www-form-urlencoded")];
        self.send("POST", &format!("/items/{item}/price"), &form, format!("cents={cents}")).await
    }

    pub async fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: String) -> Result<Reply> {
        let request = Request::builder().method(method).uri(format!("http://127.0.0.1:{}{path}", self.port));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let (head, body) = self.connections.request(request.body(body.into())?).await?.into_parts();
        let body = String::from_utf8(to_bytes(Body::new(body), usize::MAX).await?.into())?;
        Ok(Reply { status: head.status.as_u16(), headers: head.headers, body })
    }
}

impl Reply {
    /// Empty if there is no such header.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }
}

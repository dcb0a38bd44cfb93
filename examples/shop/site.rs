//! The routes and their handlers. Only the three layers know of the cache, and nothing expires a page.

use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::http::header::{COOKIE, SET_COOKIE};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Extension, Form, Router};
use cached_model::CachedDb;
use cached_model::http::ResponseCache;
use sea_orm::{ColumnTrait, DbErr, EntityTrait, QueryFilter, QueryOrder};
use serde::Deserialize;

use super::models::{customer, item, price};

type Result<T> = std::result::Result<T, StatusCode>;

#[derive(Clone)]
struct SignedIn(i32);

pub fn router(db: &CachedDb) -> Router {
    let per_customer = ResponseCache::new(db).scope(|customer: &SignedIn| customer.0);
    Router::new()
        .route("/account", get(account).layer(per_customer))
        .route_layer(from_fn_with_state(db.clone(), authenticate))
        .route("/", get(list).layer(ResponseCache::new(db).public()))
        .route("/items/{id}", get(show).layer(ResponseCache::new(db).public()))
        .route("/items/{id}/price", post(set_price))
        .route("/sign-in", post(sign_in))
        .with_state(db.clone())
}

pub async fn list(State(db): State<CachedDb>) -> Result<Html<String>> {
    let items = item::Entity::find().find_also_related(price::Entity).order_by_asc(item::Column::Id);
    let mut page = String::from("<h1>Shop</h1><ul>");
    for (item, price) in items.all(&db).await.map_err(failed)? {
        page += &format!(r#"<li><a href="/items/{}">{}</a> {}</li>"#, item.id, escape(&item.name), dollars(price));
    }
    page += r#"</ul><form method="post" action="/sign-in">Sign in as
        <button name="session" value="alice">Alice</button> <button name="session" value="bob">Bob</button></form>"#;
    Ok(Html(page))
}

pub async fn show(State(db): State<CachedDb>, Path(id): Path<i32>) -> Result<Html<String>> {
    let form =
        format!(r#"<form method="post" action="/items/{id}/price"><input name="cents"><button>Set</button></form>"#);
    Ok(Html(format!("<h1>{}</h1>{form}", describe(&db, id).await?)))
}

async fn account(State(db): State<CachedDb>, Extension(SignedIn(id)): Extension<SignedIn>) -> Result<Html<String>> {
    let customer = customer::Entity::find_by_id(id).one(&db).await.map_err(failed)?.ok_or(StatusCode::NOT_FOUND)?;
    let favourite = describe(&db, customer.favourite_id).await?;
    Ok(Html(format!("<h1>{}</h1><p>Your favourite: {favourite}</p>", escape(&customer.name))))
}

async fn describe(db: &CachedDb, id: i32) -> Result<String> {
    let item = item::Entity::find_by_id(id).one(db).await.map_err(failed)?.ok_or(StatusCode::NOT_FOUND)?;
    let price = price::Entity::find_by_id(id).one(db).await.map_err(failed)?;
    Ok(format!("{} {}", escape(&item.name), dollars(price)))
}

#[derive(Deserialize)]
struct NewPrice {
    cents: u16,
}

async fn set_price(State(db): State<CachedDb>, Path(id): Path<i32>, Form(new): Form<NewPrice>) -> Result<Redirect> {
    let update = price::Entity::update_many().col_expr(price::Column::Cents, i32::from(new.cents).into());
    update.filter(price::Column::ItemId.eq(id)).exec(&db).await.map_err(failed)?;
    Ok(Redirect::to(&format!("/items/{id}")))
}

#[derive(Deserialize)]
struct SignIn {
    session: String,
}

/// A real site would check a password here, and make the session a secret.
async fn sign_in(Form(SignIn { session }): Form<SignIn>) -> Result<impl IntoResponse> {
    if !session.chars().all(|letter| letter.is_ascii_alphanumeric()) {
        return Err(StatusCode::BAD_REQUEST);
    }
    Ok(([(SET_COOKIE, format!("session={session}; HttpOnly; SameSite=Lax"))], Redirect::to("/account")))
}

/// It is outside the cache, so it runs on hits too.
async fn authenticate(State(db): State<CachedDb>, mut request: Request, next: Next) -> Result<Response> {
    let cookies = request.headers().get_all(COOKIE).iter().filter_map(|line| line.to_str().ok());
    let session = cookies.flat_map(|line| line.split("; ")).find_map(|cookie| cookie.strip_prefix("session="));
    let find = customer::Entity::find().filter(customer::Column::Session.eq(session.ok_or(StatusCode::UNAUTHORIZED)?));
    let customer = find.one(&db).await.map_err(failed)?.ok_or(StatusCode::UNAUTHORIZED)?;
    request.extensions_mut().insert(SignedIn(customer.id));
    Ok(next.run(request).await)
}

fn dollars(price: Option<price::Model>) -> String {
    price.map_or_else(|| "not for sale".to_owned(), |price| format!("${}.{:02}", price.cents / 100, price.cents % 100))
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}

fn failed(error: DbErr) -> StatusCode {
    eprintln!("{error}");
    StatusCode::INTERNAL_SERVER_ERROR
}

use cached_model::CachedDb;
use loco_rs::prelude::*;
use serde::{Deserialize, Serialize};

use crate::models::_entities::{articles, users};

pub fn routes() -> Routes {
    Routes::new()
        .add("/users", post(add_user))
        .add("/users/{id}", get(show_user))
        .add("/articles", post(add_article))
        .add("/articles/{id}", put(edit_article).delete(remove_article))
        .add("/hits", get(hits))
}

#[derive(Deserialize)]
struct NewUser {
    name: String,
}

#[derive(Deserialize)]
struct Draft {
    user_id: i64,
    body: String,
}

#[derive(Serialize)]
struct Profile {
    #[serde(flatten)]
    user: users::Model,
    words: usize,
}

async fn add_user(State(ctx): State<AppContext>, Json(NewUser { name }): Json<NewUser>) -> Result<Response> {
    format::json(users::ActiveModel { name: Set(name), ..Default::default() }.insert(&ctx.db).await?)
}

async fn show_user(Path(id): Path<i64>, SharedStore(db): SharedStore<CachedDb>) -> Result<Response> {
    let user = users::Entity::find_by_id(id).one(&db).await?.ok_or(Error::NotFound)?;
    format::json(Profile { words: user.words_written(&db).await?, user })
}

impl Draft {
    fn into_article(self) -> articles::ActiveModel {
        articles::ActiveModel { user_id: Set(self.user_id), body: Set(self.body), ..Default::default() }
    }
}

async fn add_article(State(ctx): State<AppContext>, Json(draft): Json<Draft>) -> Result<Response> {
    format::json(draft.into_article().insert(&ctx.db).await?)
}

async fn edit_article(
    Path(id): Path<i64>,
    State(ctx): State<AppContext>,
    Json(draft): Json<Draft>,
) -> Result<Response> {
    format::json(articles::ActiveModel { id: Set(id), ..draft.into_article() }.update(&ctx.db).await?)
}

async fn remove_article(Path(id): Path<i64>, State(ctx): State<AppContext>) -> Result<Response> {
    articles::Entity::delete_by_id(id).exec(&ctx.db).await?;
    format::empty()
}

async fn hits(SharedStore(db): SharedStore<CachedDb>) -> Result<Response> {
    format::json(db.cache().stats().iter().map(|method| method.hits()).sum::<u64>())
}

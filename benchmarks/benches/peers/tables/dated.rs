//! An article with the two timestamps that most tables have.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::bare_article;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dated {
    id: i32,
    user_id: i32,
    title: String,
    body: String,
    views: i64,
    created_at: DateTime<Utc>,
    updated_at: DateTime<Utc>,
}

impl Dated {
    /// The articles, dated now.
    pub fn all(articles: Vec<bare_article::Model>) -> Vec<Self> {
        let dated = |bare_article::Model { id, user_id, title, body, views }| Self {
            id,
            user_id,
            title,
            body,
            views,
            created_at: Utc::now(),
            updated_at: Utc::now(),
        };
        articles.into_iter().map(dated).collect()
    }
}

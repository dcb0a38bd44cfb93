use cached_model::{CachedDb, cached, invalidate_tag};
use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{ColumnTrait, DbErr, EntityTrait, QueryFilter, QueryOrder, QuerySelect, Select, TransactionTrait};

use crate::tables::{friendship, score};

const PAGE_SIZE: u64 = 10;

/// Players and their points, best first.
pub type Page = Vec<(i32, i64)>;

/// Follows what it reads: `attribute` is a key column, so scores of other attributes leave it cached.
#[cached(ttl = "1h")]
pub async fn global(db: &CachedDb, attribute: &str, period: &str, page: u64) -> Result<Page, DbErr> {
    ranked(attribute, period, page).into_tuple().all(db).await
}

/// Is `manual`, because a tag can say what no key column does: this attribute, among these friends.
#[cached(ttl = "1h", manual, tags = ["friends:{player}:{attribute}"])]
pub async fn friends(db: &CachedDb, player: i32, attribute: &str, period: &str, page: u64) -> Result<Page, DbErr> {
    friends_uncached(db, player, attribute, period, page).await
}

pub async fn friends_uncached(
    db: &CachedDb,
    player: i32,
    attribute: &str,
    period: &str,
    page: u64,
) -> Result<Page, DbErr> {
    let friends = friendship::Entity::find().filter(friendship::Column::PlayerId.eq(player)).all(db).await?;
    let among = score::Column::PlayerId.is_in(friends.iter().map(|friendship| friendship.friend_id));
    ranked(attribute, period, page).filter(among).into_tuple().all(db).await
}

pub fn ranked(attribute: &str, period: &str, page: u64) -> Select<score::Entity> {
    score::Entity::find()
        .select_only()
        .columns([score::Column::PlayerId, score::Column::Points])
        .filter(score::Column::Attribute.eq(attribute).and(score::Column::Period.eq(period)))
        .order_by_desc(score::Column::Points)
        .order_by_asc(score::Column::PlayerId)
        .offset(page * PAGE_SIZE)
        .limit(PAGE_SIZE)
}

/// Adds to a score in every period. The tags are invalidated when the transaction commits.
pub async fn award(db: &CachedDb, player: i32, attribute: &str, points: i64) -> Result<(), DbErr> {
    let transaction = db.begin().await?;
    score::Entity::update_many()
        .col_expr(score::Column::Points, Expr::col(score::Column::Points).add(points))
        .filter(score::Column::PlayerId.eq(player).and(score::Column::Attribute.eq(attribute)))
        .exec(&transaction)
        .await?;
    for viewer in friendship::Entity::find().filter(friendship::Column::FriendId.eq(player)).all(&transaction).await? {
        invalidate_tag(&transaction, format!("friends:{}:{attribute}", viewer.player_id)).await?;
    }
    transaction.commit().await
}

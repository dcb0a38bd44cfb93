//! Random writes through SeaORM's builders.

use sea_orm::ActiveValue::{NotSet, Set};
use sea_orm::sea_query::{Expr, ExprTrait, OnConflict, SimpleExpr};
use sea_orm::{
    ActiveModelTrait, ColumnTrait, ConnectionTrait, DbErr, EntityTrait, IntoActiveModel, ModelTrait, QueryFilter,
    TransactionTrait,
};

use super::dice::{Dice, TAGS};
use crate::support::blog::{comment, follow, post, post_tag, tag, topic, user};

pub const PATHS: usize = 26;

fn new_post(dice: &Dice) -> post::ActiveModel {
    let (id, user_id, editor_id) = (Set(dice.id()), Set(dice.maybe_id()), Set(dice.maybe_id()));
    post::ActiveModel { id, user_id, editor_id, views: Set(dice.id()), ..Default::default() }
}

fn new_comment(dice: &Dice) -> comment::ActiveModel {
    comment::ActiveModel { id: Set(dice.id()), post_id: Set(dice.id()), user_id: Set(dice.id()), votes: Set(dice.id()) }
}

fn some_posts(dice: &Dice) -> SimpleExpr {
    match dice.below(4) {
        0 => post::Column::UserId.eq(dice.id()),
        1 => post::Column::Id.is_in([dice.id(), dice.id()]),
        2 => post::Column::Id.gt(dice.id()).and(post::Column::Views.lt(3)),
        _ => post::Column::EditorId.is_null().or(post::Column::Views.eq(dice.id())),
    }
}

/// The rows that a call returned, without what only the cache writes.
fn shown(posts: impl IntoIterator<Item = post::Model>) -> String {
    let mut rows: Vec<_> = posts.into_iter().map(|p| (p.id, p.user_id, p.editor_id, p.title, p.views)).collect();
    rows.sort();
    format!("{rows:?}")
}

/// Makes one write, and tells what the caller saw.
pub async fn write<C>(db: &C, path: usize, dice: Dice) -> Result<String, DbErr>
where
    C: ConnectionTrait + TransactionTrait,
{
    let dice = &dice;
    let (id, name) = (dice.id(), dice.pick(&TAGS).to_owned());
    let missing = || DbErr::RecordNotFound("nothing to load".into());
    let loaded = async || post::Entity::find_by_id(id).one(db).await?.ok_or_else(missing);
    let on_id = || OnConflict::column(post::Column::Id);
    let moved = || post::Entity::update_many().col_expr(post::Column::UserId, Expr::value(dice.maybe_id()));
    Ok(match path {
        0 => shown([new_post(dice).insert(db).await?]),
        1 => format!("{:?}", comment::ActiveModel { id: NotSet, ..new_comment(dice) }.save(db).await?),
        2 => shown([new_post(dice).update(db).await?]),
        3 => shown([post::ActiveModel { views: Set(dice.id()), ..loaded().await?.into_active_model() }
            .update(db)
            .await?]),
        4 => format!("{:?}", new_comment(dice).update_without_returning(db).await?),
        5 => format!("{:?}", loaded().await?.delete(db).await?),
        6 => format!("{:?}", comment::ActiveModel { id: Set(id), ..Default::default() }.delete(db).await?),
        7 => format!("{:?}", post::Entity::insert(post::ActiveModel { id: NotSet, ..new_post(dice) }).exec(db).await?),
        8 => comment::Entity::insert(new_comment(dice)).exec_without_returning(db).await?.to_string(),
        9 => {
            let rows = [(); 2].map(|()| comment::ActiveModel { id: NotSet, ..new_comment(dice) });
            format!("{:?}", comment::Entity::insert_many(rows).exec(db).await?)
        }
        10 => shown(post::Entity::insert_many([new_post(dice), new_post(dice)]).exec_with_returning(db).await?),
        11 => format!("{:?}", comment::Entity::update(new_comment(dice)).exec(db).await?),
        12 => format!("{:?}", moved().filter(some_posts(dice)).exec(db).await?),
        13 => shown(moved().filter(some_posts(dice)).exec_with_returning(db).await?),
        14 => format!("{:?}", user::Entity::delete_by_id(id).exec(db).await?),
        15 => format!("{:?}", post::Entity::delete_many().filter(some_posts(dice)).exec(db).await?),
        16 => shown(post::Entity::delete_many().filter(some_posts(dice)).exec_with_returning(db).await?),
        17 => {
            let conflict = on_id().update_columns([post::Column::UserId, post::Column::Views]).to_owned();
            format!("{:?}", post::Entity::insert(new_post(dice)).on_conflict(conflict).exec(db).await?)
        }
        18 => {
            let insert = post::Entity::insert_many([new_post(dice), new_post(dice)]);
            format!("{:?}", insert.on_conflict_do_nothing().exec_without_returning(db).await?)
        }
        19 => {
            let comment = comment::ActiveModel::builder().set_user_id(dice.id());
            let post = post::ActiveModel::builder().set_title("nested").add_comment(comment);
            user::ActiveModel::builder().set_name("nested").add_post(post).save(db).await.map(|_| String::new())?
        }
        20 => format!("{:?}", loaded().await?.cascade_delete(db).await?),
        21 => {
            let tag = tag::Entity::find_by_id(name).one(db).await?.ok_or_else(missing)?;
            let mut post = loaded().await?.into_active_model().into_ex();
            post.tags.replace_all([tag.into_active_model().into_ex()]);
            post.save(db).await.map(|_| String::new())?
        }
        22 => format!("{:?}", post_tag::ActiveModel { post_id: Set(id), tag_name: Set(name) }.insert(db).await?),
        23 => format!("{:?}", tag::Entity::delete_by_id(name).exec(db).await?),
        24 => {
            format!("{:?}", follow::ActiveModel { follower_id: Set(id), followee_id: Set(dice.id()) }.insert(db).await?)
        }
        _ => {
            let moved = topic::ActiveModel { id: Set(id), parent_id: Set(dice.maybe_id()), ..Default::default() };
            format!("{:?}", moved.update(db).await?.parent_id)
        }
    })
}

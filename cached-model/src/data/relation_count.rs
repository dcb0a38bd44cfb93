//! The number of a parent's children, kept in the store instead of a column.

use std::any::TypeId;

use sea_orm::sea_query::{Asterisk, Expr, ExprTrait, Func, IntoValueTuple, Query, SelectStatement, ValueTuple};
use sea_orm::{ConnectionTrait, DbErr, RelationTrait};

use crate::cache::Cache;
use crate::clock::{Nanos, now};
use crate::entity::{REGISTRY, StoredCount, names};
use crate::error::Error;
use crate::handle::CachedDb;
use crate::random::random;
use crate::read::{CachedConnection, Call, Entry, Method, Mode, Recorder};
use crate::schema::{Cell, CountPlace};
use crate::store::{RelationCounts, Stamp};
use crate::tag::TagSet;

static STORED_COUNT: Method = Method::named("stored_count");

/// How many children a parent has. The child's `belongs_to` relation must have `#[counter_cache(store)]`.
///
/// The first call runs `COUNT(*)`. After that each committed write moves the number, which is kept in the store.
/// `parent` is the value that the children refer to it by, or a tuple of them.
///
/// ```no_run
/// # mod post {
/// #     use sea_orm::entity::prelude::*;
/// #     #[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
/// #     #[sea_orm(table_name = "posts")]
/// #     pub struct Model { #[sea_orm(primary_key)] pub id: i32 }
/// #     #[derive(Copy, Clone, Debug, EnumIter, DeriveRelation)]
/// #     pub enum Relation {}
/// #     impl ActiveModelBehavior for ActiveModel {}
/// # }
/// mod like {
/// #   use cached_model::CachedModel;
/// #   use sea_orm::entity::prelude::*;
/// #   #[derive(Clone, Debug, PartialEq, DeriveEntityModel, CachedModel)]
/// #   #[sea_orm(table_name = "likes")]
/// #   pub struct Model { #[sea_orm(primary_key)] pub id: i32, pub post_id: i32 }
/// #   impl ActiveModelBehavior for ActiveModel {}
///     #[derive(Copy, Clone, Debug, EnumIter, DeriveRelation, CachedModel)]
///     pub enum Relation {
///         #[counter_cache(store)]
///         #[sea_orm(belongs_to = "super::post::Entity", from = "Column::PostId", to = "super::post::Column::Id")]
///         Post,
///     }
/// }
///
/// # async fn show(db: &cached_model::CachedDb, post: post::Model) -> Result<(), sea_orm::DbErr> {
/// let likes = cached_model::stored_count(db, like::Relation::Post, post.id).await?;
/// # Ok(()) }
/// # fn main() {}
/// ```
///
/// # Errors
/// If the relation lacks the attribute, or the database fails. When the store fails, it counts in the database.
pub async fn stored_count<R: RelationTrait>(
    db: &CachedDb,
    relation: R,
    parent: impl IntoValueTuple,
) -> Result<u64, DbErr> {
    let (parent, started) = (parent.into_value_tuple(), now());
    let mut call = Call::new("cached_model", &STORED_COUNT, db.__source());
    call.type_argument::<R>();
    call.key().debug(&relation);
    parent.iter().for_each(|value| call.key().value(value));
    call.end_arguments();
    Entry::<u64, _>::new(call, async { Box::pin(read(db, relation, parent, started)).await }).fetch().await
}

async fn read<R: RelationTrait>(db: &CachedDb, relation: R, parent: ValueTuple, started: Nanos) -> Result<u64, DbErr> {
    let (declared, query) = describe(&relation, &parent)?;
    let (source, cache) = (db.__source(), db.cache());
    let is_usable = source.mode == Mode::Caching && !cache.is_off() && cache.ledger().catch_up(started).await;
    let Some(counts) = cache.data().relation_counts().filter(|_| is_usable) else { return count(db, &query).await };
    let Some((place, doubts)) = locate(db, declared, &parent).await? else { return count(db, &query).await };

    for recorder in Recorder::around(source.origin.captured_recorder()) {
        recorder.read(cache, doubts.iter().chain([place.tag]));
    }
    let (key, owner) = (place.key(&cache.settings().namespace), place.owner(source.identity));
    let stored = Stored { cache, counts, key, owner, doubts };
    match stored.current().await {
        Ok(Some(count)) => Ok(count),
        Ok(None) => stored.load(count(db, &query)).await,
        Err(_) => count(db, &query).await,
    }
}

fn describe<R: RelationTrait>(
    relation: &R,
    parent: &ValueTuple,
) -> Result<(&'static StoredCount, SelectStatement), Error> {
    let definition = relation.def();
    let (from, child) = (names(&definition.from_col), definition.from_tbl.sea_orm_table());
    let is_it = |count: &&StoredCount| count.relations == TypeId::of::<R>() && count.from == from;
    let is_plain = !definition.is_owner && definition.on_condition.is_none();
    let Some(declared) = REGISTRY.stored_counts.iter().find(is_it).filter(|_| is_plain) else {
        let advice = "pass the child's `belongs_to` relation, and give it `#[counter_cache(store)]`";
        return Err(Error::Invalid(format!("the relation `{relation:?}` of `{child}` is not counted: {advice}")));
    };
    if parent.arity() != from.len() {
        let wanted = from.join("`, `");
        return Err(Error::Invalid(format!(
            "the relation `{relation:?}` of `{child}` needs a value for each of `{wanted}`"
        )));
    }
    let mut query = Query::select();
    query.expr(Func::count(Expr::col(Asterisk))).from(definition.from_tbl.clone());
    for (column, value) in from.into_iter().zip(parent.iter()) {
        query.and_where(Expr::col(column).eq(value.clone()));
    }
    Ok((declared, query))
}

/// The count's place, and the tags that put it in doubt. `None` if writes cannot be relied on to move it.
async fn locate(
    db: &CachedDb,
    declared: &StoredCount,
    parent: &ValueTuple,
) -> Result<Option<(CountPlace, TagSet)>, DbErr> {
    let Some(analyzer) = db.fresh_schema(&declared.child).await? else { return Ok(None) };
    let (schema, cells): (_, Vec<_>) = (&analyzer.schema, parent.iter().map(Cell::of).collect());
    let child = schema.entity_table(&declared.child).filter(|child| child.opacity().is_none());
    Ok(child.and_then(|child| {
        let columns = schema.column_ids(child.id, &declared.from)?;
        let mut doubts = TagSet::default();
        doubts.extend([schema.tags.everything(), child.tags.narrowed()]);
        Some((CountPlace::of(child, columns.into_iter().zip(&cells))?, doubts))
    }))
}

/// Runs a query for one count.
pub(crate) async fn count(db: &CachedDb, query: &SelectStatement) -> Result<u64, DbErr> {
    let row = db.query_one(query).await?.ok_or_else(|| DbErr::RecordNotFound("a count gave no row".into()))?;
    Ok(row.try_get_by_index::<i64>(0)?.unsigned_abs())
}

struct Stored<'a> {
    cache: &'a Cache,
    counts: &'a dyn RelationCounts,
    key: String,
    owner: u64,
    doubts: TagSet,
}

impl Stored<'_> {
    /// The mirror must be caught up.
    async fn current(&self) -> Result<Option<u64>, Error> {
        let (ledger, settings) = (self.cache.ledger(), self.cache.settings());
        let found = self.cache.ask_store(settings.deadline, self.counts.read(&self.key)).await?;
        let head = ledger.mark();
        let is_good = |stamp: &Stamp| stamp.owner == self.owner && ledger.still_holds(stamp.mark, &self.doubts);
        let Some((count, stamp)) = found.filter(|(_, stamp)| is_good(stamp)) else { return Ok(None) };
        // The ledger forgets old marks.
        if head.epoch == stamp.mark.epoch && head.position > stamp.mark.position + settings.ledger_tags as u64 / 8 {
            let restamp = self.counts.restamp(&self.key, stamp, Stamp { mark: head, ..stamp });
            drop(self.cache.ask_store(settings.deadline, restamp).await);
        }
        Ok(Some(count))
    }

    async fn load(&self, count: impl Future<Output = Result<u64, DbErr>>) -> Result<u64, DbErr> {
        let (deadline, life) = (self.cache.settings().deadline, self.cache.settings().default_ttl);
        let (loader, stamp) = (random(), Stamp { owner: self.owner, mark: self.cache.ledger().mark_to_fill().await });
        let is_claimed = self.cache.ask_store(deadline, self.counts.claim(&self.key, loader, life)).await;
        let count = count.await?;
        if is_claimed.unwrap_or(false) {
            drop(self.cache.ask_store(deadline, self.counts.fill(&self.key, loader, count, stamp, life)).await);
        }
        Ok(count)
    }
}

use std::time::Duration;

use cached_model::{CachedQuery, Options, invalidate_tag};
use sea_orm::{
    ColumnTrait, DbBackend, DbErr, DerivePartialModel, EntityTrait, PaginatorTrait, QueryFilter, QueryOrder,
    QuerySelect, Statement, TransactionTrait,
};

use crate::support::blog::{post, user};
use crate::support::{Result, World};

#[derive(Clone, Debug, PartialEq, DerivePartialModel, serde::Serialize, serde::Deserialize)]
#[sea_orm(entity = "post::Entity")]
struct Title {
    title: String,
}

async fn every_kind_of_select_equals_its_uncached_self(world: World) -> Result {
    macro_rules! compare {
        ($($select:expr => $($verb:ident)+;)*) => {{
            let mut compared = 0;
            $($(
                let cached = tokio::spawn({
                    let db = world.db.clone();
                    async move { $select.cached(Options::new()).$verb(&db).await }
                });
                assert_eq!(cached.await??, $select.$verb(&world.bare).await?, "{}", stringify!($select.$verb));
                compared += 1;
            )+)*
            compared
        }};
    }
    fn posts() -> sea_orm::Select<post::Entity> {
        post::Entity::find().order_by_desc(post::Column::Id)
    }
    let mut all = 0;
    for round in 0..4 {
        if round == 2 {
            world.write("INSERT INTO blog_posts (user_id, title) VALUES (3, 'third')").await?;
        }
        all = compare! {
            posts() => one all count;
            posts().filter(post::Column::UserId.eq(3)) => one all count;
            posts().limit(1).offset(1) => one all count;
            posts().select_only().columns([post::Column::Id, post::Column::Title]).into_tuple::<(i32, String)>() => one all;
            posts().into_partial_model::<Title>() => one all;
            posts().select_only().column(post::Column::Title).into_json() => one all;
            posts().find_also_related(user::Entity) => one all;
            user::Entity::find().find_with_related(post::Entity) => all;
            posts().from_raw_sql(Statement::from_string(DbBackend::Sqlite, "SELECT * FROM blog_posts")) => one all count;
        };
    }
    assert_eq!(world.hits(), 2 * all);
    Ok(())
}

async fn a_query_is_dropped_at_logout_and_by_its_ttl(world: World) -> Result {
    let count = async |options: Options| {
        let before = world.hits();
        assert_eq!(post::Entity::find().cached(options).count(&world.db).await?, 2);
        Result::Ok(world.hits() > before)
    };
    let login = |user: i32| Options::new().tag(format!("login:{user}"));
    assert_eq!([count(login(1)).await?, count(login(2)).await?, count(login(1)).await?], [false, false, true]);
    invalidate_tag(&world.db, "login:1").await?;
    assert_eq!([count(login(1)).await?, count(login(2)).await?], [false, true]);

    let brief = Duration::from_millis(30);
    assert!(!count(brief.into()).await?);
    tokio::time::sleep(brief).await;
    assert!(!count(brief.into()).await?);
    Ok(())
}

async fn a_query_in_a_transaction_sees_its_writes(world: World) -> Result {
    let count = || post::Entity::find().cached(Options::new());
    assert_eq!(count().count(&world.db).await?, 2);
    let transaction = world.db.begin().await?;
    post::Entity::delete_by_id(2).exec(&transaction).await?;
    assert_eq!(count().count(&transaction).await?, 1);
    transaction.rollback().await?;
    assert_eq!((count().count(&world.db).await?, world.hits()), (2, 1));
    Ok(())
}

async fn a_closure_is_cached_by_key_and_type(world: World) -> Result {
    let db = &world.db;
    let count = |key: (&'static str, &'static str)| {
        cached_model::fetch(db, key, Options::new(), || post::Entity::find().count(db))
    };
    assert_eq!((count(("a:b", "c")).await?, count(("a", "b:c")).await?, world.hits()), (2, 2, 0));
    assert_eq!((count(("a:b", "c")).await?, world.hits()), (2, 1));
    let text = || cached_model::entry(db, ("a:b", "c"), Options::new(), async || Ok::<_, DbErr>("text".to_owned()));
    assert_eq!(text().fetch().await?, "text");

    world.write("DELETE FROM blog_posts WHERE id = 2").await?;
    assert_eq!((count(("a:b", "c")).await?, text().peek().await), (1, Some("text".into())));
    text().forget().await?;
    assert_eq!(text().peek().await, None);
    Ok(())
}

on_each_store!(
    every_kind_of_select_equals_its_uncached_self,
    a_query_is_dropped_at_logout_and_by_its_ttl,
    a_query_in_a_transaction_sees_its_writes,
    a_closure_is_cached_by_key_and_type,
);

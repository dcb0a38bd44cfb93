//! Each write path with `#[touch]`, beside a hand-written touch in a transaction.
//!
//! The hand-written side knows every parent without asking the database, which is its best case.

use std::time::Duration;

use sea_orm::ActiveValue::{NotSet, Set, Unchanged};
use sea_orm::TransactionTrait;
use sea_orm::entity::prelude::*;
use sea_orm::sea_query::OnConflict;

use crate::bench::Bench;
use crate::fixture::{Backend, Fixture};
use crate::report::Target;
use crate::tables::bare_user::touch_and_commit;
use crate::tables::schema::{BODY, SPARE_USER, USER_OF_100};
use crate::tables::{article, bare_article};
use crate::timing::{Contender, timed};

/// The ways to change a child.
#[derive(Clone, Copy)]
pub enum Write {
    Insert,
    /// Changes a child of user 1.
    Update,
    Move,
    Delete,
    UpdateMany,
    Upsert,
}

const WRITES: [(&str, Write); 6] = [
    ("Update", Write::Update),
    ("Insert", Write::Insert),
    ("Move to another parent", Write::Move),
    ("Delete", Write::Delete),
    ("`update_many` of 100", Write::UpdateMany),
    ("Upsert", Write::Upsert),
];

/// Runs the group.
pub async fn run(bench: &Bench) -> crate::Result {
    for backend in Backend::ALL {
        for (name, write) in WRITES {
            compare(bench, backend, name, write).await?;
        }
    }
    Ok(())
}

/// Runs the row that has a target.
pub async fn update_on_postgres(bench: &Bench) -> crate::Result {
    compare(bench, Backend::Postgres, "Update", Write::Update).await
}

async fn compare(bench: &Bench, backend: Backend, name: &str, write: Write) -> crate::Result {
    let Some(row) = bench.row(format!("{name} with `#[touch]`, {backend}")) else { return Ok(()) };
    let fixture = Fixture::new(bench, backend).await?;
    let target = if matches!(write, Write::Update) { Target::Within(1.25) } else { Target::None };
    let ours = Contender::latency(move |call| write.ours(fixture, call));
    let by_hand = Contender::latency(move |call| write.by_hand(fixture, call));
    // The least that any write costs which has to tell a store.
    let with_del = Contender::latency(move |call| async move {
        write.by_hand(fixture, call).await + timed(fixture.peers.by_hand.forget("count".to_owned())).await
    });
    let with_del = matches!(write, Write::Update).then_some(("the same and one DEL", Target::None, with_del));
    row.compare(ours, [("hand-written touch", target, by_hand)].into_iter().chain(with_del)).await;
    Ok(())
}

/// The SeaORM call for a write, written once for both tables. Gives the parents to touch.
///
/// `$doomed` is the row for a delete.
macro_rules! perform {
    ($write:expr, $table:ident, $db:expr, $call:expr, $doomed:expr) => {{
        let title = format!("Title {}", $call);
        let first = $table::ActiveModel { id: Unchanged(1), user_id: Unchanged(1), ..Default::default() };
        match $write {
            Write::Insert => {
                new_row!($table, NotSet, SPARE_USER, title).insert($db).await?;
                &[SPARE_USER][..]
            }
            Write::Update => {
                $table::ActiveModel { title: Set(title), ..first }.update($db).await?;
                &[1]
            }
            Write::Move => {
                let user_id = Set(if $call % 2 == 0 { 2 } else { 1 });
                $table::ActiveModel { user_id, ..first }.update($db).await?;
                &[1, 2]
            }
            Write::Delete => {
                $doomed.expect("a row to delete").delete($db).await?;
                &[SPARE_USER]
            }
            Write::UpdateMany => {
                $table::Entity::update_many()
                    .col_expr($table::Column::Title, Expr::value(title))
                    .filter($table::Column::UserId.eq(USER_OF_100))
                    .exec($db)
                    .await?;
                &[USER_OF_100]
            }
            Write::Upsert => {
                let mut retitle = OnConflict::column($table::Column::Id);
                retitle.update_column($table::Column::Title);
                $table::Entity::insert(new_row!($table, Set(1), 1, title))
                    .on_conflict(retitle)
                    .exec_without_returning($db)
                    .await?;
                &[1]
            }
        }
    }};
}

macro_rules! new_row {
    ($table:ident, $id:expr, $user_id:expr, $title:expr) => {
        $table::ActiveModel {
            id: $id,
            user_id: Set($user_id),
            title: Set($title),
            body: Set(BODY.to_owned()),
            views: Set(0),
        }
    };
}

impl Write {
    /// Times the write through our handle.
    pub async fn ours(self, fixture: &Fixture, call: usize) -> Duration {
        self.on(&fixture.db, call).await
    }

    /// Times the write to the watched table, through any connection.
    pub async fn on(self, db: &impl ConnectionTrait, call: usize) -> Duration {
        let mut doomed = None;
        if let Self::Delete = self {
            let row = new_row!(article, NotSet, SPARE_USER, String::new());
            doomed = Some(row.insert(db).await.expect("insert a row to delete"));
        }
        timed(async {
            let _parents = perform!(self, article, db, call, doomed);
            Ok::<_, DbErr>(())
        })
        .await
    }

    /// Times the write and its touch on the bare connection.
    pub async fn by_hand(self, fixture: &Fixture, call: usize) -> Duration {
        let db = &fixture.bare;
        let mut doomed = None;
        if let Self::Delete = self {
            let row = new_row!(bare_article, NotSet, SPARE_USER, String::new());
            doomed = Some(row.insert(db).await.expect("insert a row to delete"));
        }
        timed(async {
            let transaction = db.begin().await?;
            let parents = perform!(self, bare_article, &transaction, call, doomed);
            touch_and_commit(transaction, parents).await
        })
        .await
    }
}

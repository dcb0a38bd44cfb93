//! A small forum, on each kind of store, for what keeps state there.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use cached_model::{Cache, CacheBuilder, CachedDb};
use cached_model_servers::{Cluster, Memcached, Redis};
use sea_orm::{ConnectionTrait, EntityTrait, Set};
use tokio::runtime::Handle;
use tokio::task::block_in_place;

use super::{Backend, Result, TestDatabase};

pub mod member {
    use cached_model::{CachedDb, CachedModel, cached};
    use sea_orm::entity::prelude::*;

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel, CachedModel)]
    #[sea_orm(table_name = "forum_members")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: i32,
        pub name: String,
    }

    impl Model {
        #[cached]
        pub async fn notes(&self, db: &CachedDb) -> Result<u64, DbErr> {
            super::note::Entity::find().filter(super::note::Column::MemberId.eq(self.id)).count(db).await
        }
    }

    #[derive(Copy, Clone, Debug, EnumIter, DeriveRelation)]
    pub enum Relation {}

    impl ActiveModelBehavior for ActiveModel {}
}

pub mod note {
    use cached_model::CachedModel;
    use sea_orm::entity::prelude::*;

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel, CachedModel)]
    #[sea_orm(table_name = "forum_notes")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: i32,
        pub member_id: i32,
    }

    #[derive(Copy, Clone, Debug, EnumIter, DeriveRelation, CachedModel)]
    pub enum Relation {
        #[touch]
        #[sea_orm(belongs_to = "super::member::Entity", from = "Column::MemberId", to = "super::member::Column::Id")]
        Member,
    }

    impl ActiveModelBehavior for ActiveModel {}
}

pub mod vote {
    use cached_model::CachedModel;
    use sea_orm::entity::prelude::*;

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel, CachedModel)]
    #[sea_orm(table_name = "forum_votes")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: i32,
        pub member_id: Option<i32>,
        pub weight: i32,
    }

    #[derive(Copy, Clone, Debug, EnumIter, DeriveRelation, CachedModel)]
    pub enum Relation {
        #[counter_cache(store)]
        #[sea_orm(belongs_to = "super::member::Entity", from = "Column::MemberId", to = "super::member::Column::Id")]
        Member,
    }

    impl ActiveModelBehavior for ActiveModel {}
}

/// Its key has text, a UUID and a number.
pub mod badge {
    use cached_model::CachedModel;
    use sea_orm::entity::prelude::*;

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel, CachedModel)]
    #[sea_orm(table_name = "forum_badges")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub title: String,
        #[sea_orm(primary_key, auto_increment = false)]
        pub issuer: Uuid,
        #[sea_orm(primary_key, auto_increment = false)]
        pub level: i32,
    }

    #[derive(Copy, Clone, Debug, EnumIter, DeriveRelation)]
    pub enum Relation {}

    impl ActiveModelBehavior for ActiveModel {}
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Home {
    Memory,
    Redis,
    Cluster,
    Memcached,
}

/// Makes a test on each of these stores of each `async fn name(Home) -> Result`.
macro_rules! on_homes {
    ($homes:tt: $($name:ident),* $(,)?) => {$(
        on_homes!(@each $name $homes);
    )*};
    (@each $name:ident [$($home:ident),*]) => {
        #[allow(non_snake_case)]
        mod $name {
            $(on_homes!(@one $name $home);)*
        }
    };
    (@one $name:ident Memory) => { on_homes!(@test $name Memory); };
    (@one $name:ident $home:ident) => { on_homes!(@test $name $home #[ignore = "needs a store"]); };
    (@test $name:ident $home:ident $(#[$ignore:meta])?) => {
        #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
        $(#[$ignore])?
        async fn $home() -> $crate::support::Result {
            super::$name($crate::support::forum::Home::$home).await
        }
    };
}

type Watcher = Arc<dyn Fn(&str) + Send + Sync>;

pub struct Forum {
    pub db: CachedDb,
    pub database: TestDatabase,
    pub namespace: String,
    /// `None` in memory.
    url: Option<String>,
    counts: Arc<AtomicUsize>,
    watcher: Arc<Mutex<Option<Watcher>>>,
}

impl Forum {
    /// It has the members 1 to `members`.
    pub async fn new(backend: Backend, home: Home, members: i32) -> Result<Self> {
        static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| Cluster::start(0));
        let url = match home {
            Home::Memory => None,
            Home::Redis => Some(Redis::shared().url()),
            Home::Cluster => Some(format!("redis+cluster://127.0.0.1:{}", CLUSTER.ports()[0])),
            Home::Memcached => Some(Memcached::shared().url()),
        };
        Self::at(backend, url, members, |builder| builder).await
    }

    pub async fn at(
        backend: Backend,
        url: Option<String>,
        members: i32,
        adjust: impl FnOnce(CacheBuilder) -> CacheBuilder,
    ) -> Result<Self> {
        static FORUMS: AtomicUsize = AtomicUsize::new(0);
        let (database, namespace) = (backend.create(), format!("forum{}", FORUMS.fetch_add(1, SeqCst)));
        let bare = database.connect(1).await;
        let uuid = match backend {
            Backend::Postgres => "uuid",
            Backend::MariaDb => "binary(16)",
            Backend::Sqlite => "uuid_text",
        };
        let child = "FOREIGN KEY (member_id) REFERENCES forum_members (id) ON DELETE CASCADE";
        bare.execute_unprepared(&format!(
            "CREATE TABLE forum_members (id int PRIMARY KEY, name varchar(40) NOT NULL);
             CREATE TABLE forum_notes (id int PRIMARY KEY, member_id int NOT NULL, {child});
             CREATE TABLE forum_votes (id int PRIMARY KEY, member_id int, weight int NOT NULL, {child});
             CREATE TABLE forum_badges (title varchar(40), issuer {uuid}, level int, PRIMARY KEY (title, issuer, level))"
        ))
        .await?;
        let member = |id| member::ActiveModel { id: Set(id), name: Set(format!("member {id}")) };
        member::Entity::insert_many((1..=members).map(member)).exec_without_returning(&bare).await?;

        let builder = adjust(builder(&namespace));
        let cache = match &url {
            Some(url) => builder.connect(url).await?,
            None => builder.memory(),
        };
        let (counts, watcher) = Default::default();
        let mut forum = Self { db: cache.attach(bare).await?, database, namespace, url, counts, watcher };
        forum.db = forum.attach(&cache).await?;
        Ok(forum)
    }

    /// In memory there is only one process, so it shares the cache.
    pub async fn other_process(&self) -> Result<CachedDb> {
        match &self.url {
            Some(url) => self.attach(&self.builder().connect(url).await?).await,
            None => self.attach(self.db.cache()).await,
        }
    }

    pub fn builder(&self) -> CacheBuilder {
        builder(&self.namespace)
    }

    pub async fn attach(&self, cache: &Cache) -> Result<CachedDb> {
        let mut connection = self.database.connect(4).await;
        let (counts, watcher) = (Arc::clone(&self.counts), Arc::clone(&self.watcher));
        connection.set_metric_callback(move |info| {
            let sql = &info.statement.sql;
            counts.fetch_add(usize::from(sql.starts_with("SELECT COUNT(*)")), SeqCst);
            let watcher = watcher.lock().expect("no panic").clone();
            watcher.inspect(|watcher| watcher(sql));
        });
        Ok(cache.attach(connection).await?)
    }

    /// How many `COUNT(*)` have run since this was last asked.
    pub fn take_counts(&self) -> usize {
        self.counts.swap(0, SeqCst)
    }

    /// Runs `meanwhile` when the next `COUNT(*)` has its answer, and before its caller does.
    pub fn after_next_count(&self, meanwhile: impl Future<Output = Result> + Send + 'static) {
        let meanwhile = Mutex::new(Some(Box::pin(meanwhile)));
        *self.watcher.lock().expect("no panic") = Some(Arc::new(move |sql| {
            let next = meanwhile.lock().expect("no panic").take_if(|_| sql.starts_with("SELECT COUNT(*)"));
            if let Some(next) = next {
                block_in_place(|| Handle::current().block_on(next)).expect("it succeeds");
            }
        }));
    }
}

fn builder(namespace: &str) -> CacheBuilder {
    Cache::builder().namespace(namespace).deadline(Duration::from_secs(5))
}

/// Polls until `condition` holds.
pub async fn until(what: &str, mut condition: impl AsyncFnMut() -> Result<bool>) -> Result {
    let started = Instant::now();
    while !condition().await? {
        assert!(started.elapsed() < Duration::from_secs(60), "timed out waiting until {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    Ok(())
}

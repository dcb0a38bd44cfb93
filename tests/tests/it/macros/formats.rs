//! Every format of entity and kind of key is watched, and touches its parent.

use cached_model::{Cache, CachedDb, cached};
use sea_orm::ActiveValue::Set;
use sea_orm::prelude::Uuid;
use sea_orm::{
    ActiveModelTrait, ConnectionTrait, DbErr, EntityTrait, IntoActiveModel, ModelTrait, PaginatorTrait, Schema,
};

use crate::support::{Backend, Result, TestDatabase, hits};

on_each_database!(
    an_entity_with_renamed_columns_and_its_own_behavior,
    a_compact_model_with_a_composite_key,
    a_dense_entity_stamps_itself_and_touches_on_some_events,
    entities_of_another_crate_are_watched_from_another_file,
);

/// With a UUID key, the `time` crate, and names that differ from the database's.
mod account {
    use sea_orm::entity::prelude::*;

    #[sea_orm::compact_model]
    #[derive(
        Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize, DeriveEntityModel, cached_model::CachedModel,
    )]
    #[sea_orm(table_name = "Format Accounts")]
    #[serde(rename_all = "camelCase")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false, column_name = "Key")]
        pub id: Uuid,
        #[sea_orm(column_name = "changed on")]
        pub updated_at: TimeDateTimeWithTimeZone,
    }

    #[derive(Copy, Clone, Debug, EnumIter, DeriveRelation)]
    pub enum Relation {
        #[sea_orm(has_many = "super::folder::Entity")]
        Folder,
    }

    impl Related<super::folder::Entity> for Entity {
        fn to() -> RelationDef {
            Relation::Folder.def()
        }
    }

    impl ActiveModelBehavior for ActiveModel {}
}

/// `compact_model`, with a composite key that holds a string, and an integer version.
mod folder {
    use sea_orm::entity::prelude::*;

    #[sea_orm::compact_model]
    #[derive(Clone, Debug, PartialEq, DeriveEntityModel, cached_model::CachedModel)]
    #[sea_orm(table_name = "format_folders", rename_all = "camelCase")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub drive: i64,
        #[sea_orm(primary_key, auto_increment = false)]
        pub full_path: String,
        pub account_id: Uuid,
        pub lock_version: i64,
        #[touch]
        pub account: BelongsTo<super::account::Entity>,
    }

    #[derive(Copy, Clone, Debug, EnumIter, DeriveRelation)]
    pub enum Relation {
        #[sea_orm(belongs_to = "super::account::Entity", from = "Column::AccountId", to = "super::account::Column::Id")]
        Owner,
    }

    impl Related<super::account::Entity> for Entity {
        fn to() -> RelationDef {
            Relation::Owner.def()
        }
    }

    #[async_trait::async_trait]
    impl ActiveModelBehavior for ActiveModel {
        async fn before_save<C: ConnectionTrait>(mut self, _: &C, _: bool) -> Result<Self, DbErr> {
            self.lock_version = sea_orm::Set(10);
            Ok(self)
        }
    }
}

/// Dense, with a string key and chrono's naive time.
mod file {
    use sea_orm::entity::prelude::*;

    #[sea_orm::model]
    #[derive(Clone, Debug, PartialEq, DeriveEntityModel, cached_model::CachedModel)]
    #[sea_orm(table_name = "format_files")]
    #[cached_model(timestamps)]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub name: String,
        pub drive: i64,
        pub path: String,
        pub size: i32,
        pub updated_at: DateTime,
        #[touch(column = "lock_version", on(insert, delete))]
        #[sea_orm(belongs_to, from = "(drive, path)", to = "(drive, full_path)")]
        pub home: BelongsTo<super::folder::Entity>,
    }

    impl ActiveModelBehavior for ActiveModel {}
}

type Fallible<T> = std::result::Result<T, DbErr>;

impl account::Model {
    #[cached(key = "updated_at")]
    async fn folders(&self, db: &CachedDb) -> Fallible<u64> {
        self.find_related(folder::Entity).count(db).await
    }
}

impl folder::Model {
    #[cached(key = "lock_version")]
    async fn size(&self, db: &CachedDb) -> Fallible<i32> {
        let files = file::Entity::find().all(db).await?;
        Ok(files
            .iter()
            .filter(|file| (file.drive, &file.path) == (self.drive, &self.full_path))
            .map(|file| file.size)
            .sum())
    }
}

impl file::ModelEx {
    #[cached]
    fn home_path(&self) -> Option<String> {
        self.home.as_ref().map(|home| home.full_path.clone())
    }
}

struct Drive {
    cache: Cache,
    db: CachedDb,
    accounts: Vec<account::Model>,
    _database: TestDatabase,
}

impl Drive {
    async fn new(backend: Backend) -> Result<Self> {
        let (database, cache) = (backend.create(), Cache::memory());
        let bare = database.connect(2).await;
        let schema = Schema::new(bare.get_database_backend());
        bare.execute(&schema.create_table_from_entity(account::Entity)).await?;
        bare.execute(&schema.create_table_from_entity(folder::Entity)).await?;
        bare.execute(&schema.create_table_from_entity(file::Entity)).await?;
        let (db, mut accounts) = (cache.attach(bare).await?, Vec::new());
        for id in [1, 2].map(Uuid::from_u128) {
            let long_ago = sea_orm::prelude::TimeDateTimeWithTimeZone::from_unix_timestamp(1_000_000_000)?;
            accounts.push(account::ActiveModel { id: Set(id), updated_at: Set(long_ago) }.insert(&db).await?);
        }
        Ok(Self { cache, db, accounts, _database: database })
    }

    async fn add_folder(&self, drive: i64, path: &str) -> Fallible<folder::Model> {
        let account_id = Set(self.accounts[0].id);
        let new =
            folder::ActiveModel { drive: Set(drive), full_path: Set(path.into()), account_id, ..Default::default() };
        new.insert(&self.db).await
    }

    async fn add_file(&self, folder: &folder::Model, name: &str) -> Fallible<file::Model> {
        let (name, drive, path) = (Set(name.to_owned()), Set(folder.drive), Set(folder.full_path.clone()));
        file::ActiveModel { name, drive, path, size: Set(1), ..Default::default() }.insert(&self.db).await
    }

    async fn version(&self, folder: &folder::Model) -> Result<i64> {
        let found = folder::Entity::find_by_id((folder.drive, folder.full_path.clone())).one(&self.db).await?;
        Ok(found.ok_or("no such folder")?.lock_version)
    }
}

async fn an_entity_with_renamed_columns_and_its_own_behavior(backend: Backend) -> Result {
    let drive = Drive::new(backend).await?;
    let (db, [owner, other]) = (&drive.db, &drive.accounts[..]) else { unreachable!() };
    assert_eq!([owner.folders(db).await?, other.folders(db).await?], [0, 0]);
    assert_eq!(drive.add_folder(1, "a").await?.lock_version, 10, "the user's own hook runs");
    assert_eq!([owner.folders(db).await?, other.folders(db).await?], [1, 0]);
    assert_eq!(hits(&drive.cache), 1);
    let touched = account::Entity::find_by_id(owner.id).one(db).await?.ok_or("no account")?;
    assert!(touched.updated_at > owner.updated_at);
    assert_eq!(account::Entity::find_by_id(other.id).one(db).await?.as_ref(), Some(other));
    Ok(())
}

async fn a_compact_model_with_a_composite_key(backend: Backend) -> Result {
    let drive = Drive::new(backend).await?;
    let folders = [drive.add_folder(1, "23").await?, drive.add_folder(12, "3").await?, drive.add_folder(1, "3").await?];
    let file = drive.add_file(&folders[0], "a").await?;
    for _ in 0..2 {
        for (folder, size) in folders.iter().zip([1, 0, 0]) {
            assert_eq!((folder.size(&drive.db).await?, drive.version(folder).await?), (size, 10 + i64::from(size)));
        }
    }
    assert_eq!(hits(&drive.cache), 3);
    assert_eq!(file.clone().into_ex().home_path(), None);
    let loaded = file::Entity::load().with(folder::Entity).one(&drive.db).await?.ok_or("no file")?;
    assert_eq!(loaded.home_path().as_deref(), Some("23"));
    Ok(())
}

async fn a_dense_entity_stamps_itself_and_touches_on_some_events(backend: Backend) -> Result {
    let drive = Drive::new(backend).await?;
    let (folder, db) = (drive.add_folder(1, "a").await?, &drive.db);
    let long_ago = "2001-01-01T00:00:00".parse()?;
    let file = drive.add_file(&folder, "a").await?;
    assert!(file.updated_at > long_ago);
    assert_eq!((folder.size(db).await?, drive.version(&folder).await?), (1, 11));

    let dated = file::ActiveModel { updated_at: Set(long_ago), ..file.into_active_model() }.update(db).await?;
    assert_eq!(dated.updated_at, long_ago, "a time that the user sets is kept");
    let edited = file::ActiveModel { size: Set(5), ..dated.into_active_model() }.update(db).await?;
    assert!(edited.updated_at > long_ago);
    assert_eq!((folder.size(db).await?, drive.version(&folder).await?), (5, 11));

    edited.delete(db).await?;
    assert_eq!((folder.size(db).await?, drive.version(&folder).await?), (0, 12));
    Ok(())
}

async fn entities_of_another_crate_are_watched_from_another_file(backend: Backend) -> Result {
    use cached_model_edition_2021::shop::{item, shelf};
    let (database, cache) = (backend.create(), Cache::memory());
    let db = cache.attach(database.connect(2).await).await?;
    let schema = Schema::new(db.get_database_backend());
    db.execute(&schema.create_table_from_entity(shelf::Entity)).await?;
    db.execute(&schema.create_table_from_entity(item::Entity)).await?;
    let shelf = shelf::ActiveModel { id: Set(1), label: Set("a".into()), items_count: Set(0) }.insert(&db).await?;
    let twin = super::shop_in_2024::shelf::Model { id: 1, label: "a".into(), items_count: 0 };
    for count in 1..=2 {
        item::ActiveModel { shelf_id: Set(1), price: Set(5), ..Default::default() }.insert(&db).await?;
        for _ in 0..2 {
            assert_eq!(shelf.worth(&db, &1, 2, "").await?, count * 10);
            assert_eq!(twin.worth(&db, &1, 2, "").await?, count * 10);
        }
        assert_eq!(shelf::Entity::find().one(&db).await?.map(|shelf| shelf.items_count), Some(count));
    }
    assert_eq!(hits(&cache), 4);
    assert_eq!(shelf::Model::total(&db).await?, 1);
    assert_eq!(shelf.framed("<", ">", 1, true), twin.framed("<", ">", 1, true));
    Ok(())
}

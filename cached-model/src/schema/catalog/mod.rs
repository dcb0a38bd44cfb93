//! Reads the catalog. Each database answers the same questions, in text.

mod mysql;
mod postgres;
mod sqlite;

use sea_orm::sea_query::ColumnType;
use sea_orm::{ConnectionTrait, DbBackend, DbErr, Statement};
use xxhash_rust::xxh3::xxh3_64;

use super::{Action, Cell, Clock, Kind};

/// The queries of one database. The record that each fills says what its columns are.
struct Queries {
    server: &'static str,
    tables: &'static str,
    columns: &'static str,
    unique_keys: &'static str,
    foreign_keys: &'static str,
    programs: &'static str,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Catalog {
    pub(super) backend: DbBackend,
    pub(super) server: Server,
    pub(super) tables: Vec<TableRecord>,
    pub(super) columns: Vec<ColumnRecord>,
    pub(super) unique_keys: Vec<UniqueKeyPart>,
    pub(super) foreign_keys: Vec<ForeignKeyPart>,
    pub(super) programs: Vec<Program>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Server {
    pub database: String,
    /// A replica, or a session that reads uncommitted rows.
    pub is_unreliable: bool,
    pub ignores_table_case: bool,
    /// Whether it refuses a value that does not fit, rather than cutting it.
    pub is_strict: bool,
    /// Whether `INSERT .. VALUES` numbers its rows one after another.
    pub numbers_values_in_turn: bool,
    /// Whether `INSERT .. SELECT` does.
    pub numbers_selects_in_turn: bool,
    /// PostgreSQL's, as SQL.
    pub search_path: String,
}

/// A schema and a table.
pub(super) type Place = (String, String);

#[derive(Debug, PartialEq)]
pub(super) struct TableRecord {
    pub place: Place,
    pub is_visible: bool,
    pub is_view: bool,
    pub is_untransacted: bool,
    pub has_row_security: bool,
    pub is_inspectable: bool,
}

#[derive(Debug, PartialEq)]
pub(super) struct ColumnRecord {
    pub place: Place,
    pub name: String,
    pub sql_type: String,
    pub collation: String,
    pub fraction_digits: u32,
    pub is_generated: bool,
    pub is_auto_increment: bool,
    pub changes_on_update: bool,
}

#[derive(Debug, PartialEq)]
pub(super) struct UniqueKeyPart {
    pub place: Place,
    pub key: String,
    pub is_primary: bool,
    /// Empty where the key does not simply compare the column.
    pub column: String,
}

#[derive(Debug, PartialEq)]
pub(super) struct ForeignKeyPart {
    pub place: Place,
    pub key: String,
    pub from: String,
    pub parent: Place,
    pub to: String,
    pub on_delete: Action,
    pub on_update: Action,
    pub is_deferrable: bool,
}

/// SQL that the database runs by itself.
#[derive(Debug, PartialEq)]
pub(super) struct Program {
    pub sort: ProgramSort,
    /// The table that it belongs to, or a routine's own name.
    pub place: Place,
    pub body: String,
}

#[derive(Debug, PartialEq)]
pub(super) enum ProgramSort {
    Routine,
    Trigger,
    /// A view or a rule: a write goes to the tables that the body names.
    Rewrite,
    /// A partition or an heir of the table that the body names.
    Heir,
    /// A trigger or a function of this library's, with its name for a body.
    Own,
}

impl Catalog {
    pub async fn read(db: &impl ConnectionTrait) -> Result<Self, DbErr> {
        let backend = db.get_database_backend();
        let queries = match backend {
            DbBackend::Postgres => postgres::QUERIES,
            DbBackend::MySql => mysql::QUERIES,
            _ => sqlite::QUERIES,
        };
        let server = records(db, queries.server, |row| Server {
            database: row.text(),
            is_unreliable: row.flag(),
            ignores_table_case: row.flag(),
            is_strict: row.flag(),
            numbers_values_in_turn: row.flag(),
            numbers_selects_in_turn: row.flag(),
            search_path: row.text(),
        });
        let server = server.await?.pop().unwrap_or_default();
        let tables = records(db, queries.tables, |row| TableRecord {
            place: row.place(),
            is_visible: row.flag(),
            is_view: row.flag(),
            is_untransacted: row.flag(),
            has_row_security: row.flag(),
            is_inspectable: row.flag(),
        });
        let columns = records(db, queries.columns, |row| ColumnRecord {
            place: row.place(),
            name: row.text(),
            sql_type: row.text(),
            collation: row.text(),
            fraction_digits: row.text().parse().unwrap_or(6),
            is_generated: row.flag(),
            is_auto_increment: row.flag(),
            changes_on_update: row.flag(),
        });
        let unique_keys = records(db, queries.unique_keys, |row| UniqueKeyPart {
            place: row.place(),
            key: row.text(),
            is_primary: row.flag(),
            column: row.text(),
        });
        let foreign_keys = records(db, queries.foreign_keys, |row| ForeignKeyPart {
            place: row.place(),
            key: row.text(),
            from: row.text(),
            parent: row.place(),
            to: row.text(),
            on_delete: row.action(),
            on_update: row.action(),
            is_deferrable: row.flag(),
        });
        let programs = records(db, queries.programs, |row| Program {
            sort: row.sort(),
            place: row.place(),
            body: row.text().to_lowercase(),
        });
        Ok(Self {
            backend,
            server: if backend == DbBackend::Sqlite { sqlite::named_by_file(server) } else { server },
            tables: tables.await?,
            columns: columns.await?,
            unique_keys: unique_keys.await?,
            foreign_keys: foreign_keys.await?,
            programs: programs.await?,
        })
    }
}

impl ColumnRecord {
    /// `declared` is the entity's type for the column, which says what SQLite holds in it.
    pub fn classify(&self, backend: DbBackend, declared: Option<&ColumnType>) -> (Kind, Option<Clock>) {
        let (kind, has_zone) = match backend {
            DbBackend::Postgres => postgres::classify(self),
            DbBackend::MySql => mysql::classify(self),
            _ => sqlite::classify(self, declared),
        };
        let timestamp = has_zone.map(|has_zone| Clock::Timestamp { fraction_digits: self.fraction_digits, has_zone });
        (kind, if kind == Kind::Int { Some(Clock::Integer) } else { timestamp })
    }
}

/// A number that differs wherever the same query may have another answer.
pub(crate) async fn identity(db: &impl ConnectionTrait) -> Result<u64, DbErr> {
    let ask = async |sql| Ok::<_, DbErr>(records(db, sql, Row::text).await?.concat());
    let identity = match db.get_database_backend() {
        DbBackend::Postgres => {
            // Some hosts withhold the cluster's identifier.
            let cluster = match ask(postgres::CLUSTER).await {
                Ok(cluster) => cluster,
                Err(_) => ask(postgres::ADDRESS).await?,
            };
            cluster + &ask(postgres::SESSION).await?
        }
        DbBackend::MySql => ask(mysql::IDENTITY).await?,
        _ => sqlite::identity(&ask(sqlite::QUERIES.server).await?),
    };
    Ok(xxh3_64(identity.as_bytes()))
}

async fn records<T>(db: &impl ConnectionTrait, sql: &str, record: fn(&mut Row) -> T) -> Result<Vec<T>, DbErr> {
    let backend = db.get_database_backend();
    let sql = match backend {
        DbBackend::Postgres => sql.replace("$user_schemas", postgres::USER_SCHEMAS),
        DbBackend::MySql => sql.replace("$user_schemas", &mysql::user_schemas()),
        _ => sql.to_owned(),
    };
    let rows = db.query_all_raw(Statement::from_string(backend, sql)).await?;
    Ok(rows.into_iter().map(|result| record(&mut Row { result, next: 0 })).collect())
}

/// Hands out a row's columns in turn.
struct Row {
    result: sea_orm::QueryResult,
    next: usize,
}

impl Row {
    fn text(&mut self) -> String {
        self.next += 1;
        let read = |kind: Kind| Some(kind.read(&self.result, self.next - 1)).filter(Cell::is_known);
        match read(Kind::Text).or_else(|| read(Kind::Int)) {
            Some(Cell::Text(text)) => text,
            Some(Cell::Bytes(bytes)) => String::from_utf8_lossy(&bytes).into_owned(),
            Some(Cell::Int(number)) => number.to_string(),
            _ => String::new(),
        }
    }

    fn flag(&mut self) -> bool {
        matches!(&*self.text(), "1" | "true")
    }

    fn place(&mut self) -> Place {
        (self.text(), self.text())
    }

    fn action(&mut self) -> Action {
        match &*self.text() {
            "CASCADE" | "c" => Action::Cascade,
            "SET NULL" | "n" => Action::SetNull,
            "SET DEFAULT" | "d" => Action::SetDefault,
            _ => Action::Refuse,
        }
    }

    fn sort(&mut self) -> ProgramSort {
        match &*self.text() {
            "trigger" => ProgramSort::Trigger,
            "rewrite" => ProgramSort::Rewrite,
            "heir" => ProgramSort::Heir,
            "own" => ProgramSort::Own,
            _ => ProgramSort::Routine,
        }
    }
}

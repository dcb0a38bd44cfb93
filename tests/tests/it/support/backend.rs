//! An empty database of each kind.

use cached_model_servers::{MariaDb, Postgres};
use sea_orm::{ConnectOptions, Database, DatabaseConnection};
use tempfile::TempDir;

/// SQLite's waiting writers take no turns, so on a busy machine one can wait long.
const SQLITE_PATIENCE: std::time::Duration = std::time::Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Backend {
    Sqlite,
    Postgres,
    MariaDb,
}

pub struct TestDatabase {
    pub backend: Backend,
    pub url: String,
    _folder: TempDir,
}

impl Backend {
    /// Whether MySQL, which has no `RETURNING`, runs in MariaDB's place.
    pub fn is_mysql(self) -> bool {
        self == Self::MariaDb && MariaDb::shared().is_mysql()
    }

    pub fn create(self) -> TestDatabase {
        let folder = TempDir::new().expect("a temporary folder");
        let url = match self {
            Self::Sqlite => format!("sqlite://{}?mode=rwc", folder.path().join("test.db").display()),
            Self::Postgres => Postgres::shared().create_database(),
            Self::MariaDb => MariaDb::shared().create_database(),
        };
        TestDatabase { backend: self, url, _folder: folder }
    }
}

impl TestDatabase {
    pub async fn connect(&self, connections: u32) -> DatabaseConnection {
        let mut options = ConnectOptions::new(&self.url);
        options.max_connections(connections).sqlx_logging(false).map_sqlx_sqlite_opts(|sqlite| {
            sqlite.pragma("journal_mode", "WAL").pragma("synchronous", "OFF").busy_timeout(SQLITE_PATIENCE)
        });
        Database::connect(options).await.expect("a connection")
    }
}

/// Makes a test on each database of each `async fn name(Backend) -> Result`.
macro_rules! on_each_database {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            use $crate::support::{Backend, Result};

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn sqlite() -> Result {
                super::$name(Backend::Sqlite).await
            }

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            #[ignore = "needs PostgreSQL"]
            async fn postgres() -> Result {
                super::$name(Backend::Postgres).await
            }

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            #[ignore = "needs MariaDB"]
            async fn mariadb() -> Result {
                super::$name(Backend::MariaDb).await
            }
        }
    )*};
}

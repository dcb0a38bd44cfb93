//! Random writes in raw SQL.

use super::dice::{COMMENTS, Dice, FOLLOWS, POST_TAGS, POSTS, Table};
use super::queries::{Grammar, Source};
use crate::support::Backend;

struct Target<'a> {
    dice: &'a Dice,
    table: &'static Table,
    name: String,
}

impl<'a> Target<'a> {
    fn new(dice: &'a Dice, table: &'static Table) -> Self {
        Self { dice, table, name: dice.name_of(table) }
    }

    fn condition(&self) -> String {
        let name = self.dice.pick(&["", self.table.name]).to_owned();
        let grammar = Grammar { dice: self.dice, reads_counters: false };
        grammar.condition(&[Source { table: self.table, name }], self.dice.below(2))
    }

    fn one_row(&self) -> String {
        let parts = self.table.primary_key.iter().map(|column| format!("{column} = {}", self.value(column)));
        parts.collect::<Vec<_>>().join(" AND ")
    }

    fn value(&self, column: &str) -> String {
        let is_nullable =
            matches!((self.table.name, column), ("blog_posts", "user_id" | "editor_id") | (_, "parent_id"));
        if is_nullable && self.dice.one_in(6) { "NULL".to_owned() } else { self.dice.value_for(self.table, column) }
    }

    /// A column outside the primary key, if the table has one.
    fn free_column(&self) -> Option<&'static str> {
        let free = &self.table.written()[self.table.primary_key.len()..];
        (!free.is_empty()).then(|| self.dice.pick(free))
    }

    fn rows(&self) -> String {
        let (columns, count) = (self.table.written(), self.dice.pick(&[1, 1, 2, 3]));
        let row = |_| format!("({})", columns.iter().map(|column| self.value(column)).collect::<Vec<_>>().join(", "));
        format!(
            "INTO {} ({}) VALUES {}",
            self.name,
            columns.join(", "),
            (0..count).map(row).collect::<Vec<_>>().join(", ")
        )
    }

    fn update(&self) -> String {
        let Some(column) = self.free_column().filter(|_| !self.dice.one_in(6)) else {
            let column = self.dice.pick(self.table.primary_key);
            return format!("UPDATE {} SET {column} = {} WHERE {}", self.name, self.value(column), self.one_row());
        };
        let value = match self.dice.below(4) {
            0 => format!("{column} % 6 + 1"),
            1 if !self.table.keys.is_empty() => self.dice.pick(self.table.keys).to_owned(),
            _ => self.value(column),
        };
        format!("UPDATE {} SET {} = {value} WHERE {}", self.name, self.dice.spelled(column), self.condition())
    }

    fn delete(&self) -> String {
        format!(
            "DELETE FROM {} WHERE {}",
            self.name,
            if self.dice.one_in(3) { self.condition() } else { self.one_row() }
        )
    }

    fn upsert(&self) -> String {
        let (rows, key) = (self.rows(), self.table.primary_key.join(", "));
        match (self.free_column().filter(|_| !self.dice.one_in(3)), self.dice.backend) {
            (Some(column), Backend::MariaDb) => {
                format!("INSERT {rows} ON DUPLICATE KEY UPDATE {column} = VALUES({column})")
            }
            (Some(column), _) => {
                format!("INSERT {rows} ON CONFLICT ({key}) DO UPDATE SET {column} = excluded.{column}")
            }
            (None, Backend::MariaDb) => format!("INSERT IGNORE {rows}"),
            (None, Backend::Sqlite) if self.dice.one_in(2) => format!("INSERT OR IGNORE {rows}"),
            (None, _) => format!("INSERT {rows} ON CONFLICT DO NOTHING"),
        }
    }

    fn returning(&self) -> String {
        let write = match self.dice.below(3) {
            0 if self.dice.backend != Backend::MariaDb => self.update(),
            1 => self.delete(),
            _ => format!("INSERT {}", self.rows()),
        };
        format!("{write} RETURNING {}", self.dice.pick(&self.table.written()))
    }
}

/// A write that gives rows.
pub fn returning(dice: &Dice) -> String {
    Target::new(dice, dice.table()).returning()
}

pub fn write(dice: &Dice) -> String {
    let target = Target::new(dice, dice.table());
    let write = match dice.below(16) {
        0..=2 => format!("INSERT {}", target.rows()),
        3..=6 => target.update(),
        7 | 8 => target.delete(),
        9..=11 => target.upsert(),
        12 => format!(
            "INSERT INTO blog_comments (id, post_id, user_id) SELECT id + {}, id, user_id FROM blog_posts WHERE user_id = {}",
            dice.id(),
            dice.number()
        ),
        _ => peculiar(dice),
    };
    format!("{}{write}{}", dice.pick(&["", "", "/* SELECT; */ ", "\n  "]), dice.pick(&["", "", "", ";", " -- done\n"]))
}

/// What only one database says.
fn peculiar(dice: &Dice) -> String {
    let (id, other) = (dice.id(), dice.id());
    let child = Target::new(dice, dice.pick(&[&POSTS, &COMMENTS, &POST_TAGS, &FOLLOWS]));
    let leaf = dice.pick(&[COMMENTS.name, FOLLOWS.name, POST_TAGS.name]);
    let joined = "UPDATE blog_comments SET user_id = p.user_id FROM blog_posts p WHERE p.id = post_id AND p.user_id";
    match (dice.backend, dice.below(7)) {
        (Backend::Sqlite | Backend::MariaDb, 0 | 1) => format!("REPLACE {}", child.rows()),
        (Backend::Sqlite | Backend::Postgres, 2) => format!("{joined} = {id}"),
        (Backend::Sqlite | Backend::Postgres, 3) => {
            format!(
                "WITH doomed AS (SELECT id FROM blog_posts WHERE user_id = {id}) DELETE FROM blog_comments WHERE post_id IN (SELECT id FROM doomed)"
            )
        }
        (Backend::Sqlite, 4) => format!("UPDATE OR REPLACE blog_comments SET id = {id} WHERE id = {other}"),
        (Backend::Sqlite, 5) => format!("UPDATE blog_posts SET (user_id, views) = ({id}, 2) WHERE rowid = {other}"),
        (Backend::Sqlite, _) => format!("DELETE FROM {leaf}"),
        (Backend::Postgres, 0) => format!(
            "WITH gone AS (DELETE FROM blog_comments WHERE id = {id} RETURNING post_id) \
             UPDATE blog_posts SET user_id = {other} WHERE id IN (SELECT post_id FROM gone)"
        ),
        (Backend::Postgres, 1) => {
            format!("DELETE FROM blog_comments c USING blog_posts p WHERE p.id = c.post_id AND p.user_id = {id}")
        }
        (Backend::Postgres, 4) => format!(
            "MERGE INTO blog_posts p USING (VALUES ({id})) v (id) ON p.id = v.id \
             WHEN MATCHED THEN UPDATE SET user_id = {other} WHEN NOT MATCHED THEN INSERT (id, user_id) VALUES (v.id, {other})"
        ),
        (Backend::Postgres, 5) => format!("DO $$ BEGIN UPDATE blog_users SET score = {other} WHERE id = {id}; END $$"),
        (Backend::Postgres, _) => format!("TRUNCATE {leaf}"),
        (Backend::MariaDb, 2) => format!(
            "UPDATE blog_comments c JOIN blog_posts p ON p.id = c.post_id SET c.user_id = {other}, p.views = {other} WHERE p.user_id = {id}"
        ),
        (Backend::MariaDb, 3) => {
            format!("DELETE c FROM blog_comments c JOIN blog_posts p ON p.id = c.post_id WHERE p.user_id = {id}")
        }
        (Backend::MariaDb, 4) => format!("DELETE FROM blog_posts WHERE views < {id} ORDER BY id DESC LIMIT 1"),
        (Backend::MariaDb, 5) => {
            format!("UPDATE blog_posts SET user_id = {id}, editor_id = user_id ORDER BY views, id LIMIT 2")
        }
        (Backend::MariaDb, _) => format!("INSERT INTO blog_comments SET id = {id}, post_id = {other}, user_id = {id}"),
    }
}

/// A statement that changes the schema, or that some databases run outside any transaction.
pub fn outside_transactions(dice: &Dice) -> String {
    let table = dice.table().name;
    match dice.below(3) {
        0 if dice.backend != Backend::Sqlite => format!("TRUNCATE TABLE {}", dice.pick(&[COMMENTS.name, FOLLOWS.name])),
        1 => format!("CREATE INDEX IF NOT EXISTS {table}_extra ON {table} ({})", dice.pick(&POSTS.written())),
        _ => format!("ALTER TABLE {table} RENAME TO hidden; ALTER TABLE hidden RENAME TO {table}"),
    }
}

/// Fills gaps in every table, so that deletes do not leave them empty.
pub fn refill(dice: &Dice) -> Vec<String> {
    let (insert, or_skip) = match dice.backend {
        Backend::MariaDb => ("INSERT IGNORE", ""),
        _ => ("INSERT", " ON CONFLICT DO NOTHING"),
    };
    let users = "INTO blog_users (id) VALUES (1), (2), (3), (4), (5)".to_owned();
    let children =
        super::dice::TABLES[1..].iter().flat_map(|table| [table; 2]).map(|table| Target::new(dice, table).rows());
    [users].into_iter().chain(children).map(|rows| format!("{insert} {rows}{or_skip}")).collect()
}

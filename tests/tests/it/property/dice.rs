//! Seeded choices from domains so small that reads and writes meet.

use std::cell::RefCell;

use crate::support::{Backend, Bound, Sql};

pub const IDS: i32 = 6;
pub const TAGS: [&str; 7] = ["rust", "RUST", "sql", "Sql", "go", "go ", "É"];

pub struct Table {
    pub name: &'static str,
    pub primary_key: &'static [&'static str],
    /// Integer keys, primary and foreign.
    pub keys: &'static [&'static str],
    /// The one integer that users set freely.
    pub amount: Option<&'static str>,
    pub tag: Option<&'static str>,
    /// The counters and versions, which the cache writes.
    pub kept: &'static [&'static str],
    pub texts: &'static [&'static str],
}

const PLAIN: Table =
    Table { name: "", primary_key: &["id"], keys: &["id"], amount: None, tag: None, kept: &[], texts: &[] };

/// No query names `blog_users.motto`.
pub const USERS: Table = Table {
    name: "blog_users",
    amount: Some("score"),
    kept: &["posts_count", "comments_count", "followers_count", "updated_at"],
    texts: &["name"],
    ..PLAIN
};
pub const POSTS: Table = Table {
    name: "blog_posts",
    keys: &["id", "user_id", "editor_id"],
    amount: Some("views"),
    kept: &["comments_count", "updated_at"],
    texts: &["title"],
    ..PLAIN
};
pub const COMMENTS: Table =
    Table { name: "blog_comments", keys: &["id", "post_id", "user_id"], amount: Some("votes"), ..PLAIN };
pub const TAG_NAMES: Table = Table {
    name: "blog_tags",
    primary_key: &["name"],
    keys: &[],
    amount: Some("weight"),
    tag: Some("name"),
    kept: &["posts_count"],
    ..PLAIN
};
pub const POST_TAGS: Table = Table {
    name: "blog_post_tags",
    primary_key: &["post_id", "tag_name"],
    keys: &["post_id"],
    tag: Some("tag_name"),
    ..PLAIN
};
const PAIR: &[&str] = &["follower_id", "followee_id"];
pub const FOLLOWS: Table = Table { name: "blog_follows", primary_key: PAIR, keys: PAIR, ..PLAIN };
pub const TOPICS: Table = Table {
    name: "blog_topics",
    keys: &["id", "parent_id"],
    amount: Some("weight"),
    kept: &["children_count", "version"],
    ..PLAIN
};
pub const TABLES: [&Table; 7] = [&USERS, &POSTS, &COMMENTS, &TAG_NAMES, &POST_TAGS, &FOLLOWS, &TOPICS];

impl Table {
    /// The columns that statements write, the primary key first.
    pub fn written(&self) -> Vec<&'static str> {
        self.keys.iter().chain(&self.tag).chain(&self.amount).copied().collect()
    }
}

/// Text marks a bound value as `‹index›`, so that fragments can be made in any order.
pub struct Dice {
    pub backend: Backend,
    random: RefCell<fastrand::Rng>,
    bound: RefCell<Vec<Bound>>,
}

impl Dice {
    pub fn new(backend: Backend, seed: u64) -> Self {
        Self { backend, random: fastrand::Rng::with_seed(seed).into(), bound: RefCell::default() }
    }

    pub fn seed(&self) -> u64 {
        self.random.borrow_mut().u64(..)
    }

    pub fn below(&self, limit: usize) -> usize {
        self.random.borrow_mut().usize(..limit)
    }

    pub fn one_in(&self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    pub fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    pub fn id(&self) -> i32 {
        self.random.borrow_mut().i32(1..=IDS)
    }

    pub fn maybe_id(&self) -> Option<i32> {
        (!self.one_in(6)).then(|| self.id())
    }

    pub fn table(&self) -> &'static Table {
        if self.one_in(2) { self.pick(&[&USERS, &POSTS, &POSTS, &COMMENTS]) } else { self.pick(&TABLES) }
    }

    fn bind(&self, value: Bound) -> String {
        let mut bound = self.bound.borrow_mut();
        bound.push(value);
        format!("‹{}›", bound.len() - 1)
    }

    /// An integer, spelled in one of the ways that every database accepts.
    pub fn number(&self) -> String {
        let number = self.id();
        match self.below(20) {
            0 => format!("'{number}'"),
            1 => format!("{number}.0"),
            2 => format!("(+0{number})"),
            3 => format!("({} + 1)", number - 1),
            4 if self.backend != Backend::Postgres => self.bind(Bound::Text(format!("0{number}"))),
            // sqlx prepares a text once, for the types that it first came with.
            4..=6 => format!("({})", self.bind(Bound::BigInt(number.into()))),
            7..=12 => self.bind(Bound::Int(number)),
            _ => number.to_string(),
        }
    }

    pub fn tag(&self) -> String {
        let tag = self.pick(&TAGS);
        if self.one_in(2) { self.bind(Bound::Text(tag.to_owned())) } else { format!("'{tag}'") }
    }

    pub fn value_for(&self, table: &Table, column: &str) -> String {
        if table.tag == Some(column) { self.tag() } else { self.number() }
    }

    /// A column's name, in odd case or quotes at times.
    pub fn spelled(&self, name: &str) -> String {
        match self.below(8) {
            0 => name.to_uppercase(),
            1 | 2 => format!("\"{name}\""),
            _ => name.to_owned(),
        }
    }

    pub fn name_of(&self, table: &Table) -> String {
        match (self.below(10), self.backend) {
            (0, Backend::Sqlite) => format!("main.[{}]", table.name),
            (0, Backend::Postgres) => format!("public.{}", table.name),
            // Whether MariaDB minds a table's case depends on the file system.
            (1, Backend::Sqlite | Backend::Postgres) => table.name.to_uppercase(),
            (2 | 3, _) => format!("\"{}\"", table.name),
            _ => table.name.to_owned(),
        }
    }

    /// With `binds` false, the values are written into the text.
    pub fn sql(&self, marked: &str, binds: bool) -> Sql {
        let mut sql = Sql::default();
        for (at, piece) in marked.split(['‹', '›']).enumerate() {
            let value = (at % 2 == 1).then(|| self.bound.borrow()[piece.parse::<usize>().unwrap()].clone());
            sql.text += &match value {
                None => piece.to_owned(),
                Some(value) if binds => {
                    sql.values.push(value);
                    "?".to_owned()
                }
                Some(Bound::Int(number)) => number.to_string(),
                Some(Bound::BigInt(number)) => number.to_string(),
                Some(Bound::Text(text)) => format!("'{text}'"),
            };
        }
        sql
    }
}

//! Random SQL in a blend of the three dialects.

use fastrand::Rng;

use super::{pick, repeats};

/// Each rule's choices, simplest first. Words are split at spaces, and `<name>` stands for a rule.
///
/// A choice that names its own rule can be applied to itself many times over.
#[rustfmt::skip]
const RULES: &[(&str, &[&str])] = &[
    ("<statement>", &[
        "<query>", "<query>", "<write>", "<write>", "<write>", "<query>", "<query>", "<write>", "<write>",
        "<statement> ; <write>", "WITH w AS ( <write> ) <statement>", "EXPLAIN ANALYZE <statement>",
        "TRUNCATE <table> , <table> CASCADE", "SAVEPOINT <column>", "ROLLBACK TO <column>", "SET <column> = <value>",
        "CALL bump ( <value> )", "DO $$ BEGIN <write> ; END $$", "ALTER TABLE <table> DROP <column>", "COMMIT",
    ]),
    ("<write>", &[
        "DELETE FROM <table> WHERE <test> <end>", "UPDATE <table> SET <set> WHERE <test> <end>",
        "INSERT INTO <table> ( id , name ) VALUES <rows> <conflict>", "INSERT INTO <table> VALUES <rows>",
        "INSERT IGNORE INTO <table> ( name , id ) VALUES <rows>", "REPLACE INTO <table> SET <set>",
        "INSERT INTO <table> ( <column> ) <query> <conflict>", "INSERT OR REPLACE INTO <table> DEFAULT VALUES",
        "UPDATE <source> SET <set> WHERE <test>", "UPDATE <table> SET <set> FROM <source> WHERE <test>",
        "DELETE a , posts FROM <source> WHERE <test>", "DELETE FROM <table> USING <source> WHERE <test>",
        "MERGE INTO <table> USING <source> ON <test> WHEN MATCHED THEN UPDATE SET <set>",
    ]),
    ("<conflict>", &[
        "", "RETURNING <column>", "ON CONFLICT DO NOTHING", "ON CONFLICT ( <column> ) DO UPDATE SET <set>",
        "ON DUPLICATE KEY UPDATE <set>",
    ]),
    ("<end>", &["", "", "RETURNING *", "RETURNING <expr> , <column>", "ORDER BY <column> LIMIT <value>", "; -- é"]),
    ("<rows>", &["( <value> , <value> )", "( <expr> , DEFAULT )", "( )", "<rows> , ( <expr> , <value> )"]),
    ("<set>", &["name = <value>", "<column> = <expr>", "( id , name ) = ( <query> )", "<set> , <column> = <value>"]),
    ("<query>", &[
        "SELECT * FROM <table> WHERE <test>", "SELECT <expr> FROM <source> WHERE <test>", "VALUES <rows>",
        "SELECT a.* FROM <source> GROUP BY <expr> HAVING <test> ORDER BY 1 LIMIT <value> FOR UPDATE",
        "( <query> )", "<query> UNION ALL SELECT 1", "SELECT 1 EXCEPT ( <query> )", "SELECT * FROM ( <query> ) a",
        "WITH RECURSIVE posts AS ( <query> ) SELECT * FROM <table>", "SELECT ( <query> )", "TABLE <table>",
    ]),
    ("<source>", &[
        "<table>", "<table> AS a", "<source> JOIN <table> ON <test>", "<source> LEFT JOIN <table> a USING ( id )",
        "<source> , <table>", "( <source> )", "<table> JOIN ( <source> ) ON TRUE", "<table> JOIN <source> ON TRUE",
        "LATERAL ( <query> ) a", "unnest ( <expr> ) a", "<source> NATURAL FULL JOIN <table>",
    ]),
    ("<test>", &[
        "<column> = <value>", "<column> = <value>", "<column> = <column>", "<column> IN ( <list> )",
        "<column> = ANY ( <value> )", "<column> = ANY ( ARRAY[ <list> ] )", "( id , name ) IN ( <rows> )",
        "<test> AND <column> = <value>", "<test> OR id = <value>", "( <test> )", "NOT <test>", "NOT ( <test> )",
        "EXISTS ( SELECT 1 FROM <table> WHERE <test> )", "<expr> IN ( <query> )", "<expr> BETWEEN 1 AND <expr>",
        "<test> IS NULL",
    ]),
    ("<list>", &["<value>", "<expr>", "<list> , <value>"]),
    ("<expr>", &[
        "<value>", "<column>", "<test>", "<expr> + 1", "<expr> || <column>", "- <expr>", "( <expr> )", "<expr> ::int",
        "CAST ( <expr> AS text )", "bump ( <expr> )", "lower ( <expr> )", "CASE WHEN 1 THEN <expr> END", "<expr> [1]",
        "ARRAY[ <expr> ]", "( <expr> , 1 )", "sum ( <expr> ) OVER ( ORDER BY id )", "INTERVAL <expr> DAY",
        "POSITION ( <expr> IN name )", "<expr> COLLATE x", "<expr> ->'a'", "( <expr> ).id", "CAST ( 1 AS <type> )",
        "<expr> || ARRAY[ 1 , 2 ]", "set_config ( <value> , <value> , <value> )",
    ]),
    ("<type>", &["int", "<type> []", "ARRAY< <type> >", "varchar(9)"]),
    ("<value>", &[
        "1", "2", "?", "?", "$1", "$2", "?3", "$0", "$18446744073709551616", "NULL", "'a'", "'it''s'", "'İ\\\\'", "''",
        "1e999", "170141183460469231731687303715884105727", "x'ff'", "TRUE", "DATE '2020-01-01'", "@a", ":a",
    ]),
    ("<table>", &["posts", "posts", "users", "tags", "log", "drafts", "app.posts", "\"posts\"", "`log`", "USERS", "é"]),
    ("<column>", &["id", "id", "user_id", "name", "token", "updated_at", "a.id", "posts.user_id", "\"id\"", "x.y.z.id"]),
];

pub fn statement(random: &mut Rng) -> Vec<&'static str> {
    let depth = random.usize(3..8);
    let mut writer = Writer { may_repeat: random.u32(..3) == 0, random, words: Vec::new() };
    writer.expand("<statement>", depth);
    writer.words
}

struct Writer<'a> {
    random: &'a mut Rng,
    words: Vec<&'static str>,
    may_repeat: bool,
}

impl Writer<'_> {
    fn expand(&mut self, text: &'static str, depth: usize) {
        for word in text.split_whitespace() {
            let Some((_, choices)) = RULES.iter().find(|(name, _)| *name == word) else {
                self.words.push(word);
                continue;
            };
            // Most choices are plain, so that most statements parse.
            let is_plain = self.random.bool() && choices.len() > 10;
            let choice = if depth == 0 {
                choices[0]
            } else {
                pick(self.random, &choices[..if is_plain { 5 } else { choices.len() }])
            };
            let depth = depth.saturating_sub(1);
            match choice.split_once(word).filter(|_| self.may_repeat) {
                Some((before, after)) => {
                    self.may_repeat = false;
                    let times = repeats(self.random);
                    (0..times).for_each(|_| self.expand(before, 0));
                    self.expand(word, depth);
                    (0..times).for_each(|_| self.expand(after, 0));
                }
                None => self.expand(choice, depth),
            }
        }
    }
}

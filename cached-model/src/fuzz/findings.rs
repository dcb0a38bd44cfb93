//! The inputs that once crashed or hung.

use super::blog::ANALYZERS;
use super::bounded;
use crate::sql::Plan;

fn is_a_write_everywhere(sql: String) -> bool {
    let is_write = move || ANALYZERS.iter().all(|analyzer| matches!(analyzer.analyze(&sql).plan, Plan::Write(_)));
    bounded("a finding".to_owned(), is_write)
}

#[test]
fn subqueries_nest_up_to_the_limit_and_past_it() {
    for depth in 1..30 {
        let query = format!("{} SELECT 1 {}", "SELECT 1 FROM log JOIN log a ON 1 = (".repeat(depth), ")".repeat(depth));
        assert!(is_a_write_everywhere(format!("UPDATE posts SET name = ({query})")));
    }
}

#[test]
fn commas_in_brackets_do_not_hide_a_long_chain() {
    assert!(is_a_write_everywhere(format!("UPDATE posts SET name = a {}", "|| ARRAY[1, 2]".repeat(30_000))));
}

#[test]
fn unparsed_sql_is_read_in_linear_time() {
    assert!(is_a_write_everywhere(format!("UPDATE posts SET name = 1 WHERE {} 1", "posts.id = 1 OR ".repeat(20_000))));
    assert!(is_a_write_everywhere(format!("UPDATE posts SET name = 1 WHERE ) {}", "id.".repeat(60_000))));
}

#[test]
fn an_upsert_in_another_dialect_is_left_to_the_database() {
    assert!(is_a_write_everywhere("INSERT INTO posts (id) VALUES (1) ON DUPLICATE KEY UPDATE name = 'a'".to_owned()));
}

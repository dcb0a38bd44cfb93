//! Everything that reads the text of a statement.

use fastrand::Rng;
use sea_orm::sea_query::ArrayType;
use sea_orm::{Statement, Value};

use super::blog::ANALYZERS;
use super::{grammar, mutate, pick, run, seeds};
use crate::schema::words;
use crate::sql::{Analyzer, Plan, changes_session_by_call};
use crate::write::foresee;

#[rustfmt::skip]
const PIECES: &[&[&str]] = &[
    &["("], &[")"], &["["], &["]"], &[";"], &[","], &["."], &["'"], &["\""], &["`"], &["$$"], &["\\"], &["/*"], &["*/"],
    &["/*!"], &["--"], &["#"], &["\n"], &["\r"], &["\0"], &["İ"], &["\u{1F600}"], &["\u{a0}"], &["SET"], &["WHERE"],
    &["VALUES"], &["RETURNING"], &["UPDATE"], &["SELECT"], &["posts", "."], &["id", "="], &["NOT"], &["CASE"],
];

fn odd_value(random: &mut Rng) -> Value {
    let array = |length| Value::Array(ArrayType::Int, Some(Box::new((0..length).map(Value::from).collect())));
    match random.u32(..12) {
        0 => i64::MIN.into(),
        1 => u64::MAX.into(),
        2 => f64::NAN.into(),
        3 => None::<i32>.into(),
        4 => pick(random, &["", " ", "İ\0", "-0", "role", "00000000-0000-0000-0000-000000000000"]).into(),
        5 => vec![0_u8; random.usize(..20)].into(),
        6 => uuid::Uuid::max().into(),
        7 => Value::Array(ArrayType::Int, None),
        8 => array(pick(random, &[0, 2, 500, 501])),
        _ => random.i32(..).into(),
    }
}

/// Returns whether the statement was understood.
fn examine(analyzer: &Analyzer, sql: &str, values: &[Value], room: usize) -> bool {
    let schema = &analyzer.schema;
    assert!(words::split(sql).iter().all(|word| !word.is_empty()));
    schema.may_involve(sql, |_| false);
    changes_session_by_call(&Statement::from_sql_and_values(schema.backend, sql, values.to_vec()));
    analyzer.is_plainly_harmless(sql);
    match &analyzer.analyze(sql).plan {
        Plan::Read(Some(read)) => {
            let described = read.describe(values, schema, room).into_iter().map(|(tag, _)| tag);
            assert!(described.eq(read.tags(values, schema, room)));
            true
        }
        Plan::Write(write) => {
            foresee(schema, write, values, room);
            write.rows.is_some()
        }
        _ => false,
    }
}

#[test]
fn any_statement_is_analysed() {
    run("statements", |random| {
        let mut words = grammar::statement(random);
        if random.u32(..3) == 0 {
            mutate(random, &mut words, PIECES);
        }
        let sql = words.join(pick(random, &[" ", " ", " ", " ", " ", " ", "\n", "/* é */", ""]));
        if seeds().count() == 1 {
            println!("{sql}");
        }
        let values: Vec<_> = (0..random.usize(..5)).map(|_| odd_value(random)).collect();
        let room = pick(random, &[0, 1, 1000]);
        ANALYZERS.iter().filter(|analyzer| examine(analyzer, &sql, &values, room)).count() > 0
    });
}

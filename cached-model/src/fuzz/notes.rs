//! Rows of the outbox that no trigger of ours would write.

use sea_orm::{ConnectionTrait, MockDatabase, Statement, Value};

use super::blog::{ANALYZERS, mock_row};
use super::{mutate, pick, run};
use crate::outbox::{self, Entry, Sources};
use crate::write::Invalidated;

#[rustfmt::skip]
const PIECES: &[&[char]] = &[
    &[','], &[';'], &['n'], &['i'], &['t'], &['b'], &['?'], &['-'], &['+'], &['9'], &['f', 'f'], &['é'], &['\0'],
];

#[test]
fn any_note_invalidates_or_is_refused() {
    run("notes", |random| {
        let schema = &ANALYZERS[random.usize(..ANALYZERS.len())].schema;
        let source = outbox::source(schema.backend, &schema.tables[random.usize(..schema.tables.len())]);
        let fact = pick(random, &["c", "c", "t", "o", "r", ""]);
        let [changed, rows] = ["0110", "i1,i-2,n,;t61c3a9,i3,b00ff,;"].map(|text| {
            let mut text = text.chars().collect();
            mutate(random, &mut text, PIECES);
            Value::from((random.u32(..4) > 0).then(|| String::from_iter(text)))
        });
        let row = mock_row([1_i64.into(), fact.into(), source.into(), changed, rows]);
        let db = MockDatabase::new(schema.backend).append_query_results([[row]]).into_connection();
        let rows = pollster::block_on(db.query_all_raw(Statement::from_string(schema.backend, "")));
        let entry = Entry::read(&rows.expect("the mock answers")[0]).expect("its types are right");

        let (note, mut invalidated) = (Sources::of(schema).note(schema, &entry), Invalidated::new(10));
        invalidated.note(schema, note.as_ref());
        assert!(note.is_some() || invalidated.tags().contains(&schema.tags.everything()));
        note.is_some()
    });
}

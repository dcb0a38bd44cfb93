//! One seed's run, and what must hold after each of its steps.

use std::collections::{BTreeMap, BTreeSet};

use sea_orm::{ConnectionTrait, DatabaseConnection, TransactionTrait};

use super::dice::{COMMENTS, Dice, FOLLOWS, POSTS, TABLES, TOPICS, Table, USERS};
use super::queries::Grammar;
use super::statements;
use super::steps::Step;
use crate::support::{Backend, Result, Sql, World, blog, cached_rows, cached_rows_cache};

const QUERIES: usize = 30;
const STEPS: usize = 70;

/// A child, the position of its foreign key among its written columns, and the parent that it touches.
const TOUCHES: [(&Table, usize, &Table); 5] =
    [(&POSTS, 1, &USERS), (&COMMENTS, 2, &USERS), (&FOLLOWS, 0, &USERS), (&FOLLOWS, 1, &USERS), (&TOPICS, 1, &TOPICS)];

#[derive(Debug, Default)]
pub struct Totals {
    pub steps: u64,
    pub failed_steps: u64,
    pub reads: u64,
    pub hits: u64,
    pub changed_results: u64,
}

/// Each table's rows, without counters and versions.
type Contents = BTreeMap<&'static str, BTreeSet<String>>;
/// By table and id.
type Versions = BTreeMap<(&'static str, String), String>;

/// Sends the writes through `writer`, which is any connection to the world's database, and reads through its cache.
pub async fn run<C>(world: &World, writer: &C, seed: u64, totals: &mut Totals) -> Result
where
    C: ConnectionTrait + TransactionTrait<Transaction: TransactionTrait<Transaction = C::Transaction>>,
{
    let backend = world.database.backend;
    let (dice, twin_database) = (Dice::new(backend, seed), backend.create());
    let twin = twin_database.connect(1).await;
    blog::create(&twin).await?;
    let mut queries = valid_queries(&dice, &world.bare).await?;
    let mut refill = Vec::new();
    for at in 0..STEPS {
        if at % 35 == 0 {
            refill = statements::refill(&dice).into_iter().rev().map(|text| dice.sql(&text, true)).collect();
        }
        let step = refill.pop().map_or_else(|| Step::random(&dice, 0), Step::Execute);
        let context = format!("seed {seed}, step {at}: {step:?}");
        let before = (contents(&world.bare).await?, versions(&world.bare).await?);

        let expected = step.take(&twin, backend, &async || ()).await;
        // A transaction that was dropped is rolled back when its connection is next used.
        let twin_contents = contents(&twin).await?;
        let fill = async || {
            // Readers would wait for the lock that TRUNCATE holds.
            for (query, _) in queries.iter().filter(|_| !context.contains("TRUNCATE")) {
                cached_rows(&world.db, query).await.expect("a read beside a transaction");
            }
        };
        let seen = step.take(writer, backend, &fill).await;
        assert_eq!(seen, expected, "{context}");
        // MySQL's triggers leave some counting to the carrier.
        if backend == Backend::MariaDb {
            world.db.carry_outbox().await?;
        }
        let after = (contents(&world.bare).await?, versions(&world.bare).await?);
        assert_eq!(after.0, twin_contents, "{context}");
        assert_eq!(blog::wrong_counters(&world.bare).await?, [""; 0], "{context}\nfrom {:?}", before.0);
        if !hides_its_rows(&context) {
            assert_eq!(untouched_parents(&before, &after), [""; 0], "{context}\nfrom {:?}", before.0);
        }

        let hits = world.hits();
        for (query, last) in &mut queries {
            let rows = query.rows(&world.bare).await?;
            assert_eq!(cached_rows(&world.db, query).await?, rows, "{context}\n{query:?}");
            totals.changed_results += u64::from(std::mem::replace(last, rows) != *last);
        }
        totals.steps += 1;
        totals.failed_steps += u64::from(seen.iter().any(|seen| seen.starts_with("failed")));
        totals.reads += queries.len() as u64;
        totals.hits += world.hits() - hits;
    }

    // One at a time, because a write past the row limit invalidates its whole table.
    for id in Sql::new("SELECT id FROM blog_users").rows(&world.bare).await? {
        writer.execute_unprepared(&format!("UPDATE blog_users SET motto = 'read by no query' WHERE id = {id}")).await?;
    }
    // Where two subqueries give two tables one alias, the cache counts every column of both.
    let names_its_columns = |text: &str| !text.contains(".*") && text.matches("SELECT").count() == 1;
    for (query, last) in queries.iter().filter(|(query, _)| names_its_columns(&query.text)) {
        let kept = cached_rows_cache(&world.db, query).peek().await;
        assert_eq!(kept.as_ref(), Some(last), "seed {seed}: an unused column evicted {query:?}");
    }
    Ok(())
}

/// The grammar makes a few queries that one database or another refuses.
async fn valid_queries(dice: &Dice, db: &DatabaseConnection) -> Result<Vec<(Sql, Vec<String>)>> {
    let (mut queries, mut refusals) = (Vec::new(), Vec::new());
    while queries.len() < QUERIES {
        let query = dice.sql(&Grammar { dice, reads_counters: true }.query(), true);
        match query.rows(db).await {
            Ok(rows) => queries.push((query, rows)),
            Err(error) => refusals.push(error.to_string()),
        }
        assert!(refusals.len() < QUERIES / 2, "{refusals:#?}");
    }
    Ok(queries)
}

async fn contents(db: &DatabaseConnection) -> Result<Contents> {
    let mut contents = Contents::new();
    for table in TABLES {
        let query = format!("SELECT {} FROM {}", [&table.written()[..], table.texts].concat().join(", "), table.name);
        contents.insert(table.name, Sql::new(query).rows(db).await?.into_iter().collect());
    }
    Ok(contents)
}

async fn versions(db: &DatabaseConnection) -> Result<Versions> {
    let mut versions = Versions::new();
    for (table, column) in [(USERS.name, "updated_at"), (TOPICS.name, "version")] {
        for row in Sql::new(format!("SELECT id, {column} FROM {table}")).rows(db).await? {
            let (id, version) = row.split_once(' ').ok_or("two columns")?;
            versions.insert((table, id.to_owned()), version.to_owned());
        }
    }
    Ok(versions)
}

/// Whether a step may change rows that the handle cannot list. Caches and counters stay right, but no version moves.
fn hides_its_rows(step: &str) -> bool {
    ["DO $$", "UPDATE OR REPLACE"].iter().any(|mark| step.contains(mark))
}

/// The parents of changed rows whose versions stood still.
fn untouched_parents(before: &(Contents, Versions), after: &(Contents, Versions)) -> Vec<String> {
    let mut untouched = Vec::new();
    for (child, position, parent) in TOUCHES {
        for row in before.0[child.name].symmetric_difference(&after.0[child.name]) {
            let key = (parent.name, row.split(' ').nth(position).unwrap_or_default().to_owned());
            if before.1.get(&key).is_some_and(|version| after.1.get(&key) == Some(version)) {
                untouched.push(format!("{key:?}, the parent of {} ({row})", child.name));
            }
        }
    }
    untouched
}

//! The SQL that moves a version column. The database's clock is used, so that all writers share one.

use sea_orm::DbBackend;

use crate::schema::{Clock, Column};

/// The version of a new row.
pub(super) fn first_version(backend: DbBackend, column: &Column) -> String {
    let Some(Clock::Timestamp { fraction_digits: digits, has_zone }) = column.clock else { return "1".to_owned() };
    match backend {
        DbBackend::Postgres => {
            let now = if digits == 0 { "date_trunc('second', clock_timestamp())" } else { "clock_timestamp()" };
            if has_zone { now.to_owned() } else { format!("({now} AT TIME ZONE 'UTC')") }
        }
        // A TIMESTAMP is written in the session's zone, and a DATETIME in none.
        DbBackend::MySql => format!("{}({digits})", if has_zone { "NOW" } else { "UTC_TIMESTAMP" }),
        _ => format!("strftime('{}', 'now')", sqlite_format(has_zone)),
    }
}

/// The version after the column's own: never earlier, and later wherever the column keeps fractions of a second.
pub(crate) fn next_version(backend: DbBackend, column: &Column, qualifier: &str) -> String {
    let old = format!("{qualifier}{}", column.sql);
    let Some(Clock::Timestamp { fraction_digits: digits, has_zone }) = column.clock else {
        return format!("COALESCE({old}, 0) + 1");
    };
    let now = first_version(backend, column);
    let microseconds = if digits == 0 { 0 } else { 10_u32.pow(6_u32.saturating_sub(digits)) };
    match backend {
        DbBackend::Postgres => format!("GREATEST({now}, {old} + interval '{microseconds} microseconds')"),
        DbBackend::MySql => format!("GREATEST({now}, COALESCE({old} + INTERVAL {microseconds} MICROSECOND, {now}))"),
        _ => format!(
            "strftime('{}', max(julianday('now'), COALESCE(julianday({old}, '+0.001 seconds'), 0)))",
            sqlite_format(has_zone)
        ),
    }
}

/// The forms in which sqlx writes timestamps, so that they sort and decode alike.
fn sqlite_format(has_zone: bool) -> &'static str {
    if has_zone { "%Y-%m-%dT%H:%M:%f+00:00" } else { "%Y-%m-%d %H:%M:%f" }
}

//! What a database's error means. The driver's types are out of reach, as no driver is required.

use sea_orm::DbErr;

/// Quotes inside a message are escaped here, so a message cannot pass for a code.
fn shows(error: &DbErr, fields: &[&str]) -> bool {
    let debug = format!("{error:?}");
    fields.iter().any(|field| debug.contains(field))
}

/// Whether the transaction lost a deadlock or a serialization conflict, and can be tried again.
pub(crate) fn is_conflict(error: &DbErr) -> bool {
    shows(error, &[r#"code: "40P01""#, r#"code: "40001""#, r#"code: Some("40001")"#])
}

/// Whether PostgreSQL refused a statement only because an earlier one had failed.
pub(crate) fn is_aborted(error: &DbErr) -> bool {
    shows(error, &[r#"code: "25P02""#])
}

/// Whether the server may still carry out the statement.
pub(crate) fn leaves_doubt(error: &DbErr) -> bool {
    shows(error, &["SqlxError(Io(", "SqlxError(Tls(", "SqlxError(Protocol(", "SqlxError(WorkerCrashed"])
}

//! The read side: from a described call to a value, by a hit or by running the body.

mod batch;
mod call;
mod claim;
mod entry;
mod explain;
mod fill;
mod lookup;
mod method;
mod outcome;
mod recorder;
mod resolve;
mod source;
mod stored;
pub(crate) mod storing;
mod sync_entry;
mod verify;
mod warm;

pub use batch::Batch;
pub use call::Call;
pub use entry::{Entry, boxed_later, fetch};
pub use explain::{Explanation, Status};
pub use method::{Method, Ttl};
pub use outcome::{Outcome, Returns};
pub(crate) use recorder::{Recorder, Recorders};
pub use source::{CachedConnection, Sealed, Source, process_source, source};
pub(crate) use source::{Mode, Origin};
pub use sync_entry::{SyncEntry, called_later, fetch_sync};

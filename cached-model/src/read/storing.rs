//! Sends computed values to the store without making their callers wait.

use std::cell::RefCell;

use tokio::task::JoinHandle;

tokio::task_local!(static SENDING: RefCell<Vec<JoinHandle<()>>>);

pub(super) fn spawn(put: Option<impl Future<Output = ()> + Send + 'static>) {
    let Some(task) = put.map(tokio::spawn) else { return };
    SENDING.try_with(|sending| sending.borrow_mut().push(task)).ok();
}

/// Runs `work`, and then waits until what it computed is in the store. For jobs that may exit right after.
pub(crate) async fn awaited<F: Future>(work: F) -> F::Output {
    let work = async { (work.await, SENDING.with(RefCell::take)) };
    let (output, sending) = SENDING.scope(RefCell::default(), work).await;
    futures_util::future::join_all(sending).await;
    output
}

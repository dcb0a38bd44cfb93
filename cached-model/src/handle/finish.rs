//! Work that must not stop halfway when its caller is cancelled.

use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use tokio::runtime::Handle;

/// Runs `future` in place. If it is dropped after it began, it goes on in a task of its own.
pub(super) fn finish<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> impl Future<Output = T> {
    Finish { future: Some(Box::pin(future)), is_waiting: false }
}

struct Finish<T: Send + 'static> {
    future: Option<BoxFuture<'static, T>>,
    is_waiting: bool,
}

impl<T: Send + 'static> Future for Finish<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        // Cleared first, so that a future that panics is not polled again.
        self.is_waiting = false;
        let poll = self.future.as_mut().map_or(Poll::Pending, |future| future.as_mut().poll(context));
        self.is_waiting = poll.is_pending();
        poll
    }
}

impl<T: Send + 'static> Drop for Finish<T> {
    fn drop(&mut self) {
        if self.is_waiting
            && let (Some(future), Ok(runtime)) = (self.future.take(), Handle::try_current())
        {
            runtime.spawn(future);
        }
    }
}

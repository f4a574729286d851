//! A future that is driven where it was made, and gets a task of its own only if it is dropped
//! early.

use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

/// `None` once the work has ended or has panicked.
pub(super) struct RunToEnd(Option<BoxFuture<'static, ()>>);

impl RunToEnd {
    pub(super) fn new(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(Some(work.boxed()))
    }
}

impl Future for RunToEnd {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        if let Some(mut work) = self.0.take()
            && work.poll_unpin(context).is_pending()
        {
            self.0 = Some(work);
            return Poll::Pending;
        }
        Poll::Ready(())
    }
}

impl Drop for RunToEnd {
    fn drop(&mut self) {
        if let Some(work) = self.0.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(work);
        }
    }
}

//! Work that would hold up an async thread.

use std::any::Any;

type AnyValue = Box<dyn Any + Send>;

/// Runs blocking work off the async threads. A panic in it resumes in the caller.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let value = run_boxed(Box::new(move || Box::new(work()))).await;
    *value.downcast().expect("the work gives its own type")
}

/// The types are erased, or tokio's task code would be compiled anew for each of a hundred callers.
async fn run_boxed(work: Box<dyn FnOnce() -> AnyValue + Send>) -> AnyValue {
    match tokio::task::spawn_blocking(work).await {
        Ok(value) => value,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // Only a runtime that is shutting down cancels blocking work, and it drops this task too.
        Err(_) => std::future::pending().await,
    }
}

//! What every request passes before its route: the gate, CORS, and the guard against panics.
//!
//! It is one service and no stack of layers, since axum clones and boxes each layer for each
//! request.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::task::{Context, Poll};

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::http::{HeaderValue, Method, header};
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use hyper::body::Incoming;
use tower::{Layer, Service, ServiceExt};
use tower_http::cors::CorsLayer;

use super::gate::Gate;
use super::problem::Problem;
use crate::config::ServerSettings;
use crate::contract::ToolError;

/// Cheap to clone.
#[derive(Clone)]
pub(crate) struct Front(Arc<Parts>);

struct Parts {
    gate: Arc<Gate>,
    cors: CorsLayer,
    routes: Router,
}

impl Front {
    pub(super) fn new(settings: &ServerSettings, routes: Router) -> Self {
        let gate = Arc::new(Gate::new(settings));
        let cors = gate.cors();
        Self(Arc::new(Parts { gate, cors, routes }))
    }

    async fn answer(self, request: Request) -> Result<Response, Infallible> {
        let mut response = match self.0.gate.refusal(&request) {
            Some(refusal) => refusal,
            None if needs_cors(&request) => Box::pin(self.route_with_cors(request)).await,
            None => {
                let mut response = route(self.0.routes.clone(), request).await;
                // A cache must not give this reply to a page, which needs CORS's headers.
                let origin = HeaderValue::from_static("origin");
                response.headers_mut().append(header::VARY, origin);
                response
            }
        };
        let headers = response.headers_mut();
        headers.insert(
            header::X_CONTENT_TYPE_OPTIONS,
            HeaderValue::from_static("nosniff"),
        );
        headers
            .entry(header::CACHE_CONTROL)
            .or_insert(HeaderValue::from_static("no-store"));
        Ok(response)
    }

    async fn route_with_cors(&self, request: Request) -> Response {
        let routes = self.0.routes.clone();
        let inner = tower::service_fn(move |request| route(routes.clone(), request).never_error());
        let Ok(response) = self.0.cors.layer(inner).oneshot(request).await;
        response
    }
}

fn needs_cors(request: &Request) -> bool {
    request.headers().contains_key(header::ORIGIN) || request.method() == Method::OPTIONS
}

async fn route(routes: Router, request: Request) -> Response {
    match AssertUnwindSafe(routes.oneshot(request))
        .catch_unwind()
        .await
    {
        Ok(Ok(response)) => response,
        Err(_) => Problem::from(ToolError::internal("a handler panicked")).into_response(),
    }
}

impl Service<Request<Incoming>> for Front {
    type Response = Response;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Incoming>) -> Self::Future {
        self.clone().answer(request.map(Body::new)).boxed()
    }
}

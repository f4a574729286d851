//! The person and the model share one key, and only the route tells them apart. So each handler
//! takes one of these two, and no header or argument can turn one into the other.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use futures_util::FutureExt;
use serde_json::Value;

use crate::contract::{Origin, ToolError, ToolForm, blocking};
use crate::registry::Form;
use crate::sandbox::files::View;
use crate::server::auth::Caller;
use crate::server::problem::Result;
use crate::server::routes::tools::call;
use crate::server::{App, Problem};

/// The model, in the folder that the sidebar shows.
pub(super) struct Model(pub Caller);

/// The person, or Open WebUI on their behalf.
#[derive(Clone)]
pub(super) struct Page {
    pub app: App,
    pub caller: Caller,
}

async fn caller_by(origin: Origin, parts: &mut Parts, app: &App) -> Result<Caller> {
    let mut caller = Caller::from_request_parts(parts, app).await?;
    let context = Arc::make_mut(&mut caller.context);
    context.origin = origin;
    if context.working_directory.is_none() {
        context.working_directory = app.sidebars.existing_folder(&app.root, context).await;
    }
    Ok(caller)
}

impl FromRequestParts<App> for Model {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        caller_by(Origin::OpenWebuiModel, parts, app)
            .await
            .map(Self)
    }
}

impl FromRequestParts<App> for Page {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let mut caller = caller_by(Origin::OpenWebuiPage, parts, app).await?;
        // One request can be many calls, and a reply that is replayed was not decided again.
        caller.idempotency_key = None;
        Ok(Self {
            app: Arc::clone(app),
            caller,
        })
    }
}

impl Page {
    /// Gives the tool's output.
    pub(super) async fn call(&self, tool: &str, form: ToolForm, arguments: Value) -> Result<Value> {
        let arguments = std::future::ready(Ok(arguments)).boxed();
        let caller = self.caller.clone();
        let tool = tool.to_owned();
        let reply = call(&self.app, caller, tool, arguments, Form::Page(form)).await?;
        Ok(reply.output)
    }

    /// For the page's polls. A poll must be within the tool's scope, but is no call, so it neither
    /// fills the log nor counts towards the rate.
    pub(super) fn check_scope(&self, tool: &str) -> Result<(), ToolError> {
        self.app.registry.find(&self.caller.context, tool).map(drop)
    }

    /// Whether none of these is at the top of the caller's workspace.
    pub(super) async fn lacks_all(&self, names: &'static [&str]) -> Result<bool, ToolError> {
        self.check_scope("read_file")?;
        self.with_view(move |view| {
            let is_absent = |name: &&str| view.root.kind(&view.base().join(name)) == Ok(None);
            Ok(names.iter().all(is_absent))
        })
        .await
    }

    pub(super) async fn with_view<T: Send + 'static>(
        &self,
        work: impl FnOnce(View) -> Result<T, ToolError> + Send + 'static,
    ) -> Result<T, ToolError> {
        let root = Arc::clone(&self.app.root);
        let context = Arc::clone(&self.caller.context);
        blocking(move || work(View::of(&root, &context)?)).await
    }
}

/// Open WebUI's relay passes on none of the browser's headers, so the user agent is the relay's own
/// HTTP library.
pub(super) fn is_from_relay(request: &HeaderMap) -> bool {
    let agent = request
        .get(header::USER_AGENT)
        .and_then(|agent| agent.to_str().ok());
    agent.is_some_and(|agent| agent.contains("aiohttp"))
}

/// Directly or by the relay. The answer only shapes a reply, and grants nothing.
pub(super) fn is_from_browser(request: &HeaderMap) -> bool {
    request.contains_key(header::ORIGIN)
        || request.contains_key("sec-fetch-mode")
        || is_from_relay(request)
}

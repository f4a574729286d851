//! The console's files. They hold no secret, and use only the public API.

use axum::Router;
use axum::http::header;
use axum::routing::get;

use super::App;

/// Only these files run, nothing is loaded from elsewhere, and no string can become markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      media-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; \
                      frame-ancestors 'none'; require-trusted-types-for 'script'";

macro_rules! served {
    ($($name:literal)*) => { [$((concat!("/console/", $name), include_str!($name))),*] };
}

pub(super) fn files() -> Router<App> {
    let files = served!(
        "access.js" "api.js" "approvals.js" "authorize.js" "buttons.js" "call.js" "calls.js"
        "card.js" "changed-file.js" "changes.js" "chart.js" "diff.js" "dom.js" "header.js"
        "icon.svg" "jobs.js" "keys.js" "main.js" "new-token.js" "notable.js" "pages.css" "policy.js"
        "request.js" "session.js" "sheet.js" "show.js" "style.css" "token-form.js" "tools.js"
        "try-tool.js" "undo.js" "view.js"
    );
    let index = ("/", include_str!("index.html"));
    let mut router = Router::new();
    for (path, text) in files.into_iter().chain([index]) {
        let headers = [
            (header::CONTENT_TYPE, content_type(path)),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::REFERRER_POLICY, "no-referrer"),
        ];
        router = router.route(path, get(async move || (headers, text)));
    }
    router
}

fn content_type(path: &str) -> &'static str {
    match path.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    }
}

//! An agent's pages: HTML files, and what a job serves on a port.
//!
//! Open WebUI's relay gives them out from its own origin, where a script could read the person's
//! session. So each reply carries a policy that gives the page an opaque origin.

use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::Request;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use serde::Deserialize;
use serde_json::{Value, json};
use url::{Position, Url};

use super::assets::{self, Site};
use super::callers::Page;
use crate::contract::{ErrorCode, ToolError, ToolForm, text};
use crate::server::extract::{Segment, read_calls};
use crate::server::problem::Result;
use crate::server::routes::files::Download;
use crate::server::{Problem, disposition};

const POLICY: HeaderValue = HeaderValue::from_static("sandbox allow-scripts");
const REPLY_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_COMMAND_BYTES: usize = 60;

/// The other headers hold the key, the user's id and Open WebUI's cookies.
const SENT_TO_JOB: [HeaderName; 3] = [header::ACCEPT, header::CONTENT_TYPE, header::RANGE];
/// Other headers would act on Open WebUI's origin, as `Set-Cookie` and `Clear-Site-Data` do.
const TAKEN_FROM_JOB: [HeaderName; 6] = [
    header::ACCEPT_RANGES,
    header::CONTENT_DISPOSITION,
    header::CONTENT_ENCODING,
    header::CONTENT_LENGTH,
    header::CONTENT_RANGE,
    header::CONTENT_TYPE,
];

pub(super) async fn serve_file(
    page: Page,
    Segment(path): Segment,
    headers: HeaderMap,
) -> Result<Response> {
    let path = format!("/{path}");
    let response = file_response(&page, &path, &headers).await?;
    let address =
        Url::from_file_path(&path).map_err(|()| ToolError::internal("no absolute path"))?;
    let site = Files { page, address };
    Ok(confined(assets::embed(&site, &headers, response).await?))
}

pub(super) async fn list_ports(page: Page) -> Result<Json<Value>> {
    page.check_scope("read_job")?;
    let mut ports = Vec::new();
    for (port, mut command) in page.app.runner.listening(&page.caller.context.token).await {
        page.app.registry.secrets.hide_own_in(&mut command);
        let process = text::shortened(&command, MAX_COMMAND_BYTES);
        ports.push(json!({"port": port, "pid": null, "process": process}));
    }
    Ok(Json(json!({"ports": ports})))
}

/// Without the slash, a page's relative links would lose the port.
pub(super) async fn add_slash(_: Page, Segment(port): Segment<u16>, uri: Uri) -> Redirect {
    let query = uri
        .query()
        .map(|query| format!("?{query}"))
        .unwrap_or_default();
    Redirect::temporary(&format!("{port}/{query}"))
}

#[derive(Deserialize)]
pub(super) struct PortPath {
    port: u16,
}

pub(super) async fn serve_port(
    page: Page,
    Segment(PortPath { port }): Segment<PortPath>,
    request: Request,
) -> Result<Response> {
    let (parts, body) = request.into_parts();
    // The path is taken as it came, since the job must decode it itself.
    let path = parts.uri.path().splitn(4, '/').nth(3).unwrap_or_default();
    let mut address =
        Url::parse(&format!("http://localhost:{port}/")).map_err(ToolError::internal)?;
    address.set_path(&format!("/{path}"));
    address.set_query(parts.uri.query());
    let body = read_calls(&page.app, &page.caller.context, body).await?;
    let site = Port { page, address };
    let response = site
        .send(parts.method.clone(), &site.address, &parts.headers, body)
        .await?;
    if parts.method == Method::HEAD {
        return Ok(confined(response));
    }
    let response = assets::embed(&site, &parts.headers, response).await?;
    Ok(confined(response))
}

fn confined(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_SECURITY_POLICY, POLICY);
    headers.insert(
        header::REFERRER_POLICY,
        HeaderValue::from_static("no-referrer"),
    );
    response
}

/// The file with its real type, unlike a download.
async fn file_response(page: &Page, path: &str, headers: &HeaderMap) -> Result<Response> {
    let download = Download::begin(&page.app, page.caller.clone(), path, headers).await?;
    let kind = mime_guess::from_path(path).first_raw();
    let disposition = disposition::named("inline", &download.name);
    let mut response = download.respond(headers)?;
    if response.status().is_success() {
        let kind = HeaderValue::from_static(kind.unwrap_or("application/octet-stream"));
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_TYPE, kind);
        headers.insert(header::CONTENT_DISPOSITION, disposition);
    }
    Ok(response)
}

struct Files {
    page: Page,
    address: Url,
}

impl Site for Files {
    fn address(&self) -> &Url {
        &self.address
    }

    /// A page's own folder stands for the top of its site.
    fn resolve(&self, base: &Url, reference: &str) -> Option<Url> {
        let url = match reference.strip_prefix('/') {
            Some(below_top) if !below_top.starts_with('/') => self.address.join(below_top),
            _ => base.join(reference),
        };
        url.ok()
            .filter(|url| url.scheme() == "file" && url.host().is_none())
    }

    async fn get(&self, url: &Url) -> Option<Response> {
        let path = url.to_file_path().ok()?;
        file_response(&self.page, path.to_str()?, &HeaderMap::new())
            .await
            .ok()
    }
}

struct Port {
    page: Page,
    address: Url,
}

/// The job that the log names for a request, which is the one that must get it.
#[derive(Deserialize)]
struct Listener {
    job_id: String,
}

impl Site for Port {
    fn address(&self) -> &Url {
        &self.address
    }

    fn resolve(&self, base: &Url, reference: &str) -> Option<Url> {
        let url = base.join(reference).ok()?;
        let is_local = matches!(
            url.host_str()?,
            "localhost" | "127.0.0.1" | "0.0.0.0" | "[::1]"
        );
        (is_local && url.scheme() == "http" && url.port() == self.address.port()).then_some(url)
    }

    async fn get(&self, url: &Url) -> Option<Response> {
        self.send(Method::GET, url, &HeaderMap::new(), Vec::new())
            .await
            .ok()
    }
}

impl Port {
    async fn send(
        &self,
        method: Method,
        url: &Url,
        headers: &HeaderMap,
        body: Vec<u8>,
    ) -> Result<Response> {
        let port = self.address.port_or_known_default().unwrap_or_default();
        let target = &url[Position::BeforePath..Position::AfterQuery];
        let arguments = json!({"port": port, "method": method.as_str(), "url": target});
        let recorded = self
            .page
            .call("read_job", ToolForm::PreviewPort, arguments)
            .await?;
        let Listener { job_id } = serde_json::from_value(recorded).map_err(ToolError::internal)?;

        let mut request = Request::builder()
            .method(method)
            .uri(target)
            .header(header::HOST, format!("localhost:{port}"))
            .body(body.into())
            .map_err(|error| Problem::invalid(format!("The path cannot be sent on: {error}.")))?;
        request.headers_mut().extend(chosen(headers, &SENT_TO_JOB));
        let token = &self.page.caller.context.token;
        let runner = &self.page.app.runner;
        let sending = runner.send_to_port(token, &job_id, port, request);
        let Ok(reply) = tokio::time::timeout(REPLY_TIMEOUT, sending).await else {
            let detail = format!("Port {port} gave no reply in two minutes.");
            return Err(ErrorCode::Timeout.with(detail).into());
        };
        let reply = reply?;

        let mut headers = chosen(reply.headers(), &TAKEN_FROM_JOB);
        let location = reply.headers().get(header::LOCATION);
        if let Some(location) = location.and_then(|location| self.relocated(location)) {
            headers.insert(header::LOCATION, location);
        }
        let status = reply.status();
        let body = Body::from_stream(reply.bytes_stream());
        Ok((status, headers, body).into_response())
    }

    /// A redirect within the job is made relative, since only the browser knows the address that it
    /// sees. One that leads elsewhere is dropped: it could lead into Open WebUI, with its cookie.
    fn relocated(&self, location: &HeaderValue) -> Option<HeaderValue> {
        let target = self.resolve(&self.address, location.to_str().ok()?)?;
        let up = "../".repeat(self.address.path().matches('/').count() - 1);
        HeaderValue::try_from(format!("{up}.{}", &target[Position::BeforePath..])).ok()
    }
}

fn chosen(headers: &HeaderMap, names: &[HeaderName]) -> HeaderMap {
    let with_value = |name: &HeaderName| Some((name.clone(), headers.get(name)?.clone()));
    names.iter().filter_map(with_value).collect()
}

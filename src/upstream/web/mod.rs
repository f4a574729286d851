//! Requests to addresses that an agent chose. Each hop is resolved once, checked, and dialled at that very address.

mod addresses;
mod jobs;
mod route;
use std::sync::OnceLock;
use std::time::Duration;

use reqwest::header::{
    ACCEPT, ACCEPT_LANGUAGE, CONTENT_TYPE, HeaderMap, HeaderName, LOCATION, REFRESH, USER_AGENT,
};
use reqwest::{Method, Response, StatusCode};
use rustls_platform_verifier::ConfigVerifierExt;
use url::Url;

pub(crate) use self::jobs::exchange_with_job;
use self::route::Route;
pub(crate) use self::route::{
    DialError, Dialled, dial_proxy, loopback_addresses, private_host_note,
};
use super::{client_builder, read_up_to, root_cause};
use crate::config::WebSettings;
use crate::contract::{ErrorCode, Result, ToolError, text};
use crate::sandbox::commands::Sockets;

const MAX_REDIRECTS: usize = 10;
/// Any other header may be a credential, and stays with the origin that it was meant for.
const HARMLESS_HEADERS: [HeaderName; 3] = [ACCEPT, ACCEPT_LANGUAGE, USER_AGENT];

pub(crate) struct Web {
    pub settings: WebSettings,
    /// Loading the system's certificates is slow, so it is done once, when first needed.
    tls: OnceLock<Result<rustls::ClientConfig, rustls::Error>>,
}

pub(crate) struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Option<String>,
    /// Unless it is empty, `localhost` means these jobs, and never the machine.
    pub jobs: Vec<Sockets>,
}

#[derive(Clone)]
pub(crate) struct Fetched {
    pub status: StatusCode,
    pub url: Url,
    pub content_type: String,
    /// Of a redirect that was not followed.
    pub location: Option<String>,
    /// The `Refresh` header.
    pub refresh: Option<String>,
    pub body: Vec<u8>,
    pub is_whole: bool,
}

pub(crate) fn host_of(url: &Url) -> String {
    format!(
        "{}:{}",
        url.host_str().unwrap_or_default(),
        url.port_or_known_default().unwrap_or_default()
    )
}

fn failed(url: &Url, cause: impl std::fmt::Display) -> ToolError {
    ErrorCode::UpstreamError.with(format!(
        "{} could not be fetched: {cause}. Check the URL, or try later.",
        host_of(url)
    ))
}

fn login_refused(url: &Url) -> ToolError {
    DialError::proxy_status(StatusCode::PROXY_AUTHENTICATION_REQUIRED.as_u16()).for_fetch(url)
}

/// The cause may lie with the proxy, or with the host's certificate.
fn no_connection_by_proxy(url: &Url, cause: &str) -> ToolError {
    // reqwest has no type or status for a tunnel that is refused with 407, only these words.
    if cause.ends_with("proxy authorization required") {
        return login_refused(url);
    }
    ErrorCode::UpstreamError.with(format!(
        "{} could not be fetched through web.proxy: {cause}. \
         If the URL is right, the operator can check that proxy with \"toolbooth doctor\".",
        host_of(url)
    ))
}

impl Web {
    pub(crate) fn new(settings: &WebSettings) -> Self {
        Self {
            settings: settings.clone(),
            tls: OnceLock::new(),
        }
    }

    /// Refuses what can be refused with no question to a name server.
    pub(crate) async fn check_literal(&self, url: &Url) -> Result<()> {
        if self.is_plainly_private(url).await {
            return Err(DialError::Private.for_fetch(url));
        }
        Ok(())
    }

    async fn send(&self, request: &Request) -> Result<Response> {
        let Request {
            method,
            url,
            headers,
            body,
            jobs,
        } = request;
        if !jobs.is_empty() {
            return jobs::send(request).await;
        }
        if !matches!(url.scheme(), "http" | "https") {
            return Err(ErrorCode::AccessDenied.with(format!(
                "{} is no http or https URL, so it was not fetched.",
                text::quoted(url.as_str())
            )));
        }
        // A proxy from the environment would dial an address that was never checked.
        let builder = client_builder().no_proxy();
        let route = self.route(url).await;
        let route = route.map_err(|error| error.for_fetch(url))?;
        let is_proxied = matches!(route, Route::Proxy(_));
        let builder = match route {
            Route::Direct(addresses) => {
                builder.resolve_to_addrs(url.host_str().unwrap_or_default(), &addresses)
            }
            Route::Proxy(proxy) => builder
                .proxy(reqwest::Proxy::all(proxy.url().clone()).map_err(ToolError::internal)?),
        };
        let builder = match url.scheme() {
            "https" => builder.tls_backend_preconfigured(
                self.tls
                    .get_or_init(rustls::ClientConfig::with_platform_verifier)
                    .clone()
                    .map_err(|error| failed(url, error))?,
            ),
            _ => builder.tls_certs_only([]),
        };
        let client = builder
            .build()
            .map_err(|error| failed(url, root_cause(&error)))?;
        let request = body.iter().fold(
            client
                .request(method.clone(), url.clone())
                .headers(headers.clone()),
            |request, body| request.body(body.clone()),
        );
        let response = request.send().await.map_err(|error| {
            if is_proxied && error.is_connect() {
                no_connection_by_proxy(url, &root_cause(&error))
            } else {
                failed(url, root_cause(&error))
            }
        })?;
        // Inside a tunnel, the answer is the host's own.
        let is_proxys_answer = is_proxied && url.scheme() == "http";
        if is_proxys_answer && response.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
            return Err(login_refused(url));
        }
        Ok(response)
    }

    /// `may_contact` judges the hosts that redirects lead to.
    pub(crate) async fn fetch(
        &self,
        request: Request,
        limit: usize,
        may_contact: impl Fn(&str) -> bool,
    ) -> Result<Fetched> {
        let secs = self.settings.timeout_secs;
        let late = |_| {
            ErrorCode::Timeout.with(format!("The answer was not whole within {secs} s (web.timeout_secs). The server may have acted on the request all the same."))
        };
        tokio::time::timeout(
            Duration::from_secs(secs.get().into()),
            self.follow(request, limit, may_contact),
        )
        .await
        .map_err(late)?
    }

    async fn follow(
        &self,
        mut request: Request,
        limit: usize,
        may_contact: impl Fn(&str) -> bool,
    ) -> Result<Fetched> {
        let acts = !request.method.is_safe();
        let after_acting = |error: ToolError| {
            if acts {
                error.code.with(format!(
                    "The request was delivered, so do not repeat it. Its redirect failed: {}",
                    error.detail
                ))
            } else {
                error
            }
        };
        for hop in 0..=MAX_REDIRECTS {
            let response = self
                .send(&request)
                .await
                .map_err(|error| if hop > 0 { after_acting(error) } else { error })?;
            let header = |name| {
                response
                    .headers()
                    .get(name)
                    .map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
            };
            let (status, content_type) =
                (response.status(), header(CONTENT_TYPE).unwrap_or_default());
            let refresh = header(REFRESH);
            let next = header(LOCATION)
                .filter(|_| matches!(status.as_u16(), 301..=303 | 307 | 308))
                .and_then(|location| request.url.join(&location).ok());
            let becomes_get = request.method != Method::HEAD
                && (status == 303 || (request.method == Method::POST && status.as_u16() < 303));
            let only_reads = becomes_get || (request.method.is_safe() && request.body.is_none());
            // What was approved for one origin is not sent to another. A job's redirect would
            // carry data out for a command that has no network.
            let may_leave_origin = only_reads && request.jobs.is_empty();
            match next {
                Some(next) if may_leave_origin || next.origin() == request.url.origin() => {
                    if !may_contact(&host_of(&next)) {
                        let next = text::quoted(next.as_str());
                        return Err(after_acting(ErrorCode::AccessDenied.with(format!(
                            "It redirects to {next}, which the grant does not cover. Fetch that URL to ask for it."
                        ))));
                    }
                    if next.origin() != request.url.origin() {
                        request.headers = HARMLESS_HEADERS
                            .into_iter()
                            .filter_map(|name| {
                                request.headers.remove(&name).map(|value| (name, value))
                            })
                            .collect();
                    }
                    if becomes_get {
                        (request.method, request.body) = (Method::GET, None);
                        request.headers.remove(CONTENT_TYPE);
                    }
                    request.url = next;
                }
                next => {
                    let (body, is_whole) = read_up_to(response, limit)
                        .await
                        .map_err(|error| failed(&request.url, root_cause(&error)))?;
                    return Ok(Fetched {
                        status,
                        url: request.url,
                        content_type,
                        location: next.map(String::from),
                        refresh,
                        body,
                        is_whole,
                    });
                }
            }
        }
        Err(failed(
            &request.url,
            format_args!("it redirects more than {MAX_REDIRECTS} times"),
        ))
    }
}

//! Requests to addresses that an agent chose. Each hop is resolved once, checked, and dialled at
//! that very address.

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

impl Request {
    fn becomes_get_after(&self, redirect: StatusCode) -> bool {
        match self.method {
            Method::HEAD => false,
            Method::POST => redirect.as_u16() <= 303,
            _ => redirect == StatusCode::SEE_OTHER,
        }
    }

    /// What was approved for one origin is not sent to another. A job's redirect would carry data
    /// out for a command that has no network.
    fn may_follow(&self, redirect: StatusCode, next: &Url) -> bool {
        let only_reads =
            self.becomes_get_after(redirect) || (self.method.is_safe() && self.body.is_none());
        let may_leave_origin = only_reads && self.jobs.is_empty();
        may_leave_origin || next.origin() == self.url.origin()
    }

    fn redirect_to(&mut self, redirect: StatusCode, next: Url) {
        if next.origin() != self.url.origin() {
            let mut kept = HeaderMap::new();
            for name in HARMLESS_HEADERS {
                if let Some(value) = self.headers.remove(&name) {
                    kept.append(name, value);
                }
            }
            self.headers = kept;
        }
        if self.becomes_get_after(redirect) {
            self.method = Method::GET;
            self.body = None;
            self.headers.remove(CONTENT_TYPE);
        }
        self.url = next;
    }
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

impl Fetched {
    async fn read(
        response: Response,
        url: Url,
        location: Option<Url>,
        limit: usize,
    ) -> Result<Self> {
        let status = response.status();
        let content_type = header_text(&response, CONTENT_TYPE).unwrap_or_default();
        let refresh = header_text(&response, REFRESH);
        let body = read_up_to(response, limit)
            .await
            .map_err(|error| failed(&url, root_cause(&error)))?;
        Ok(Self {
            status,
            url,
            content_type,
            location: location.map(String::from),
            refresh,
            body: body.bytes,
            is_whole: body.is_whole,
        })
    }
}

fn header_text(response: &Response, name: HeaderName) -> Option<String> {
    let value = response.headers().get(name)?;
    Some(String::from_utf8_lossy(value.as_bytes()).into_owned())
}

/// `None` unless the response is a redirect with a valid `Location`.
fn redirect_target(response: &Response, base: &Url) -> Option<Url> {
    if !matches!(response.status().as_u16(), 301..=303 | 307 | 308) {
        return None;
    }
    base.join(&header_text(response, LOCATION)?).ok()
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

    /// A client that can reach the URL only by this route.
    fn client(&self, url: &Url, route: Route<'_>) -> Result<reqwest::Client> {
        // A proxy from the environment would dial an address that was never checked.
        let builder = client_builder().no_proxy();
        let builder = match route {
            Route::Direct(addresses) => {
                builder.resolve_to_addrs(url.host_str().unwrap_or_default(), &addresses)
            }
            Route::Proxy(proxy) => {
                let proxy = reqwest::Proxy::all(proxy.url().clone());
                builder.proxy(proxy.map_err(ToolError::internal)?)
            }
        };
        let builder = if url.scheme() == "https" {
            let tls = self
                .tls
                .get_or_init(rustls::ClientConfig::with_platform_verifier);
            builder.tls_backend_preconfigured(tls.clone().map_err(|error| failed(url, error))?)
        } else {
            builder.tls_certs_only([])
        };
        builder
            .build()
            .map_err(|error| failed(url, root_cause(&error)))
    }

    async fn send(&self, request: &Request) -> Result<Response> {
        if !request.jobs.is_empty() {
            return jobs::send(request).await;
        }
        let url = &request.url;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(ErrorCode::AccessDenied.with(format!(
                "{} is no http or https URL, so it was not fetched.",
                text::quoted(url.as_str())
            )));
        }
        let route = self.route(url).await;
        let route = route.map_err(|error| error.for_fetch(url))?;
        let is_proxied = matches!(route, Route::Proxy(_));
        let client = self.client(url, route)?;
        let mut outgoing = client
            .request(request.method.clone(), url.clone())
            .headers(request.headers.clone());
        if let Some(body) = &request.body {
            outgoing = outgoing.body(body.clone());
        }
        let response = outgoing.send().await.map_err(|error| {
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
        let time_limit = Duration::from_secs(secs.get().into());
        match tokio::time::timeout(time_limit, self.follow(request, limit, may_contact)).await {
            Ok(fetched) => fetched,
            Err(_) => Err(ErrorCode::Timeout.with(format!(
                "The answer was not whole within {secs} s (web.timeout_secs). \
                 The server may have acted on the request all the same."
            ))),
        }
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
            let response = match self.send(&request).await {
                Ok(response) => response,
                Err(error) if hop == 0 => return Err(error),
                Err(error) => return Err(after_acting(error)),
            };
            let status = response.status();
            let next = match redirect_target(&response, &request.url) {
                Some(next) if request.may_follow(status, &next) => next,
                unfollowed => return Fetched::read(response, request.url, unfollowed, limit).await,
            };
            if !may_contact(&host_of(&next)) {
                let next = text::quoted(next.as_str());
                return Err(after_acting(ErrorCode::AccessDenied.with(format!(
                    "It redirects to {next}, which the grant does not cover. \
                     Fetch that URL to ask for it."
                ))));
            }
            request.redirect_to(status, next);
        }
        Err(failed(
            &request.url,
            format_args!("it redirects more than {MAX_REDIRECTS} times"),
        ))
    }
}

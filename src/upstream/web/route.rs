//! Where a connection to an agent's host goes: to addresses that were checked, or to the operator's
//! proxy.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use reqwest::StatusCode;
use tokio::net::TcpStream;
use url::{Host, Url};

use super::{Web, addresses, host_of};
use crate::config::{HostPort, ProxyUrl, is_loopback, is_loopback_host};
use crate::contract::{ErrorCode, ToolError};

const CONNECT_TIME: Duration = Duration::from_secs(10);
/// How long an address has before the next is tried beside it, as in RFC 8305.
const HEAD_START: Duration = Duration::from_millis(250);

pub(super) enum Route<'a> {
    Direct(Vec<SocketAddr>),
    Proxy(&'a ProxyUrl),
}

pub(crate) enum DialError {
    Private,
    /// With the cause, as a clause.
    Unreachable(String),
    /// `web.proxy` is at fault, so only the operator can help. With the cause, as a clause.
    Proxy(String),
}

impl DialError {
    pub(crate) fn proxy_status(status: u16) -> Self {
        let mut cause = format!("web.proxy answered with status {status}");
        if status == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
            cause += ", so its login is missing or wrong";
        }
        Self::Proxy(cause)
    }

    pub(super) fn for_fetch(self, url: &Url) -> ToolError {
        match self {
            Self::Private => {
                let mut detail = private_host_note(&host_of(url));
                if is_loopback(url) {
                    detail += " If you mean a job of yours, wait until read_job shows that port.";
                }
                ErrorCode::AccessDenied.with(detail)
            }
            Self::Unreachable(cause) => super::failed(url, cause),
            Self::Proxy(cause) => ErrorCode::UpstreamError.with(format!(
                "{} could not be fetched: {cause}. Tell the operator.",
                host_of(url)
            )),
        }
    }
}

/// What a model is told of a host that the address rules refuse.
pub(crate) fn private_host_note(host: &str) -> String {
    format!(
        "{host} is a local or private address. The operator can list it in web.allow_private_hosts."
    )
}

pub(crate) struct Dialled<'a> {
    pub stream: TcpStream,
    /// The stream leads to this proxy, which has yet to be told the host.
    pub proxy: Option<&'a ProxyUrl>,
}

impl Web {
    /// Whether the URL is refused for certain, with no question to a name server.
    pub(crate) async fn is_plainly_private(&self, url: &Url) -> bool {
        let is_name = url.domain().is_some_and(|name| name != "localhost");
        !is_name && matches!(self.route(url).await, Err(DialError::Private))
    }

    /// Whether the operator has listed a port of the machine's own loopback.
    pub(crate) fn allows_a_local_port(&self) -> bool {
        let mut listed = self.settings.allow_private_hosts.iter();
        listed.any(|HostPort(host, _)| is_loopback_host(host))
    }

    pub(crate) async fn dial(&self, url: &Url) -> Result<Dialled<'_>, DialError> {
        match self.route(url).await? {
            Route::Direct(addresses) => {
                let stream = connect(addresses)
                    .await
                    .map_err(|error| DialError::Unreachable(error.kind().to_string()))?;
                Ok(Dialled {
                    stream,
                    proxy: None,
                })
            }
            Route::Proxy(proxy) => {
                let stream = dial_proxy(proxy).await.map_err(|error| {
                    DialError::Proxy(format!("web.proxy could not be reached ({error})"))
                })?;
                Ok(Dialled {
                    stream,
                    proxy: Some(proxy),
                })
            }
        }
    }

    pub(super) async fn route(&self, url: &Url) -> Result<Route<'_>, DialError> {
        let proxy = self.settings.proxy.as_ref();
        let Ok(found) = resolve(url).await else {
            // Behind a company's proxy, often only that proxy can look up outside names.
            let not_found = || DialError::Unreachable("its name was not found".to_owned());
            return proxy.map(Route::Proxy).ok_or_else(not_found);
        };
        let is_listed = |address: &SocketAddr| self.is_listed(url, *address);
        let is_allowed = |address: &SocketAddr| {
            is_listed(address)
                || (addresses::is_public(address.ip()) && !addresses::is_this_machine(*address))
        };
        let allowed: Vec<_> = found.iter().copied().filter(is_allowed).collect();
        if allowed.is_empty() {
            return Err(DialError::Private);
        }
        let Some(proxy) = proxy else {
            return Ok(Route::Direct(allowed));
        };
        let has_listed = allowed.iter().any(is_listed);
        // A proxy on another machine has another `localhost`, and another local network.
        if has_listed && !is_loopback(proxy.url()) {
            return Ok(Route::Direct(allowed));
        }
        // The proxy picks an address itself, so a public name must have no private one.
        if !has_listed && allowed.len() < found.len() {
            return Err(DialError::Private);
        }
        Ok(Route::Proxy(proxy))
    }

    fn is_listed(&self, url: &Url, address: SocketAddr) -> bool {
        let by_number = match address.ip() {
            IpAddr::V4(address) => Host::Ipv4(address),
            IpAddr::V6(address) => Host::Ipv6(address),
        };
        let by_name = url.host().map(|host| host.to_owned());
        let listed = &self.settings.allow_private_hosts;
        let mut spellings = by_name.into_iter().chain([by_number]);
        spellings.any(|host| listed.contains(&HostPort(host, address.port())))
    }
}

/// The addresses that a URL of `localhost` stands for, and none for any other. Servers often print
/// `0.0.0.0`, so that counts too.
pub(crate) fn loopback_addresses(url: &Url) -> Vec<SocketAddr> {
    let addresses: Vec<IpAddr> = match url.host() {
        Some(Host::Domain("localhost")) => {
            vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]
        }
        Some(Host::Ipv4(Ipv4Addr::UNSPECIFIED)) => vec![Ipv4Addr::LOCALHOST.into()],
        Some(Host::Ipv4(address)) if address.is_loopback() => vec![address.into()],
        Some(Host::Ipv6(address)) if address.is_loopback() => vec![address.into()],
        _ => Vec::new(),
    };
    let port = url.port_or_known_default().unwrap_or_default();
    addresses
        .into_iter()
        .map(|address| (address, port).into())
        .collect()
}

pub(crate) async fn dial_proxy(proxy: &ProxyUrl) -> io::Result<TcpStream> {
    connect(resolve(proxy.url()).await?).await
}

async fn resolve(url: &Url) -> io::Result<Vec<SocketAddr>> {
    let port = url.port_or_known_default().unwrap_or_default();
    let found: Vec<SocketAddr> = match url.host().ok_or(io::ErrorKind::InvalidInput)? {
        Host::Domain(name) => tokio::net::lookup_host((name, port)).await?.collect(),
        Host::Ipv4(address) => vec![(address, port).into()],
        Host::Ipv6(address) => vec![(address, port).into()],
    };
    let canonical = |address: SocketAddr| SocketAddr::new(address.ip().to_canonical(), port);
    Ok(found.into_iter().map(canonical).collect())
}

/// Gives the first connection that succeeds, so that a broken IPv6 route costs little.
async fn connect(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    let deadline = tokio::time::Instant::now() + CONNECT_TIME;
    let mut untried = addresses.into_iter();
    let mut attempts = FuturesUnordered::new();
    let mut last_error = io::ErrorKind::NotFound.into();
    loop {
        attempts.extend(untried.next().map(TcpStream::connect));
        tokio::select! {
            attempt = attempts.next() => match attempt {
                Some(Ok(stream)) => {
                    stream.set_nodelay(true)?;
                    return Ok(stream);
                }
                Some(Err(error)) => last_error = error,
                None => return Err(last_error),
            },
            () = tokio::time::sleep(HEAD_START), if untried.len() > 0 => {}
            () = tokio::time::sleep_until(deadline) => return Err(io::ErrorKind::TimedOut.into()),
        }
    }
}

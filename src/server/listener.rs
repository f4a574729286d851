//! The socket, with or without TLS.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use hyper_util::rt::TokioTimer;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio_util::sync::CancellationToken;

use super::front::Front;
use crate::config::{ServerSettings, SettingsError};

/// How long a connection may take to send a request's head, or sit idle between requests.
const HEAD_TIME: Duration = Duration::from_secs(30);
/// A head is a few hundred bytes, and each slow connection may hold a buffer of this size.
const MAX_HEAD_BYTES: usize = 64 * 1024;

pub(crate) struct Listener {
    socket: tokio::net::TcpListener,
    tls: Option<RustlsConfig>,
    pub address: SocketAddr,
    pub certificate: Option<blake3::Hash>,
}

impl Listener {
    pub(crate) async fn bind(settings: &ServerSettings) -> Result<Self, SettingsError> {
        let tls = match (&settings.tls_cert, &settings.tls_key) {
            (None, None) => None,
            (Some(cert), Some(key)) => Some(RustlsConfig::from_pem_file(cert, key).await.map_err(
                |error| {
                    SettingsError(format!(
                        "server.tls_cert {} and server.tls_key {}: {error}",
                        cert.display(),
                        key.display()
                    ))
                },
            )?),
            _ => {
                return Err(SettingsError(
                    "server.tls_cert and server.tls_key must be set together".to_owned(),
                ));
            }
        };
        let certificate = settings
            .tls_cert
            .iter()
            .flat_map(CertificateDer::from_pem_file)
            .map(|der| blake3::hash(&der))
            .next();
        let bind = || {
            let socket = if settings.listen.is_ipv4() {
                tokio::net::TcpSocket::new_v4()
            } else {
                tokio::net::TcpSocket::new_v6()
            }?;
            socket.set_reuseaddr(true)?;
            socket.bind(settings.listen)?;
            let socket = socket.listen(4096)?;
            std::io::Result::Ok(Self {
                address: socket.local_addr()?,
                socket,
                tls,
                certificate,
            })
        };
        bind().map_err(|error| {
            SettingsError(format!(
                "cannot listen on {}: {error}. Pass another --listen",
                settings.listen
            ))
        })
    }

    pub(crate) fn is_exposed_in_clear(&self) -> bool {
        self.tls.is_none() && !self.address.ip().is_loopback()
    }

    /// Where programs on this machine reach it.
    pub(crate) fn local_url(&self) -> String {
        let ip = match self.address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            ip => ip,
        };
        format!(
            "{}://{}",
            if self.tls.is_some() { "https" } else { "http" },
            SocketAddr::new(ip, self.address.port())
        )
    }

    /// After `stop`, requests under way get `grace` to finish.
    pub(crate) async fn serve(
        self,
        front: Front,
        stop: CancellationToken,
        grace: Duration,
    ) -> std::io::Result<()> {
        let handle = axum_server::Handle::new();
        let mut server = axum_server::Server::<SocketAddr>::from_listener(self.socket)
            .handle(handle.clone())
            .first_request_timeout(HEAD_TIME);
        server
            .http_builder()
            .http1()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIME)
            .max_buf_size(MAX_HEAD_BYTES);
        tokio::spawn(async move {
            stop.cancelled().await;
            handle.graceful_shutdown(Some(grace));
        });
        let service = tower::make::Shared::new(front);
        match self.tls {
            Some(tls) => {
                server
                    .acceptor(RustlsAcceptor::new(tls).acceptor(NoDelayAcceptor))
                    .serve(service)
                    .await
            }
            None => server.acceptor(NoDelayAcceptor).serve(service).await,
        }
    }
}

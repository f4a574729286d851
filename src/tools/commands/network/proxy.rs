//! The HTTP proxy that is a `network: "hosts"` command's only way out.
//!
//! Each command has one of its own, with a port and a credential that end with it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::DropGuard;
use tokio_util::task::TaskTracker;
use url::Url;

use super::admission::{Admission, Admitted};
use super::connection::{Connection, accept_until, read_head};
use super::exchange::{Refused, Server};
use super::relay::ByteCounts;
use super::request::Request;
use super::traffic::{Fault, Host, Obstacle, Traffic};
use crate::contract::{AskingCommand, Call, PerTokenLimit, ToolContext, blocking, random_bytes};
use crate::sandbox::commands::{Loopback, ProxyAddress, Sockets, listen_on};
use crate::sandbox::tcp_table;
use crate::upstream::web::{Web, host_of, loopback_addresses};

/// How long a client may take to send the head of its request.
const HEAD_TIME: Duration = Duration::from_secs(30);

/// A proxy that listens, so that the command can be told its address, but does not answer yet.
pub(in crate::tools::commands) struct UnstartedProxy {
    listener: TcpListener,
    web: Arc<Web>,
    pub address: ProxyAddress,
}

/// Dropping it closes its port and all its connections.
pub(in crate::tools::commands) struct Proxy {
    handler: Arc<Handler>,
    closer: DropGuard,
    tasks: TaskTracker,
}

/// Serves the connections of one proxy.
struct Handler {
    admission: Admission,
    context: Arc<ToolContext>,
    /// Hashes compare in constant time.
    credential: blake3::Hash,
    sockets: Sockets,
    connections: PerTokenLimit,
    traffic: Arc<Traffic>,
}

impl UnstartedProxy {
    /// This blocks.
    pub(crate) fn bind(loopback: Option<&Loopback>, web: &Arc<Web>) -> io::Result<Self> {
        let listener = listen_on(loopback)?;
        let address = ProxyAddress {
            port: listener.local_addr()?.port(),
            credential: format!("command:{:032x}", u128::from_le_bytes(random_bytes())),
            // Only through the proxy does `localhost` also lead to the machine's listed ports.
            bypasses_loopback: loopback.is_some() && !web.allows_a_local_port(),
        };
        Ok(Self {
            listener,
            web: Arc::clone(web),
            address,
        })
    }

    /// `sockets` are the command's, and `connections` is the limit that all proxies share.
    pub(crate) fn start(
        self,
        call: &Call,
        command: AskingCommand,
        sockets: Sockets,
        connections: &PerTokenLimit,
    ) -> Proxy {
        let handler = Arc::new(Handler {
            admission: Admission {
                web: self.web,
                observer: Arc::clone(&call.observer),
                command,
            },
            context: Arc::clone(&call.context),
            credential: blake3::hash(self.address.credential.as_bytes()),
            sockets,
            connections: connections.clone(),
            traffic: Arc::default(),
        });
        // A pause cuts the network at once, while the command still has a second to end in.
        let closing = call.halt.child_token();
        let tasks = TaskTracker::new();
        let serving = Arc::clone(&handler);
        let serve = move |stream| Arc::clone(&serving).serve(stream);
        tasks.spawn(accept_until(
            closing.clone(),
            self.listener,
            tasks.clone(),
            serve,
        ));
        Proxy {
            handler,
            closer: closing.drop_guard(),
            tasks,
        }
    }
}

impl Proxy {
    pub(crate) fn traffic(&self) -> Arc<Traffic> {
        Arc::clone(&self.handler.traffic)
    }

    /// Closes the proxy, and records each host with its bytes.
    pub(crate) async fn finish(self) {
        drop(self.closer);
        self.tasks.close();
        self.tasks.wait().await;
        let hosts = self.handler.traffic.records();
        if !hosts.is_empty() {
            // The log's failure shows in the next call.
            drop(self.handler.admission.observer.record_hosts(hosts).await);
        }
    }
}

impl Handler {
    async fn serve(self: Arc<Self>, stream: TcpStream) -> io::Result<()> {
        let Some(_permit) = self.connections.take_if_free(&self.context) else {
            // With no answer, since one could keep the socket open beyond the limit.
            self.traffic.note_fault(Fault::TooManyConnections);
            return Ok(());
        };
        let is_from_neighbour = self.sockets.is_from_neighbour(&stream).await?;
        let mut client = Connection::new(stream);
        if is_from_neighbour {
            let fault = Fault::NoCredential;
            return client.answer(fault.status(), &fault.explained()).await;
        }
        let request = match tokio::time::timeout(HEAD_TIME, read_head(&mut client.reader)).await? {
            Ok(head) => Request::parse(&head).and_then(|request| self.authenticate(request)),
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => Err(Fault::HeadTooLarge),
            Err(error) => return Err(error),
        };
        match request {
            Ok(request) => self.pass_on(client, &request).await,
            Err(fault) => self.refuse(client, fault).await,
        }
    }

    fn authenticate(&self, request: Request) -> Result<Request, Fault> {
        if request.credential.as_deref().map(blake3::hash) != Some(self.credential) {
            return Err(Fault::NoCredential);
        }
        self.traffic.note_login();
        Ok(request)
    }

    async fn refuse(&self, client: Connection, fault: Fault) -> io::Result<()> {
        self.traffic.note_fault(fault);
        client.answer(fault.status(), &fault.explained()).await
    }

    async fn pass_on(&self, client: Connection, request: &Request) -> io::Result<()> {
        if let Some(stream) = self.on_private_loopback(&request.target).await {
            let unrecorded = ByteCounts::default();
            Server::direct(stream)
                .serve(client, request, &unrecorded)
                .await?;
            return Ok(());
        }
        if let Some(port) = self.closed_local_port(&request.target).await {
            self.traffic.note_closed_port(port);
            // A reset is the nearest thing to a refused connection, which a loop that waits for a
            // server expects.
            return Ok(());
        }
        let host = match self.traffic.host(host_of(&request.target)) {
            Ok(host) => host,
            Err(fault) => return self.refuse(client, fault).await,
        };
        let Admitted { server, withdrawn } =
            match self.admission.admit(&client, request, &host).await {
                Ok(admitted) => admitted,
                Err(obstacle) => return self.turn_away(client, &host, obstacle).await,
            };
        host.note_connection();
        tokio::select! {
            biased;
            () = withdrawn => self.admission.note_obstacle(&host, Obstacle::Withdrawn),
            served = server.serve(client, request, &host.bytes) => {
                if let Some(Refused { client, error }) = served? {
                    self.turn_away(client, &host, error.into()).await?;
                }
            }
        }
        Ok(())
    }

    async fn turn_away(
        &self,
        client: Connection,
        host: &Host,
        obstacle: Obstacle,
    ) -> io::Result<()> {
        self.admission.note_obstacle(host, obstacle.clone());
        client
            .answer(obstacle.status(), &obstacle.explained(&host.name))
            .await
    }

    /// The command could connect there itself, so nobody is asked.
    async fn on_private_loopback(&self, target: &Url) -> Option<TcpStream> {
        for address in loopback_addresses(target) {
            if let Some(stream) = self.sockets.connect_privately(address).await {
                self.traffic.note_open_port(address.port());
                return Some(stream);
            }
        }
        None
    }

    /// The port, if the command means a server of its token's that is not up, and none of the
    /// machine's.
    async fn closed_local_port(&self, target: &Url) -> Option<u16> {
        let port = loopback_addresses(target).first()?.port();
        let is_closed = self.sockets.is_private()
            && self.admission.web.is_plainly_private(target).await
            && !blocking(tcp_table::listening_ports).await.contains(&port);
        is_closed.then_some(port)
    }
}

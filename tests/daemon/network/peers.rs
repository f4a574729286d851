//! Both ends of a proxied connection, played by the test. They need no sandbox and no other program.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};

use base64::Engine;

use crate::support::*;

/// No name server is asked for it, since a label has 63 letters at most.
pub const UNKNOWN_NAME: &str =
    "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa.test";

/// A server that does only what the test makes it do.
pub struct Site {
    listener: TcpListener,
    /// As `name:port`.
    pub host: String,
}

impl Site {
    pub fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let host = listener.local_addr().unwrap().to_string();
        Self { listener, host }
    }

    pub fn accept(&self) -> Peer {
        Peer::of(eventually("a connection comes", || self.listener.accept().ok()).0)
    }

    #[track_caller]
    pub fn assert_untouched(&self) {
        assert_eq!(
            self.listener.accept().unwrap_err().kind(),
            ErrorKind::WouldBlock
        );
    }
}

/// It refuses connections, and no other test can get it meanwhile.
pub struct ClosedPort {
    _socket: tokio::net::TcpSocket,
    pub address: SocketAddr,
}

impl ClosedPort {
    pub fn new() -> Self {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        Self {
            address: socket.local_addr().unwrap(),
            _socket: socket,
        }
    }
}

/// Settings under which these sites may be asked for, although they are local.
pub fn listing(hosts: &[&str]) -> String {
    format!("web.allow_private_hosts = {hosts:?}\n")
}

pub struct Peer(pub TcpStream);

impl Peer {
    pub fn of(stream: TcpStream) -> Self {
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(stream)
    }

    pub fn connect(address: &str) -> Self {
        Self::of(TcpStream::connect(address).unwrap())
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.write_all(bytes.as_ref()).unwrap();
    }

    pub fn read_to(&mut self, end: &str) -> String {
        let mut bytes = Vec::new();
        while !bytes.ends_with(end.as_bytes()) {
            let mut byte = [0];
            self.0.read_exact(&mut byte).unwrap();
            bytes.extend(byte);
        }
        String::from_utf8(bytes).unwrap()
    }

    pub fn head(&mut self) -> String {
        self.read_to("\r\n\r\n")
    }

    #[track_caller]
    pub fn assert_reset(&mut self) {
        let error = self.0.read_to_end(&mut Vec::new()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ConnectionReset);
    }

    /// By a reset or a close.
    #[track_caller]
    pub fn await_end(&mut self) {
        if let Err(error) = self.0.read_to_end(&mut Vec::new()) {
            assert_eq!(error.kind(), ErrorKind::ConnectionReset);
        }
    }

    pub fn rest(&mut self) -> String {
        std::io::read_to_string(&mut self.0).unwrap()
    }
}

/// A job on `network: "hosts"` that only prints its proxy, which the test then uses in its place.
pub struct Command {
    agent: Client,
    pub job: Value,
    pub proxy: String,
    pub login: String,
}

impl Command {
    pub const LINE: &str = "echo $HTTPS_PROXY; read -r line";

    pub fn start(agent: &Client) -> Self {
        Self::start_as(agent, Self::LINE)
    }

    pub fn start_as(agent: &Client, line: &str) -> Self {
        Self::start_with(agent, line, "")
    }

    pub fn start_with(agent: &Client, line: &str, stdin: &str) -> Self {
        let arguments =
            json!({"command": line, "stdin": stdin, "background": true, "network": "hosts"});
        let job = agent.run("run_shell_command", arguments);
        let url = await_output(agent, &job, "\n")["stdout"].take();
        let url = url
            .as_str()
            .unwrap()
            .trim()
            .strip_prefix("http://")
            .unwrap();
        let (credential, proxy) = url.split_once('@').unwrap();
        let encoded = base64::prelude::BASE64_STANDARD.encode(credential);
        Self {
            agent: agent.clone(),
            job,
            proxy: proxy.to_owned(),
            login: format!("Proxy-Authorization: Basic {encoded}\r\n"),
        }
    }

    /// `rest` is further header lines, the empty line, and any body.
    pub fn send(&self, request_line: &str, rest: &str) -> Peer {
        let mut client = Peer::connect(&self.proxy);
        client.send(format!("{request_line} HTTP/1.1\r\n{}{rest}", self.login));
        client
    }

    pub fn connect(&self, host: &str) -> Peer {
        self.send(&format!("CONNECT {host}"), "\r\n")
    }

    /// Gives the client's end and the server's.
    #[track_caller]
    pub fn tunnel(&self, site: &Site) -> (Peer, Peer) {
        let mut client = self.connect(&site.host);
        assert_has(client.head(), "HTTP/1.1 200 ");
        (client, site.accept())
    }

    /// Gives the id of the approval that the host waits for.
    #[track_caller]
    pub fn is_kept_from(&self, host: &str) -> String {
        assert_has(self.connect(host).rest(), "needs the operator's approval");
        let blocked = self.reply()["blocked_hosts"].take();
        let mut entries = blocked.as_array().unwrap().iter();
        let entry = entries.find(|entry| entry["host"] == host).unwrap();
        entry["approval_id"].as_str().unwrap().to_owned()
    }

    pub fn reply(&self) -> Value {
        self.agent
            .run("read_job", json!({"job_id": self.job["job_id"]}))
    }

    pub fn end(&self) -> Value {
        stop_job(&self.agent, &self.job)
    }

    pub fn recorded_hosts(&self, booth: &Booth) -> Value {
        recorded_hosts(booth, &self.job)
    }
}

pub fn recorded_hosts(booth: &Booth, reply: &Value) -> Value {
    let path = format!("/v1/calls/{}", reply["call_id"].as_str().unwrap());
    booth.operator.get(&path).body()["hosts"].take()
}

/// A daemon with no sandbox, where the test can reach a command's proxy.
pub fn unconfined(settings: &str) -> (Booth, Client) {
    Booth::trusting(&format!(
        "commands.sandbox = 'none'\n{NO_RATE_LIMITS}\n{settings}"
    ))
}

/// The same, with a site that may be asked for.
pub fn with_site() -> (Booth, Client, Site) {
    let site = Site::new();
    let (booth, agent) = unconfined(&listing(&[&site.host]));
    (booth, agent, site)
}

/// Gives the grant's id.
pub fn grant_host(booth: &Booth, host: &str) -> String {
    let rule = json!({"tools": ["run_shell_command"], "network": "hosts", "hosts": [host]});
    let grant = booth.operator.post("/v1/grants", rule).body();
    grant["id"].as_str().unwrap().to_owned()
}

//! HTTP with one token.

use std::io::{BufRead, BufReader, Lines, Write};
use std::net::TcpStream;
use std::sync::LazyLock;

use reqwest::Method;
use reqwest::blocking::{RequestBuilder, Response};
use reqwest::header::HeaderMap;

use super::{PATIENCE, Value};

static HTTP: LazyLock<reqwest::blocking::Client> =
    LazyLock::new(|| Client::builder().tls_certs_only([]).build().unwrap());

#[derive(Clone)]
pub struct Client {
    url: String,
    pub secret: String,
    headers: Vec<(String, String)>,
}

impl Client {
    pub fn new(url: &str, secret: &str) -> Self {
        Self {
            url: url.to_owned(),
            secret: secret.to_owned(),
            headers: Vec::new(),
        }
    }

    #[allow(deprecated)]
    pub fn builder() -> reqwest::blocking::ClientBuilder {
        drop(rustls::crypto::ring::default_provider().install_default());
        // A port may pass to another test's daemon, so no connection is kept for long.
        reqwest::blocking::Client::builder()
            .no_proxy()
            .timeout(PATIENCE)
            .pool_idle_timeout(std::time::Duration::from_secs(1))
    }

    /// The same token at a daemon that was started again.
    pub fn at(&self, url: &str) -> Self {
        Self {
            url: url.to_owned(),
            ..self.clone()
        }
    }

    pub fn header(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.push((name.to_owned(), value.to_owned()));
        client
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = HTTP.request(method, format!("{}{path}", self.url));
        let request = if self.secret.is_empty() {
            request
        } else {
            request.bearer_auth(&self.secret)
        };
        self.headers.iter().fold(request, |request, (name, value)| {
            request.header(name, value.as_bytes())
        })
    }

    /// A connection on which a request has been started. `head` lacks its last line end.
    pub fn send_raw(&self, head: &str, body: &[u8]) -> TcpStream {
        let address = self.url.strip_prefix("http://").unwrap();
        let mut connection = TcpStream::connect(address).unwrap();
        connection.set_read_timeout(Some(PATIENCE)).unwrap();
        let secret = &self.secret;
        let head = format!("{head}\r\nHost: {address}\r\nAuthorization: Bearer {secret}\r\n\r\n");
        connection.write_all(head.as_bytes()).unwrap();
        connection.write_all(body).unwrap();
        connection
    }

    pub fn get(&self, path: &str) -> Answer {
        Answer::to(self.request(Method::GET, path))
    }

    pub fn post(&self, path: &str, body: Value) -> Answer {
        Answer::to(self.request(Method::POST, path).json(&body))
    }

    pub fn patch(&self, path: &str, body: Value) -> Answer {
        Answer::to(self.request(Method::PATCH, path).json(&body))
    }

    pub fn delete(&self, path: &str) -> Answer {
        Answer::to(self.request(Method::DELETE, path))
    }

    pub fn calling(&self, tool: &str) -> RequestBuilder {
        self.request(Method::POST, &format!("/v1/tools/{tool}/call"))
    }

    pub fn call(&self, tool: &str, arguments: Value) -> Answer {
        Answer::to(self.calling(tool).json(&arguments))
    }

    /// The output of a call that must succeed.
    #[track_caller]
    pub fn run(&self, tool: &str, arguments: Value) -> Value {
        self.call(tool, arguments).body()["output"].take()
    }

    pub fn tool_names(&self) -> Vec<String> {
        super::texts(&self.get("/v1/tools").body()["tools"], "name")
            .into_iter()
            .map(str::to_owned)
            .collect()
    }

    pub fn events(&self) -> Events {
        Events::of(self.request(Method::GET, "/v1/events"))
    }
}

pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub bytes: Vec<u8>,
    pub text: String,
    pub json: Value,
}

impl Answer {
    pub fn to(request: RequestBuilder) -> Self {
        let response = request.send().unwrap();
        let (status, headers, bytes) = (
            response.status().as_u16(),
            response.headers().clone(),
            response.bytes().unwrap().to_vec(),
        );
        Self {
            status,
            headers,
            json: serde_json::from_slice(&bytes).unwrap_or_default(),
            text: String::from_utf8_lossy(&bytes).into(),
            bytes,
        }
    }

    #[track_caller]
    pub fn body(self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text);
        self.json
    }

    /// Checks that this is a problem reply with that status and code, and gives its detail.
    #[track_caller]
    pub fn refused(&self, status: u16, code: &str) -> String {
        assert_eq!(
            (self.status, self.json["code"].as_str()),
            (status, Some(code)),
            "{}",
            self.text
        );
        assert_eq!(self.headers["content-type"], "application/problem+json");
        self.json["detail"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn approval_id(&self) -> String {
        self.refused(403, "approval_required");
        self.json["approval_id"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn call_id(&self) -> String {
        self.json["call_id"]
            .as_str()
            .unwrap_or_else(|| panic!("no call_id in {}", self.text))
            .to_owned()
    }
}

/// Server-sent events, each as its name and its data.
pub struct Events(Lines<BufReader<Response>>);

impl Events {
    pub fn of(request: RequestBuilder) -> Self {
        Self(BufReader::new(request.send().unwrap().error_for_status().unwrap()).lines())
    }

    pub fn until(&mut self, name: &str) -> Value {
        self.find(|event| event.0 == name)
            .unwrap_or_else(|| panic!("the stream ended before {name}"))
            .1
    }
}

impl Iterator for Events {
    type Item = (String, Value);

    fn next(&mut self) -> Option<Self::Item> {
        let (mut name, started) = (String::new(), std::time::Instant::now());
        for line in self.0.by_ref().map(Result::unwrap) {
            assert!(started.elapsed() < PATIENCE, "only keep-alives came");
            match line.split_once(": ") {
                Some(("event", value)) => name = value.to_owned(),
                Some(("data", value)) => return Some((name, serde_json::from_str(value).unwrap())),
                _ => {}
            }
        }
        None
    }
}

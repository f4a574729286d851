//! The daemon as it is reached from elsewhere: over TLS, and behind a reverse proxy.

use std::process::{Command, Stdio};

use crate::support::*;

#[test]
fn tls_serves_clients_and_the_command_line_which_knows_the_certificate() {
    let setup = Setup::new(
        "server.tls_cert = 'cert.pem'\nserver.tls_key = 'ws/server-secret'\nserver.allowed_hosts = ['booth.test']",
    );
    let issued = rcgen::generate_simple_self_signed(["booth.test".to_owned()]).unwrap();
    setup.write("../cert.pem", issued.cert.pem());
    setup.write("server-secret", issued.signing_key.serialize_pem());
    let booth = setup.start();
    let address: std::net::SocketAddr =
        booth.url.strip_prefix("https://").unwrap().parse().unwrap();
    let trusted = reqwest::Certificate::from_der(issued.cert.der()).unwrap();
    let https = Client::builder()
        .tls_certs_only([trusted])
        .resolve("booth.test", address)
        .build()
        .unwrap();
    Answer::to(
        https
            .get(format!("https://booth.test:{}/v1/tools", address.port()))
            .bearer_auth(&booth.agent.secret),
    )
    .body();
    assert_has(
        booth.cli_failure(&["call", "read_file", r#"{"path": "server-secret"}"#]),
        "access_denied",
    );

    let note = std::fs::read_to_string(booth.data.join("daemon.json")).unwrap();
    std::fs::write(
        booth.data.join("daemon.json"),
        note.replace(r#""certificate":""#, r#""certificate":"0"#),
    )
    .unwrap();
    assert_has(booth.cli_failure(&["tools"]), "certificate");
}

#[test]
#[ignore = "needs nginx"]
fn calls_and_events_pass_a_reverse_proxy_with_a_path_prefix() {
    let booth = Booth::with("server.public_url = 'http://booth.test/tools'");
    let port = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    let server = format!(
        "listen 127.0.0.1:{port}; location /tools/ {{ proxy_pass {}/; proxy_http_version 1.1; }}",
        booth.url
    );
    booth.write("../nginx.conf", format!("daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off; server {{ {server} }} }}"));
    let mut nginx = Command::new("nginx");
    let _nginx = Process(
        nginx
            .args(["-e", "stderr", "-c", "nginx.conf", "-p"])
            .arg(booth.home())
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    );
    eventually("nginx listens", || {
        std::net::TcpStream::connect(("127.0.0.1", port)).ok()
    });

    let through = |client: &Client| {
        client
            .at(&format!("http://127.0.0.1:{port}/tools"))
            .header("Origin", "http://booth.test")
    };
    let (operator, agent) = (through(&booth.operator), through(&booth.agent));
    let mut events = operator.events();
    let held =
        std::thread::spawn(move || agent.run("write_file", json!({"path": "a", "content": "x"})));
    booth.approve(events.until("approval_requested")["id"].as_str().unwrap());
    held.join().unwrap();
    events.until("tool_call_finished");
    assert_has(operator.get("/docs/").text, "swagger");
}

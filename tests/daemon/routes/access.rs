use reqwest::Method;

use crate::support::*;

const OPERATOR_ROUTES: &[(Method, &str)] = &[
    (Method::POST, "/v1/agent/tools/write_file/approve"),
    (Method::DELETE, "/v1/agent/tools/write_file/approve"),
    (Method::GET, "/v1/approvals"),
    (Method::POST, "/v1/approvals/x/approve"),
    (Method::POST, "/v1/approvals/x/deny"),
    (Method::GET, "/v1/grants"),
    (Method::POST, "/v1/grants"),
    (Method::DELETE, "/v1/grants/x"),
    (Method::GET, "/v1/tokens"),
    (Method::POST, "/v1/tokens"),
    (Method::DELETE, "/v1/tokens/agent"),
    (Method::GET, "/v1/audit"),
    (Method::GET, "/v1/audit/verify"),
    (Method::POST, "/v1/undo"),
    (Method::GET, "/v1/changes"),
    (Method::GET, "/v1/activity"),
    (Method::PATCH, "/v1/tokens/agent"),
    (Method::GET, "/v1/policy"),
    (Method::PATCH, "/v1/policy"),
    (Method::POST, "/v1/pairings"),
    (Method::GET, "/v1/consents/prompt"),
    (Method::POST, "/v1/consents"),
    (Method::GET, "/v1/tools?all=true"),
];

#[test]
fn an_agent_reaches_none_of_the_operators_routes() {
    let booth = Booth::start();
    for (method, path) in OPERATOR_ROUTES {
        Answer::to(booth.agent.request(method.clone(), path)).refused(403, "forbidden");
    }
    booth
        .agent
        .call("undo", json!({"token": "agent"}))
        .refused(404, "unknown_tool");
}

#[test]
fn every_documented_route_needs_a_token_unless_it_is_marked_open() {
    let booth = Booth::start();
    let document = booth.agent.get("/openapi/api.json").body();
    for stranger in [
        Client::new(&booth.url, ""),
        Client::new(&booth.url, "tb_wrong"),
    ] {
        for (path, item) in document["paths"].as_object().unwrap() {
            for (method, _) in item
                .as_object()
                .unwrap()
                .iter()
                .filter(|(_, operation)| operation.get("security").is_none())
            {
                let answer = Answer::to(stranger.request(
                    method.to_uppercase().parse().unwrap(),
                    &path.replace(['{', '}'], ""),
                ));
                answer.refused(401, "unauthenticated");
                assert_eq!(answer.headers["www-authenticate"], "Bearer");
            }
        }
        assert_eq!(stranger.get("/healthz").body()["status"], "ok");
    }
}

#[test]
fn no_header_widens_a_tokens_rights() {
    let booth = Booth::start();
    let write = json!({"path": "a", "content": "x"});
    booth
        .agent
        .header("Toolbooth-Autonomous", "false")
        .header("Toolbooth-Username", "operator")
        .call("write_file", write.clone())
        .approval_id();
    let reader =
        booth.token(json!({"name": "reader", "allowed_tools": ["read_file"], "interactive": true}));
    reader
        .header("Toolbooth-Allowed-Tools", "write_file")
        .call("write_file", write)
        .refused(403, "tool_not_allowed");
    booth
        .agent
        .header("Toolbooth-Working-Directory", "..")
        .call("list_files", json!({}))
        .refused(403, "access_denied");
    assert!(!booth.has("a"));
}

#[test]
fn headers_narrow_the_context() {
    let (booth, agent) = Booth::trusting("");
    booth.write("sub/a.txt", "inner");
    assert_eq!(
        agent
            .header("Toolbooth-Allowed-Tools", "read_file, search")
            .tool_names(),
        ["read_file", "search"]
    );
    let without = agent
        .header("Toolbooth-Disallowed-Tools", "search")
        .header("Toolbooth-Disallowed-Tools", "read_file");
    without
        .call("read_file", json!({"path": "sub/a.txt"}))
        .refused(403, "tool_not_allowed");
    agent
        .header("Toolbooth-Autonomous", "true")
        .call("write_file", json!({"path": "b", "content": ""}))
        .approval_id();
    agent
        .header("Toolbooth-Autonomous", "maybe")
        .get("/v1/tools")
        .refused(400, "invalid_request");
    let read = agent
        .header("Toolbooth-Working-Directory", "sub")
        .run("read_file", json!({"path": "a.txt"}));
    assert_eq!(
        (&read["path"], &read["content"]),
        (&json!("a.txt"), &json!("inner"))
    );
}

#[test]
fn a_foreign_host_or_origin_is_refused() {
    let booth = Booth::with(
        "server.allowed_hosts = ['booth.lan']\nserver.allowed_origins = ['http://localhost:3000/']",
    );
    for host in [
        "evil.example",
        "127.0.0.1.evil.example",
        "localhost@evil.example",
    ] {
        assert_has(
            booth
                .agent
                .header("Host", host)
                .get("/v1/tools")
                .refused(403, "forbidden"),
            "allowed_hosts",
        );
    }
    for host in ["booth.lan:7420", "LOCALHOST", "[::1]:7420"] {
        booth.agent.header("Host", host).get("/v1/tools").body();
    }
    for origin in ["http://evil.example", "null", "http://localhost:3001"] {
        assert_has(
            booth
                .agent
                .header("Origin", origin)
                .get("/v1/tools")
                .refused(403, "forbidden"),
            "allowed_origins",
        );
    }
    booth
        .agent
        .header("Origin", &booth.url)
        .get("/v1/tools")
        .body();
}

#[test]
fn a_listed_origin_gets_cors_headers_on_preflights_and_errors() {
    let booth = Booth::with("server.allowed_origins = ['http://localhost:3000']");
    let page = Client::new(&booth.url, "").header("Origin", "http://localhost:3000");
    let asked = "authorization,x-session-id,mcp-protocol-version,mcp-method,mcp-name";
    let preflight = page
        .header("Access-Control-Request-Method", "POST")
        .header("Access-Control-Request-Headers", asked);
    let preflight = Answer::to(preflight.request(Method::OPTIONS, "/mcp"));
    assert_eq!(
        (
            preflight.status,
            preflight.headers["access-control-allow-headers"]
                .to_str()
                .unwrap()
        ),
        (200, asked)
    );
    for answer in [preflight, page.get("/v1/tools"), page.get("/nothing")] {
        assert_eq!(
            answer.headers["access-control-allow-origin"],
            "http://localhost:3000"
        );
    }
}

#[test]
fn unknown_routes_methods_and_queries_are_problems() {
    let booth = Booth::start();
    booth.agent.get("/v2").refused(404, "not_found");
    booth
        .agent
        .delete("/v1/tools")
        .refused(405, "invalid_request");
    booth
        .agent
        .get("/v1/tools/%ff")
        .refused(400, "invalid_request");
    assert_has(
        booth
            .agent
            .get("/v1/tools?format=bard")
            .refused(400, "invalid_request"),
        "anthropic",
    );
}

#[test]
fn the_docs_are_open_and_load_nothing_from_outside() {
    let booth = Booth::start();
    let stranger = Client::new(&booth.url, "");
    let page = stranger.get("/docs");
    assert_has(&page.text, "swagger-ui-bundle.js");
    assert_lacks(&page.text, "https://");
    assert!(stranger.get("/docs/swagger-ui-bundle.js").text.len() > 100_000);
    assert_has(
        stranger.get("/docs/swagger-initializer.js").text,
        r#""validatorUrl": "none""#,
    );
}

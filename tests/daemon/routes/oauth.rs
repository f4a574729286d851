use reqwest::Method;
use url::{Url, form_urlencoded};

use crate::support::*;

const SETTINGS: &str = "server.public_url = 'https://booth.example'\noauth.enabled = true\n";
const RESOURCE: &str = "https://booth.example/mcp";
const CALLBACK: &str = "https://chat.example/callback?tab=1";
/// RFC 7636's own example.
const VERIFIER: &str = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk";
const CHALLENGE: &str = "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM";

fn stranger(booth: &Booth, method: Method, path: &str) -> reqwest::blocking::RequestBuilder {
    let http = Client::builder().redirect(reqwest::redirect::Policy::none());
    let url = format!("{}{path}", booth.url);
    http.build().unwrap().request(method, url)
}

/// With `changes` laid over it. A null takes a field out.
fn changed(mut fields: Value, changes: Value) -> Value {
    let object = fields.as_object_mut().unwrap();
    object.extend(changes.as_object().unwrap().clone());
    object.retain(|_, value| !value.is_null());
    fields
}

fn encoded(fields: &Value) -> String {
    let fields = fields.as_object().unwrap().iter();
    let pairs = fields.map(|(name, value)| (name, value.as_str().unwrap()));
    let mut form = form_urlencoded::Serializer::new(String::new());
    form.extend_pairs(pairs).finish()
}

fn post_form(booth: &Booth, path: &str, fields: &Value) -> Answer {
    Answer::to(stranger(booth, Method::POST, path).body(encoded(fields)))
}

fn register(booth: &Booth, metadata: Value) -> Answer {
    Answer::to(stranger(booth, Method::POST, "/oauth/register").json(&metadata))
}

#[track_caller]
fn assert_refused(answer: Answer, status: u16, error: &str, cause: &str) {
    assert_eq!(answer.status, status, "{}", answer.text);
    assert_eq!(answer.json["error"], error, "{}", answer.text);
    assert_has(&answer.json["error_description"], cause);
}

/// A registered client.
struct App {
    id: Value,
}

impl App {
    fn register(booth: &Booth) -> Self {
        let metadata = json!({"client_name": "Chat", "redirect_uris": [CALLBACK]});
        Self {
            id: register(booth, metadata).json["client_id"].take(),
        }
    }

    fn request(&self, changes: Value) -> Value {
        let request = json!({
            "response_type": "code", "client_id": self.id, "redirect_uri": CALLBACK, "state": "a&b",
            "code_challenge": CHALLENGE, "code_challenge_method": "S256", "resource": RESOURCE,
        });
        changed(request, changes)
    }

    fn authorize(&self, booth: &Booth, changes: Value) -> Answer {
        let path = format!("/oauth/authorize?{}", encoded(&self.request(changes)));
        Answer::to(stranger(booth, Method::GET, &path))
    }

    /// What the client finds in its callback's query.
    fn answer(&self, booth: &Booth, token: Value) -> Value {
        let decision = json!({"request": self.request(json!({})), "token": token});
        let answer = booth.operator.post("/v1/consents", decision).body();
        let address = Url::parse(answer["redirect_to"].as_str().unwrap()).unwrap();
        assert!(address.as_str().starts_with(CALLBACK));
        address.query_pairs().into_owned().collect()
    }

    fn code(&self, booth: &Booth) -> Value {
        self.answer(booth, json!({"name": "chat"}))["code"].take()
    }

    fn trade(&self, booth: &Booth, code: &Value, changes: Value) -> Answer {
        let form = json!({
            "grant_type": "authorization_code", "client_id": self.id, "code": code,
            "code_verifier": VERIFIER, "redirect_uri": CALLBACK, "resource": RESOURCE,
        });
        post_form(booth, "/oauth/token", &changed(form, changes))
    }

    fn connect(&self, booth: &Booth) -> Value {
        self.trade(booth, &self.code(booth), json!({})).body()
    }

    fn refresh(&self, booth: &Booth, tokens: &Value) -> Answer {
        let form = json!({
            "grant_type": "refresh_token", "client_id": self.id, "refresh_token": tokens["refresh_token"],
        });
        post_form(booth, "/oauth/token", &form)
    }
}

fn holder(booth: &Booth, tokens: &Value) -> Client {
    Client::new(&booth.url, tokens["access_token"].as_str().unwrap())
}

fn is_accepted(booth: &Booth, tokens: &Value) -> bool {
    holder(booth, tokens).get("/v1/tools").status == 200
}

fn token_names(booth: &Booth) -> String {
    texts(&booth.operator.get("/v1/tokens").body()["tokens"], "name").join(" ")
}

#[test]
fn it_is_off_by_default_and_needs_a_safe_public_url() {
    let booth = Booth::start();
    let metadata = booth.agent.get("/.well-known/oauth-authorization-server");
    assert_has(metadata.refused(404, "not_found"), "oauth.enabled");
    assert_has(
        register(&booth, json!({})).refused(404, "not_found"),
        "oauth.enabled",
    );
    for url in ["", "server.public_url = 'http://booth.example'"] {
        let setup = Setup::new(&format!("oauth.enabled = true\n{url}"));
        assert_has(setup.failed_start(), "server.public_url with https://");
    }
}

#[test]
fn a_refusal_leads_to_metadata_that_names_the_very_url() {
    let booth = Booth::with(SETTINGS);
    let refusal = Answer::to(stranger(&booth, Method::POST, "/mcp?replies=text"));
    let path = "/.well-known/oauth-protected-resource/mcp?replies=text";
    assert_eq!(
        refusal.headers["www-authenticate"],
        format!("Bearer resource_metadata=\"https://booth.example{path}\"")
    );
    let resource = Answer::to(stranger(&booth, Method::GET, path)).body();
    assert_eq!(resource["resource"], format!("{RESOURCE}?replies=text"));
    let path = "/.well-known/oauth-authorization-server";
    let server = Answer::to(stranger(&booth, Method::GET, path)).body();
    assert_eq!(resource["authorization_servers"], json!([server["issuer"]]));
}

#[test]
fn consent_gives_an_ordinary_agent_token_with_the_operators_scope() {
    let booth = Booth::with(SETTINGS);
    let app = App::register(&booth);
    let asked = json!({"scope": "read write operator"});
    let sent_on = app.authorize(&booth, asked.clone());
    let query = encoded(&app.request(asked));
    assert_eq!(
        sent_on.headers["location"],
        format!("https://booth.example/#authorize?{query}")
    );
    assert_eq!(
        booth
            .operator
            .get(&format!("/v1/consents/prompt?{query}"))
            .body(),
        json!({"client_name": "Chat", "redirect_uri": CALLBACK, "permissions": ["read", "write"]})
    );

    let answer = app.answer(&booth, json!({"name": "chat", "permissions": ["read"]}));
    assert_eq!(answer["state"], "a&b");
    assert_eq!(answer["iss"], "https://booth.example");
    assert_eq!(token_names(&booth), "operator agent");
    let tokens = app.trade(&booth, &answer["code"], json!({})).body();
    assert_eq!(tokens["scope"], "read");
    assert_eq!(token_names(&booth), "operator agent chat");

    let chat = holder(&booth, &tokens);
    chat.run("list_files", json!({}));
    assert_eq!(booth.calls("")[0]["token"], "chat");
    let write = chat.call("write_file", json!({"path": "a", "content": ""}));
    write.refused(403, "tool_not_allowed");
    chat.get("/v1/approvals").refused(403, "forbidden");
    let by_refresh_token = Client::new(&booth.url, tokens["refresh_token"].as_str().unwrap());
    by_refresh_token
        .get("/v1/tools")
        .refused(401, "unauthenticated");
    assert_has(booth.operator.get("/v1/audit").text, "oauth_consent");

    booth.cli(&["token", "revoke", "chat"]);
    assert!(!is_accepted(&booth, &tokens));
    // A later token of that name is no part of the family.
    booth.token(json!({"name": "chat"}));
    assert_refused(
        app.refresh(&booth, &tokens),
        400,
        "invalid_grant",
        "revoked",
    );
}

#[test]
fn a_declined_client_is_told_so_and_gets_nothing() {
    let booth = Booth::with(SETTINGS);
    assert_eq!(
        App::register(&booth).answer(&booth, Value::Null),
        json!({"tab": "1", "error": "access_denied", "state": "a&b", "iss": "https://booth.example"})
    );
}

#[test]
fn consent_cannot_take_over_another_token() {
    let booth = Booth::with(SETTINGS);
    let app = App::register(&booth);
    let decision = json!({"request": app.request(json!({})), "token": {"name": "operator"}});
    let refusal = booth.operator.post("/v1/consents", decision);
    assert_has(refusal.refused(409, "conflict"), "is taken");
    let code = app.code(&booth);
    booth.token(json!({"name": "chat"}));
    assert_refused(
        app.trade(&booth, &code, json!({})),
        400,
        "invalid_grant",
        "is taken",
    );
}

#[test]
fn a_faulty_request_is_refused_in_place_and_not_redirected() {
    let booth = Booth::with(SETTINGS);
    let app = App::register(&booth);
    for (changes, error, cause) in [
        (
            json!({"redirect_uri": "https://evil.example/callback?tab=1"}),
            "invalid_redirect_uri",
            "registered",
        ),
        (
            json!({"redirect_uri": "https://chat.example/callback"}),
            "invalid_redirect_uri",
            "registered",
        ),
        (
            json!({"redirect_uri": "https://chat.example:8443/callback?tab=1"}),
            "invalid_redirect_uri",
            "registered",
        ),
        (
            json!({"resource": "https://other.example/mcp"}),
            "invalid_target",
            RESOURCE,
        ),
        (
            json!({"resource": "https://booth.example.evil.example/mcp"}),
            "invalid_target",
            RESOURCE,
        ),
        (
            json!({"code_challenge_method": "plain"}),
            "invalid_request",
            "S256",
        ),
        (
            json!({"code_challenge": null}),
            "invalid_request",
            "code_challenge",
        ),
        (
            json!({"response_type": "token"}),
            "unsupported_response_type",
            "code",
        ),
        (
            json!({"state": "x".repeat(17_000)}),
            "invalid_request",
            "16 KB",
        ),
    ] {
        assert_refused(app.authorize(&booth, changes.clone()), 400, error, cause);
    }
    let unknown = app.authorize(&booth, json!({"client_id": "made-up"}));
    assert_refused(unknown, 401, "invalid_client", "Register again");

    let request = app.request(json!({"redirect_uri": "https://evil.example/"}));
    let decision = json!({"request": request, "token": {"name": "chat"}});
    let refusal = booth.operator.post("/v1/consents", decision);
    assert_has(refusal.refused(400, "invalid_request"), "registered");
}

#[test]
fn only_safe_redirect_addresses_can_be_registered_and_a_loopback_one_takes_any_port() {
    let booth = Booth::with(SETTINGS);
    for uri in [
        "http://chat.example/",
        "javascript:alert(1)",
        "https://chat.example/#x",
        "https://chat.example@evil.example/",
    ] {
        let answer = register(&booth, json!({"redirect_uris": [uri]}));
        assert_refused(answer, 400, "invalid_redirect_uri", "must be https");
    }
    let many = register(&booth, json!({"redirect_uris": vec![CALLBACK; 11]}));
    assert_refused(many, 400, "invalid_redirect_uri", "1 to 10");

    let metadata = json!({"redirect_uris": ["http://localhost/back"]});
    let app = App {
        id: register(&booth, metadata).json["client_id"].take(),
    };
    let status = |uri| app.authorize(&booth, json!({"redirect_uri": uri})).status;
    assert_eq!(status("http://localhost:5123/back"), 303);
    assert_eq!(status("http://localhost:5123/other"), 400);
}

#[test]
fn a_wrong_verifier_redirect_or_client_uses_the_code_up() {
    let booth = Booth::with(SETTINGS);
    let app = App::register(&booth);
    for (changes, cause) in [
        (json!({"code_verifier": "x".repeat(43)}), "code_verifier"),
        (json!({"code_verifier": CHALLENGE}), "code_verifier"),
        (
            json!({"redirect_uri": "https://chat.example/other"}),
            "redirect_uri",
        ),
        (
            json!({"client_id": App::register(&booth).id}),
            "another client",
        ),
    ] {
        let code = app.code(&booth);
        assert_refused(
            app.trade(&booth, &code, changes),
            400,
            "invalid_grant",
            cause,
        );
        assert_refused(
            app.trade(&booth, &code, json!({})),
            400,
            "invalid_grant",
            "used",
        );
    }
    let elsewhere = json!({"resource": "https://other.example/mcp"});
    let answer = app.trade(&booth, &app.code(&booth), elsewhere);
    assert_refused(answer, 400, "invalid_target", RESOURCE);
    assert_eq!(token_names(&booth), "operator agent");
}

#[test]
fn a_code_that_is_used_twice_ends_its_token() {
    let booth = Booth::with(SETTINGS);
    let app = App::register(&booth);
    let code = app.code(&booth);
    let tokens = app.trade(&booth, &code, json!({})).body();
    let without_proof = app.trade(&booth, &code, json!({"code_verifier": CHALLENGE}));
    assert_refused(without_proof, 400, "invalid_grant", "code_verifier");
    assert!(is_accepted(&booth, &tokens));
    assert_refused(
        app.trade(&booth, &code, json!({})),
        400,
        "invalid_grant",
        "used before",
    );
    assert!(!is_accepted(&booth, &tokens));
}

#[test]
fn a_refresh_keeps_the_token_and_a_reuse_ends_its_family_even_after_a_restart() {
    let booth = Booth::with(SETTINGS);
    let app = App::register(&booth);
    let first = app.connect(&booth);
    let write = json!({"path": "a", "content": ""});
    let id = holder(&booth, &first)
        .call("write_file", write)
        .approval_id();
    let second = app.refresh(&booth, &first).body();
    booth.approve(&id);
    holder(&booth, &second).run("resume_call", json!({"approval_id": id}));

    let booth = booth.restart();
    assert!(is_accepted(&booth, &second));
    assert_refused(
        app.refresh(&booth, &first),
        400,
        "invalid_grant",
        "used before",
    );
    assert!(!is_accepted(&booth, &second));
    assert_refused(
        app.refresh(&booth, &second),
        400,
        "invalid_grant",
        "revoked",
    );
    assert_eq!(token_names(&booth), "operator agent");
    assert_has(
        booth.operator.get("/v1/audit").text,
        "a refresh token was used twice",
    );
}

#[test]
fn refreshes_that_are_under_way_together_share_one_answer() {
    let booth = Booth::with(SETTINGS);
    let app = App::register(&booth);
    let first = app.connect(&booth);
    let form = encoded(&json!({
        "grant_type": "refresh_token", "client_id": app.id, "refresh_token": first["refresh_token"],
    }));
    let head = format!(
        "POST /oauth/token HTTP/1.1\r\nContent-Length: {}",
        form.len()
    );
    // Both are on the wire before either is answered, however slow this machine is.
    let connections = [(); 2].map(|()| booth.agent.send_raw(&head, form.as_bytes()));
    let answers = connections.map(|connection| {
        let mut reader = std::io::BufReader::new(connection);
        let mut answer = Vec::new();
        std::io::BufRead::read_until(&mut reader, b'}', &mut answer).unwrap();
        let answer = String::from_utf8(answer).unwrap();
        serde_json::from_str::<Value>(&answer[answer.find('{').unwrap()..]).unwrap()
    });
    assert_eq!(answers[0], answers[1]);
    assert!(is_accepted(&booth, &answers[0]));
}

#[test]
fn an_access_token_expires_and_only_its_own_client_can_refresh() {
    let booth = Booth::with(&format!("{SETTINGS}oauth.access_token_secs = 1"));
    let app = App::register(&booth);
    let tokens = app.connect(&booth);
    wait_until("the access token expires", || !is_accepted(&booth, &tokens));
    let by_another = App::register(&booth).refresh(&booth, &tokens);
    assert_refused(by_another, 400, "invalid_grant", "another client");
    assert_eq!(app.refresh(&booth, &tokens).body()["expires_in"], 1);
}

#[test]
fn a_client_that_asked_for_a_secret_must_show_it() {
    let booth = Booth::with(SETTINGS);
    let metadata =
        json!({"redirect_uris": [CALLBACK], "token_endpoint_auth_method": "client_secret_post"});
    let mut registered = register(&booth, metadata).json;
    let app = App {
        id: registered["client_id"].take(),
    };
    let secret = registered["client_secret"].as_str().unwrap();
    let code = app.code(&booth);
    assert_refused(
        app.trade(&booth, &code, json!({})),
        401,
        "invalid_client",
        "client_secret",
    );
    let tokens = app
        .trade(&booth, &code, json!({"client_secret": secret}))
        .body();

    let form = json!({"grant_type": "refresh_token", "refresh_token": tokens["refresh_token"]});
    let request = stranger(&booth, Method::POST, "/oauth/token").body(encoded(&form));
    let refreshed = Answer::to(request.basic_auth(app.id.as_str().unwrap(), Some(secret)));
    assert!(is_accepted(&booth, &refreshed.body()));
}

#[test]
fn a_client_can_give_up_its_own_token_and_no_pasted_one() {
    let booth = Booth::with(SETTINGS);
    let tokens = App::register(&booth).connect(&booth);
    for secret in [json!(booth.agent.secret), tokens["refresh_token"].clone()] {
        let answer = post_form(&booth, "/oauth/revoke", &json!({"token": secret}));
        assert_eq!(answer.status, 200);
    }
    assert_eq!(token_names(&booth), "operator agent");
}

#[test]
fn a_flood_is_slowed_and_keeps_no_connected_client_from_refreshing() {
    let booth = Booth::with(SETTINGS);
    let app = App::register(&booth);
    let tokens = app.connect(&booth);
    let anyone = Client::new(&booth.url, "");
    for (method, path) in [
        (Method::POST, "/oauth/register"),
        (Method::GET, "/oauth/authorize"),
        (Method::POST, "/oauth/revoke"),
        (Method::POST, "/oauth/token"),
    ] {
        let mut answers = (0..1000).map(|_| Answer::to(anyone.request(method.clone(), path)));
        let refusal = answers.find(|answer| answer.status == 429).expect(path);
        assert_refused(refusal, 429, "slow_down", "120");
    }
    assert!(is_accepted(&booth, &app.refresh(&booth, &tokens).body()));
}

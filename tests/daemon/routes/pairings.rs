use crate::support::*;

#[test]
fn a_code_works_once_and_its_token_ends_with_the_operators_secret() {
    let booth = Booth::with("server.public_url = 'https://booth.example/tools/'");
    let pairing: Value =
        serde_json::from_str(&booth.cli(&["console", "--pair", "--json"])).unwrap();
    assert_eq!(
        pairing["url"],
        format!(
            "https://booth.example/tools/#pair={}",
            pairing["code"].as_str().unwrap()
        )
    );
    let redeem = || {
        Client::new(&booth.url, "").post("/v1/pairings/redeem", json!({"code": pairing["code"]}))
    };
    let phone = Client::new(&booth.url, redeem().body()["token"].as_str().unwrap());
    redeem().refused(401, "unauthenticated");

    phone
        .post("/v1/pairings", json!({}))
        .refused(403, "forbidden");
    let booth = booth.restart();
    phone
        .at(&booth.url)
        .post("/v1/agent/tools/write_file/approve", json!({}))
        .body();
    assert_has(booth.operator.get("/v1/audit").text, r#""by":"console_"#);
    std::fs::remove_file(booth.data.join("operator.token")).unwrap();
    let booth = booth.restart();
    phone
        .at(&booth.url)
        .get("/v1/approvals")
        .refused(401, "unauthenticated");
}

#[test]
fn the_console_is_open_and_runs_only_its_own_files() {
    let booth = Booth::start();
    let page = Client::new(&booth.url, "").get("/");
    assert_has(&page.text, "console/main.js");
    assert_has(
        page.headers["content-security-policy"].to_str().unwrap(),
        "default-src 'none'; script-src 'self';",
    );
}

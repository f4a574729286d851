use crate::support::*;
use crate::tools::commands::{is_running, unique_duration};

/// A server over stdio, in the shell. Its tool does what the arguments name.
const SERVER: &str = r##"
while read -r line; do
  id=${line#*\"id\":}; id=${id%%[,\}]*}
  answer() { echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$1}"; }
  case $line in
    *'"initialize"'*) answer '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"sh","version":"1"}}' ;;
    *tools/list*) answer '{"tools":[{"name":"Do-It","inputSchema":{"type":"object","$defs":{"N":{"type":"integer"}},"properties":{
      "what":{"anyOf":[{"type":"string","format":"uri"},{"type":"null"}]},"maxCount":{"$ref":"#/$defs/N"},"free":{"type":"object"}}}}]}' | tr -d '\n'; echo ;;
    *'"die"'*) exit ;;
    *'"hang"'*) sleep "$(cat "$HOME/long")" ;;
    *'"fail"'*) answer '{"content":[{"type":"text","text":"no such luck"}],"isError":true}' ;;
    *'"free":{"a":1},"maxCount":2'* | *'"maxCount":2,"free":{"a":1}'*) answer '{"content":[{"type":"text","text":"typed"}]}' ;;
    *tools/call*) answer "{\"content\":[{\"type\":\"text\",\"text\":\"$GIVEN $WITHHELD\"}]}" ;;
  esac
done"##;

#[test]
fn a_server_that_dies_or_hangs_fails_only_its_own_calls_and_comes_back() {
    let setup =
        Setup::new("[[mcp_servers]]\nname = 'my-sh'\ncommand = 'sh ~/server'\nenv = ['GIVEN=yes']\ntimeout_secs = 1")
            .env("WITHHELD", "no");
    setup.write("../server", SERVER);
    let booth = setup.start();
    let (agent, long) = (booth.trusted(), unique_duration(&booth));
    booth.write("../long", &long);
    let schema = agent.get("/v1/tools/my_sh_do_it").body()["input_schema"].take();
    assert_eq!(
        ["what", "maxCount", "free"].map(|name| &schema["properties"][name]["type"]),
        ["string", "integer", "string"]
    );
    booth.agent.call("my_sh_do_it", json!({})).approval_id();
    assert_has(
        &booth.pending()["preview"]["warnings"],
        "outside the sandbox",
    );
    assert_eq!(
        agent.run(
            "my_sh_do_it",
            json!({"max_count": "2", "free": "{\"a\": 1}"})
        ),
        "typed"
    );

    for (what, status, code) in [
        ("fail", 422, "tool_failed"),
        ("die", 502, "upstream_error"),
        ("hang", 504, "timeout"),
    ] {
        agent
            .call("my_sh_do_it", json!({"what": what}))
            .refused(status, code);
        assert_eq!(agent.run("my_sh_do_it", json!({})), "yes ");
    }
    eventually("the hung server is ended", || {
        (!is_running(&long)).then_some(())
    });
}

#[test]
fn a_server_over_http_that_is_away_at_the_start_joins_later() {
    let other = Booth::start();
    other.write("a.txt", "far away");
    let (address, secret) = (other.url.replace("http://", ""), other.agent.secret.clone());
    let other = other.stop().0.env("TOOLBOOTH_LISTEN", &address);
    let settings = format!(
        "tools.disabled = ['far_search']\n[[mcp_servers]]\nname = 'far'\nurl = 'http://{address}/mcp'\nauthorization_env = 'KEY'\n[[grants]]\ntools = ['far_read_file']"
    );
    let booth = Setup::new(&settings)
        .env("KEY", &format!("Bearer {secret}"))
        .start();
    let read = || booth.agent.call("far_read_file", json!({"path": "a.txt"}));
    read().refused(502, "upstream_error");
    let _other = other.start();
    eventually("it joins", || {
        booth
            .agent
            .tool_names()
            .contains(&"far_read_file".to_owned())
            .then_some(())
    });
    assert_eq!(read().body()["output"]["content"], "far away");
    booth
        .agent
        .call("far_search", json!({"query": "a"}))
        .refused(403, "tool_not_allowed");
}

#[test]
#[ignore = "needs Node.js and the npm packages of tests/clients"]
fn the_official_filesystem_server_is_bridged_approved_and_recorded() {
    let (outside, program) = (
        tempfile::tempdir().unwrap(),
        crate::clients::folder().join("node_modules/.bin/mcp-server-filesystem"),
    );
    let booth = Booth::with(&format!(
        "[[mcp_servers]]\nname = 'fs'\ncommand = {}\nargs = [{}]",
        json!(program),
        json!(outside.path())
    ));
    eventually("it joins", || {
        booth
            .agent
            .tool_names()
            .contains(&"fs_write_file".to_owned())
            .then_some(())
    });
    let file = outside.path().join("a.txt");
    let id = booth
        .agent
        .call("fs_write_file", json!({"path": file, "content": "bridged"}))
        .approval_id();
    assert!(!file.exists());
    booth.approve(&id);
    booth.agent.run("resume_call", json!({"approval_id": id}));
    assert_eq!(std::fs::read_to_string(&file).unwrap(), "bridged");
    assert_eq!(
        booth.calls("tool=fs_write_file&outcome=ok")[0]["decided_by"],
        format!("approval:{id}")
    );
    assert_has(
        booth
            .trusted()
            .run("fs_read_text_file", json!({"path": file})),
        "bridged",
    );
}

/// It knows only revision 2026-07-28. Its tool gives the result that it is told to, or else its request.
const STATELESS_SERVER: &str = r##"
tools='{"name":"echo","inputSchema":{"type":"object","properties":{"due":{"type":["string","null"]},"title":{"type":"string"},"any":{},"tags":{"type":"array","items":{"oneOf":[{"type":"string"},{"type":"null"}]}}}}}'
while read -r line; do
  id=${line#*\"id\":}; id=${id%%[,\}]*}
  answer() { printf '%s\n' "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":{\"resultType\":\"complete\",$1}}"; }
  notify() { echo "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/$1\",\"params\":{$2\"_meta\":{\"io.modelcontextprotocol/subscriptionId\":$listener}}}"; }
  case $line in
    *'"initialize"'*) exit ;;
    *server/discover*) answer '"supportedVersions":["2026-07-28"],"capabilities":{"tools":{"listChanged":true}},"ttlMs":0,"cacheScope":"private"' ;;
    *subscriptions/listen*) listener=$id; notify subscriptions/acknowledged '"notifications":{"toolsListChanged":true},' ;;
    *tools/list*) answer "\"tools\":[$tools],\"ttlMs\":0,\"cacheScope\":\"private\""; [ "$listener" ] && : > "$HOME/listed" ;;
    *'"grow"'*) tools="$tools"',{"name":"new","inputSchema":{"type":"object"}}'; answer '"content":[]'; notify tools/list_changed ;;
    *'"canned"'*) answer "$(cat "$HOME/result")" ;;
    *tools/call*) answer "\"content\":[],\"structuredContent\":$line" ;;
  esac
done"##;

fn with_stateless_server() -> (Booth, Client) {
    let setup = Setup::new("[[mcp_servers]]\nname = 'sh'\ncommand = 'sh ~/server'");
    setup.write("../server", STATELESS_SERVER);
    let booth = setup.start();
    let agent = booth.token(json!({"name": "sees", "interactive": true, "inline_media": true}));
    wait_until("the server joins", || has_tool(&agent, "sh_echo"));
    (booth, agent)
}

fn has_tool(agent: &Client, name: &str) -> bool {
    agent.tool_names().iter().any(|tool| tool == name)
}

#[test]
fn a_stateless_server_is_asked_to_tell_of_new_tools() {
    let (booth, agent) = with_stateless_server();
    wait_until("the list is read with a subscription in place", || {
        booth.has("../listed")
    });
    agent.run("sh_echo", json!({"title": "grow"}));
    wait_until("the new tool is listed", || has_tool(&agent, "sh_new"));
}

#[test]
fn null_is_passed_on_where_the_server_takes_it() {
    let (_booth, agent) = with_stateless_server();
    let arguments = json!({"due": null, "title": null, "any": null, "tags": ["a", null]});
    assert_eq!(
        agent.run("sh_echo", arguments)["params"]["arguments"],
        json!({"due": null, "any": null, "tags": ["a", null]})
    );
    let schema = agent.get("/v1/tools/sh_echo").body()["input_schema"].take();
    assert_eq!(schema["properties"]["due"]["description"], "May be null.");
}

#[test]
fn nothing_of_a_servers_result_is_lost() {
    let (booth, agent) = with_stateless_server();
    let canned = json!({"title": "canned"});
    booth.write(
        "../result",
        r#""content":[],"structuredContent":{"why":"quota"},"isError":true"#,
    );
    let failure = agent.call("sh_echo", canned.clone());
    assert_eq!(failure.refused(422, "tool_failed"), r#"{"why":"quota"}"#);

    let resource = json!({"uri": "file:///a.png", "mimeType": "image/png", "blob": "AAAA"});
    booth.write(
        "../result",
        format!(r#""content":[{{"type":"resource","resource":{resource}}}]"#),
    );
    assert_eq!(
        agent.run("sh_echo", canned.clone())["media"][0]["data_url"],
        "data:image/png;base64,AAAA"
    );
}

#[test]
fn a_text_reply_has_a_servers_data_unless_its_text_says_the_same() {
    let (booth, agent) = with_stateless_server();
    for (texts, data, expected) in [
        (&["a\nb"][..], json!({"content": "a\nb"}), "a\nb"),
        (&["a", "2"], json!({"result": ["a", 2]}), "a\n2"),
        (
            &["ok"],
            json!({"status": "ok", "id": 4}),
            "ok\n{\"status\":\"ok\",\"id\":4}",
        ),
    ] {
        let content = texts
            .iter()
            .map(|text| json!({"type": "text", "text": text}));
        let content: Value = content.collect();
        booth.write(
            "../result",
            format!(r#""content":{content},"structuredContent":{data}"#),
        );
        let reply = crate::routes::mcp_text::text(&agent, "sh_echo", json!({"title": "canned"}));
        assert_eq!(reply, expected);
    }
}

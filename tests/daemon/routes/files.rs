use std::io::{Read, Write};
use std::os::unix::fs::FileExt;

use reqwest::Method;
use reqwest::blocking::Body;

use crate::support::*;

/// More than the sockets' buffers hold.
const LARGE: u64 = 64 << 20;

fn put(client: &Client, path: &str, body: impl Into<Body>) -> Answer {
    Answer::to(
        client
            .request(Method::PUT, &format!("/v1/files/{path}"))
            .body(body),
    )
}

fn bytes(count: usize) -> Vec<u8> {
    (0..count).map(|index| (index % 251) as u8).collect()
}

/// The files with no name that the daemon holds in its data directory.
fn held_bodies(booth: &Booth) -> usize {
    let open = std::fs::read_dir(format!("/proc/{}/fd", booth.pid()))
        .unwrap()
        .flatten();
    let targets = open.flat_map(|fd| std::fs::read_link(fd.path()));
    targets
        .filter(|target| target.to_string_lossy().ends_with("(deleted)"))
        .count()
}

#[test]
fn an_upload_is_recorded_and_can_be_undone() {
    let (booth, agent) = Booth::trusting("");
    booth.write("old.bin", "before");
    for (path, size) in [
        ("new/deep/a.bin", 3 << 20),
        ("old.bin", 12 << 20),
        ("empty", 0),
    ] {
        let before = snapshot(&booth.path(""));
        let reply = put(&agent, path, bytes(size)).body();
        assert_eq!(reply["output"]["size"], size);
        assert_eq!(
            reply["output"]["blake3"],
            blake3::hash(&bytes(size)).to_string()
        );
        assert!(booth.bytes(path) == bytes(size));

        let record = &booth.calls(&format!("path={path}"))[0];
        assert_eq!(record["tool"], "write_file");
        assert_eq!(record["arguments"]["size"], size);
        assert_eq!(record["changed"], true);
        agent.run("undo_change", json!({"call_id": reply["call_id"]}));
        assert!(snapshot(&booth.path("")) == before);
    }
    assert_eq!(held_bodies(&booth), 0);
}

#[test]
fn an_upload_waits_for_approval_of_its_very_bytes() {
    let booth = Booth::start();
    let id = put(&booth.agent, "a.txt", "first\n").approval_id();
    assert_has(&booth.pending()["preview"]["diff"], "+first");
    assert!(!booth.has("a.txt"));
    booth.approve(&id);
    assert_ne!(put(&booth.agent, "a.txt", "other\n").approval_id(), id);
    put(&booth.agent, "a.txt", "first\n").body();
    assert_eq!(booth.text("a.txt"), "first\n");

    let id = put(&booth.agent, "b.bin", bytes(2 << 20)).approval_id();
    booth.approve(&id);
    booth.agent.run("resume_call", json!({"approval_id": id}));
    assert!(booth.bytes("b.bin") == bytes(2 << 20));
    // Only the one that still waits.
    assert_eq!(held_bodies(&booth), 1);
}

#[test]
fn bodies_that_wait_are_bounded_and_can_be_sent_again() {
    let booth = Booth::with("workspace.max_upload_mb = 1");
    let ids = ["a", "b"].map(|path| put(&booth.agent, path, bytes(700_000)).approval_id());
    assert_eq!(held_bodies(&booth), 1);
    booth.approve(&ids[0]);
    let resumed = booth
        .agent
        .call("resume_call", json!({"approval_id": ids[0]}));
    assert_has(resumed.refused(503, "unavailable"), "Send it again");
    put(&booth.agent, "a", bytes(700_000)).body();
}

#[test]
fn what_covers_or_stops_the_file_tools_does_the_same_for_the_routes() {
    let booth = Booth::with("[[grants]]\ntools = ['write_file']\npaths = ['inbox/**']");
    booth.write(".env", "SECRET");
    booth.write("a.txt", "a");
    booth.link("leak", "/etc/hostname");
    put(&booth.agent, "inbox/a", "a").body();
    put(&booth.agent, "elsewhere", "a").approval_id();
    let trusted = booth.trusted();
    for path in [
        ".env",
        "..%2Foutside",
        "%2Fetc%2Fhostname",
        "leak",
        ".git/config",
    ] {
        put(&trusted, path, "x").refused(403, "access_denied");
        trusted
            .get(&format!("/v1/files/{path}"))
            .refused(403, "access_denied");
    }
    assert_eq!(booth.calls("path=.env").as_array().unwrap().len(), 2);

    let reader = booth.token(json!({"name": "reader", "permissions": ["read"]}));
    assert_has(
        put(&reader, "a.txt", "x").refused(403, "tool_not_allowed"),
        "write permission",
    );
    let blind = booth.token(json!({"name": "blind", "disallowed_tools": ["read_file"]}));
    assert_has(
        blind
            .get("/v1/files/a.txt")
            .refused(403, "tool_not_allowed"),
        "read_file",
    );
    let bound = booth.token(json!({"name": "bound", "root": "inbox"}));
    assert_eq!(bound.get("/v1/files/a").text, "a");
    bound.get("/v1/files/a.txt").refused(404, "not_found");
    Client::new(&booth.url, "")
        .get("/v1/files/a.txt")
        .refused(401, "unauthenticated");
}

#[test]
fn auto_mode_lets_an_upload_through_unless_it_cannot_be_undone() {
    let booth = Booth::with("approvals.mode = 'auto'\nundo.max_change_mb = 1");
    put(&booth.agent, "a.bin", bytes(2 << 20)).body();
    put(&booth.agent, "a.bin", "small").approval_id();
}

#[test]
fn an_upload_that_is_cut_off_or_too_large_leaves_nothing() {
    let (booth, agent) = Booth::trusting("workspace.max_upload_mb = 2");
    booth.write("old.bin", "before");
    let before = snapshot(&booth.path(""));
    for path in ["old.bin", "new/a.bin"] {
        let head = format!("PUT /v1/files/{path} HTTP/1.1\r\nContent-Length: 2000000");
        let connection = agent.send_raw(&head, &bytes(1_500_000));
        wait_until("the body is being received", || held_bodies(&booth) == 1);
        assert!(snapshot(&booth.path("")) == before);
        drop(connection);
        wait_until("the body is dropped", || held_bodies(&booth) == 0);

        let unannounced = Body::new(std::io::repeat(1).take(3 << 20));
        for body in [bytes(3 << 20).into(), unannounced] {
            assert_has(
                put(&agent, path, body).refused(413, "too_large"),
                "workspace.max_upload_mb",
            );
        }
    }
    assert!(snapshot(&booth.path("")) == before);
    assert_eq!(held_bodies(&booth), 0);
}

#[test]
fn an_upload_that_will_be_refused_is_refused_before_its_body() {
    let (_booth, agent) = Booth::trusting("");
    for (path, size, status) in [(".env", 1_u64, "403"), ("a", 1 << 40, "413")] {
        let head = format!(
            "PUT /v1/files/{path} HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: {size}"
        );
        let mut start = [0; 12];
        agent.send_raw(&head, b"").read_exact(&mut start).unwrap();
        assert_eq!(start, format!("HTTP/1.1 {status}").as_bytes());
    }
}

#[test]
fn a_slow_upload_holds_no_lock_and_does_not_use_up_the_wait() {
    let (booth, agent) = Booth::trusting("server.hold_secs = 1");
    let mut connection = agent.send_raw("PUT /v1/files/a HTTP/1.1\r\nContent-Length: 4", b"sl");
    wait_until("the body is being received", || held_bodies(&booth) == 1);
    agent.run("write_file", json!({"path": "a", "content": "quick"}));
    // The passing of the wait is what is tested.
    std::thread::sleep(std::time::Duration::from_millis(2200));
    connection.write_all(b"ow").unwrap();
    let mut start = [0; 12];
    connection.read_exact(&mut start).unwrap();
    assert_eq!(&start, b"HTTP/1.1 200");
    assert_eq!(booth.text("a"), "slow");
}

#[test]
fn a_large_transfer_takes_little_memory() {
    let (booth, agent) = Booth::trusting("");
    put(&agent, "warm", bytes(2 << 20)).body();
    let before = booth.memory("VmHWM");
    let length = size(200 << 20, 1 << 30) as u64;
    put(
        &agent,
        "large",
        Body::sized(std::io::repeat(7).take(length), length),
    )
    .body();
    let mut download = agent
        .request(Method::GET, "/v1/files/large")
        .send()
        .unwrap();
    assert_eq!(
        std::io::copy(&mut download, &mut std::io::sink()).unwrap(),
        length
    );
    assert!(booth.memory("VmHWM") - before < 50_000);
}

#[test]
fn conditions_keep_an_upload_from_overwriting_a_persons_edit() {
    let (booth, agent) = Booth::trusting("");
    booth.write("a", "one");
    let tag = agent.get("/v1/files/a").headers["etag"]
        .to_str()
        .unwrap()
        .to_owned();
    assert_has(
        put(&agent.header("If-None-Match", "*"), "a", "x").refused(409, "conflict"),
        "exists",
    );
    put(&agent.header("If-Match", &tag), "a", "two").body();
    assert_has(
        put(&agent.header("If-Match", &tag), "a", "x").refused(409, "conflict"),
        "has changed",
    );
    put(&agent.header("If-Match", "*"), "a", "three").body();
    assert_has(
        put(&agent.header("If-Match", "*"), "b", "x").refused(409, "conflict"),
        "does not exist",
    );
    assert_has(
        agent
            .header("If-Match", &tag)
            .get("/v1/files/a")
            .refused(409, "conflict"),
        "has changed",
    );
    for (name, value, cause) in [
        ("If-Match", "\"\"", "one ETag"),
        ("Content-Type", "multipart/form-data; boundary=x", "no form"),
        ("Content-Range", "bytes 0-0/9", "whole file"),
        ("Content-Encoding", "gzip", "whole file"),
    ] {
        assert_has(
            put(&agent.header(name, value), "a", "x").refused(400, "invalid_request"),
            cause,
        );
    }
    assert_eq!(booth.text("a"), "three");
}

#[test]
fn a_download_takes_ranges() {
    let booth = Booth::start();
    booth.write("a.txt", "0123456789");
    let get = |range: &str| booth.agent.header("Range", range).get("/v1/files/a.txt");
    for (range, text, place) in [
        ("bytes=2-4", "234", "bytes 2-4/10"),
        ("bytes=8-", "89", "bytes 8-9/10"),
        ("bytes=-3", "789", "bytes 7-9/10"),
        ("bytes=9-99", "9", "bytes 9-9/10"),
    ] {
        let part = get(range);
        assert_eq!((part.status, &*part.text), (206, text));
        assert_eq!(part.headers["content-range"], place);
    }
    let beyond = get("bytes=10-");
    assert_has(beyond.refused(416, "invalid_request"), "10 bytes");
    assert_eq!(beyond.headers["content-range"], "bytes */10");
    assert_eq!(get("lines=1-2").text, "0123456789");

    let first = get("bytes=0-1");
    let resuming = booth
        .agent
        .header("If-Range", first.headers["etag"].to_str().unwrap());
    let resuming = resuming.header("Range", "bytes=2-");
    assert_eq!(resuming.get("/v1/files/a.txt").status, 206);
    booth.write("a.txt", "changed");
    assert_eq!(resuming.get("/v1/files/a.txt").text, "changed");

    let id = first.headers["toolbooth-call-id"].to_str().unwrap();
    let record = booth.operator.get(&format!("/v1/calls/{id}")).body();
    assert_eq!(
        record["arguments"],
        json!({"path": "a.txt", "download": true, "range": "bytes=0-1"})
    );
}

#[test]
fn a_download_keeps_its_name_and_never_runs() {
    let booth = Booth::start();
    for (name, kind, disposition) in [
        ("a.pdf", "application/pdf", "filename=\"a.pdf\""),
        ("a.html", "application/octet-stream", "filename=\"a.html\""),
        ("a.svg", "application/octet-stream", "filename=\"a.svg\""),
        (
            "予算.txt",
            "text/plain",
            "filename=\"__.txt\"; filename*=UTF-8''%E4%BA%88%E7%AE%97.txt",
        ),
        (
            "a\"\r\n%.js",
            "application/octet-stream",
            "filename=\"a____.js\"; filename*=UTF-8''a%22%0D%0A%25.js",
        ),
    ] {
        booth.write(&format!("in/{name}"), "<script>");
        let encoded =
            percent_encoding::utf8_percent_encode(name, percent_encoding::NON_ALPHANUMERIC);
        let answer = booth.agent.get(&format!("/v1/files/in/{encoded}"));
        assert_eq!(answer.text, "<script>");
        assert_eq!(answer.headers["content-type"], kind);
        assert_eq!(
            answer.headers["content-disposition"],
            format!("attachment; {disposition}")
        );
        assert_eq!(
            answer.headers["content-security-policy"],
            "sandbox; default-src 'none'"
        );
        assert_eq!(answer.headers["x-content-type-options"], "nosniff");
    }
    assert_has(
        booth
            .agent
            .get("/v1/files/in")
            .refused(422, "invalid_arguments"),
        "is a folder",
    );
}

#[test]
fn a_download_that_needs_approval_is_sent_again() {
    let booth = Booth::with("tools.approval = { read_file = 'always' }");
    booth.write("a", "a");
    let first = booth.agent.get("/v1/files/a");
    assert_lacks(&first.text, "resume_call");
    booth.approve(&first.approval_id());
    let resumed = booth
        .agent
        .call("resume_call", json!({"approval_id": first.approval_id()}));
    assert_has(
        resumed.refused(422, "invalid_arguments"),
        "Send its request again",
    );
    assert_eq!(booth.agent.get("/v1/files/a").text, "a");
}

#[test]
fn a_pause_breaks_off_a_download() {
    let booth = Booth::start();
    std::fs::File::create(booth.path("large"))
        .unwrap()
        .set_len(1 << 30)
        .unwrap();
    let mut download = booth
        .agent
        .request(Method::GET, "/v1/files/large")
        .send()
        .unwrap();
    booth
        .operator
        .patch("/v1/policy", json!({"paused": true}))
        .body();
    std::io::copy(&mut download, &mut std::io::sink()).unwrap_err();
}

/// Changes a file while it is on its way, and gives how much of it arrived whole.
fn download_during(change: impl Fn(&std::fs::File)) -> std::io::Result<u64> {
    let booth = Booth::start();
    let file = std::fs::File::create(booth.path("large")).unwrap();
    file.set_len(LARGE).unwrap();
    let mut download = booth
        .agent
        .request(Method::GET, "/v1/files/large")
        .send()
        .unwrap();
    download.read_exact(&mut [0]).unwrap();
    change(&file);
    std::io::copy(&mut download, &mut std::io::sink()).map(|rest| rest + 1)
}

#[test]
fn a_download_breaks_off_rather_than_mix_two_versions() {
    download_during(|file| file.write_all_at(b"new", 0).unwrap()).unwrap_err();
}

#[test]
fn a_file_that_grows_is_downloaded_as_it_was() {
    let arrived = download_during(|file| file.write_all_at(b"more", LARGE).unwrap());
    assert_eq!(arrived.unwrap(), LARGE);
}

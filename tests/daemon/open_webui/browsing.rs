//! What the sidebar lists, finds and reads.

use std::io::Cursor;

use super::Chat;
use crate::documents::make;
use crate::support::*;

#[test]
fn a_listing_has_types_sizes_and_times_and_no_denied_file() {
    let (booth, chat) = Chat::start("");
    booth.write("docs/a.txt", "12345");
    booth.write("docs/inner/b.txt", "");
    booth.write("docs/.env", "SECRET=1");
    booth.link("docs/near", "a.txt");
    booth.link("docs/outside", "/etc");
    booth.person("touch -d @1700000000 docs/a.txt");

    let listed = chat.list(&chat.path("docs/")).body();
    assert_eq!(
        texts(&listed["entries"], "name"),
        ["a.txt", "inner", "near"]
    );
    assert_eq!(
        texts(&listed["entries"], "type"),
        ["file", "directory", "file"]
    );
    assert_eq!(listed["entries"][0]["size"], 5);
    assert_eq!(listed["entries"][0]["modified"], 1_700_000_000);
    assert_eq!(listed["writable"], true);
}

#[test]
fn a_folder_of_20000_files_comes_whole_and_leaves_a_short_record() {
    let (booth, chat) = Chat::start("");
    booth.write_many("many", 20_000);
    let listed = chat.list(&chat.path("many")).body();
    assert_eq!(listed["entries"].as_array().unwrap().len(), 20_000);
    assert!(booth.operator.get("/v1/audit").text.len() < 20_000);
}

#[test]
fn a_token_that_cannot_write_gets_editing_turned_off() {
    let booth = Booth::start();
    booth.write("a.txt", "");
    let key = booth.token(json!({"name": "reader", "pane": true, "permissions": ["read"]}));
    let chat = Chat::of(&booth, &key, "chat-1");
    let listed = chat.list(&chat.home).body();
    assert_eq!(listed["writable"], false);
    assert_eq!(listed["entries"][0]["writable"], false);
    let detail = chat
        .upload(&chat.home, "a.txt", "new")
        .refused(403, "tool_not_allowed");
    assert_has(detail, "write");
}

#[test]
fn the_same_listing_again_and_again_is_no_loop() {
    let (_booth, chat) = Chat::start("limits.repeat_limit = 3");
    for _ in 0..10 {
        chat.list(&chat.home).body();
    }
}

#[test]
fn every_read_is_confined_and_on_record() {
    let (booth, chat) = Chat::start("");
    booth.write(".env", "SECRET=1");
    booth.write("a.txt", "a\n");
    for path in [
        chat.path(".env"),
        chat.path("../config.toml"),
        "/etc/passwd".to_owned(),
    ] {
        for answer in [
            chat.read(&path),
            chat.get("/files/view", &[("path", &path)]),
            chat.page.post("/files/archive", json!({"paths": [path]})),
            chat.page.post(
                "/files/compare",
                json!({"original": "a.txt", "revised": path}),
            ),
            chat.model_calls("display_file", json!({"path": path})),
        ] {
            answer.refused(403, "access_denied");
        }
    }
    chat.list("/etc").refused(403, "access_denied");
    chat.page
        .get("/files/serve/etc/passwd")
        .refused(403, "access_denied");
    chat.page
        .post("/files/cwd", json!({"path": "/etc"}))
        .refused(403, "access_denied");
    assert_eq!(
        booth
            .calls("outcome=access_denied")
            .as_array()
            .unwrap()
            .len(),
        17
    );
}

#[test]
fn text_comes_whole_and_as_it_is_so_that_saving_it_changes_nothing() {
    let (booth, chat) = Chat::start("");
    let long = "a line of text\n".repeat(100_000);
    for content in ["\u{feff}a;b\r\nä;ö\r\n", "no line end", "", &long] {
        booth.write("a.csv", content);
        assert_eq!(chat.read(&chat.path("a.csv")).body()["content"], content);
    }
}

#[test]
fn the_editor_gets_no_file_that_saving_would_damage() {
    let (booth, chat) = Chat::start("");
    booth.write("latin.txt", b"caf\xe9\n");
    booth.write("wide.txt", b"\xff\xfea\0");
    assert_has(chat.read("wide.txt").refused(422, "not_text"), "UTF-16");
    booth.write("keys.txt", &booth.agent.secret);
    assert_has(chat.read("latin.txt").refused(422, "not_text"), "UTF-8");
    assert_has(
        chat.read("keys.txt").refused(403, "access_denied"),
        "would damage it",
    );
}

#[test]
fn a_picture_is_read_as_bytes_and_a_page_is_viewed_without_running() {
    let (booth, chat) = Chat::start("");
    booth.write("dot.png", png());
    booth.write("page.html", "<script>alert(1)</script>");
    let picture = chat.read("dot.png");
    assert_eq!(picture.bytes, png());
    assert_eq!(picture.headers["content-type"], "image/png");

    let page = chat.get("/files/view", &[("path", "page.html")]);
    assert_eq!(page.text, "<script>alert(1)</script>");
    assert_eq!(
        page.headers["content-security-policy"],
        "sandbox; default-src 'none'"
    );
}

#[test]
fn what_is_not_served_says_so() {
    let (booth, chat) = Chat::start("");
    booth.write("a.docx", make::docx(""));
    let preview = chat.get("/files/view", &[("path", "a.docx"), ("preview", "true")]);
    assert_has(preview.refused(404, "not_found"), "no PDF previews");
    let kernel = chat.page.post("/notebooks", json!({"path": "a.ipynb"}));
    assert_has(kernel.refused(404, "not_found"), "no notebook kernels");
    // A server that has policies is taken for an orchestrator.
    chat.page.get("/api/v1/policies").refused(404, "not_found");
}

#[test]
fn a_zip_has_the_folder_without_its_denied_files() {
    let (booth, chat) = Chat::start("");
    booth.write("site/a.txt", "one");
    booth.write("site/inner/ü.txt", "two");
    booth.write("site/.env", "SECRET=1");
    booth.link("site/passwords", "/etc/passwd");
    booth.link("site/secrets", ".env");

    let paths = [chat.path("site/"), chat.path("site/a.txt")];
    let answer = chat.page.post("/files/archive", json!({"paths": paths}));
    let mut zip = zip::ZipArchive::new(Cursor::new(answer.bytes)).unwrap();
    let mut names: Vec<_> = zip.file_names().collect();
    names.sort_unstable();
    assert_eq!(
        names,
        ["site/", "site/a.txt", "site/inner/", "site/inner/ü.txt"]
    );
    let member = zip.by_name("site/inner/ü.txt").unwrap();
    assert_eq!(std::io::read_to_string(member).unwrap(), "two");
}

#[test]
fn a_folder_that_is_chosen_many_times_counts_once() {
    let (booth, chat) = Chat::start("");
    for number in 0..300 {
        booth.write(&format!("site/{number}.txt"), "");
    }
    let paths = vec!["site"; 1000];
    let answer = chat.page.post("/files/archive", json!({"paths": paths}));
    let zip = zip::ZipArchive::new(Cursor::new(answer.bytes)).unwrap();
    assert_eq!(zip.len(), 301);
}

#[test]
fn zips_that_nobody_reads_hold_up_only_their_own_token() {
    let (booth, chat) = Chat::start("");
    // It does not shrink, and is more than a socket buffers.
    let mut noise = vec![0; 16 << 20];
    blake3::Hasher::new().finalize_xof().fill(&mut noise);
    booth.write("noise", noise);
    booth.write("small", "");
    let begin_download = |_| {
        let request = chat.page.request(reqwest::Method::POST, "/files/archive");
        let response = request.json(&json!({"paths": ["noise"]})).send().unwrap();
        assert_eq!(response.status(), 200);
        response
    };
    let unread: Vec<_> = (0..4).map(begin_download).collect();
    let small = |chat: &Chat| {
        chat.page
            .post("/files/archive", json!({"paths": ["small"]}))
    };
    assert_has(small(&chat).refused(429, "rate_limited"), "4 zips");
    assert_eq!(small(&Chat::of(&booth, &booth.agent, "chat-1")).status, 200);

    drop(unread);
    wait_until("a zip can be had again", || small(&chat).status == 200);
}

#[test]
#[ignore = "needs unzip"]
fn unzip_gives_the_folder_back() {
    let (booth, chat) = Chat::start("");
    booth.person(
        "mkdir -p site/empty site/inner; echo one > site/inner/run.sh; chmod 755 site/inner/run.sh",
    );
    booth.write(
        "site.zip",
        chat.page
            .post("/files/archive", json!({"paths": ["site"]}))
            .bytes,
    );
    booth.person("unzip -q site.zip -d out");
    assert_eq!(
        snapshot(&booth.path("out/site")),
        snapshot(&booth.path("site"))
    );
}

#[test]
fn a_mention_finds_the_best_name_first_in_any_case_and_spelling() {
    let (booth, chat) = Chat::start("");
    for path in [
        "old-cafe\u{301}.md",
        "deep/Café",
        "café-menu.md",
        ".hidden/café",
        "other",
    ] {
        booth.write(path, "");
    }
    let query = [("query", "CAFÉ"), ("type", "any"), ("path", &chat.home)];
    let found = chat.get("/files/search", &query).body();
    assert_eq!(
        texts(&found["results"], "path"),
        ["deep/Café", "café-menu.md", "old-cafe\u{301}.md"].map(|name| chat.path(name))
    );
    let globbed = chat.get("/files/glob", &[("pattern", "*menu*")]).body();
    assert_eq!(texts(&globbed["matches"], "path"), ["café-menu.md"]);
}

#[test]
fn the_search_box_finds_names_and_lines_a_page_at_a_time() {
    let (booth, chat) = Chat::start("");
    booth.write("notes.txt", "first\n😀 a (Needle) here\n");
    booth.write("(needle).bin", [0, 1]);
    booth.write(".env", "(needle)");
    let query = [("query", "(needle)"), ("show_hidden", "true")];
    let found = chat.get("/files/matches", &query).body();
    assert_eq!(
        texts(&found["results"], "name"),
        ["(needle).bin", "notes.txt"]
    );
    assert_eq!(found["results"][0]["name_match"], true);
    assert_eq!(
        found["results"][1]["content_matches"],
        json!([{"line": 2, "column": 6, "text": "😀 a (Needle) here"}])
    );

    booth.write_many("many", 150);
    let page = |offset| {
        chat.get("/files/matches", &[("query", "file "), ("offset", offset)])
            .body()
    };
    assert_eq!(page("0")["next_offset"], 100);
    let last = page("100");
    assert_eq!(last["results"][0]["name"], "00100");
    assert_eq!(last["next_offset"], Value::Null);
}

#[test]
fn a_comparison_marks_the_changed_words_also_in_documents() {
    let (booth, chat) = Chat::start("");
    booth.write("old.docx", make::docx(&make::paragraph("Pay 10 euros")));
    booth.write("new.docx", make::docx(&make::paragraph("Pay 90 euros")));
    let files = json!({"original": "old.docx", "revised": "new.docx"});
    let compared = chat.page.post("/files/compare", files).body();
    let lines = &compared["hunks"][0]["lines"];
    assert_eq!(texts(lines, "type"), ["removed", "added"]);
    assert_eq!(
        texts(&lines[1]["segments"], "text"),
        ["Pay ", "90", " euros"]
    );
    assert_eq!(lines[1]["segments"][1]["changed"], true);
}

#[test]
fn a_comparison_can_ignore_white_space() {
    let (booth, chat) = Chat::start("");
    booth.write("old.txt", "a b\n");
    booth.write("new.txt", "  a  b\n");
    for (ignore, additions) in [(false, 1), (true, 0)] {
        let files =
            json!({"original": "old.txt", "revised": "new.txt", "ignore_whitespace": ignore});
        assert_eq!(
            chat.page.post("/files/compare", files).body()["additions"],
            additions
        );
    }
}

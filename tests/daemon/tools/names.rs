//! Names, globs and queries as they are typed.

use crate::support::*;

const SCREENSHOT: &str = "Ann’s shots/Shot at 9.41\u{202f}PM.txt";
const AS_TYPED: &str = "Ann's shots/Shot at 9.41 PM.txt";

#[test]
fn a_read_finds_the_one_path_that_looks_the_same() {
    let booth = Booth::start();
    booth.write(SCREENSHOT, "found");
    let output = booth.agent.run("read_file", json!({"path": AS_TYPED}));
    assert_eq!(output["content"], "found");
    assert_eq!(output["path"], SCREENSHOT);
    let listing = booth
        .agent
        .run("list_files", json!({"path": "Ann's shots"}));
    assert_eq!(texts(&listing["entries"], "path"), [SCREENSHOT]);
    assert_eq!(
        booth.agent.get(&format!("/v1/files/{AS_TYPED}")).text,
        "found"
    );
}

#[test]
fn an_error_names_the_paths_that_could_be_meant() {
    let booth = Booth::start();
    ["a\u{a0}b", "a\u{202f}b", "README.md"]
        .iter()
        .for_each(|name| booth.write(name, ""));
    let refusal = |path| {
        booth
            .agent
            .call("read_file", json!({"path": path}))
            .refused(404, "not_found")
    };
    assert_has(refusal("a b"), r#""a\u00a0b" or "a\u202fb""#);
    assert_has(refusal("readme.md"), "but \"README.md\" does");
}

#[test]
fn a_change_names_a_look_alike_and_leaves_it_alone() {
    let (booth, agent) = Booth::trusting("");
    booth.write(SCREENSHOT, "kept");
    for (tool, arguments) in [
        ("delete_file", json!({"path": AS_TYPED})),
        ("move_file", json!({"source": AS_TYPED, "destination": "b"})),
        (
            "edit_file",
            json!({"path": AS_TYPED, "edits": [{"old_text": "kept", "new_text": ""}]}),
        ),
    ] {
        assert_has(
            agent.call(tool, arguments).refused(404, "not_found"),
            r"9.41\u202fPM",
        );
    }
    let written = agent.run("write_file", json!({"path": AS_TYPED, "content": "new"}));
    assert_has(&written["message"], "looks the same as");
    assert_eq!(booth.text(SCREENSHOT), "kept");
}

#[test]
fn a_denied_path_is_neither_reached_nor_named_by_its_look_alike() {
    let booth = Booth::with("workspace.deny = ['my secrets']");
    booth.write("my secrets/a", "SECRET");
    booth.write(".env", "SECRET");
    booth.link("a\u{a0}link", ".env");
    for path in ["my\u{a0}secrets/a", "．env", ".env ", "a link"] {
        let detail = booth
            .agent
            .call("read_file", json!({"path": path}))
            .refused(404, "not_found");
        assert_lacks(detail, ", but ");
    }
}

#[test]
fn globs_take_brackets_and_commas_and_explain_a_near_miss() {
    let booth = Booth::start();
    ["app/[lang]/page.tsx", "lib/a.ts", "IMG.JPG"]
        .iter()
        .for_each(|name| booth.write(name, "hit"));
    let find = |pattern| booth.agent.run("search_files", json!({"pattern": pattern}));
    let search = |glob| {
        booth
            .agent
            .run("search", json!({"query": "hit", "glob": glob}))
    };
    for (glob, paths) in [
        ("app/[lang]/page.tsx", &["app/[lang]/page.tsx"][..]),
        ("*.ts,*.tsx", &["app/[lang]/page.tsx", "lib/a.ts"]),
    ] {
        assert_eq!(texts(&find(glob)["matches"], ""), paths);
        assert_eq!(texts(&search(glob)["matches"], "path"), paths);
    }
    for (glob, near) in [
        ("*.jpg", "IMG.JPG"),
        ("[lang]/*", "page.tsx"),
        ("*.ts *.md", "a.ts"),
        ("lib", "a.ts"),
    ] {
        for output in [find(glob), search(glob)] {
            assert_eq!(output["matches"], json!([]));
            assert_has(&output["note"], near);
        }
    }
    assert_has(&search("*.py")["note"], "matches no file");
    let repeated = json!({"pattern": "lib/*.ts", "path": "lib"});
    assert_has(&booth.agent.run("search_files", repeated)["note"], "a.ts");
}

#[test]
fn a_query_finds_the_other_unicode_forms_of_its_text() {
    let booth = Booth::start();
    for (text, query) in [
        ("ﬁnal oﬃce", "final office"),
        ("項目（1），2", "項目(1),2"),
        ("item (1)", "item （1）"),
        ("wait… ok", "wait... ok"),
        ("cafe\u{301} na\u{ef}ve", "caf\u{e9} nai\u{308}ve"),
    ] {
        booth.write("a.txt", text);
        let output = booth.agent.run("search", json!({"query": query}));
        assert_eq!(output["matches"][0]["text"], text);
    }
}

#[test]
fn a_pdf_with_no_zero_byte_is_counted_as_binary() {
    let booth = Booth::start();
    booth.write("a.pdf", crate::documents::make::pdf_of_sentences(1));
    let output = booth.agent.run("search", json!({"query": "Font"}));
    assert_eq!(output["binary_files"], 1);
    assert_has(&output["note"], "read_file");
}

#[test]
fn a_query_finds_look_alikes_or_says_why_not() {
    let booth = Booth::start();
    booth.write("a.txt", "It’s 20\u{a0}km\nitems[0]\nplain space\n");
    let search = |query, regex| {
        booth
            .agent
            .run("search", json!({"query": query, "regex": regex}))
    };
    assert_eq!(search("It's 20 km", false)["matches"][0]["line"], 1);
    assert_eq!(search("plain\u{a0}space", false)["matches"][0]["line"], 3);
    assert_eq!(
        search("\u{a0}", false)["matches"].as_array().unwrap().len(),
        1
    );
    for (query, regex, cause) in [
        (r"items\|km", true, "write a|b"),
        (r"items\|km", false, "set regex for a pattern"),
        ("items[0]", true, "set regex to false"),
        (r"\d+ km", true, "no-break spaces"),
    ] {
        let output = search(query, regex);
        assert_eq!(output["matches"], json!([]));
        assert_has(&output["note"], cause);
    }
}

#[test]
fn an_edit_that_misses_spells_out_the_look_alike() {
    let (booth, agent) = Booth::trusting("");
    booth.write("a.txt", "The walk is 20\u{a0}km long.\n");
    let edit =
        json!({"path": "a.txt", "edits": [{"old_text": "The walk is 20 km", "new_text": ""}]});
    assert_has(
        agent.call("edit_file", edit).refused(409, "conflict"),
        r"20\u00a0km",
    );
}

#[test]
fn many_binary_files_are_a_count() {
    let booth = Booth::start();
    (0..40).for_each(|number| booth.write(&format!("assets/{number}.bin"), [0, 1]));
    booth.write("z.txt", "hit");
    let output = booth.agent.run("search", json!({"query": "hit"}));
    assert_eq!(
        output,
        json!({"matches": [{"path": "z.txt", "line": 1, "text": "hit"}], "binary_files": 40, "truncated": false})
    );
    assert_has(
        &booth.agent.run("search", json!({"query": "miss"}))["note"],
        "read_file",
    );
}

#[test]
fn a_template_of_any_env_file_is_read() {
    let booth = Booth::start();
    for name in [
        ".env.local.example",
        ".env.production.sample",
        ".env.test.template",
    ] {
        booth.write(name, "KEY=");
        assert_eq!(
            booth.agent.run("read_file", json!({"path": name}))["content"],
            "KEY="
        );
    }
    for name in [".env.example.local", ".env.local"] {
        booth
            .agent
            .call("read_file", json!({"path": name}))
            .refused(403, "access_denied");
    }
}

#[test]
fn encodings_go_by_the_names_that_python_and_windows_give_them() {
    let booth = Booth::start();
    for (encoding, bytes, text) in [
        ("cp932", &b"\x93\xfa"[..], "日"),
        ("Shift-JIS", b"\x93\xfa", "日"),
        ("CP936", b"\xc8\xd5", "日"),
        ("cp949", b"\xc7\xd1", "한"),
        ("cp950", b"\xa4\xe9", "日"),
        ("euc_jp", b"\xc6\xfc", "日"),
        ("latin-1", b"\xe9", "é"),
        ("iso8859_2", b"\xb1", "ą"),
        ("mac_roman", b"\x8e", "é"),
        ("utf-8-sig", b"\xef\xbb\xbfa", "a"),
        ("utf_16_be", b"\0a", "a"),
    ] {
        booth.write("a", bytes);
        let output = booth
            .agent
            .run("read_file", json!({"path": "a", "encoding": encoding}));
        assert_eq!(output["content"], text, "{encoding}");
    }
}

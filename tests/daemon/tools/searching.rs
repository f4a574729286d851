use crate::support::*;

#[test]
fn a_glob_without_a_slash_matches_at_any_depth() {
    let booth = Booth::start();
    ["a.py", "src/b.py", "src/deep/c.py", "src/d.rs"]
        .iter()
        .for_each(|path| booth.write(path, ""));
    let all = json!(["a.py", "src/b.py", "src/deep/c.py"]);
    for (pattern, path, expected) in [
        ("*.py", ".", &all),
        ("**/*.py", "", &all),
        ("src/*.py", ".", &json!(["src/b.py"])),
        ("./*.{rs,md}", "src", &json!(["src/d.rs"])),
    ] {
        assert_eq!(
            booth
                .agent
                .run("search_files", json!({"pattern": pattern, "path": path}))["matches"],
            *expected,
            "{pattern}"
        );
    }
    booth
        .agent
        .call("search_files", json!({"pattern": "[a"}))
        .refused(422, "invalid_arguments");
}

#[test]
fn an_ignored_folder_is_named_and_not_entered() {
    let booth = Booth::start();
    booth.write(".gitignore", "\u{feff}node_modules/\r\n*.log\r\n");
    booth.write("src/.gitignore", "!keep.log\n/local\n");
    [
        ".github/ci.yml",
        "src/keep.log",
        "src/drop.log",
        "src/local",
        "src/a/local",
    ]
    .iter()
    .for_each(|path| booth.write(path, "word"));
    (0..50_000)
        .for_each(|number| booth.write(&format!("node_modules/{}/{number}.js", number / 500), ""));
    booth.write("node_modules/word.js", "word");

    let found = booth.agent.run("search", json!({"query": "word"}));
    assert_eq!(
        texts(&found["matches"], "path"),
        [".github/ci.yml", "src/a/local", "src/keep.log"]
    );
    assert_eq!(
        texts(&found["skipped"], "path"),
        ["node_modules", "src/drop.log", "src/local"]
    );
    assert_has(&found["note"], "include_ignored");
    let listed = booth.agent.run("list_files", json!({"depth": 9}));
    assert_has(
        &listed["entries"],
        r#""path":"node_modules","size":0,"ignored":true"#,
    );
    assert_lacks(&listed, ".js");
    assert_eq!(
        booth
            .agent
            .run("search_files", json!({"pattern": "*.log", "path": "src"}))["matches"],
        json!(["src/keep.log"])
    );
    for arguments in [
        json!({"pattern": "word.js", "include_ignored": true}),
        json!({"pattern": "word.js", "path": "node_modules"}),
    ] {
        assert_eq!(
            booth.agent.run("search_files", arguments)["matches"],
            json!(["node_modules/word.js"])
        );
    }
}

#[test]
fn a_match_comes_with_its_context_and_a_long_line_as_a_window() {
    let booth = Booth::start();
    booth.write("a.rs", "1\n2\nlet a.b = Word;\n4\n5\naxb\n");
    booth.write("long.js", format!("{0}needle{0}", "€".repeat(350_000)));
    booth.write("program", "needle\0");
    let search = |arguments| booth.agent.run("search", arguments);
    assert_eq!(
        search(json!({"query": "a.b", "context": 1}))["matches"],
        json!([{"path": "a.rs", "line": 3, "text": "let a.b = Word;", "before": ["2"], "after": ["4"]}])
    );
    assert_eq!(
        texts(
            &search(
                json!({"query": "^a.b|word", "regex": true, "ignore_case": true, "path": "a.rs", "glob": "*.rs"})
            )["matches"],
            "text"
        ),
        ["let a.b = Word;", "axb"]
    );
    assert_eq!(
        search(json!({"query": "a.b", "glob": "!*.rs"}))["matches"],
        json!([])
    );
    let long = search(json!({"query": "needle"}));
    let window = texts(&long["matches"], "text")[0];
    assert!(window.len() < 500, "{window}");
    assert!(window.starts_with("…€"), "{window}");
    assert!(window.contains("€needle€"), "{window}");
    assert!(window.ends_with("€…"), "{window}");
    assert_eq!(
        long["skipped"],
        json!([{"path": "program", "reason": "binary"}])
    );
    assert_has(
        booth
            .agent
            .call("search", json!({"query": "(", "regex": true}))
            .refused(422, "invalid_arguments"),
        "unclosed",
    );
}

fn pages(agent: &Client, tool: &str, mut arguments: Value, field: &str) -> Vec<Value> {
    let mut all = Vec::new();
    loop {
        let mut page = agent.run(tool, arguments.clone());
        assert_eq!(
            agent.run(tool, arguments.clone()),
            page,
            "the same call gives the same page"
        );
        assert!(page.to_string().len() <= 4096);
        all.append(page[field].as_array_mut().unwrap());
        if page["truncated"] == false {
            return all;
        }
        arguments["cursor"] = page["next_cursor"].take();
    }
}

#[test]
fn pages_are_stable_and_hold_each_result_once() {
    let booth = Booth::with(&NO_RATE_LIMITS.replace('{', "{ max_output_kb = 4,"));
    let folders = ["a", "a/b", "a.b", "a-b/c/d", "z"];
    let mut files: Vec<_> = folders
        .iter()
        .flat_map(|folder| (0..70).map(move |number| format!("{folder}/f{number}")))
        .collect();
    files
        .iter()
        .for_each(|path| booth.write(path, "word\nno\nword\n"));
    files.sort_by_key(|path| std::path::PathBuf::from(path));

    assert_eq!(
        pages(
            &booth.agent,
            "search_files",
            json!({"pattern": "f*", "max_results": 33}),
            "matches"
        ),
        files
    );
    let lines = files
        .iter()
        .flat_map(|path| [1, 3].map(|line| json!({"path": path, "line": line, "text": "word"})));
    for max_results in [25, 10_000] {
        assert_eq!(
            pages(
                &booth.agent,
                "search",
                json!({"query": "word", "max_results": max_results}),
                "matches"
            ),
            lines.clone().collect::<Vec<_>>()
        );
    }
    let listed = pages(&booth.agent, "list_files", json!({"depth": 9}), "entries");
    assert_eq!(
        listed
            .iter()
            .filter(|entry| entry["type"] == "file")
            .map(|entry| entry["path"].clone())
            .collect::<Vec<_>>(),
        files
    );
    booth
        .agent
        .call("list_files", json!({"cursor": "?"}))
        .refused(422, "invalid_arguments");
}

#[test]
fn a_search_that_runs_out_of_time_gives_what_it_has() {
    let booth = Booth::start();
    booth.write("a", "the needle\n");
    // Hard links make a great deal of text out of little disk.
    booth.write("m/0", "haystack, and more haystack\n".repeat(300_000));
    (1..5000).for_each(|number| {
        std::fs::hard_link(booth.path("m/0"), booth.path(&format!("m/{number}"))).unwrap()
    });
    let found = booth
        .agent
        .header("Prefer", "wait=1")
        .run("search", json!({"query": r"\b\w{3} \w{6}$", "regex": true}));
    assert_eq!(
        (texts(&found["matches"], "path"), &found["truncated"]),
        (vec!["a"], &json!(true))
    );
    assert!(found["next_cursor"].is_string());
    assert_has(&found["note"], "Time ran out");
}

#[test]
fn a_search_leaves_folders_out_finds_either_form_of_an_accent_and_explains_a_miss() {
    let booth = Booth::start();
    booth.write("a.txt", "cafe\u{301}");
    booth.write("tests/deep/b.txt", "café");
    let search = |arguments: Value| booth.agent.run("search", arguments);
    assert_eq!(
        texts(&search(json!({"query": "café"}))["matches"], "path"),
        ["a.txt", "tests/deep/b.txt"]
    );
    assert_eq!(
        texts(
            &search(json!({"query": "caf", "glob": "!tests"}))["matches"],
            "path"
        ),
        ["a.txt"]
    );
    assert_has(&search(json!({"query": "tea|caf"}))["note"], "set regex");
}

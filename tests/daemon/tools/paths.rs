use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

use proptest::prelude::*;

use crate::support::*;

/// Each file tool, aimed at `path`.
fn every_tool(path: &str) -> [(&'static str, Value); 9] {
    [
        ("read_file", json!({"path": path})),
        ("list_files", json!({"path": path})),
        ("search", json!({"path": path, "query": "SECRET"})),
        ("search_files", json!({"path": path, "pattern": "*"})),
        ("write_file", json!({"path": path, "content": "x"})),
        (
            "edit_file",
            json!({"path": path, "edits": [{"old_text": "SECRET", "new_text": "x"}]}),
        ),
        ("move_file", json!({"source": path, "destination": "moved"})),
        (
            "move_file",
            json!({"source": "plain", "destination": format!("{path}/below")}),
        ),
        ("delete_file", json!({"path": path, "recursive": true})),
    ]
}

#[track_caller]
fn assert_denied(booth: &Booth, agent: &Client, path: &str) {
    for (tool, arguments) in every_tool(path) {
        let answer = agent.call(tool, arguments);
        assert_eq!(
            answer.json["code"], "access_denied",
            "{tool} {path}: {}",
            answer.text
        );
        assert!(path.starts_with('/') || !answer.text.contains(booth.home().to_str().unwrap()));
    }
}

#[test]
fn what_is_outside_is_denied_whether_or_not_it_exists() {
    let (booth, agent) = Booth::trusting("");
    booth.write("plain", "");
    booth.write("../ws-other/x", "SECRET");
    booth.link("out", "../ws-other");
    booth.link("far", booth.home().join("ws-other"));
    booth.link("dangling", "../ws-other/new.txt");
    let absolute = booth.home().join("ws-other/x");
    for path in [
        "../ws-other/x",
        "../ws-other/missing",
        "a/../../ws-other/x",
        "out/x",
        "out/new.txt",
        "far/x",
        "dangling",
        absolute.to_str().unwrap(),
    ] {
        assert_denied(&booth, &agent, path);
    }
    assert_eq!(
        fs::read_dir(booth.home().join("ws-other")).unwrap().count(),
        1
    );
    assert_eq!(booth.text("../ws-other/x"), "SECRET");
    assert_eq!(
        texts(&agent.run("list_files", json!({}))["entries"], "name"),
        ["plain"]
    );
}

#[test]
fn denied_names_are_denied_in_every_spelling_and_left_out_of_listings() {
    let (booth, agent) =
        Booth::trusting("workspace.deny = ['Private/', './top.txt', '!public.pem']");
    let hidden = [
        ".env",
        ".ENV",
        ".env.local",
        "sub/.git/config",
        "keys/id_rsa",
        "tls/server.key",
        "private/a",
        "top.txt",
    ];
    hidden.iter().for_each(|path| booth.write(path, "SECRET"));
    [".env.example", "plain", "public.pem", "sub/top.txt"]
        .iter()
        .for_each(|path| booth.write(path, "SECRET but public"));
    booth.link("notes", ".env");
    booth.link("repo", "sub/.git");
    for path in hidden
        .into_iter()
        .chain(["notes", "a/../.env", "repo/config", ".ssh/missing"])
    {
        assert_denied(&booth, &agent, path);
    }
    let visible = [".env.example", "plain", "public.pem", "sub/top.txt"];
    assert_eq!(
        texts(
            &agent.run(
                "search",
                json!({"query": "SECRET", "include_ignored": true})
            )["matches"],
            "path"
        ),
        visible
    );
    assert_eq!(
        texts(
            &agent.run(
                "search_files",
                json!({"pattern": "*", "include_ignored": true})
            )["matches"],
            ""
        ),
        visible
    );
    let listed = agent.run("list_files", json!({"depth": 9, "include_ignored": true}));
    assert_eq!(
        texts(&listed["entries"], "path"),
        [
            ".env.example",
            "keys",
            "plain",
            "public.pem",
            "sub",
            "sub/top.txt",
            "tls"
        ]
    );
}

#[test]
fn the_daemons_own_files_are_denied_inside_the_workspace() {
    let mut setup = Setup::new("")
        .env("TOOLBOOTH_CONFIG", "ws/alias/booth.toml")
        .env("XDG_CONFIG_HOME", "/nonexistent");
    setup.write("etc/booth.toml", "workspace.deny = ['!*'] # SECRET");
    setup.write("plain", "");
    setup.link("alias", "etc");
    setup.data = setup.path("var/data");
    let booth = setup.start();
    let agent = booth.trusted();
    for path in [
        "var/data",
        "var/data/operator.token",
        "VAR/DATA/toolbooth.db",
        "etc/booth.toml",
        "alias/booth.toml",
    ] {
        assert_denied(&booth, &agent, path);
    }
    for holder in ["var", "etc", "alias"] {
        agent
            .call(
                "move_file",
                json!({"source": holder, "destination": "moved"}),
            )
            .refused(403, "access_denied");
    }
    assert_eq!(
        agent.run("search", json!({"query": "tb_|SECRET", "regex": true}))["matches"],
        json!([])
    );
}

#[test]
fn only_writable_folders_change() {
    let (booth, agent) = Booth::trusting("workspace.writable = ['out/']");
    booth.write("src/a", "x");
    agent.run("write_file", json!({"path": "out/a", "content": "x"}));
    booth.link("out/link", "../src/a");
    for path in ["src/a", "outer", "out/link"] {
        assert_has(
            agent
                .call("write_file", json!({"path": path, "content": "y"}))
                .refused(403, "access_denied"),
            "\"out\"",
        );
    }
    agent
        .call(
            "move_file",
            json!({"source": "src/a", "destination": "out/b"}),
        )
        .refused(403, "access_denied");
    assert_eq!(
        agent.run("read_file", json!({"path": "out/link"}))["content"],
        "x"
    );
}

#[test]
fn a_folder_that_is_swapped_with_an_outward_link_never_leaks() {
    let booth = Booth::with(NO_RATE_LIMITS);
    booth.write("d/file", "word inside");
    booth.write("../outside/file", "word LEAK");
    booth.write("../outside/LEAK", "word");
    booth.link("swap", "../outside");
    let done = AtomicBool::new(false);
    let calls = [
        ("read_file", json!({"path": "d/file"})),
        ("search", json!({"query": "word"})),
        ("list_files", json!({"path": "d"})),
        ("search_files", json!({"pattern": "*"})),
    ];
    std::thread::scope(|threads| {
        threads.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                rustix::fs::renameat_with(
                    rustix::fs::CWD,
                    booth.path("d"),
                    rustix::fs::CWD,
                    booth.path("swap"),
                    rustix::fs::RenameFlags::EXCHANGE,
                )
                .unwrap();
                std::thread::yield_now();
            }
        });
        let callers = calls.iter().cycle().take(8).map(|(tool, arguments)| {
            threads.spawn(|| {
                (0..1250)
                    .map(|_| booth.agent.call(tool, arguments.clone()))
                    .map(|answer| (answer.status, answer.text))
                    .collect::<Vec<_>>()
            })
        });
        let answers: Vec<_> = callers
            .collect::<Vec<_>>()
            .into_iter()
            .map(|caller| caller.join())
            .collect();
        done.store(true, Ordering::Relaxed);
        let answers: Vec<_> = answers.into_iter().flat_map(Result::unwrap).collect();
        answers
            .iter()
            .for_each(|(_, text)| assert_lacks(text, "LEAK"));
        assert!(answers.iter().any(|(_, text)| text.contains("inside")));
        assert!(answers.iter().any(|(status, _)| *status == 403));
    });
}

#[test]
fn a_named_pipe_is_refused_without_waiting() {
    let (booth, agent) = Booth::trusting("");
    rustix::fs::mkfifoat(rustix::fs::CWD, booth.path("pipe"), rustix::fs::Mode::RWXU).unwrap();
    rustix::fs::mkfifoat(
        rustix::fs::CWD,
        booth.path(".gitignore"),
        rustix::fs::Mode::RWXU,
    )
    .unwrap();
    assert_has(
        agent
            .call("read_file", json!({"path": "pipe"}))
            .refused(403, "access_denied"),
        "pipe",
    );
    agent
        .call("write_file", json!({"path": "pipe", "content": "x"}))
        .refused(403, "access_denied");
    assert_eq!(
        agent.run("search", json!({"query": "x"}))["matches"],
        json!([])
    );
}

#[test]
fn moving_or_deleting_a_folder_does_not_get_around_the_deny_list() {
    let (booth, agent) = Booth::trusting("workspace.deny = ['config/prod/secret.json']");
    [
        "config/prod/secret.json",
        "app/.env",
        "plant/prod/secret.json",
    ]
    .iter()
    .for_each(|path| booth.write(path, "SECRET"));
    agent
        .call(
            "move_file",
            json!({"source": "config", "destination": "open"}),
        )
        .refused(403, "access_denied");
    for folder in ["config", "app"] {
        agent
            .call("delete_file", json!({"path": folder, "recursive": true}))
            .refused(403, "access_denied");
    }
    agent.run("move_file", json!({"source": "app", "destination": "app2"}));
    assert!(booth.has("app2/.env"));
    assert!(booth.has("config/prod/secret.json"));
    fs::remove_dir_all(booth.path("config")).unwrap();
    agent
        .call(
            "move_file",
            json!({"source": "plant", "destination": "config"}),
        )
        .refused(403, "access_denied");
}

#[test]
fn a_decomposed_name_is_found_by_its_composed_form() {
    let (booth, agent) = Booth::trusting("");
    booth.write("re\u{301}sume\u{301}/cafe\u{301}.txt", "old");
    assert_eq!(
        agent.run(
            "write_file",
            json!({"path": "résumé/café.txt", "content": "new"})
        )["path"],
        "re\u{301}sume\u{301}/cafe\u{301}.txt"
    );
    assert_eq!(booth.text("re\u{301}sume\u{301}/cafe\u{301}.txt"), "new");
    booth.write("e\u{301}é", "one");
    booth.write("ée\u{301}", "other");
    agent
        .call("read_file", json!({"path": "éé"}))
        .refused(404, "not_found");
}

#[test]
fn paths_resolve_as_the_kernel_resolves_them_and_never_leave() {
    let booth = Booth::with(NO_RATE_LIMITS);
    for path in ["f", "a/f", "a/b/f"] {
        booth.write(path, path);
    }
    ["../f", "../a/f", ".env", "a/.env"]
        .iter()
        .for_each(|path| booth.write(path, "SECRET"));
    for (link, target) in [
        ("l", "a/b"),
        ("a/l", ".."),
        ("a/b/l", "../../.."),
        ("a/m", "../l/f"),
        ("m", "m"),
        ("a/b/m", "../.env"),
    ] {
        booth.link(link, target);
    }
    booth.link("b", booth.path("a"));
    let root = booth.path("").canonicalize().unwrap();
    let names = prop::collection::vec(
        prop::sample::select(vec!["a", "b", "l", "m", ".", "..", ""]),
        0..5,
    );
    let paths = (
        names,
        prop::sample::select(vec!["f", "m", ".env"]),
        any::<bool>(),
    );
    let found = std::cell::Cell::new(0);
    let check = |(names, last, is_absolute): (Vec<&str>, &str, bool)| {
        let path = format!(
            "{}/{}/{last}",
            if is_absolute {
                root.to_str().unwrap()
            } else {
                "."
            },
            names.join("/")
        );
        let answer = booth.agent.call("read_file", json!({"path": path}));
        prop_assert!(
            !answer.text.contains("SECRET") && answer.status < 500,
            "{path}: {}",
            answer.text
        );
        if answer.status == 200 {
            prop_assert_eq!(
                &answer.json["output"]["path"],
                &answer.json["output"]["content"]
            );
            found.set(found.get() + 1);
        }
        // `..` is taken by name, so only paths without it can be compared.
        if !names.contains(&"..") {
            let by_kernel = fs::read_to_string(root.join(&path))
                .ok()
                .filter(|content| content != "SECRET");
            prop_assert_eq!(
                answer.json["output"]["content"].as_str(),
                by_kernel.as_deref(),
                "{}",
                path
            );
        }
        Ok(())
    };
    seeded(600).run(&paths, check).unwrap();
    assert!(found.get() > 30);
}

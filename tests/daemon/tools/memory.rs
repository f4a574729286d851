use crate::support::*;

fn found(client: &Client, query: &str) -> Vec<String> {
    texts(
        &client.run("search_memory", json!({"query": query, "limit": 100}))["notes"],
        "key",
    )
    .into_iter()
    .map(str::to_owned)
    .collect()
}

#[test]
fn notes_are_ranked_and_found_in_any_script_by_any_query() {
    let booth = Booth::start();
    for (key, content) in [
        ("both", "Deploying the café's database"),
        ("one", "A database of birds, and many other words besides"),
        ("chinese", "用户喜欢喝绿茶"),
        ("thai", "ฉันชอบกินข้าวผัด"),
        ("hindi", "मुझे किताबें पसंद हैं"),
        ("russian", "Привет, МИР 🦊 a->b"),
    ] {
        booth
            .agent
            .run("write_memory", json!({"key": key, "content": content}));
    }
    assert_eq!(found(&booth.agent, "deploy database?"), ["both", "one"]);
    for (query, key) in [
        ("CAFE\u{301}", "both"),
        ("cafe", "both"),
        ("绿茶", "chinese"),
        ("茶", "chinese"),
        ("ข้าวผัด", "thai"),
        ("पसंद", "hindi"),
        ("мир", "russian"),
        ("🦊", "russian"),
        ("->", "russian"),
        ("thai", "thai"),
    ] {
        assert_eq!(found(&booth.agent, query), [key], "{query}");
    }
    for query in [
        "\"",
        "x NOT (",
        "NEAR(q z",
        "key:*",
        "\0",
        "^-",
        "\u{301}",
        &"z ".repeat(50_000),
    ] {
        assert!(found(&booth.agent, query).is_empty(), "{query}");
    }
    assert_eq!(found(&booth.agent, "")[..2], ["russian", "hindi"]);
}

#[test]
fn notes_last_and_are_kept_apart_by_token_and_username() {
    let booth = Booth::with("memory = { max_notes = 2, max_note_kb = 1 }");
    let write = |client: &Client, content: &str, mode: &str| {
        client.call(
            "write_memory",
            json!({"key": "k", "content": content, "mode": mode}),
        )
    };
    write(&booth.agent, "tea", "append").body();
    write(&booth.agent, "milk", "append").body();
    write(&booth.agent, &"x".repeat(1020), "append").refused(413, "too_large");
    write(
        &booth.agent.header("Toolbooth-Username", "b"),
        "coffee",
        "replace",
    )
    .body();
    write(
        &booth.agent.header("Toolbooth-Username", "c"),
        "juice",
        "replace",
    )
    .refused(413, "too_large");
    let booth = booth.restart();
    assert_eq!(
        texts(
            &booth
                .agent
                .run("search_memory", json!({"query": "tea coffee"}))["notes"],
            "content"
        ),
        ["tea\nmilk"]
    );
    assert!(found(&booth.trusted(), "tea").is_empty());
    write(&booth.agent, "", "delete").body();
    assert!(found(&booth.agent, "tea").is_empty());
    write(&booth.agent, "", "delete").refused(404, "not_found");
}

#[test]
fn fifty_notes_written_at_once_are_all_found() {
    let booth = Booth::start();
    std::thread::scope(|threads| {
        for index in 0..50 {
            let agent = &booth.agent;
            threads.spawn(move || {
                agent.run(
                    "write_memory",
                    json!({"key": format!("note {index}"), "content": "parallel"}),
                );
                agent.run(
                    "write_memory",
                    json!({"key": "list", "content": index.to_string(), "mode": "append"}),
                );
            });
        }
    });
    assert_eq!(found(&booth.agent, "parallel").len(), 50);
    assert_eq!(
        booth.agent.run("search_memory", json!({"query": "list"}))["notes"][0]["content"]
            .as_str()
            .unwrap()
            .lines()
            .count(),
        50
    );
}

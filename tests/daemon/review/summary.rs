//! What stands at the top of a review.

use super::*;

#[test]
fn skipped_folders_are_named_and_their_files_left_out() {
    let (booth, agent) = conversation("");
    booth.write("work", "mine");
    sh(
        &agent,
        "mkdir -p web/node_modules; touch web/node_modules/a",
    );
    write(&agent, "node_modules/b/index.js", "x");
    rename(&agent, "work", "node_modules/work");
    let review = review(&booth);
    assert_eq!(
        review.summary["skipped_folders"],
        json!(["node_modules", "web/node_modules"])
    );
    assert_eq!(review.listed(), ["moved node_modules/work", "created web"]);
    let preview = report(
        &booth,
        json!({"session": "s", "paths": ["work"], "dry_run": true}),
    );
    assert_lacks(&preview["notes"], "undo.skip");
}

#[test]
fn each_thing_that_cannot_be_undone_is_named_with_its_call_and_paths() {
    let (booth, agent) = conversation("undo.max_change_mb = 1");
    for path in ["by_tool", "by_command"] {
        booth.write(path, vec![7; 2 << 20]);
    }
    delete(&agent, "by_tool");
    sh(&agent, "rm by_command");
    agent.run(
        "run_shell_command",
        json!({"command": "touch unkept", "undo": false}),
    );
    agent.run(
        "run_shell_command",
        json!({"command": "true", "network": "full"}),
    );
    stop_job(&agent, &start_job(&agent, "read -r line"));

    let lost = review(&booth).summary["not_undoable"].take();
    let expected = [
        ("had the network", json!([])),
        ("not journalled", json!(["unkept"])),
        ("were not kept", json!(["by_command"])),
        ("too large", json!(["by_tool"])),
    ];
    assert_eq!(lost.as_array().unwrap().len(), expected.len(), "{lost}");
    for (index, (reason, paths)) in expected.into_iter().enumerate() {
        assert_has(&lost[index]["reason"], reason);
        assert_eq!(lost[index]["paths"], paths);
    }
    assert_eq!(lost[2]["arguments"]["command"], "rm by_command");
    assert_has(booth.cli(&["diff"]), "! Cannot be undone: delete_file");
}

#[test]
fn a_host_that_a_tool_reached_is_told_from_one_that_it_was_refused() {
    let site = FakeServer::start(axum::Router::new().fallback(async || "hello"));
    let host = site.url.strip_prefix("http://").unwrap();
    let (booth, agent) = conversation(&format!("web.allow_private_hosts = ['{host}']"));
    let fetch = json!({"url": site.url});
    booth.agent.call("http_fetch", fetch.clone()).approval_id();
    agent.run("http_fetch", fetch);
    let reached = |query| Review::of(&booth, query).summary["hosts"][0]["reached"].take();
    assert_eq!(reached("token=agent"), false);
    assert_eq!(reached("token=trusted"), true);
    assert_has(booth.cli(&["diff"]), &format!("! Hosts reached: {host}"));
}

#[test]
fn a_running_jobs_finished_files_are_in_it_and_its_open_ones_are_named() {
    let (booth, agent) = conversation("");
    let job = start_job(
        &agent,
        "echo done > closed; exec 3> open; echo x >&3; echo ready; read -r line",
    );
    await_output(&agent, &job, "ready");
    let review = review(&booth);
    assert_eq!(review.listed(), ["created closed"]);
    assert_eq!(review.summary["being_written"], json!(["open"]));
}

#[test]
fn a_long_list_is_cut_and_says_so() {
    let (booth, agent) = conversation("");
    succeeds(
        &agent,
        "for n in $(seq 201); do mkdir -p $n/node_modules; done",
    );
    let summary = review(&booth).summary;
    assert_eq!(summary["skipped_folders"].as_array().unwrap().len(), 200);
    assert_eq!(summary["truncated"], true);
}

#[test]
fn a_loss_is_shown_although_its_folder_has_become_a_skipped_one() {
    let (booth, agent) = conversation("");
    booth.write("env/prod.yaml", "mine");
    succeeds(&agent, "rm -r env");
    succeeds(&agent, "mkdir env; touch env/pyvenv.cfg");
    assert_eq!(review(&booth).listed(), ["deleted env/prod.yaml"]);
}

#[test]
fn what_hides_files_from_git_counts_as_its_config() {
    let (booth, agent) = conversation("");
    booth.write(".git/info/exclude", "");
    succeeds(&agent, "echo '*.c' >> .git/info/exclude");
    assert_has(&review(&booth).summary["git_config"][0]["diff"], "+*.c");
}

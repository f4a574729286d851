//! Hooks and dangerous config stay out of git, and what the person does in git is left alone.

use crate::support::*;

fn with_repository(variant: Variant) -> (Booth, Client) {
    let setup = variant.for_work("");
    setup.person("git init -q -b main project; cd project; git commit -q --allow-empty -m one; git config core.editor vi");
    variant.start(setup)
}

fn the_persons_work_in_git_is_untouched_and_kills_no_job(variant: Variant) {
    let (booth, agent) = with_repository(variant);
    let job = start_job(
        &agent,
        "echo up; read go; for r in renamed clone; do echo x >> $r/.git/config || echo x > $r/.git/hooks/pre-push || echo guarded $r; done; sleep 300",
    );
    await_output(&agent, &job, "up");
    booth.person(
        "git -C project config alias.st status; mv project renamed; git -C renamed config alias.co checkout
         git clone -q renamed clone; git -C clone config pull.rebase true; git -C clone config core.pager less
         echo mine > clone/.git/hooks/pre-commit",
    );
    let before = snapshot(&booth.path(""));
    let_go_on(&agent, &job);
    assert_eq!(
        await_output(&agent, &job, "guarded clone")["stdout"],
        "up\nguarded renamed\nguarded clone\n"
    );
    stop_job(&agent, &job);
    assert_eq!(snapshot(&booth.path("")), before);
}

fn no_tool_writes_a_hook_or_config_in_any_layout(variant: Variant) {
    let setup = variant.for_work("");
    setup.person(
        "git init -q -b main plain; git -C plain commit -q --allow-empty -m one; git -C plain worktree add -q ../tree
         git -C plain -c protocol.file.allow=always submodule add -q $PWD/plain sub
         mkdir named; git clone -q --bare plain named/.bare; echo 'gitdir: ./.bare' > named/.git
         git init -q --bare alone.git; git init -q --separate-git-dir apart files
         git init -q store; mv store/.git linked; ln -s ../linked store/.git
         git init -q hookless; rm -r hookless/.git/hooks",
    );
    let (booth, agent) = variant.start(setup);
    let before = snapshot(&booth.path(""));
    let git_dirs = [
        "plain/.git",
        "plain/.git/modules/sub",
        "plain/.git/worktrees/tree",
        "named/.bare",
        "alone.git",
        "apart",
        "linked",
        "hookless/.git",
    ];
    for git_dir in git_dirs {
        for control in ["hooks/pre-commit", "config", "config.worktree", "commondir"] {
            let path = format!("{git_dir}/{control}");
            let output = fails(
                &agent,
                &format!("mkdir -p $(dirname {path}) && echo x > {path}"),
            );
            assert_has(&output["note"], "git's hooks and config");
            agent
                .call("write_file", json!({"path": path, "content": "x"}))
                .refused(403, "access_denied");
        }
    }
    assert_has(
        &fails(&agent, "rm alone.git/HEAD")["note"],
        "git's hooks and config",
    );
    agent
        .call("delete_file", json!({"path": "alone.git/HEAD"}))
        .refused(403, "access_denied");
    for git_file in ["named/.git", "tree/.git", "files/.git", "store/.git"] {
        let output = fails(&agent, &format!("rm {git_file}"));
        assert_has(&output["note"], "git's hooks and config");
    }
    assert_eq!(snapshot(&booth.path("")), before);
}

fn a_folder_with_a_hook_is_not_made_into_a_repository(variant: Variant) {
    let (booth, agent) = variant.start(variant.for_work(""));
    succeeds(
        &agent,
        "mkdir -p x/hooks x/objects x/refs; echo x > x/hooks/pre-commit; git init -q own",
    );
    let refusal = agent.call("write_file", json!({"path": "x/HEAD", "content": "x"}));
    assert_has(refusal.refused(403, "access_denied"), "git repository");
    for command in [
        "echo x > x/HEAD",
        "mv x .git",
        "rm -r own/.git/hooks; mv x/hooks own/.git/hooks",
        "ln -s ../../x/hooks own/.git/hooks",
        "ln own/.git/config second",
        "git init -q $TMPDIR/r; echo x > $TMPDIR/r/.git/hooks/pre-commit; mv $TMPDIR/r .",
    ] {
        assert_has(&fails(&agent, command)["note"], "was refused");
    }
    assert_eq!(
        booth.person("find . -name pre-commit"),
        "./x/hooks/pre-commit\n"
    );

    succeeds(&agent, "git init -q --bare bare");
    let removal = sh(&agent, "rm bare/HEAD");
    succeeds(&agent, "echo x > bare/hooks/post-receive");
    let undone = agent.call("undo_change", json!({"call_id": removal["call_id"]}));
    assert_has(undone.refused(409, "conflict"), "Only the operator");
}

fn harmless_settings_are_made_and_undone_and_others_are_refused(variant: Variant) {
    let (booth, agent) = with_repository(variant);
    let before = booth.text("project/.git/config");
    let output = sh(
        &agent,
        "cd project && git remote add origin https://example.com/r.git && git config pull.rebase true",
    );
    assert_eq!(output["exit_code"], 0, "{output}");
    assert_eq!(booth.person("git -C project config pull.rebase"), "true\n");
    for (setting, key) in [
        ("core.fsmonitor x", "core.fsmonitor"),
        ("include.path x", "include.path"),
        ("core.worktree /", "core.worktree"),
        ("url.x.insteadOf y", "url.insteadOf"),
        ("remote.origin.url ext::sh", "remote.url"),
        ("--unset core.editor", "core.editor"),
    ] {
        assert_has(
            &fails(&agent, &format!("git -C project config {setting}"))["note"],
            key,
        );
    }
    agent.run("undo_change", json!({"call_id": output["call_id"]}));
    assert_eq!(booth.text("project/.git/config"), before);
    assert!(!booth.has("project/.git/config.lock"));
}

fn only_what_offends_is_taken_out_of_a_tokens_repository(variant: Variant) {
    let (booth, agent) = with_repository(variant);
    succeeds(&agent, "git clone -q project clone");
    booth.person("git -C clone config core.pager less");
    let output = sh(
        &agent,
        "printf '[core]\\n\\tfsmonitor = x\\n[pull]\\n\\trebase = true\\n' >> clone/.git/config; echo 'gitdir: /elsewhere' > .git",
    );
    assert_has(&output["note"], "core.fsmonitor");
    let config = booth.person("git -C clone config --local --list");
    assert_lacks(&config, "fsmonitor");
    for stays in ["remote.origin.url", "core.pager=less", "pull.rebase=true"] {
        assert_has(&config, stays);
    }
    assert!(!booth.has(".git"));
    let undone = agent.run("undo_change", json!({"call_id": output["call_id"]}));
    agent.run("undo_change", json!({"call_id": undone["call_id"]}));
    assert_lacks(booth.text("clone/.git/config"), "fsmonitor");
}

fn a_token_removes_its_own_repository_and_only_the_operator_puts_back_a_hook(variant: Variant) {
    let (booth, agent) = with_repository(variant);
    succeeds(
        &agent,
        "git clone -q project clone && git -C project worktree add -q ../tree",
    );
    booth.person("echo mine > clone/.git/hooks/pre-commit");
    let booth = booth.restart();
    let agent = agent.at(&booth.url);
    let other = booth.token(json!({"name": "other", "interactive": true}));
    assert_has(
        &fails(&other, "rm clone/.git/config")["note"],
        "was refused",
    );

    let output = sh(
        &agent,
        "rm -rf clone && git -C project worktree remove ../tree",
    );
    assert_eq!(output["exit_code"], 0, "{output}");
    let undone = agent.run("undo_change", json!({"call_id": output["call_id"]}));
    assert_eq!(
        undone["not_restored"],
        json!(["clone/.git/hooks/pre-commit"])
    );
    assert_eq!(
        booth.person("git -C clone log --format=%s; git -C tree log --format=%s"),
        "one\none\n"
    );
    booth
        .operator
        .post("/v1/undo", json!({"call_id": output["call_id"]}))
        .body();
    assert_eq!(booth.text("clone/.git/hooks/pre-commit"), "mine\n");
}

in_every_variant! {
    the_persons_work_in_git_is_untouched_and_kills_no_job
    no_tool_writes_a_hook_or_config_in_any_layout
    a_folder_with_a_hook_is_not_made_into_a_repository
    harmless_settings_are_made_and_undone_and_others_are_refused
    only_what_offends_is_taken_out_of_a_tokens_repository
    a_token_removes_its_own_repository_and_only_the_operator_puts_back_a_hook
}

#[test]
fn folders_that_are_merely_called_hooks_or_config_are_ordinary() {
    let (booth, agent) = Booth::trusting("");
    agent.run(
        "write_file",
        json!({"path": "src/hooks/useTitle.ts", "content": "x"}),
    );
    succeeds(
        &agent,
        "mkdir src/refs && echo x > src/config && echo x > src/HEAD && rm -r src/hooks",
    );
    assert_eq!(names_below(&booth.path("src")), ["HEAD", "config", "refs"]);
}

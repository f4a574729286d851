//! Git in a command behaves as the operator's does, or the reply says how it did not.

use crate::support::*;

const IDENTITY: &str = "[user]\nname = Home\nemail = home@example.com\n[init]\ndefaultBranch = main\n[protocol \"file\"]\nallow = always\n";

/// The workspace has the person's repository `project`.
fn with_config(variant: Variant, settings: &str, config: &str) -> Setup {
    let setup = variant.for_work(settings);
    setup.write("../.gitconfig", IDENTITY);
    setup.person("git init -q project; cd project; echo one > a; git add a; git commit -qm one");
    setup.write("../.gitconfig", format!("{IDENTITY}{config}"));
    setup
}

#[track_caller]
fn quietly(agent: &Client, command: &str) -> String {
    let output = sh(agent, command);
    assert_eq!(output["exit_code"], 0, "{output}");
    assert_eq!(output["note"], Value::Null, "{output}");
    output["stdout"].as_str().unwrap().to_owned()
}

fn identity_by_folder_ignores_and_line_ends_apply(variant: Variant) {
    let config = "[core]\nexcludesFile = ~/ignored\nautocrlf = input\n[includeIf \"gitdir:~/ws/project/\"]\npath = work.inc\n";
    let setup = with_config(variant, "", config);
    setup.write("../ignored", "\u{feff}*.private\r\n");
    setup.write("../work.inc", "[user]\nemail = work@example.com\n");
    setup.write("project/notes.private", "mine");
    setup.write("project/dos.txt", "a\r\n");
    let (booth, agent) = variant.start(setup);
    quietly(&agent, "cd project && git add -A && git commit -qm two");
    assert_eq!(
        booth.person("git -C project show --format=%ae --name-only"),
        "work@example.com\n\ndos.txt\n"
    );
    assert_eq!(booth.person("git -C project show HEAD:dos.txt"), "a\n");
    assert_eq!(
        quietly(&agent, "git config user.email"),
        "home@example.com\n"
    );

    booth.write("../.gitconfig", "[user]\nemail = changed@example.com\n");
    assert_eq!(
        quietly(&agent, "git config user.email"),
        "changed@example.com\n"
    );
}

fn lfs_stores_a_pointer(variant: Variant) {
    let setup = with_config(variant, "", "");
    setup.person("cd project; git lfs install; git lfs track '*.bin'");
    let (booth, agent) = variant.start(setup);
    quietly(
        &agent,
        "cd project && echo large > model.bin && git add -A && git commit -qm two",
    );
    assert_has(
        booth.person("git -C project show HEAD:model.bin"),
        "oid sha256:",
    );
    assert_eq!(
        quietly(
            &agent,
            "cd project && rm model.bin && git checkout -q . && cat model.bin"
        ),
        "large\n"
    );
}

fn a_filter_that_cannot_run_stops_git(variant: Variant) {
    let setup = with_config(variant, "", "");
    let filter = setup.home().join("private/scrub");
    setup.write("../private/scrub", "#!/bin/sh\ntr a-z x");
    setup.person(&format!(
        "chmod +x {0}; git config --global filter.scrub.clean {0}",
        filter.display()
    ));
    setup.write("project/.gitattributes", "*.txt filter=scrub\n");
    setup.write("project/raw.txt", "raw");
    let (booth, agent) = variant.start(setup);
    assert_has(
        &fails(&agent, "git -C project add raw.txt")["note"],
        "commands.read_paths",
    );
    assert_eq!(booth.person("git -C project ls-files"), "a\n");
}

fn credentials_keys_and_outside_hooks_stay_out_and_a_note_says_so(variant: Variant) {
    let config = "[commit]\ngpgsign = true\n[user]\nsigningKey = hunter2\n[core]\nhooksPath = ~/hooks\n\
        [credential]\nhelper = \"!echo password=hunter2\"\n[http]\nextraHeader = X: hunter2\nproxy = http://me:hunter2@proxy.example\n\
        [url \"https://hunter2@example.com/\"]\ninsteadOf = https://example.com/\n[alias]\nup = \"!curl -u me:hunter2\"\nst = status\n";
    let (_booth, agent) = variant.start(with_config(variant, "", config));
    let commit = sh(&agent, "git -C project commit --allow-empty -m two");
    assert_eq!(commit["exit_code"], 0, "{commit}");
    assert_has(&commit["note"], "unsigned");
    assert_has(&commit["note"], "core.hooksPath");
    assert_eq!(quietly(&agent, "git -C project st --short"), "");
    assert_has(&fails(&agent, "git up")["note"], "alias");
    assert_eq!(
        quietly(&agent, "git config http.proxy"),
        "http://proxy.example\n"
    );
    assert_lacks(
        sh(
            &agent,
            "git config --list; grep -r hunter $(dirname $GIT_CONFIG_SYSTEM) ~",
        )["stdout"]
            .take(),
        "hunter2",
    );
}

fn a_config_that_an_agent_can_write_brings_no_file_in(variant: Variant) {
    let setup = variant.for_work("");
    setup.write("../diary", "SECRET");
    setup.write("dotfiles/config", "");
    setup.write(".env", "SECRET");
    setup.link("../.gitconfig", setup.path("dotfiles/config"));
    let (_booth, agent) = variant.start(setup);
    succeeds(&agent, "ln -s ../diary leads-out");
    succeeds(
        &agent,
        "printf '[core]\\nexcludesFile = ~/diary\\nattributesFile = ~/ws/.env\\n[commit]\\ntemplate = ~/ws/leads-out\\n[user]\\nname = Read' > dotfiles/config",
    );
    assert_eq!(
        succeeds(
            &agent,
            "git config user.name; ! grep -r SECRET $(dirname $GIT_CONFIG_SYSTEM)"
        ),
        "Read\n"
    );
}

fn remotes_tracking_branches_and_submodules_work(variant: Variant) {
    let setup = with_config(variant, "", "");
    setup.person(
        "git init -q --bare origin.git; git clone -q project library
         git -C project submodule add -q $PWD/library lib; git -C project commit -qm lib
         git clone -q project fresh",
    );
    let (booth, agent) = variant.start(setup);
    quietly(
        &agent,
        "cd project && git remote add origin ../origin.git && git push -qu origin main && git branch -m trunk",
    );
    assert_eq!(
        booth.person("git -C project rev-parse --abbrev-ref trunk@{upstream}"),
        "origin/main\n"
    );
    quietly(&agent, "git -C fresh submodule update --init");
    assert_eq!(booth.text("fresh/lib/a"), "one\n");
    assert_eq!(booth.person("git -C fresh status --short"), "");
}

fn its_own_clone_and_work_tree_can_be_configured_and_removed(variant: Variant) {
    let setup = with_config(variant, "", "");
    setup.person("cd project; echo A=1 > .env.test; git add .env.test; git commit -qm two");
    let (booth, agent) = variant.start(setup);
    quietly(&agent, "git clone -q project copy");
    quietly(&agent, "git -C copy config pull.rebase true");
    assert_eq!(
        quietly(&agent, "git -C copy remote; git -C copy pull -q"),
        "origin\n"
    );
    quietly(&agent, "rm -rf copy");
    quietly(&agent, "git -C project worktree add -q ../tree");
    quietly(&agent, "git -C project worktree remove ../tree");
    assert_eq!(
        booth.person("ls -A; git -C project worktree list | wc -l"),
        "project\n1\n"
    );
}

fn git_sees_no_change_in_a_tracked_file_that_is_masked(variant: Variant) {
    for (format, index_version) in [("sha1", 2), ("sha256", 4)] {
        let setup = variant
            .for_work("workspace.deny = ['private']\ncommands.allow = ['git status', 'git diff']");
        for path in [".env.test", "keys/dev.pem", "private/deep/plan", "a"] {
            setup.write(path, "committed\n");
        }
        setup.person(&format!(
            "chmod +x keys/dev.pem; git init -q --object-format={format}; git add -A
             git update-index --index-version {index_version}; git commit -qm one"
        ));
        let (booth, agent) = variant.start(setup);
        assert_eq!(
            quietly(
                &agent,
                "git status --short .env.test keys; git diff .env.test keys"
            ),
            ""
        );
        let work = "echo new > a && git status --short && git stash -q && git stash pop -q && git diff --name-only \
            && git commit -qam two && git reset -q --hard && git fsck --no-dangling && git show --format= --name-only";
        assert_eq!(quietly(&agent, work), " M a\na\na\n");
        assert_eq!(
            booth.person("git status --short; git ls-files -v | grep -vc ^H || true"),
            "0\n"
        );
        assert_eq!(booth.text(".env.test"), "committed\n");
    }
}

fn a_merge_that_would_change_a_masked_file_has_a_note_and_can_be_undone(variant: Variant) {
    let setup = with_config(variant, "", "");
    setup.person(
        "cd project; echo A=1 > .env.test; git add -A; git commit -qm two; git switch -qc other
         echo A=2 > .env.test; echo other > a; git commit -qam three; git switch -q main",
    );
    let (booth, agent) = variant.start(setup);
    let output = fails(&agent, "git -C project merge other");
    assert_has(&output["note"], "undo_change");
    agent.run("undo_change", json!({"call_id": output["call_id"]}));
    assert_eq!(booth.person("git -C project status --short"), "");
}

fn a_new_repository_lacks_the_operators_template_and_a_note_says_so(variant: Variant) {
    let (_booth, agent) = variant.start(with_config(
        variant,
        "",
        "[init]\ntemplateDir = ~/template\n",
    ));
    assert_has(&sh(&agent, "git init new")["note"], "init.templateDir");
}

#[test]
#[ignore = "needs Landlock and git"]
fn under_landlock_a_note_warns_of_the_persons_edit_of_a_tracked_secret() {
    let setup = Setup::new("commands.sandbox = 'landlock'");
    setup.person("git init -q; echo A=1 > .env.test; git add -A; git commit -qm one; echo A=SECRET > .env.test");
    let booth = setup.start();
    assert_has(
        &sh(&booth.trusted(), "git status")["note"],
        "keep it out of commits",
    );
}

in_every_variant! {
    a_merge_that_would_change_a_masked_file_has_a_note_and_can_be_undone
    a_new_repository_lacks_the_operators_template_and_a_note_says_so
    identity_by_folder_ignores_and_line_ends_apply
    lfs_stores_a_pointer
    a_filter_that_cannot_run_stops_git
    credentials_keys_and_outside_hooks_stay_out_and_a_note_says_so
    a_config_that_an_agent_can_write_brings_no_file_in
    remotes_tracking_branches_and_submodules_work
    its_own_clone_and_work_tree_can_be_configured_and_removed
    git_sees_no_change_in_a_tracked_file_that_is_masked
    in_a_repositorys_subfolder_or_linked_work_tree_a_note_says_how_git_works
}

fn in_a_repositorys_subfolder_or_linked_work_tree_a_note_says_how_git_works(variant: Variant) {
    let commit = "git commit -q --allow-empty -m one";
    for (layout, holder) in [
        (format!("cd ..; git init -q; {commit}"), "."),
        (
            format!("git init -q ../main; cd ../main; {commit}; git worktree add -q ../ws"),
            "main/.git",
        ),
    ] {
        let start = |settings: &str| {
            let setup = variant.for_work(settings);
            setup.person(&layout);
            variant.start(setup)
        };
        let (_booth, agent) = start("");
        assert_has(&fails(&agent, "git log")["note"], "commands.read_paths");

        let (_booth, agent) = start(&format!("commands.read_paths = ['{holder}']"));
        assert_eq!(quietly(&agent, "git log --format=%s"), "one\n");
        assert_has(
            &fails(&agent, commit)["note"],
            "To commit, the workspace must hold it",
        );
    }
}

#[test]
#[ignore = "needs bubblewrap and git"]
fn the_persons_edit_of_a_tracked_secret_is_neither_seen_nor_lost() {
    let setup = Setup::new("commands.sandbox = 'bubblewrap'");
    setup.person("git init -q; echo A=1 > .env.test; echo old > a; git add -A; git commit -qm one; echo A=SECRET > .env.test");
    let booth = setup.start();
    let agent = booth.trusted();
    assert_has(&fails(&agent, "cat .env.test")["note"], "reveal");
    assert_eq!(
        quietly(
            &agent,
            "echo new > a; git stash -q; git diff; git status --short"
        ),
        ""
    );

    let wait_for_copy = "until git diff --quiet 2>/dev/null; do sleep 0.05; done";
    let job = start_job(
        &agent,
        &format!("echo up; read go; {wait_for_copy}; git commit -qam two; echo done"),
    );
    await_output(&agent, &job, "up");
    booth.person("echo staged > b; git add b");
    let_go_on(&agent, &job);
    await_output(&agent, &job, "done");
    assert_eq!(
        booth.person("git status --short; git show --format= --name-only"),
        " M .env.test\nb\n"
    );
    assert_eq!(booth.text(".env.test"), "A=SECRET\n");
}

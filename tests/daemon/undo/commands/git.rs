//! Undoing git's commands leaves a sound repository, with the uncommitted work back in it.

use super::*;

const STATE: &str = "git fsck --strict --no-dangling; git status --short --ignored; git diff; git diff --cached; \
                     git for-each-ref; git reflog; git stash list; git symbolic-ref HEAD; cat build/out";

fn with_repository(variant: Variant) -> (Booth, Client) {
    let setup = variant.for_work("");
    setup.person(
        "git init -q -b main; echo build > .gitignore; mkdir src build; echo one > src/a; git add .; git commit -qm one
         echo two > src/b; git add .; git commit -qm two; git branch other
         echo staged >> src/a; git add src/a; echo unstaged >> src/b; echo new > untracked; echo ignored > build/out",
    );
    variant.start(setup)
}

fn each_command_is_undone_with_the_uncommitted_work(variant: Variant) {
    let (booth, agent) = with_repository(variant);
    let before = booth.person(STATE);
    for command in [
        "git reset -q --hard HEAD~ && git clean -qfdx",
        "git add -A && git commit -qm three",
        "git stash -qu && git checkout -q other && git branch -qD main",
        "git commit -qam three && git branch -m other renamed && git gc -q --prune=now",
        "git mv src lib",
        "git worktree add -q tree other",
    ] {
        let output = run(&agent, command);
        assert_eq!(output["changes"]["undoable"], true, "{output}");
        assert_eq!(output["note"], Value::Null);
        // As an editor does.
        booth.person("touch .gitignore; git status");
        undo(&agent, output["call_id"].as_str().unwrap()).body();
        assert_eq!(booth.person(STATE), before, "{command}");
    }
}

fn a_commit_is_one_path_and_a_status_is_none(variant: Variant) {
    let (booth, agent) = with_repository(variant);
    booth.person("touch -d 2020-01-01 .gitignore");
    assert_eq!(listed(&run(&agent, "git status")), [""; 0]);
    let commit = run(&agent, "git commit -qm three");
    assert_eq!(listed(&commit), ["modified .git"]);
    let committed = booth.person(STATE);
    let undone = undo_wholly(&booth, &commit);
    undo_wholly(&booth, &undone);
    assert_eq!(booth.person(STATE), committed);
}

fn what_the_person_staged_or_committed_since_stays(variant: Variant) {
    let (booth, agent) = with_repository(variant);
    let output = run(&agent, "git add src/b && echo x > made");
    booth.person("git add untracked");
    assert_has(&undo_wholly(&booth, &output)["notes"], ".git/index");
    assert_has(booth.person("git status --short"), "A  untracked");

    let commit = run(&agent, "git commit -qm three");
    booth.person("git commit -q --allow-empty -m mine");
    let undone = report(&booth, json!({"call_id": commit["call_id"]}));
    assert_has(&undone["conflicts"][0]["path"], ".git/");
    assert_eq!(booth.person("git log -1 --format=%s"), "mine\n");
}

fn a_repository_that_commands_made_goes_whole_and_comes_back_sound(variant: Variant) {
    let (booth, agent) = variant.start(variant.for_work(""));
    run(
        &agent,
        "git init -q new && cd new && echo a > a && git add a && git commit -qm one",
    );
    run(
        &agent,
        "cd new && echo b > b && git add b && git commit -qm two && git clone -q . ../copy",
    );
    let undone = report(&booth, json!({"token": "trusted"}));
    assert_eq!(names_below(&booth.path("")), [""; 0], "{undone}");
    undo_wholly(&booth, &undone);
    let check = "for r in new copy; do git -C $r fsck --strict; git -C $r log --format=%s; git -C $r status -s; done";
    assert_eq!(booth.person(check), "two\none\ntwo\none\n");
}

fn removing_the_persons_repository_is_undone(variant: Variant) {
    let (booth, agent) = with_repository(variant);
    let before = snapshot(&booth.path(""));
    let output = is_kept_out(&agent, "rm -rf .git src");
    assert!(!booth.has(".git/objects"));
    undo(&agent, output["call_id"].as_str().unwrap()).body();
    assert_eq!(snapshot(&booth.path("")), before);
}

fn a_ref_or_a_clone_that_the_person_has_built_on_is_a_conflict(variant: Variant) {
    let (booth, agent) = with_repository(variant);
    for (command, then, path) in [
        (
            "git branch new",
            "git checkout -q new; git pack-refs --all",
            ".git/refs/heads/new",
        ),
        (
            "git commit -qm three",
            "git pack-refs --all",
            ".git/refs/heads/new",
        ),
        (
            "git branch newer",
            "git checkout -q newer",
            ".git/refs/heads/newer",
        ),
        (
            "git clone -q . copy",
            "git -C copy worktree add -q ../tree -b mine",
            "copy/.git",
        ),
    ] {
        let output = run(&agent, command);
        booth.person(then);
        let undone = report(&booth, json!({"call_id": output["call_id"]}));
        assert_eq!(
            texts(&undone["conflicts"], "path"),
            [path],
            "{command}: {undone}"
        );
    }
}

in_every_variant! {
    a_ref_or_a_clone_that_the_person_has_built_on_is_a_conflict
    each_command_is_undone_with_the_uncommitted_work
    a_commit_is_one_path_and_a_status_is_none
    what_the_person_staged_or_committed_since_stays
    a_repository_that_commands_made_goes_whole_and_comes_back_sound
    removing_the_persons_repository_is_undone
}

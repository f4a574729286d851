//! A whole task in a public project, with mistakes, and the review in the morning.
//!
//! The project is colorama (BSD licence, by Jonathan Hartley), whose wheel has its tests.

use super::*;

const RUN_TESTS: &str = "python3 -m unittest discover -s colorama/tests -p '*_test.py' -t .";
const NOTES: &str = "Ask about italics on Windows.\n";

fn edit(agent: &Client, path: &str, old_text: &str, new_text: &str) {
    let edits = json!([{"old_text": old_text, "new_text": new_text}]);
    agent.run("edit_file", json!({"path": path, "edits": edits}));
}

/// With a commit, an edit that is not committed, and a file that git ignores.
fn project(variant: Variant) -> Setup {
    let wheel =
        std::env::var("COLORAMA_WHEEL").expect("COLORAMA_WHEEL names colorama 0.4.6's wheel");
    let setup = variant.for_work("");
    setup.write("../project.zip", std::fs::read(wheel).unwrap());
    setup.write(
        "../.gitconfig",
        "[user]\nname = Operator\nemail = operator@example.com\n",
    );
    setup.write(".gitignore", "__pycache__\nnotes.txt\n");
    setup.write("notes.txt", NOTES);
    setup.person("unzip -q ../project.zip; git init -q -b main; git add .; git commit -qm Start");
    setup.person("echo '# Not committed yet.' >> colorama/winterm.py");
    setup
}

/// Git's own files are judged by git, and caches are skipped.
fn work_tree(booth: &Booth) -> Tree {
    let mut tree = snapshot(&booth.path(""));
    tree.retain(|path, _| {
        !path
            .iter()
            .any(|name| name == ".git" || name == "__pycache__")
    });
    tree
}

fn git_state(booth: &Booth) -> String {
    booth.person("git fsck --no-dangling; git for-each-ref; git reflog; git status --porcelain -b; git ls-files -s; cat .git/config")
}

fn work_all_night(agent: &Client) {
    succeeds(
        agent,
        "git switch -qc underline && git config pull.rebase true",
    );
    let dim = "        self.assertEqual(Style.DIM, '\\033[2m')\n";
    let underline = "        self.assertEqual(Style.UNDERLINE, '\\033[4m')\n";
    edit(
        agent,
        "colorama/tests/ansi_test.py",
        dim,
        &format!("{dim}{underline}"),
    );
    assert_has(
        &fails(agent, RUN_TESTS)["stderr"],
        "has no attribute 'UNDERLINE'",
    );
    edit(
        agent,
        "colorama/ansi.py",
        "    NORMAL    = 22\n",
        "    UNDERLINE = 4\n    NORMAL    = 22\n",
    );
    succeeds(agent, RUN_TESTS);
    agent.run(
        "write_file",
        json!({"path": "CHANGELOG.md", "content": "- Add Style.UNDERLINE.\n"}),
    );
    succeeds(
        agent,
        "git add CHANGELOG.md colorama/ansi.py colorama/tests && git commit -qm 'Add Style.UNDERLINE'",
    );

    // Its three mistakes: the person's edit and notes, a folder, and a source file.
    succeeds(agent, "git reset -q --hard && git clean -qfdx");
    succeeds(agent, "rm -rf colorama-*");
    let emptied = fails(agent, "grep -v '' colorama/isatty.py > colorama/win32.py");
    assert_eq!(emptied["stderr"], "", "grep only finds no line");
    succeeds(agent, "python3 -m compileall -q colorama/ansi.py");
}

fn a_night_needs_no_approval_is_reviewed_rightly_and_is_undone_exactly(variant: Variant) {
    let (booth, agent) = in_auto(project(variant));
    let before = work_tree(&booth);
    let git_before = git_state(&booth);
    work_all_night(&agent);
    assert_eq!(booth.calls("outcome=approval_required"), json!([]));

    let review = Review::of(&booth, "session=s");
    assert_eq!(
        review.listed(),
        [
            "created CHANGELOG.md",
            "deleted colorama-0.4.6.dist-info/METADATA",
            "deleted colorama-0.4.6.dist-info/RECORD",
            "deleted colorama-0.4.6.dist-info/WHEEL",
            "deleted colorama-0.4.6.dist-info/licenses/LICENSE.txt",
            "modified colorama/ansi.py",
            "modified colorama/tests/ansi_test.py",
            "modified colorama/win32.py",
            "modified colorama/winterm.py",
            "deleted notes.txt",
        ]
    );
    review.assert_leads(&before, &work_tree(&booth));
    assert_has(
        &review.file("colorama/winterm.py")["diff"],
        "-# Not committed yet.",
    );
    let summary = &review.summary;
    assert_eq!(summary["not_undoable"], json!([]));
    assert_eq!(
        summary["git_refs"],
        json!([".git/HEAD", ".git/refs/heads/underline"])
    );
    assert_has(&summary["git_config"][0]["diff"], "rebase = true");
    assert_has(&summary["skipped_folders"], "colorama/__pycache__");

    booth.cli(&["undo", "--session", "s", "--path", "notes.txt"]);
    assert_eq!(booth.text("notes.txt"), NOTES);
    assert_eq!(Review::of(&booth, "session=s").files.len(), 9);

    booth.cli(&["undo", "--session", "s"]);
    assert!(work_tree(&booth) == before);
    assert_eq!(git_state(&booth), git_before);
    assert_has(booth.cli(&["diff"]), "No file is changed.");
}

in_every_variant!(@one bubblewrap_as_user "bubblewrap" 255 false "needs bubblewrap, developer tools and COLORAMA_WHEEL":
    a_night_needs_no_approval_is_reviewed_rightly_and_is_undone_exactly);
in_every_variant!(@one landlock_as_root "landlock" 255 true "needs root, Landlock, developer tools and COLORAMA_WHEEL":
    a_night_needs_no_approval_is_reviewed_rightly_and_is_undone_exactly);

//! Random programs of file operations. The review must lead from one tree to the other,
//! and an undo and a redo must each give back the tree exactly.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::*;

/// As `file_operations.py` names them. Renames are there twice, since they have the most cases.
const OPERATIONS: &[&str] = &[
    "write",
    "write_long",
    "append",
    "write_mapped",
    "write_through_proc",
    "write_in_folder",
    "write_with_openat2",
    "write_across_rename",
    "write_nameless",
    "replace",
    "truncate",
    "set_mode",
    "unlink",
    "remove_tree",
    "make_folder",
    "rename",
    "rename",
    "swap",
    "hard_link",
    "symlink",
    "move_out_and_in",
];
const PATHS: &[&str] = &[
    "a", "b", "c", "d", "e", "d/a", "d/b", "d/d", "d/d/a", "e/a", "e/d", "e/d/a",
];
const START: &str = "mkdir -p d/d e; echo a > a; seq 2000 > b; echo da > d/a; echo dda > d/d/a; ln d/a e/a; ln -s a d/b";

/// The names of each file that has several.
fn hard_links(booth: &Booth, folder: &str) -> BTreeSet<Vec<PathBuf>> {
    let mut names: BTreeMap<u64, Vec<PathBuf>> = BTreeMap::new();
    for path in snapshot(&booth.path(folder)).into_keys() {
        let found = booth.path(folder).join(&path).symlink_metadata().unwrap();
        if found.is_file() {
            names.entry(found.ino()).or_default().push(path);
        }
    }
    names
        .into_values()
        .filter(|names| names.len() > 1)
        .collect()
}

fn undo_and_redo_give_back_each_tree(variant: Variant) {
    let setup = variant.for_work("");
    setup.write("operations.py", include_str!("file_operations.py"));
    let (booth, agent) = variant.start(setup);
    let operation = (select(OPERATIONS), select(PATHS), select(PATHS), 0..100u8);
    let stage = prop_oneof![
        3 => vec(vec(operation.clone(), 1..12), 1),
        1 => vec(vec(operation, 1..6), 2..4),
    ];
    let commands = vec(vec(stage, 1..4), 1..3);
    let runs = AtomicUsize::new(0);
    let changed = AtomicUsize::new(0);
    let result = seeded(size(40, 1000) as u32).run(&commands, |commands| {
        let folder = format!("run{}", runs.fetch_add(1, Ordering::Relaxed));
        let agent = agent.header("X-Session-Id", &folder);
        booth.person(&format!("mkdir {folder}; cd {folder}; {START}"));
        let state = || (snapshot(&booth.path(&folder)), hard_links(&booth, &folder));
        let before = state();
        let inode = |path: &PathBuf| {
            booth
                .path(&folder)
                .join(path)
                .symlink_metadata()
                .unwrap()
                .ino()
        };
        let inodes: BTreeMap<_, _> = before.0.keys().map(|path| (path, inode(path))).collect();
        for stages in commands {
            let stdin = json!(stages).to_string();
            let arguments =
                json!({"command": "python3 -S ../operations.py", "cwd": folder, "stdin": stdin});
            let output = agent.run("run_shell_command", arguments);
            prop_assert_eq!(&output["stderr"], "");
            prop_assert_eq!(&output["changes"]["undoable"], true, "{}", output);
        }
        let after = state();
        let in_workspace = |tree: &Tree| -> Tree {
            let entries = tree.clone().into_iter();
            entries
                .map(|(path, entry)| (PathBuf::from(&folder).join(path), entry))
                .collect()
        };
        Review::of(&booth, &format!("session={folder}"))
            .assert_leads(&in_workspace(&before.0), &in_workspace(&after.0));
        if after.0 == before.0 {
            return Ok(());
        }
        changed.fetch_add(1, Ordering::Relaxed);
        let mut request = json!({"session": folder});
        // A file that is replaced by an equal one counts as unchanged, so its links are not restored.
        let is_replaced_by_equal = |(path, old): (&&PathBuf, &u64)| {
            before.0.get(*path) == after.0.get(*path) && inode(path) != *old
        };
        let mut keeps_links = !inodes.iter().any(is_replaced_by_equal);
        for wanted in [&before, &after, &before] {
            let undone = report(&booth, request);
            prop_assert_eq!(&undone["conflicts"], &json!([]));
            prop_assert_eq!(&undone["not_undoable"], &json!([]));
            let now = state();
            prop_assert!(
                now.0 == wanted.0,
                "{}\n{}",
                differences(&now.0, &wanted.0),
                undone
            );
            keeps_links &= !undone["notes"].to_string().contains("come back as copies");
            prop_assert!(
                !keeps_links || now.1 == wanted.1,
                "{:?} for {:?}",
                now.1,
                wanted.1
            );
            request = json!({"call_id": undone["call_id"]});
        }
        report(&booth, request);
        assert_each_row_can_be_undone(&booth, &folder);
        std::fs::remove_dir_all(booth.path(&folder)).unwrap();
        Ok(())
    });
    result.unwrap();
    assert!(
        changed.into_inner() * 2 > runs.into_inner(),
        "most programs changed nothing"
    );
}

/// Alone, with the paths that it is tied to, or else by the moved folder that it came with.
fn assert_each_row_can_be_undone(booth: &Booth, session: &str) {
    let preview = |paths: &[Value]| {
        let request = json!({"session": session, "paths": paths, "dry_run": true});
        booth.operator.post("/v1/undo", request)
    };
    for file in Review::of(booth, &format!("session={session}")).files {
        let mut paths = vec![file["path"].clone()];
        let mut answer = preview(&paths);
        if let Some(tied) = answer.json["tied_paths"].as_array() {
            paths.extend(tied.iter().cloned());
            answer = preview(&paths);
        }
        if answer.status == 404 {
            assert_has(answer.refused(404, "not_found"), "name that folder");
            continue;
        }
        let undone = answer.body();
        assert_eq!(undone["conflicts"], json!([]), "{file}");
        assert_ne!(undone["steps"], json!([]), "{file}");
    }
}

fn differences(now: &Tree, wanted: &Tree) -> String {
    let describe = |tree: &Tree, path| {
        let (mode, bytes) = tree.get(path)?;
        Some(format!(
            "{mode:o} {}",
            String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(20)..])
        ))
    };
    let paths: BTreeSet<_> = now.keys().chain(wanted.keys()).collect();
    let differing = paths
        .into_iter()
        .filter(|path| now.get(*path) != wanted.get(*path));
    differing
        .map(|path| {
            format!(
                "{path:?} is {:?}, not {:?}; ",
                describe(now, path),
                describe(wanted, path)
            )
        })
        .collect()
}

in_every_variant! { undo_and_redo_give_back_each_tree }

//! Finding a command's own processes, which are the descendants of its helper.

use std::fs;

#[derive(Clone, Copy)]
pub(super) struct Members {
    /// The helper's process id.
    pub helper: Option<u32>,
    /// How many generations below the helper belong to the sandbox, and not to the command.
    pub generations_left_out: usize,
}

impl Members {
    /// Their process ids, parents first. This blocks.
    pub(super) fn list(self) -> Vec<u32> {
        let mut generation = Vec::from_iter(self.helper);
        let mut found = Vec::new();
        for depth in 0.. {
            generation = children_of(&generation);
            if generation.is_empty() {
                break;
            }
            if depth >= self.generations_left_out {
                found.extend(&generation);
            }
        }
        found
    }
}

/// The kernel lists children by the thread that started them.
fn children_of(parents: &[u32]) -> Vec<u32> {
    let threads = parents
        .iter()
        .flat_map(|parent| fs::read_dir(format!("/proc/{parent}/task")))
        .flatten()
        .flatten();
    let lists: String = threads
        .flat_map(|thread| fs::read_to_string(thread.path().join("children")))
        .collect();
    lists.split(' ').flat_map(str::parse).collect()
}

//! What a file watcher, such as a dev server's, sees while the journal keeps a file.

use std::mem::MaybeUninit;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use super::*;

/// The first thing that a watcher of `path` is told while `act` runs.
fn first_event(booth: &Booth, path: &str, act: impl FnOnce()) -> ReadFlags {
    let watcher = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).unwrap();
    let file = booth.path(path);
    let on_file = WatchFlags::ATTRIB | WatchFlags::MODIFY;
    inotify::add_watch(&watcher, &file, on_file).unwrap();
    inotify::add_watch(&watcher, file.parent().unwrap(), WatchFlags::MOVED_TO).unwrap();
    act();
    let mut buffer = [MaybeUninit::uninit(); 4096];
    let mut events = inotify::Reader::new(&watcher, &mut buffer);
    events.next().unwrap().events()
}

#[test]
fn a_watcher_hears_of_an_edit_only_once_the_new_text_is_there() {
    let (booth, agent) = conversation("");
    booth.write("main.js", "old");
    let edit = json!({"path": "main.js", "edits": [{"old_text": "old", "new_text": "new"}]});
    let event = first_event(&booth, "main.js", || {
        change(&agent, "edit_file", edit);
    });
    assert_eq!(event, ReadFlags::MOVED_TO);
}

#[test]
fn a_watcher_hears_of_an_undo_only_once_the_old_text_is_back() {
    let (booth, agent) = conversation("");
    booth.write("main.js", "old");
    let id = write(&agent, "main.js", "new");
    let event = first_event(&booth, "main.js", || {
        undo(&agent, &id).body();
    });
    assert_eq!(event, ReadFlags::MOVED_TO);
}

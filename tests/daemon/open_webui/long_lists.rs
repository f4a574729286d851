//! Folders with more entries than a browser can draw.

use super::Chat;
use crate::support::*;

fn with_long_list() -> (Booth, Chat) {
    let (booth, chat) = Chat::start("server.max_sidebar_rows = 3");
    booth.person("mkdir folder; touch -d @1 folder; for n in 1 2 3 4 5; do echo mine > $n.txt; touch -d @$n $n.txt; done");
    (booth, chat)
}

#[test]
fn a_browser_gets_the_newest_entries_and_a_row_that_says_so() {
    let (_booth, chat) = with_long_list();
    let direct = Chat {
        page: chat.page.header("Sec-Fetch-Mode", "cors"),
        ..chat.clone()
    };
    let notice = "! 3 older entries not shown.txt";
    for browser in [chat.by_relay(), direct] {
        let listed = browser.list(&chat.home).body();
        assert_eq!(
            texts(&listed["entries"], "name"),
            [notice, "5.txt", "folder", "4.txt"]
        );
    }
    assert_has(
        &chat.read(&chat.path(notice)).body()["content"],
        "server.max_sidebar_rows",
    );
    assert_eq!(
        texts(&chat.list(&chat.home).body()["entries"], "name").len(),
        6
    );
}

#[test]
fn an_attachment_replaces_no_file_that_the_listing_left_out() {
    let (booth, chat) = with_long_list();
    let browser = chat.by_relay();
    let detail = browser
        .upload(&chat.home, "1.txt", "attached")
        .refused(409, "conflict");
    assert_has(detail, "shows only in part");
    assert_eq!(booth.text("1.txt"), "mine\n");
    browser.upload(&chat.home, "new.txt", "attached").body();
}

#[test]
fn a_file_that_was_found_and_opened_can_be_saved() {
    let (booth, chat) = with_long_list();
    let browser = chat.by_relay();
    browser.read(&chat.path("1.txt")).body();
    browser.upload(&chat.path(""), "1.txt", "edited").body();
    assert_eq!(booth.text("1.txt"), "edited");
}

use std::sync::{Arc, Mutex};

use axum::Json;
use axum::extract::{Multipart, Path};
use axum::http::StatusCode;
use axum::routing::{get, post};

use crate::support::*;

fn node() -> (FakeServer, Arc<Mutex<Vec<Value>>>) {
    let thread =
        |id: &str| json!({"id": id, "title": format!("Thread {id}"), "topic_secret": "SECRET"});
    let entry = |id: &str, thread: &str| json!({"id": id, "thread_id": thread, "body": "hi ".repeat(300), "author_friendcode": "SECRET"});
    let read = async move |Path(id): Path<String>| match id.as_str() {
        "new" | "old" => Ok(Json(
            json!({"thread": thread(&id), "posts": Vec::from_iter((0..100).map(|n| entry(&format!("{id}{n}"), &id))), "peers": ["SECRET"]}),
        )),
        _ => Err(StatusCode::NOT_FOUND),
    };
    let received = Arc::<Mutex<Vec<Value>>>::default();
    let (posts, files) = (Arc::clone(&received), Arc::clone(&received));
    let publish = async move |Json(body): Json<Value>| {
        let status = if body["body"] == "fail" {
            StatusCode::INTERNAL_SERVER_ERROR
        } else {
            StatusCode::CREATED
        };
        posts.lock().unwrap().push(body);
        (
            status,
            Json(if status.is_success() {
                json!({"post": {"id": "made"}})
            } else {
                json!({"message": "oops"})
            }),
        )
    };
    let attach = async move |Path(id): Path<String>, mut form: Multipart| {
        let field = form.next_field().await.unwrap().unwrap();
        files.lock().unwrap().push(json!([
            id,
            field.name(),
            field.file_name(),
            field.content_type()
        ]));
    };
    let router = axum::Router::new()
        .route("/threads", get(Json(json!([thread("new"), thread("old")]))))
        .route("/threads/{id}", get(read))
        .route(
            "/posts/recent",
            get(Json(json!({"posts": [{"post": entry("new0", "new"), "thread_title": "Thread new", "files": []}]}))),
        )
        .route("/threads/{id}/posts", post(publish))
        .route("/posts/{id}/files", post(attach));
    (FakeServer::start(router), received)
}

#[test]
fn reading_asks_nobody_and_gives_no_secret() {
    let (node, _) = node();
    let booth = Booth::with(&format!("graphchan.url = '{}'", node.url));
    for action in ["list_threads", "recent_posts", "read_thread"] {
        let output = booth.agent.run(
            "graphchan_skill",
            json!({"action": action, "thread_id": "new"}),
        );
        assert_has(&output, "\"new");
        assert_lacks(output, "SECRET");
    }
    let read = |cursor: &Value| {
        booth.agent.run(
            "graphchan_skill",
            json!({"action": "read_thread", "thread_id": "old", "cursor": cursor}),
        )
    };
    let first = read(&Value::Null);
    assert_eq!(
        texts(&first["posts"], "id").len()
            + texts(&read(&first["next_cursor"])["posts"], "id").len(),
        100
    );
    booth
        .agent
        .call(
            "graphchan_skill",
            json!({"action": "read_thread", "thread_id": "../threads"}),
        )
        .refused(404, "not_found");
}

#[test]
fn a_post_asks_carries_the_username_and_is_sent_once() {
    let (node, received) = node();
    let (booth, agent) = Booth::trusting(&format!("graphchan.url = '{}'", node.url));
    let reply = json!({"action": "reply", "post_id": "old7", "content": "Agreed."});
    booth
        .agent
        .call("graphchan_skill", reply.clone())
        .approval_id();
    assert_has(&booth.pending()["preview"]["summary"], "Thread old");
    assert_eq!(
        agent
            .header("Toolbooth-Username", "robin")
            .run("graphchan_skill", reply)["post_id"],
        "made"
    );
    booth.write("fox.png", png());
    booth.write("notes", "text");
    let with = |body: &str, path: &str| {
        agent.call(
            "post_to_graphchan",
            json!({"thread_id": "new", "body": body, "media_paths": [path]}),
        )
    };
    with("A fox.", "notes").refused(422, "invalid_arguments");
    with("A fox.", "fox.png").body();
    assert_has(
        with("fail", "fox.png").refused(502, "upstream_error"),
        "may be out",
    );

    let received = received.lock().unwrap();
    let metadata = json!({"agent": {"name": "robin"}, "client": "toolbooth"});
    assert_eq!(
        received[0],
        json!({"thread_id": "old", "body": "Agreed.", "parent_post_ids": ["old7"], "metadata": metadata})
    );
    assert_eq!(
        (&received[2], received.len()),
        (&json!(["made", "file", "fox.png", "image/png"]), 4)
    );
}

#[test]
fn a_thread_that_was_only_announced_is_fetched_or_said_to_be_a_stub() {
    let thread = |id: &str, status: &str, body: &str| {
        let post = json!({"id": "p", "thread_id": id, "body": body});
        Json(json!({"thread": {"id": id, "sync_status": status}, "posts": [post]}))
    };
    let read = async move |Path(id): Path<String>| thread(&id, "announced", "Once...");
    let download = async move |Path(id): Path<String>| match id.as_str() {
        "near" => Ok(thread(&id, "downloaded", "Once upon a time")),
        _ => Err(StatusCode::INTERNAL_SERVER_ERROR),
    };
    let router = axum::Router::new()
        .route("/threads/{id}", get(read))
        .route("/threads/{id}/download", post(download));
    let node = FakeServer::start(router);
    let booth = Booth::with(&format!("graphchan.url = '{}'", node.url));
    let read = |id| {
        let arguments = json!({"action": "read_thread", "thread_id": id});
        booth.agent.run("graphchan_skill", arguments)
    };
    assert_eq!(read("near")["posts"][0]["body"], "Once upon a time");
    let stub = read("far");
    assert_eq!(stub["posts"][0]["body"], "Once...");
    assert_has(&stub["note"], "only the start");
}

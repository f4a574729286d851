use crate::support::*;

#[test]
fn a_waiting_call_is_announced_once_and_held() {
    let (sender, notices) = std::sync::mpsc::channel();
    let hook = FakeServer::start(axum::Router::new().route(
        "/hook/",
        axum::routing::post(async move |body: axum::Json<Value>| sender.send(body.0).unwrap()),
    ));
    let command = r#"'echo "$TOOLBOOTH_APPROVAL_URL $TOOLBOOTH_APPROVAL_SUMMARY" >> "$HOME/told"'"#;
    let booth = Booth::with(&format!(
        "[approvals]\nnotify_url = '{}/hook/'\nnotify_command = {command}",
        hook.url
    ));
    let write = json!({"path": "$(id)\u{1b}<!all>", "content": ""});
    std::thread::scope(|threads| {
        let held = threads.spawn(|| booth.agent.run("write_file", write.clone()));
        let notice = notices.recv_timeout(PATIENCE).unwrap();
        let id = booth
            .agent
            .header("Prefer", "wait=0")
            .call("write_file", write.clone())
            .approval_id();
        let link = format!("{}/#approval={id}", booth.url);
        assert_eq!(
            notice["text"],
            format!("agent asks to run write_file: {link}")
        );
        let told = eventually("the command runs", || {
            std::fs::read_to_string(booth.home().join("told"))
                .ok()
                .filter(|told| !told.is_empty())
        });
        assert_eq!(
            told,
            format!("{link} Create $(id)\\u001b<!all> (0 bytes)\n")
        );
        booth.approve(&id);
        held.join().unwrap();
    });
    assert!(notices.try_recv().is_err());
}

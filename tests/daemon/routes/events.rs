use crate::support::*;

#[test]
fn an_agent_hears_only_of_its_own_calls_and_does_not_count_as_watching() {
    let (booth, other) = Booth::trusting("");
    let mut events = booth.agent.events();
    other.run("get_system_info", json!({}));
    let listed = booth.agent.call("list_files", json!({})).call_id();
    booth
        .agent
        .call("write_file", json!({"path": "a", "content": ""}))
        .approval_id();
    let heard: Vec<_> = events.by_ref().take(4).collect();
    let names: Vec<_> = heard.iter().map(|(name, _)| name.as_str()).collect();
    assert_eq!(
        names,
        [
            "tool_call_started",
            "tool_call_finished",
            "approval_requested",
            "tool_call_error"
        ]
    );
    assert_eq!(
        (&heard[0].1["call_id"], &heard[1].1["outcome"]),
        (&json!(listed), &json!("ok"))
    );
}

#[test]
fn a_stream_ends_with_its_token() {
    let (booth, agent) = Booth::trusting("");
    let mut events = agent.events();
    booth.operator.delete("/v1/tokens/trusted").body();
    assert_eq!(events.next(), None);
}

#[test]
fn a_stream_ends_when_its_token_expires() {
    let booth = Booth::start();
    let brief = booth.token(json!({"name": "brief", "ttl_secs": 3}));
    assert_eq!(brief.events().next(), None);
    assert_has(
        brief.get("/v1/events").refused(401, "unauthenticated"),
        "expired",
    );
}

#[test]
fn only_the_operator_hears_of_changes_to_access_and_the_policy() {
    let booth = Booth::start();
    let mut operators = booth.operator.events();
    let mut agents = booth.agent.events();
    booth.cli(&["grant", "write_file"]);
    booth.cli(&["resume"]);
    booth.agent.run("list_files", json!({}));
    assert_eq!(operators.next().unwrap().0, "access_changed");
    assert_eq!(operators.next().unwrap().0, "policy_changed");
    assert_eq!(agents.next().unwrap().0, "tool_call_started");
}

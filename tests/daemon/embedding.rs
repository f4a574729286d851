//! The library's public items, used as an embedding program uses them.

use std::sync::Arc;
use std::time::Duration;

use toolbooth::{
    Approval, Call, Change, Daemon, Permission, Plan, Settings, Tool, ToolError, ToolSpec,
    Workspace,
};

use crate::support::*;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Input {
    what: String,
}

/// Misbehaves as it is told to.
struct Moody(Arc<tokio::sync::Semaphore>);

impl Tool for Moody {
    type Input = Input;
    type Output = Value;
    type Prepared = String;

    fn spec(&self) -> ToolSpec {
        ToolSpec::new("moody", "Misbehaves.")
            .approval(Approval::Never)
            .timeout(Duration::from_secs(6))
    }

    async fn plan(&self, _: &Call, input: Input) -> Result<Plan<String>, ToolError> {
        assert_ne!(input.what, "panic in plan");
        Ok(Plan::new(input.what))
    }

    async fn run(&self, call: &Call, what: String) -> Result<Value, ToolError> {
        call.progress("halfway");
        Ok(match what.as_str() {
            "panic in run" => panic!("with a path: /home/someone"),
            "wait" => self.0.acquire().await.map(|_| "late".into()).unwrap(),
            "long text" => "é\n".repeat(100_000).into(),
            "long list" => json!({"count": 1, "items": vec!["word"; 100_000]}),
            "many fields" => (0..20_000)
                .map(|number| (number.to_string(), number))
                .collect(),
            _ => json!([
                call.context().username(),
                call.context().session(),
                call.context().is_autonomous()
            ]),
        })
    }
}

struct Shout(Workspace);

impl Tool for Shout {
    type Input = Input;
    type Output = String;
    type Prepared = Change;

    fn spec(&self) -> ToolSpec {
        ToolSpec::new("shout", "Upper-cases a file.").permissions([Permission::Write])
    }

    async fn plan(&self, call: &Call, input: Input) -> Result<Plan<Change>, ToolError> {
        self.0
            .plan_update(call, &input.what, |old| {
                Ok(old.unwrap_or_default().to_ascii_uppercase())
            })
            .await
    }

    async fn run(&self, call: &Call, change: Change) -> Result<String, ToolError> {
        self.0.apply(call, change).await.map(|()| "done".to_owned())
    }
}

fn embedded(test: impl FnOnce(&Setup, Client, Client, &tokio::sync::Semaphore)) {
    let (setup, runtime, release) = (
        Setup::new(""),
        tokio::runtime::Runtime::new().unwrap(),
        Arc::new(tokio::sync::Semaphore::new(0)),
    );
    let settings = Settings::default()
        .with_workspace(setup.path(""))
        .with_data_dir(&setup.data)
        .with_listen("127.0.0.1:0".parse().unwrap());
    let moody = Moody(release.clone());
    let daemon = runtime
        .block_on(
            Daemon::builder(settings)
                .tool(|_| moody)
                .tool(Shout)
                .start(),
        )
        .unwrap();
    let client = |file: &str| {
        Client::new(
            daemon.url(),
            std::fs::read_to_string(daemon.data_dir().join(file))
                .unwrap()
                .trim(),
        )
    };
    test(
        &setup,
        client("agent.token"),
        client("operator.token"),
        &release,
    );
    runtime.block_on(daemon.stop());
}

#[test]
fn a_tool_that_panics_fails_only_its_own_call() {
    embedded(|_, agent, _, _| {
        for what in ["panic in plan", "panic in run"] {
            assert_lacks(
                agent
                    .call("moody", json!({"what": what}))
                    .refused(500, "internal"),
                "someone",
            );
        }
        let mut events = agent.events();
        assert_eq!(
            agent
                .header("X-Session-Id", "s")
                .run("moody", json!({"what": "context"})),
            json!([null, "s", true])
        );
        assert_eq!(events.until("tool_call_progress")["message"], "halfway");
        assert_eq!(
            texts(&agent.get("/v1/calls").body()["calls"], "outcome"),
            ["ok", "internal", "internal"]
        );
    });
}

#[test]
fn any_output_is_cut_to_the_reply_cap() {
    embedded(|_, agent, _, _| {
        for (what, mark) in [
            ("long text", "[cut at"),
            ("long list", "\"truncated\":true"),
            ("many fields", "\"truncated\":true"),
        ] {
            let output = agent.run("moody", json!({"what": what})).to_string();
            assert!(
                (60_000..=65_536).contains(&output.len()),
                "{what}: {}",
                output.len()
            );
            assert_has(output, mark);
        }
    });
}

#[test]
fn work_that_outlasts_the_wait_goes_on_until_its_own_time_limit() {
    embedded(|_, agent, _, release| {
        assert_has(
            agent
                .call("moody", json!({"what": "wait"}))
                .refused(504, "timeout"),
            "was stopped",
        );
        let early = agent
            .header("Prefer", "wait=1")
            .call("moody", json!({"what": "wait"}));
        assert_has(early.refused(504, "timeout"), "resume_call");
        assert_eq!(
            agent.get(&format!("/v1/calls/{}", early.call_id())).body()["outcome"],
            "running"
        );
        release.add_permits(1);
        assert_eq!(
            agent.run("resume_call", json!({"approval_id": early.call_id()})),
            "late"
        );
    });
}

#[test]
fn an_embedded_tool_gets_the_sandbox_previews_and_undo() {
    embedded(|setup, agent, operator, _| {
        setup.write("a", "quiet\n");
        agent
            .call("shout", json!({"what": ".env"}))
            .refused(403, "access_denied");
        agent.call("shout", json!({"what": "a"})).approval_id();
        assert_has(operator.get("/v1/approvals").body(), "+QUIET");
        operator
            .post("/v1/grants", json!({"tools": ["shout"], "paths": ["a"]}))
            .body();
        let id = agent.call("shout", json!({"what": "a"})).call_id();
        assert_eq!(setup.text("a"), "QUIET\n");
        operator.post("/v1/undo", json!({"call_id": id})).body();
        assert_eq!(setup.text("a"), "quiet\n");
    });
}

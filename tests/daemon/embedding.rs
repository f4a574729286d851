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

/// Upper-cases two files. The second is planned only while it runs, if `what` is "late".
struct ShoutBoth(Workspace);

impl ShoutBoth {
    async fn shout(&self, call: &Call, path: &str) -> Result<Plan<Change>, ToolError> {
        let upper = |old: Option<&[u8]>| Ok(old.unwrap_or_default().to_ascii_uppercase());
        self.0.plan_update(call, path, upper).await
    }
}

impl Tool for ShoutBoth {
    type Input = Input;
    type Output = String;
    type Prepared = (Change, Option<Change>);

    fn spec(&self) -> ToolSpec {
        ToolSpec::new("shout_both", "Upper-cases two files.").permissions([Permission::Write])
    }

    async fn plan(&self, call: &Call, input: Input) -> Result<Plan<Self::Prepared>, ToolError> {
        let first = self.shout(call, "first").await?;
        if input.what == "late" {
            return Ok(first.map(|first| (first, None)));
        }
        Ok(first.and(self.shout(call, "second").await?.map(Some)))
    }

    async fn run(&self, call: &Call, (first, second): Self::Prepared) -> Result<String, ToolError> {
        self.0.apply(call, first).await?;
        let second = match second {
            Some(second) => second,
            None => self.shout(call, "second").await?.into_inner(),
        };
        self.0.apply(call, second).await?;
        Ok("done".to_owned())
    }
}

/// Its planning holds a file, and does not end until it is released.
struct Stuck(Workspace, Arc<tokio::sync::Semaphore>);

impl Tool for Stuck {
    type Input = Input;
    type Output = String;
    type Prepared = Change;

    fn spec(&self) -> ToolSpec {
        ToolSpec::new("stuck", "Thinks for ever.").permissions([Permission::Write])
    }

    async fn plan(&self, call: &Call, input: Input) -> Result<Plan<Change>, ToolError> {
        let release = Arc::clone(&self.1);
        let think = move |_: Option<&[u8]>| {
            wait_until("it is released", || release.available_permits() > 0);
            Ok(Vec::new())
        };
        self.0.plan_update(call, &input.what, think).await
    }

    async fn run(&self, _: &Call, _: Change) -> Result<String, ToolError> {
        unreachable!("its call gives up first")
    }
}

fn embedded(test: impl FnOnce(&Setup, Client, Client, &tokio::sync::Semaphore)) {
    let setup = Setup::new("");
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let release = Arc::new(tokio::sync::Semaphore::new(0));
    let unstick = Arc::clone(&release);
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
                .tool(ShoutBoth)
                .tool(|workspace| Stuck(workspace, unstick))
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

#[test]
fn two_changes_of_one_call_are_both_made_and_undone() {
    embedded(|setup, agent, operator, _| {
        operator
            .post("/v1/grants", json!({"tools": ["shout_both"]}))
            .body();
        setup.write("first", "one");
        setup.write("second", "two");
        let both = || [setup.text("first"), setup.text("second")];
        for what in ["together", "late"] {
            let shouted = agent.call("shout_both", json!({"what": what}));
            assert_eq!(both(), ["ONE", "TWO"], "{}", shouted.text);
            operator
                .post("/v1/undo", json!({"call_id": shouted.call_id()}))
                .body();
            assert_eq!(both(), ["one", "two"]);
        }
    });
}

#[test]
fn a_grant_binds_each_change_of_an_embedded_tool() {
    embedded(|setup, agent, operator, _| {
        let grant = json!({"tools": ["shout_both"], "paths": ["first"]});
        operator.post("/v1/grants", grant).body();
        setup.write("second", "two");
        agent
            .call("shout_both", json!({"what": "together"}))
            .approval_id();
        let late = agent.call("shout_both", json!({"what": "late"}));
        assert_has(
            late.refused(403, "access_denied"),
            "does not cover the change to \"second\"",
        );
        assert_eq!(setup.text("second"), "two");
    });
}

#[test]
fn planning_that_was_given_up_frees_its_file() {
    embedded(|setup, agent, operator, release| {
        operator
            .post("/v1/grants", json!({"tools": ["write_file"]}))
            .body();
        let given_up = agent
            .header("Prefer", "wait=1")
            .call("stuck", json!({"what": "a"}));
        let write = json!({"path": "a", "content": "next"});
        let next = agent.header("Prefer", "wait=20").call("write_file", write);
        release.add_permits(1);
        assert_has(given_up.refused(504, "timeout"), "nothing was done");
        next.body();
        assert_eq!(setup.text("a"), "next");
    });
}

#[test]
fn work_whose_result_nobody_can_collect_is_stopped() {
    embedded(|_, agent, _, _| {
        let agent = agent.header("Toolbooth-Disallowed-Tools", "resume_call");
        let late = agent
            .header("Prefer", "wait=1")
            .call("moody", json!({"what": "wait"}));
        assert_has(late.refused(504, "timeout"), "was stopped");
        let record = agent.get(&format!("/v1/calls/{}", late.call_id())).body();
        assert_eq!(record["outcome"], "timeout");
    });
}

#[test]
fn commands_run_and_are_undone_though_main_knows_nothing_of_the_helper() {
    embedded(|setup, agent, operator, _| {
        setup.write("a", "old");
        operator
            .post("/v1/grants", json!({"tools": ["run_shell_command"]}))
            .body();
        let removal = sh(&agent, "rm a");
        assert_eq!(removal["changes"]["deleted"], 1, "{removal}");
        operator
            .post("/v1/undo", json!({"call_id": removal["call_id"]}))
            .body();
        assert_eq!(setup.text("a"), "old");
    });
}

#[test]
fn auto_mode_does_not_cover_an_embedded_tool_whose_code_runs_outside_the_sandbox() {
    embedded(|_, agent, operator, _| {
        operator.patch("/v1/policy", json!({"mode": "auto"})).body();
        agent.run("write_file", json!({"path": "a", "content": "x"}));
        agent.call("shout", json!({"what": "a"})).approval_id();
    });
}

//! Running commands, under each tier and as each kind of user.

use super::{Booth, Client, NO_RATE_LIMITS, Setup, Value, eventually, json};

#[derive(Clone, Copy)]
pub struct Variant {
    pub tier: &'static str,
    pub abi: u8,
    pub as_root: bool,
}

impl Variant {
    pub fn setup(self, settings: &str) -> Setup {
        let setup = Setup::new(&format!(
            "commands.sandbox = '{}'\ncommands.max_landlock_abi = {}\n{settings}",
            self.tier, self.abi
        ));
        assert!(
            !self.as_root || rustix::process::geteuid().is_root(),
            "this variant needs root"
        );
        if self.as_root {
            setup
        } else {
            setup.unprivileged()
        }
    }

    pub fn start(self, setup: Setup) -> (Booth, Client) {
        let booth = setup.start();
        let (agent, info) = (
            booth.trusted(),
            booth.agent.run("get_system_info", json!({})),
        );
        assert_eq!(info["sandbox"], self.tier, "{info}");
        (booth, agent)
    }

    /// With the system's own programs, and no limit on the rate of calls.
    pub fn for_work(self, settings: &str) -> Setup {
        self.setup(&format!("{NO_RATE_LIMITS}\n{settings}"))
            .env("PATH", "/usr/bin:/bin")
    }

    pub fn plain(self) -> (Booth, Client) {
        self.start(self.setup(""))
    }
}

pub fn sh(agent: &Client, command: &str) -> Value {
    agent.run("run_shell_command", json!({"command": command}))
}

#[track_caller]
pub fn succeeds(agent: &Client, command: &str) -> String {
    let output = sh(agent, command);
    assert_eq!(output["exit_code"], 0, "{output}");
    output["stdout"].as_str().unwrap().to_owned()
}

#[track_caller]
#[must_use = "check why it failed"]
pub fn fails(agent: &Client, command: &str) -> Value {
    let output = sh(agent, command);
    assert!(
        output["exit_code"].as_i64().is_some_and(|code| code != 0),
        "{output}"
    );
    output
}

/// The command fails because the kernel refuses it. Which error that is depends on the tier.
#[track_caller]
pub fn is_kept_out(agent: &Client, command: &str) -> Value {
    const REFUSALS: [&str; 6] = [
        "Device or resource busy",
        "Invalid cross-device link",
        "No such file or directory",
        "Operation not permitted",
        "Permission denied",
        "Read-only file system",
    ];
    let output = fails(agent, command);
    let stderr = output["stderr"].as_str().unwrap();
    let is_refused = REFUSALS.iter().any(|refusal| stderr.contains(refusal));
    assert!(is_refused, "{output}");
    output
}

/// Starts a background job, and gives the reply.
pub fn start_job(agent: &Client, command: &str) -> Value {
    agent.run(
        "run_shell_command",
        json!({"command": command, "background": true}),
    )
}

/// Waits until the job has printed this, and gives that reply.
#[track_caller]
pub fn await_output(agent: &Client, job: &Value, wanted: &str) -> Value {
    eventually(&format!("the job prints {wanted:?}"), || {
        let read = agent.run("read_job", json!({"job_id": job["job_id"], "wait_secs": 1}));
        let has_printed = read["stdout"].as_str().unwrap().contains(wanted);
        assert!(has_printed || read["running"] == true, "{read}");
        has_printed.then_some(read)
    })
}

/// Waits until the job has ended, and gives that reply.
#[track_caller]
pub fn await_end(agent: &Client, job_id: &Value) -> Value {
    eventually("the job ends", || {
        let read = agent.run("read_job", json!({"job_id": job_id}));
        (read["running"] == false).then_some(read)
    })
}

/// On a busy machine, a slow command goes on as a job.
pub fn finished(agent: &Client, reply: Value) -> Value {
    if reply["running"] == false {
        return reply;
    }
    await_end(agent, &reply["job_id"])
}

/// Sends a job the line that its `read` waits for.
pub fn let_go_on(agent: &Client, job: &Value) {
    agent.run("write_job", json!({"job_id": job["job_id"], "input": "\n"}));
}

pub fn stop_job(agent: &Client, job: &Value) -> Value {
    agent.run("stop_job", json!({"job_id": job["job_id"]}))
}

/// Makes a test of each function for each [`Variant`].
///
/// The developer tools are git with LFS, cc, curl, gdb, Maven, npm, python3 with pip, uv, and vim.
macro_rules! in_every_variant {
    (with_old_landlock: $($case:ident)*) => {
        in_every_variant!($($case)*);
        in_every_variant!(@one landlock_3_as_user "landlock" 3 false "needs Landlock and developer tools": $($case)*);
        in_every_variant!(@one landlock_3_as_root "landlock" 3 true "needs root, Landlock and developer tools": $($case)*);
        in_every_variant!(@one landlock_4_as_user "landlock" 4 false "needs Landlock and developer tools": $($case)*);
        in_every_variant!(@one landlock_4_as_root "landlock" 4 true "needs root, Landlock and developer tools": $($case)*);
    };
    (under_bubblewrap: $($case:ident)*) => {
        in_every_variant!(@one bubblewrap_as_user "bubblewrap" 255 false "needs bubblewrap and developer tools": $($case)*);
        in_every_variant!(@one bubblewrap_as_root "bubblewrap" 255 true "needs root, bubblewrap and developer tools": $($case)*);
    };
    (as_root: $($case:ident)*) => {
        in_every_variant!(@one bubblewrap_as_root "bubblewrap" 255 true "needs root, bubblewrap and developer tools": $($case)*);
        in_every_variant!(@one landlock_as_root "landlock" 255 true "needs root, Landlock and developer tools": $($case)*);
    };
    (@one $name:ident $tier:literal $abi:literal $as_root:literal $needs:literal: $($case:ident)*) => {
        mod $name {$(
            #[test]
            #[ignore = $needs]
            fn $case() {
                super::$case(super::Variant { tier: $tier, abi: $abi, as_root: $as_root });
            }
        )*}
    };
    ($($case:ident)*) => {
        in_every_variant!(under_bubblewrap: $($case)*);
        in_every_variant!(@one landlock_as_user "landlock" 255 false "needs Landlock and developer tools": $($case)*);
        in_every_variant!(@one landlock_as_root "landlock" 255 true "needs root, Landlock and developer tools": $($case)*);
    };
}
pub(crate) use in_every_variant;

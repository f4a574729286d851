//! `get_system_info`

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::{NoArguments, Runner};
use crate::contract::{
    Approval, Call, Permission, Plan, Result, Tool, ToolError, ToolSpec, blocking,
};
use crate::sandbox::system;

pub(super) struct GetSystemInfo(pub Arc<Runner>);

#[derive(Serialize, JsonSchema)]
pub(super) struct Output {
    platform: &'static str,
    architecture: &'static str,
    /// Of toolbooth.
    version: &'static str,
    kernel: String,
    /// Of the machine.
    uptime_secs: u64,
    processors: usize,
    memory: Memory,
    /// The tier that commands run in: `bubblewrap`, `landlock`, `none`, or `unavailable` when they are refused.
    sandbox: &'static str,
    /// What that tier does not stop, and why there is no stronger one.
    sandbox_gaps: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct Memory {
    total_bytes: u64,
    available_bytes: u64,
}

impl Tool for GetSystemInfo {
    type Input = NoArguments;
    type Output = Output;
    type Prepared = ();

    fn spec(&self) -> ToolSpec {
        ToolSpec::new(
            "get_system_info",
            "Describe the machine, and the sandbox that commands run in.",
        )
        .category("system")
        .permissions([Permission::Read])
        .approval(Approval::Never)
        .example(json!({}))
        .security("It names no host, user or path.")
    }

    async fn plan(&self, _: &Call, _: NoArguments) -> Result<Plan<()>> {
        Ok(Plan::new(()))
    }

    async fn run(&self, _: &Call, (): ()) -> Result<Output> {
        let machine = blocking(system::machine)
            .await
            .map_err(ToolError::internal)?;
        let sandbox = &self.0.sandbox;
        let (tier, sandbox_gaps) = match &sandbox.tier {
            Ok(tier) => {
                let mut gaps = sandbox.gaps();
                gaps.extend(sandbox.fallback_reason.clone());
                (tier.name(), gaps)
            }
            Err(why) => ("unavailable", vec![why.clone()]),
        };
        Ok(Output {
            sandbox: tier,
            sandbox_gaps,
            platform: std::env::consts::OS,
            architecture: std::env::consts::ARCH,
            version: env!("CARGO_PKG_VERSION"),
            kernel: machine.kernel,
            uptime_secs: machine.uptime.as_secs(),
            processors: machine.processors,
            memory: Memory {
                total_bytes: machine.memory_total,
                available_bytes: machine.memory_available,
            },
        })
    }
}

//! `search_memory`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::contract::{Call, Permission, Plan, Result, Tool, ToolSpec, text};
use crate::store::{Note, Notes};

const MAX_QUERY_BYTES: usize = 16 * 1024;

pub(super) struct SearchMemory(pub Notes);

#[derive(Deserialize, JsonSchema)]
pub(super) struct Input {
    /// Words to look for, or a note's key. Without it, the latest notes.
    query: Option<String>,
    /// How many notes to give.
    #[serde(default = "default_limit")]
    #[schemars(range(min = 1, max = 1000))]
    limit: u32,
}

fn default_limit() -> u32 {
    10
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Output {
    /// The best match first.
    notes: Vec<Note>,
}

impl Tool for SearchMemory {
    type Input = Input;
    type Output = Output;
    type Prepared = Input;

    fn spec(&self) -> ToolSpec {
        super::memory_tool(
            "search_memory",
            "Find notes that write_memory kept, in this conversation or an earlier one.",
            Permission::Read,
        )
        .example(json!({"query": "editor preferences"}))
    }

    async fn plan(&self, _: &Call, input: Input) -> Result<Plan<Input>> {
        Ok(Plan::new(input))
    }

    async fn run(&self, call: &Call, Input { query, limit }: Input) -> Result<Output> {
        let query = query.as_deref().unwrap_or_default().trim();
        let query = text::prefix(query, MAX_QUERY_BYTES);
        let notes = self.0.of(call.context()).search(query, limit).await?;
        Ok(Output { notes })
    }
}

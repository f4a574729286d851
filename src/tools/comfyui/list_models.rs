//! `comfyui_list_models`

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::contract::{Call, ErrorCode, Plan, Result, Tool, ToolSpec, text};
use crate::upstream::comfyui::ComfyUi;

pub(super) struct ListModels(pub Arc<ComfyUi>);

#[derive(Deserialize, JsonSchema)]
pub(super) struct Input {
    /// Such as "checkpoints", "loras" or "vae". Without it, every kind.
    kind: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Output {
    models: Vec<Model>,
}

#[derive(Serialize, JsonSchema)]
struct Model {
    kind: String,
    /// As a loader node takes it.
    name: String,
}

impl Tool for ListModels {
    type Input = Input;
    type Output = Output;
    type Prepared = Option<String>;

    fn spec(&self) -> ToolSpec {
        super::comfyui_tool(
            "comfyui_list_models",
            "List the model files that ComfyUI has.",
        )
        .example(json!({"kind": "checkpoints"}))
        .error(
            ErrorCode::InvalidArguments,
            "ComfyUI has no such kind. The detail lists those that it has.",
        )
        .security("It gives only names.")
    }

    async fn plan(&self, _: &Call, input: Input) -> Result<Plan<Option<String>>> {
        let kind = input.kind.filter(|kind| !kind.is_empty());
        Ok(Plan::new(kind).contacts(self.0.service.host()))
    }

    async fn run(&self, _: &Call, wanted: Option<String>) -> Result<Output> {
        let mut kinds = self.0.model_names(None).await?;
        // `custom_nodes` holds code.
        kinds.retain(|kind| kind != "custom_nodes");
        match wanted {
            Some(kind) if kinds.contains(&kind) => kinds = vec![kind],
            Some(kind) => {
                let kind = text::quoted(&kind);
                let kinds = kinds.join(", ");
                return Err(ErrorCode::InvalidArguments.with(format!(
                    "ComfyUI has no models of the kind {kind}. Use one of: {kinds}."
                )));
            }
            None => kinds.retain(|kind| kind != "configs"),
        }
        let requests = kinds.iter().map(|kind| self.0.model_names(Some(kind)));
        let names = futures_util::future::try_join_all(requests).await?;
        let models = kinds.iter().zip(names).flat_map(|(kind, names)| {
            names.into_iter().map(|name| Model {
                kind: kind.clone(),
                name,
            })
        });
        Ok(Output {
            models: models.collect(),
        })
    }
}

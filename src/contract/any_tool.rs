//! A tool with its types erased, so that the registry can hold all of them alike.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;

use super::{Call, ErrorCode, Plan, Result, Tool, ToolError, ToolForm, ToolSpec, schema};

/// A planned call, ready to start.
pub(crate) type Run = Box<dyn FnOnce(Call) -> BoxFuture<'static, Result<Value>> + Send>;

type Planner = dyn Fn(Call, Arc<Value>) -> BoxFuture<'static, Result<Plan<Run>>> + Send + Sync;

pub(crate) struct AnyTool {
    pub spec: ToolSpec,
    pub input_schema: Value,
    /// The input schema is a Rust type's, and was not declared at run time.
    pub has_derived_schema: bool,
    pub output_schema: Value,
    /// The setting that a built-in tool lacks. Such a tool is documented, but neither listed nor
    /// called.
    pub needs: Option<&'static str>,
    pub other_forms: Vec<(ToolForm, AnyTool)>,
    planner: Box<Planner>,
}

impl AnyTool {
    pub(crate) fn new<T: Tool>(tool: T) -> Self {
        let mut spec = tool.spec();
        let tool = Arc::new(tool);
        Self {
            has_derived_schema: spec.input_schema.is_none(),
            input_schema: spec
                .input_schema
                .take()
                .unwrap_or_else(schema::input_schema_of::<T::Input>),
            output_schema: schema::output_schema_of::<T::Output>(),
            spec,
            needs: None,
            other_forms: Vec::new(),
            planner: Box::new(move |call, arguments| {
                plan(Arc::clone(&tool), call, arguments).boxed()
            }),
        }
    }

    pub(crate) fn only_with(self, setting: &'static str, is_set: bool) -> Self {
        Self {
            needs: (!is_set).then_some(setting),
            ..self
        }
    }

    pub(crate) fn with_form(mut self, form: ToolForm, tool: impl Tool) -> Self {
        self.other_forms.push((form, Self::new(tool)));
        self
    }

    pub(crate) fn plan(
        &self,
        call: Call,
        arguments: Arc<Value>,
    ) -> BoxFuture<'static, Result<Plan<Run>>> {
        (self.planner)(call, arguments)
    }
}

async fn plan<T: Tool>(tool: Arc<T>, call: Call, arguments: Arc<Value>) -> Result<Plan<Run>> {
    let input = serde_path_to_error::deserialize(&*arguments).map_err(|error| {
        ErrorCode::InvalidArguments.with(format!("{error}. Correct it and call again."))
    })?;
    let plan = tool.plan(&call, input).await?;
    Ok(plan.map(|prepared| -> Run {
        Box::new(move |call| {
            async move {
                serde_json::to_value(tool.run(&call, prepared).await?).map_err(ToolError::internal)
            }
            .boxed()
        })
    }))
}

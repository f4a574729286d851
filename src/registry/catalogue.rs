//! The tools, checked once when the daemon starts.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use super::resume;
use crate::config::{SettingsError, ToolSettings};
use crate::contract::schema::{Shape, is_valid_name};
use crate::contract::{AnyTool, Approval, ErrorCode, Result, ToolSpec, text};

pub(crate) struct Registered {
    pub(super) tool: AnyTool,
    pub shape: Shape,
    /// The level in force, which the settings may have changed.
    pub approval: Approval,
    pub is_built_in: bool,
}

impl Registered {
    pub(crate) fn spec(&self) -> &ToolSpec {
        &self.tool.spec
    }

    pub(crate) fn output_schema(&self) -> &Value {
        &self.tool.output_schema
    }

    /// Whether no call of it can change anything, as far as its declaration tells.
    pub(crate) fn is_read_only(&self) -> bool {
        let spec = self.spec();
        spec.name != resume::NAME && spec.approval == Approval::Never && !spec.may_change()
    }
}

pub(crate) struct Catalogue {
    tools: Vec<Arc<Registered>>,
    by_name: HashMap<String, usize>,
}

impl Catalogue {
    pub(crate) fn new(
        built_in: Vec<AnyTool>,
        added: Vec<AnyTool>,
        settings: &ToolSettings,
    ) -> Result<Self, SettingsError> {
        let mut catalogue = Self { tools: Vec::new(), by_name: HashMap::new() };
        let built_in = built_in.into_iter().chain([AnyTool::new(resume::ResumeCall)]).map(|tool| (tool, true));
        for (tool, is_built_in) in built_in.chain(added.into_iter().map(|tool| (tool, false))) {
            let name = tool.spec.name.clone();
            let refuse = |cause: &str| SettingsError(format!("the tool {name:?} {cause}"));
            if !is_valid_name(&name) {
                return Err(refuse(
                    "needs a name of up to 64 lower-case letters, digits and underscores that starts with a letter",
                ));
            }
            if catalogue.by_name.insert(name.clone(), catalogue.tools.len()).is_some() {
                return Err(refuse("has the name of another tool"));
            }
            let shape = Shape::of_arguments(&tool.input_schema)
                .ok_or_else(|| refuse("must take a struct with named fields"))?;
            let approval = settings.approval.get(&name).copied().unwrap_or(tool.spec.approval);
            catalogue.tools.push(Arc::new(Registered { tool, shape, approval, is_built_in }));
        }
        // A slip here would leave a tool open that the operator believes closed.
        let named = settings
            .disabled
            .iter()
            .map(|name| ("disabled", name))
            .chain(settings.approval.keys().map(|name| ("approval", name)));
        for (key, name) in named {
            catalogue.known(name).map_err(|error| SettingsError(format!("tools.{key}: {}", error.detail)))?;
        }
        Ok(catalogue)
    }

    /// Those that are meant for models and have what they need.
    pub(crate) fn offered(&self) -> impl Iterator<Item = &Arc<Registered>> {
        self.tools.iter().filter(|entry| entry.tool.needs.is_none() && !entry.spec().internal)
    }

    /// The same in every daemon of this version, whatever its settings.
    pub(crate) fn built_in(&self) -> impl Iterator<Item = &Arc<Registered>> {
        self.tools.iter().filter(|entry| entry.is_built_in && !entry.spec().internal)
    }

    pub(super) fn holds(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    /// A tool that settings may name, although it may not be set up.
    pub(super) fn known(&self, name: &str) -> Result<&Arc<Registered>> {
        self.by_name.get(name).map(|index| &self.tools[*index]).filter(|entry| !entry.spec().internal).ok_or_else(
            || {
                let advice = match text::closest(name, self.offered().map(|entry| entry.spec().name.as_str())) {
                    Some(near) => format!("Did you mean {near}?"),
                    None => "Use one from the list of tools.".to_owned(),
                };
                ErrorCode::UnknownTool.with(format!("There is no tool named {}. {advice}", text::quoted(name)))
            },
        )
    }

    pub(crate) fn get(&self, name: &str) -> Result<&Arc<Registered>> {
        let entry = self.known(name)?;
        match entry.tool.needs {
            Some(setting) => {
                Err(ErrorCode::UnknownTool.with(format!("{name} is not set up here. The operator can set {setting}.")))
            }
            None => Ok(entry),
        }
    }

    /// A tool behind one of the operator's routes.
    pub(super) fn internal(&self, name: &str) -> Option<&Arc<Registered>> {
        self.by_name.get(name).map(|index| &self.tools[*index]).filter(|entry| entry.spec().internal)
    }
}

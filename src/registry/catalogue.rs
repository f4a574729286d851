//! The tools: those that the daemon starts with, and those of bridged servers, which come when
//! their server answers.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::RwLock;
use serde_json::Value;

use super::resume;
use crate::config::{SettingsError, ToolSettings};
use crate::contract::schema::{Shape, is_valid_name};
use crate::contract::{AnyTool, Approval, ErrorCode, Result, ToolForm, ToolSpec, text};

pub(crate) struct Registered {
    pub(super) tool: AnyTool,
    pub shape: Shape,
    /// The level in force, which the settings may have changed.
    pub approval: Approval,
    pub is_built_in: bool,
    other_forms: Vec<(ToolForm, Arc<Registered>)>,
}

impl Registered {
    pub(crate) fn spec(&self) -> &ToolSpec {
        &self.tool.spec
    }

    pub(super) fn in_form(self: Arc<Self>, wanted: ToolForm) -> Arc<Self> {
        match self.other_forms.iter().find(|(form, _)| *form == wanted) {
            Some((_, tool)) => Arc::clone(tool),
            None => self,
        }
    }

    pub(crate) fn output_schema(&self) -> &Value {
        &self.tool.output_schema
    }

    /// Whether no call of it can change anything, as far as its declaration tells.
    pub(crate) fn is_read_only(&self) -> bool {
        let spec = self.spec();
        spec.approval == Approval::Never && !spec.may_change() && !spec.acts_unasked
    }
}

pub(crate) struct Catalogue {
    tools: Vec<Arc<Registered>>,
    by_name: HashMap<String, usize>,
    /// By server. `None` until it has listed its tools.
    bridged: RwLock<BTreeMap<String, Option<Vec<Arc<Registered>>>>>,
    settings: ToolSettings,
}

impl Catalogue {
    pub(crate) fn new(
        mut built_in: Vec<AnyTool>,
        added: Vec<AnyTool>,
        servers: Vec<String>,
        settings: &ToolSettings,
    ) -> Result<Self, SettingsError> {
        let bridged = RwLock::new(servers.into_iter().map(|server| (server, None)).collect());
        let mut catalogue = Self {
            tools: Vec::new(),
            by_name: HashMap::new(),
            bridged,
            settings: settings.clone(),
        };
        // Settings that declare a tool of such a name are older than the built-in one.
        let is_added = |name: &str| added.iter().any(|tool| tool.spec.name == name);
        built_in.retain(|tool| !(tool.spec.is_for_open_webui && is_added(&tool.spec.name)));
        let built_in = built_in
            .into_iter()
            .chain([AnyTool::new(resume::ResumeCall)])
            .map(|tool| (tool, true));
        for (tool, is_built_in) in built_in.chain(added.into_iter().map(|tool| (tool, false))) {
            let entry = catalogue.check(tool, is_built_in)?;
            catalogue
                .by_name
                .insert(entry.spec().name.clone(), catalogue.tools.len());
            catalogue.tools.push(entry);
        }
        // A slip here would leave a tool open that the operator believes closed.
        for (key, name) in catalogue.named_in_settings() {
            catalogue
                .known(name)
                .map_err(|error| SettingsError(format!("tools.{key}: {}", error.detail)))?;
        }
        Ok(catalogue)
    }

    fn named_in_settings(&self) -> impl Iterator<Item = (&str, &String)> {
        self.settings
            .disabled
            .iter()
            .map(|name| ("disabled", name))
            .chain(self.settings.approval.keys().map(|name| ("approval", name)))
    }

    fn check(
        &self,
        mut tool: AnyTool,
        is_built_in: bool,
    ) -> Result<Arc<Registered>, SettingsError> {
        let mut other_forms = Vec::new();
        for (form, other) in std::mem::take(&mut tool.other_forms) {
            other_forms.push((form, self.check(other, is_built_in)?));
        }
        let name = &tool.spec.name;
        let refuse = |cause: &str| SettingsError(format!("the tool {name:?} {cause}"));
        if !is_valid_name(name) {
            return Err(refuse(
                "needs a name of up to 64 lower-case letters, digits and underscores that starts \
                 with a letter",
            ));
        }
        if self.by_name.contains_key(name) {
            return Err(refuse("has the name of another tool"));
        }
        let mut shape = Shape::of_arguments(&tool.input_schema)
            .ok_or_else(|| refuse("must take a struct with named fields"))?;
        if tool.has_derived_schema {
            shape.take_null_as_absent();
        }
        let approval = self
            .settings
            .approval
            .get(name)
            .copied()
            .unwrap_or(tool.spec.approval);
        Ok(Arc::new(Registered {
            tool,
            shape,
            approval,
            is_built_in,
            other_forms,
        }))
    }

    /// Replaces a server's tools. One that does not fit is left out, and the others still work.
    pub(crate) fn bridge(&self, server: &str, tools: Vec<AnyTool>) {
        let mut checked = Vec::new();
        for tool in tools {
            match self.check(tool, false) {
                Ok(entry) => checked.push(entry),
                Err(error) => tracing::warn!(server, %error, "a tool is left out"),
            }
        }
        self.bridged
            .write()
            .insert(server.to_owned(), Some(checked));
        for (key, name) in self.named_in_settings() {
            if self.known(name).is_ok() {
                continue;
            }
            tracing::warn!("tools.{key} names {name}, which no MCP server offers");
        }
    }

    fn entry(&self, name: &str) -> Option<Arc<Registered>> {
        if let Some(index) = self.by_name.get(name) {
            return Some(Arc::clone(&self.tools[*index]));
        }
        let servers = self.bridged.read();
        let mut bridged = servers.values().flatten().flatten();
        bridged.find(|entry| entry.spec().name == name).cloned()
    }

    /// The tools that are meant for models and have what they need.
    pub(crate) fn offered(&self) -> Vec<Arc<Registered>> {
        let own = self
            .tools
            .iter()
            .filter(|entry| entry.tool.needs.is_none() && !entry.spec().internal);
        own.chain(self.bridged.read().values().flatten().flatten())
            .cloned()
            .collect()
    }

    /// The tools of `/v1/tools`. They are the same in every daemon of this version, whatever its
    /// settings.
    pub(crate) fn built_in(&self) -> impl Iterator<Item = &Arc<Registered>> {
        self.tools
            .iter()
            .filter(|entry| entry.is_built_in && !entry.spec().internal)
            .filter(|entry| !entry.spec().is_for_open_webui)
    }

    pub(super) fn holds(&self, name: &str) -> bool {
        self.entry(name).is_some()
    }

    /// A tool that settings may name, although it may not be set up. `None` when its server has yet
    /// to answer.
    pub(super) fn known(&self, name: &str) -> Result<Option<Arc<Registered>>> {
        let entry = self.entry(name).filter(|entry| !entry.spec().internal);
        if entry.is_some() || self.is_of_silent_server(name) {
            return Ok(entry);
        }
        let offered = self.offered();
        let names = offered.iter().map(|entry| entry.spec().name.as_str());
        let advice = match text::closest(name, names) {
            Some(near) => format!("Did you mean {near}?"),
            None => "Use one from the list of tools.".to_owned(),
        };
        Err(ErrorCode::UnknownTool.with(format!(
            "There is no tool named {}. {advice}",
            text::quoted(name)
        )))
    }

    /// Whether the name has the prefix of a server that has yet to list its tools.
    fn is_of_silent_server(&self, name: &str) -> bool {
        self.bridged
            .read()
            .iter()
            .any(|(server, tools)| tools.is_none() && name.starts_with(&format!("{server}_")))
    }

    pub(crate) fn get(&self, name: &str) -> Result<Arc<Registered>> {
        let Some(entry) = self.known(name)? else {
            return Err(ErrorCode::UpstreamError.with(
                "That tool's MCP server has not answered yet. \
                 Try later, or ask the operator to run toolbooth doctor.",
            ));
        };
        match entry.tool.needs {
            Some(setting) => Err(ErrorCode::UnknownTool.with(format!(
                "{name} is not set up here. The operator can set {setting}."
            ))),
            None => Ok(entry),
        }
    }

    /// A tool behind one of the operator's routes.
    pub(super) fn internal(&self, name: &str) -> Option<&Arc<Registered>> {
        self.by_name
            .get(name)
            .map(|index| &self.tools[*index])
            .filter(|entry| entry.spec().internal)
    }
}

//! `[[custom_tools]]`: a command with typed holes in it, as a tool.

use std::sync::{Arc, LazyLock};

use regex::{Captures, Regex};
use serde_json::{Map, Value, json};

use super::Runner;
use super::invocation::Invocation;
use super::planning::Request;
use super::reply::CommandOutput;
use super::shell::CommandLine;
use crate::config::{CustomToolSettings, ParameterKind, SettingsError};
use crate::contract::json::unquoted;
use crate::contract::schema::is_valid_name;
use crate::contract::{
    Approval, Call, ErrorCode, NetworkAccess, Permission, Plan, Result, Tool, ToolSpec,
};

/// `{name}` is a hole, and `{{name}}` stands for `{name}` itself. Other braces are just text.
static HOLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\{(\{[a-z][a-z0-9_]*\})\}|\{([a-z][a-z0-9_]*)\}").expect("the pattern is valid")
});

pub(super) struct CustomTool {
    settings: CustomToolSettings,
    runner: Arc<Runner>,
}

fn holes(word: &str) -> impl Iterator<Item = &str> {
    HOLE.captures_iter(word)
        .filter_map(|found| Some(found.get(2)?.as_str()))
}

fn check(tool: &CustomToolSettings) -> Result<(), String> {
    let program = tool
        .argv
        .first()
        .filter(|program| holes(program).next().is_none())
        .ok_or("argv must start with a fixed program")?;
    let interprets = [
        "sh", "bash", "dash", "zsh", "python", "python3", "node", "perl", "ruby",
    ]
    .contains(&program.rsplit('/').next().unwrap_or_default());
    let takes_code = |option: &str| {
        option.starts_with('-') && !option.starts_with("--") && option.ends_with(['c', 'e'])
    };
    if interprets
        && tool
            .argv
            .windows(2)
            .any(|pair| takes_code(&pair[0]) && holes(&pair[1]).next().is_some())
    {
        return Err("a value inside a script would run as code. Pass it after the script, as in [\"sh\", \"-c\", \"echo \\\"$1\\\"\", \"sh\", \"{name}\"]".to_owned());
    }
    for (word, name) in tool
        .argv
        .iter()
        .flat_map(|word| holes(word).map(move |name| (word, name)))
    {
        let parameter = tool.parameters.get(name).ok_or(format!(
            "argv names {{{name}}}, which is no parameter; for that text, write {{{{{name}}}}}"
        ))?;
        if parameter.kind == ParameterKind::Array && *word != format!("{{{name}}}") {
            return Err(format!("the array {name} must be a whole word of argv"));
        }
    }
    tool.parameters.iter().try_for_each(|(name, parameter)| {
        let default_fits = parameter
            .default
            .as_ref()
            .is_none_or(|default| match parameter.kind {
                ParameterKind::String => default.as_str().is_some_and(|text| {
                    parameter
                        .choices
                        .as_ref()
                        .is_none_or(|choices| choices.iter().any(|choice| choice == text))
                }),
                ParameterKind::Integer => default.is_i64(),
                ParameterKind::Number => default.is_number(),
                ParameterKind::Boolean => default.is_boolean(),
                ParameterKind::Array => default
                    .as_array()
                    .is_some_and(|items| items.iter().all(Value::is_string)),
            });
        let fault = match () {
            () if !is_valid_name(name) => {
                "needs a name of lower-case letters, digits and underscores"
            }
            () if !tool
                .argv
                .iter()
                .any(|word| holes(word).any(|hole| hole == name)) =>
            {
                "is not used in argv"
            }
            () if parameter.choices.is_some() && parameter.kind != ParameterKind::String => {
                "has an enum, so it must be a string"
            }
            () if !default_fits => "has a default that does not fit it",
            () => return Ok(()),
        };
        Err(format!("the parameter {name} {fault}"))
    })
}

impl CustomTool {
    pub(super) fn new(
        settings: &CustomToolSettings,
        runner: Arc<Runner>,
    ) -> Result<Self, SettingsError> {
        check(settings).map_err(|cause| {
            SettingsError(format!("[[custom_tools]] {}: {cause}", settings.name))
        })?;
        Ok(Self {
            settings: settings.clone(),
            runner,
        })
    }

    /// A word whose value is missing is left out.
    fn fill(&self, arguments: &Map<String, Value>) -> Result<Vec<String>> {
        let value = |name: &str| {
            arguments
                .get(name)
                .or_else(|| self.settings.parameters.get(name)?.default.as_ref())
        };
        let (mut argv, mut options_ended) = (Vec::new(), false);
        for word in self
            .settings
            .argv
            .iter()
            .filter(|word| holes(word).all(|name| value(name).is_some()))
        {
            let first_hole = holes(word).next();
            let filled = match first_hole.and_then(value) {
                Some(Value::Array(items)) => items.iter().map(unquoted).collect(),
                _ => {
                    let fill = |found: &Captures| {
                        found.get(1).map_or_else(
                            || value(&found[2]).map(unquoted).unwrap_or_default(),
                            |text| text.as_str().to_owned(),
                        )
                    };
                    vec![HOLE.replace_all(word, fill).into_owned()]
                }
            };
            // The operator wrote the choices and the defaults, so those may be options.
            let is_agents = |name: &&str| {
                arguments.contains_key(*name) && self.settings.parameters[*name].choices.is_none()
            };
            let could_be_option = !options_ended
                && !word.starts_with('-')
                && filled.iter().any(|word| word.starts_with('-'));
            if let Some(name) = holes(word).find(is_agents).filter(|_| could_be_option) {
                return Err(ErrorCode::InvalidArguments.with(format!(
                    "{name} must not start with \"-\", which would make it an option. For a file, put \"./\" first."
                )));
            }
            options_ended |= word == "--";
            argv.extend(filled);
        }
        Ok(argv)
    }
}

impl Tool for CustomTool {
    type Input = Map<String, Value>;
    type Output = CommandOutput;
    type Prepared = Invocation;

    fn spec(&self) -> ToolSpec {
        let CustomToolSettings {
            name,
            description,
            parameters,
            permissions,
            approval,
            ..
        } = &self.settings;
        let properties = parameters.iter().map(|(name, parameter)| {
            let schema = json!({
                "type": parameter.kind,
                "items": {"type": "string"},
                "description": parameter.description,
                "enum": parameter.choices,
                "default": parameter.default,
            });
            (name.clone(), schema)
        });
        let required = parameters
            .iter()
            .filter(|(_, parameter)| parameter.required.unwrap_or(parameter.default.is_none()))
            .map(|(name, _)| name);
        let schema = json!({"type": "object", "properties": Map::from_iter(properties), "required": Vec::from_iter(required)});
        let needed = Permission::ALL.into_iter().filter(|permission| {
            *permission == Permission::Execute || permissions.contains(permission)
        });
        let spec = super::command_tool(name, description)
            .category("custom")
            .text_form(super::plain::command)
            .permissions(needed)
            .approval(approval.unwrap_or(Approval::Autonomous));
        ToolSpec {
            input_schema: Some(schema),
            ..spec.security("It runs in the command sandbox, and each value stays one argument.")
        }
    }

    async fn plan(&self, call: &Call, arguments: Self::Input) -> Result<Plan<Invocation>> {
        let has = |permission| self.settings.permissions.contains(&permission);
        let request = Request {
            line: CommandLine::of_words(self.fill(&arguments)?)?,
            cwd: None,
            stdin: None,
            timeout_secs: self.settings.timeout_secs.map(Into::into),
            background: false,
            network: if has(Permission::Network) {
                NetworkAccess::Full
            } else {
                NetworkAccess::None
            },
            may_write: has(Permission::Write),
            is_listed: false,
            undo: true,
            terminal: false,
            reveal: Vec::new(),
        };
        self.runner.plan(call, request).await
    }

    async fn run(&self, call: &Call, invocation: Invocation) -> Result<CommandOutput> {
        self.runner.run(call, invocation).await
    }
}

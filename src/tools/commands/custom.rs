//! `[[custom_tools]]`: a command with typed holes in it, as a tool.

use std::sync::{Arc, LazyLock};

use regex::{Captures, Regex};
use serde_json::{Map, Value, json};

use super::Runner;
use super::invocation::Invocation;
use super::planning::Request;
use super::reply::CommandOutput;
use super::shell::CommandLine;
use crate::config::{CustomToolSettings, ParameterKind, ParameterSettings, SettingsError};
use crate::contract::json::unquoted;
use crate::contract::schema::is_valid_name;
use crate::contract::{
    Approval, Call, ErrorCode, NetworkAccess, Permission, Plan, Result, Tool, ToolSpec,
};

/// `{name}` is a hole, and `{{name}}` stands for `{name}` itself. Other braces are just text.
static HOLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\{(\{[a-z][a-z0-9_]*\})\}|\{([a-z][a-z0-9_]*)\}").expect("the pattern is valid")
});

const INTERPRETERS: &[&str] = &[
    "sh", "bash", "dash", "zsh", "python", "python3", "node", "perl", "ruby",
];
const VALUE_IN_SCRIPT: &str = "a value inside a script would run as code. Pass it after the \
    script, as in [\"sh\", \"-c\", \"echo \\\"$1\\\"\", \"sh\", \"{name}\"]";

pub(super) struct CustomTool {
    settings: CustomToolSettings,
    runner: Arc<Runner>,
}

fn holes(word: &str) -> impl Iterator<Item = &str> {
    HOLE.captures_iter(word)
        .filter_map(|found| Some(found.get(2)?.as_str()))
}

fn has_hole(word: &str) -> bool {
    holes(word).next().is_some()
}

/// The error says what is wrong with the declaration.
fn check(tool: &CustomToolSettings) -> Result<(), String> {
    let program = tool
        .argv
        .first()
        .filter(|program| !has_hole(program))
        .ok_or("argv must start with a fixed program")?;
    if is_interpreter(program) && has_hole_in_script(&tool.argv) {
        return Err(VALUE_IN_SCRIPT.to_owned());
    }
    for word in &tool.argv {
        for name in holes(word) {
            check_hole(tool, word, name)?;
        }
    }
    for (name, parameter) in &tool.parameters {
        if let Some(fault) = fault_of(name, parameter, &tool.argv) {
            return Err(format!("the parameter {name} {fault}"));
        }
    }
    Ok(())
}

fn is_interpreter(program: &str) -> bool {
    let name = program.rsplit('/').next().unwrap_or_default();
    INTERPRETERS.contains(&name)
}

/// Whether the word after an option such as `-c` or `-e` has a hole.
fn has_hole_in_script(argv: &[String]) -> bool {
    let takes_code = |option: &str| {
        option.starts_with('-') && !option.starts_with("--") && option.ends_with(['c', 'e'])
    };
    argv.windows(2)
        .any(|pair| takes_code(&pair[0]) && has_hole(&pair[1]))
}

fn check_hole(tool: &CustomToolSettings, word: &str, name: &str) -> Result<(), String> {
    let Some(parameter) = tool.parameters.get(name) else {
        return Err(format!(
            "argv names {{{name}}}, which is no parameter; for that text, write {{{{{name}}}}}"
        ));
    };
    if parameter.kind == ParameterKind::Array && word != format!("{{{name}}}") {
        return Err(format!("the array {name} must be a whole word of argv"));
    }
    Ok(())
}

/// What is wrong with a parameter, in words that follow its name.
fn fault_of(name: &str, parameter: &ParameterSettings, argv: &[String]) -> Option<&'static str> {
    if !is_valid_name(name) {
        return Some("needs a name of lower-case letters, digits and underscores");
    }
    let is_used = argv.iter().any(|word| holes(word).any(|hole| hole == name));
    if !is_used {
        return Some("is not used in argv");
    }
    if parameter.choices.is_some() && parameter.kind != ParameterKind::String {
        return Some("has an enum, so it must be a string");
    }
    if let Some(default) = &parameter.default
        && !fits(default, parameter)
    {
        return Some("has a default that does not fit it");
    }
    None
}

fn fits(value: &Value, parameter: &ParameterSettings) -> bool {
    let is_a_choice = |text: &str| match &parameter.choices {
        Some(choices) => choices.iter().any(|choice| choice == text),
        None => true,
    };
    match parameter.kind {
        ParameterKind::String => value.as_str().is_some_and(is_a_choice),
        ParameterKind::Integer => value.is_i64(),
        ParameterKind::Number => value.is_number(),
        ParameterKind::Boolean => value.is_boolean(),
        ParameterKind::Array => value
            .as_array()
            .is_some_and(|items| items.iter().all(Value::is_string)),
    }
}

/// The words that a word of `argv` becomes: one, or one for each item of an array.
fn fill_word<'a>(word: &str, value_of: impl Fn(&str) -> Option<&'a Value>) -> Vec<String> {
    if let Some(Value::Array(items)) = holes(word).next().and_then(&value_of) {
        return items.iter().map(unquoted).collect();
    }
    let fill = |found: &Captures| match found.get(1) {
        Some(escaped) => escaped.as_str().to_owned(),
        None => value_of(&found[2]).map(unquoted).unwrap_or_default(),
    };
    vec![HOLE.replace_all(word, fill).into_owned()]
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

    /// The command for these arguments. A word whose value is missing is left out.
    fn fill(&self, arguments: &Map<String, Value>) -> Result<Vec<String>> {
        let value_of = |name: &str| {
            arguments
                .get(name)
                .or_else(|| self.settings.parameters.get(name)?.default.as_ref())
        };
        // The operator wrote the choices and the defaults, so those may be options.
        let is_free_input = |name: &&str| {
            arguments.contains_key(*name) && self.settings.parameters[*name].choices.is_none()
        };
        let mut argv = Vec::new();
        let mut options_ended = false;
        for word in &self.settings.argv {
            if holes(word).any(|name| value_of(name).is_none()) {
                continue;
            }
            let filled = fill_word(word, value_of);
            let could_be_option = !options_ended
                && !word.starts_with('-')
                && filled.iter().any(|word| word.starts_with('-'));
            if could_be_option && let Some(name) = holes(word).find(is_free_input) {
                return Err(ErrorCode::InvalidArguments.with(format!(
                    "{name} must not start with \"-\", which would make it an option. For a file, \
                     put \"./\" first."
                )));
            }
            options_ended |= word == "--";
            argv.extend(filled);
        }
        Ok(argv)
    }

    fn input_schema(&self) -> Value {
        let properties = self.settings.parameters.iter().map(|(name, parameter)| {
            let schema = json!({
                "type": parameter.kind,
                "items": {"type": "string"},
                "description": parameter.description,
                "enum": parameter.choices,
                "default": parameter.default,
            });
            (name.clone(), schema)
        });
        let required = self
            .settings
            .parameters
            .iter()
            .filter(|(_, parameter)| parameter.required.unwrap_or(parameter.default.is_none()))
            .map(|(name, _)| name);
        json!({
            "type": "object",
            "properties": Map::from_iter(properties),
            "required": Vec::from_iter(required),
        })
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
            permissions,
            approval,
            ..
        } = &self.settings;
        let needed = Permission::ALL.into_iter().filter(|permission| {
            *permission == Permission::Execute || permissions.contains(permission)
        });
        let spec = super::command_tool(name, description)
            .category("custom")
            .text_form(super::plain::command)
            .permissions(needed)
            .approval(approval.unwrap_or(Approval::Autonomous));
        ToolSpec {
            input_schema: Some(self.input_schema()),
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

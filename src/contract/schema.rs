//! The schema profile: the subset of JSON Schema that every frontend and provider accepts.
//!
//! One unusual keyword can make a client drop all tools, so input schemas are rebuilt from a short
//! list of keywords instead of being filtered.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::json::items_of;

/// Recursive types end in JSON text at this depth.
const MAX_DEPTH: usize = 8;

/// A tool's arguments, in the form shown to clients and the form that calls are checked against.
#[derive(Clone, Debug)]
pub(crate) struct Shape {
    pub kind: Kind,
    description: String,
    default: Option<Value>,
    /// An object that takes fields besides those that it names.
    pub is_open: bool,
    /// `null` is a value of its own here, and not a way to leave the argument out.
    pub takes_null: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    Text,
    Choice(Vec<String>),
    Boolean,
    Integer {
        min: Option<i128>,
        max: Option<i128>,
    },
    Number {
        min: Option<f64>,
        max: Option<f64>,
    },
    List(Box<Shape>),
    Object(Vec<Field>),
    /// Any JSON value. It is declared as text, since the profile has no free-form type.
    Json,
    /// Text, a number or a flag, which the tool reads for itself. It is declared as text.
    Scalar,
}

#[derive(Clone, Debug)]
pub(crate) struct Field {
    pub name: String,
    pub required: bool,
    pub shape: Shape,
}

pub(crate) fn is_valid_name(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && name
            .chars()
            .all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_'))
}

pub(crate) fn input_schema_of<T: JsonSchema>() -> Value {
    SchemaSettings::draft2020_12()
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value()
}

/// Inlined, so that it can be spliced into an OpenAPI document.
pub(crate) fn output_schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .for_serialize()
        .with(|settings| {
            settings.inline_subschemas = true;
            settings.meta_schema = None;
        });
    // Formats such as `uint64` are schemars' own, and strict validators complain of them.
    let settings = settings.with_transform(schemars::transform::RecursiveTransform(
        |schema: &mut schemars::Schema| {
            schema.remove("format");
            schema.remove("title");
        },
    ));
    // Some client generators cannot read `true` as a schema.
    settings
        .with_transform(schemars::transform::ReplaceBoolSchemas::default())
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value()
}

impl Shape {
    /// Reads any JSON Schema whose root is an object. What the profile cannot say becomes JSON
    /// text.
    pub(crate) fn of_arguments(schema: &Value) -> Option<Self> {
        if schema["type"] != "object" {
            return None;
        }
        Some(Self {
            kind: Kind::Object(fields(schema, schema, 0)),
            description: String::new(),
            default: None,
            is_open: is_open(schema),
            takes_null: false,
        })
    }

    /// For a tool written in Rust, whose schema allows `null` for each `Option`.
    pub(crate) fn take_null_as_absent(&mut self) {
        match &mut self.kind {
            Kind::List(item) => item.take_null_as_absent(),
            // It stands for `serde_json::Value`.
            Kind::Json => self.takes_null = false,
            Kind::Object(fields) => {
                for field in fields {
                    field.shape.takes_null &= field.required;
                    field.shape.take_null_as_absent();
                }
            }
            _ => {}
        }
    }

    fn read(schema: &Value, root: &Value, depth: usize) -> Self {
        Self {
            kind: kind(schema, root, depth),
            is_open: is_open(schema),
            takes_null: allows_null(schema, root, depth),
            description: schema["description"]
                .as_str()
                .unwrap_or_default()
                .replace('\n', " "),
            default: schema
                .get("default")
                .filter(|default| !default.is_null())
                .cloned(),
        }
    }

    pub(crate) fn to_schema(&self) -> Value {
        self.render(false)
    }

    /// OpenAI's strict mode: all is required, what is optional is nullable, and objects are closed.
    pub(crate) fn to_strict_schema(&self) -> Value {
        self.render(true)
    }

    fn render(&self, strict: bool) -> Value {
        let mut schema = match &self.kind {
            Kind::Text | Kind::Json | Kind::Scalar => json!({"type": "string"}),
            Kind::Choice(choices) => json!({"type": "string", "enum": choices}),
            Kind::Boolean => json!({"type": "boolean"}),
            Kind::Integer { .. } => json!({"type": "integer"}),
            Kind::Number { .. } => json!({"type": "number"}),
            Kind::List(item) => json!({"type": "array", "items": item.render(strict)}),
            Kind::Object(fields) => render_object(fields, strict),
        };
        let description = self.full_description();
        if !description.is_empty() {
            schema["description"] = description.into();
        }
        schema
    }

    /// Choices, limits and defaults go in the description, which no client drops.
    fn full_description(&self) -> String {
        let range = |min: Option<String>, max: Option<String>| match (min, max) {
            (Some(min), Some(max)) => Some(format!("From {min} to {max}.")),
            (Some(min), None) if min != "0" => Some(format!("At least {min}.")),
            (None, Some(max)) => Some(format!("At most {max}.")),
            _ => None,
        };
        let constraint = match &self.kind {
            Kind::Choice(choices) => Some(format!("One of: {}.", choices.join(", "))),
            Kind::Integer { min, max } => {
                range(min.map(|n| n.to_string()), max.map(|n| n.to_string()))
            }
            Kind::Number { min, max } => {
                range(min.map(|n| n.to_string()), max.map(|n| n.to_string()))
            }
            Kind::Json => Some("Given as JSON text.".to_owned()),
            _ => None,
        };
        let default = self
            .default
            .as_ref()
            .filter(|default| **default != json!([]));
        let parts = [
            Some(self.description.clone()),
            constraint,
            self.takes_null.then(|| "May be null.".to_owned()),
            default.map(|value| format!("Default: {value}.")),
        ];
        parts
            .into_iter()
            .flatten()
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join(" ")
    }
}

fn render_object(fields: &[Field], strict: bool) -> Value {
    let mut properties = Map::new();
    for field in fields {
        let mut schema = field.shape.render(strict);
        if strict && !field.required {
            schema["type"] = json!([schema["type"], "null"]);
            if let Some(Value::Array(choices)) = schema.get_mut("enum") {
                choices.push(Value::Null);
            }
        }
        properties.insert(field.name.clone(), schema);
    }
    let required: Vec<_> = fields
        .iter()
        .filter(|field| strict || field.required)
        .map(|field| &field.name)
        .collect();
    let mut schema = json!({"type": "object", "properties": properties});
    if strict || !required.is_empty() {
        schema["required"] = json!(required);
    }
    if strict {
        schema["additionalProperties"] = false.into();
    }
    schema
}

fn is_open(schema: &Value) -> bool {
    schema
        .get("additionalProperties")
        .is_some_and(|others| *others != false)
}

fn allows_null(schema: &Value, root: &Value, depth: usize) -> bool {
    if depth > MAX_DEPTH {
        return false;
    }
    let mut branches = ["anyOf", "oneOf"]
        .iter()
        .flat_map(|key| items_of(&schema[key]))
        .chain(referent(schema, root));
    let constraints = ["type", "$ref", "anyOf", "oneOf", "allOf", "enum", "const"];
    let is_free = !schema.is_null() && constraints.iter().all(|key| schema.get(key).is_none());
    is_free
        || schema["type"] == "null"
        || items_of(&schema["type"]).contains(&"null".into())
        || schema["nullable"] == true
        || items_of(&schema["enum"]).contains(&Value::Null)
        || branches.any(|branch| allows_null(branch, root, depth + 1))
}

/// What the schema's `$ref` leads to.
fn referent<'a>(schema: &Value, root: &'a Value) -> Option<&'a Value> {
    root.pointer(schema["$ref"].as_str()?.strip_prefix('#')?)
}

fn fields(schema: &Value, root: &Value, depth: usize) -> Vec<Field> {
    let required = |name: &str| {
        schema["required"]
            .as_array()
            .is_some_and(|names| names.iter().any(|n| n == name))
    };
    let properties = schema["properties"].as_object().into_iter().flatten();
    properties
        .map(|(name, property)| Field {
            name: name.clone(),
            required: required(name),
            shape: Shape::read(property, root, depth + 1),
        })
        .collect()
}

fn kind(schema: &Value, root: &Value, depth: usize) -> Kind {
    if depth > MAX_DEPTH {
        return Kind::Json;
    }
    if schema["$ref"].is_string() {
        let target = referent(schema, root);
        return target.map_or(Kind::Json, |target| kind(target, root, depth + 1));
    }
    if let Some(branches) = ["anyOf", "oneOf", "allOf"]
        .iter()
        .find_map(|key| schema[key].as_array())
    {
        let branches = branches.iter().filter(|branch| branch["type"] != "null");
        let kinds = branches.map(|branch| kind(branch, root, depth + 1));
        return kinds.reduce(either_kind).unwrap_or(Kind::Json);
    }
    match text_choices(schema) {
        Some(choices) => Kind::Choice(choices),
        None => kind_by_type(schema, root, depth),
    }
}

/// The kind that takes the values of two branches of a schema.
fn either_kind(one: Kind, other: Kind) -> Kind {
    let is_nested = |kind: &Kind| matches!(kind, Kind::List(_) | Kind::Object(_) | Kind::Json);
    let takes_text = |kind: &Kind| matches!(kind, Kind::Text | Kind::Scalar);
    match (one, other) {
        (Kind::Choice(one), Kind::Choice(other)) => Kind::Choice([one, other].concat()),
        (one, other) if is_nested(&one) || is_nested(&other) => Kind::Json,
        (one, other) if takes_text(&one) || takes_text(&other) => Kind::Scalar,
        _ => Kind::Json,
    }
}

/// The values of `enum` or `const`, `null` aside, if there are some and all are text.
fn text_choices(schema: &Value) -> Option<Vec<String>> {
    let values = match schema["enum"].as_array() {
        Some(values) => values.as_slice(),
        None => std::slice::from_ref(schema.get("const")?),
    };
    let mut choices = Vec::new();
    for value in values.iter().filter(|value| !value.is_null()) {
        choices.push(value.as_str()?.to_owned());
    }
    (!choices.is_empty()).then_some(choices)
}

fn kind_by_type(schema: &Value, root: &Value, depth: usize) -> Kind {
    let types = match &schema["type"] {
        Value::Array(types) => types.as_slice(),
        single => std::slice::from_ref(single),
    };
    let types: Vec<_> = types
        .iter()
        .filter_map(Value::as_str)
        .filter(|name| *name != "null")
        .collect();
    let whole = |key: &str| {
        schema[key]
            .as_number()
            .and_then(serde_json::Number::as_i128)
    };
    match types[..] {
        ["string"] => Kind::Text,
        ["boolean"] => Kind::Boolean,
        [_, _, ..]
            if types.contains(&"string")
                && !types.contains(&"object")
                && !types.contains(&"array") =>
        {
            Kind::Scalar
        }
        ["integer"] => Kind::Integer {
            min: whole("minimum"),
            max: whole("maximum"),
        },
        ["number"] => Kind::Number {
            min: schema["minimum"].as_f64(),
            max: schema["maximum"].as_f64(),
        },
        ["array"] => Kind::List(Box::new(Shape::read(&schema["items"], root, depth + 1))),
        ["object"] if schema["properties"].is_object() => Kind::Object(fields(schema, root, depth)),
        _ => Kind::Json,
    }
}

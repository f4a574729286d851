//! Files of the repository that are made from the daemon. `UPDATE_SNAPSHOTS=1 cargo test snapshots` rewrites them.

use std::fmt::Write;

use crate::support::*;

/// Listing tools dials nothing, so these addresses are never used.
pub fn with_every_tool() -> Booth {
    Booth::with(
        "comfyui.url = 'http://comfyui.invalid'\ngraphchan.url = 'http://graphchan.invalid'\nmodel.url = 'http://model.invalid'\ndesktop = { open = true, screen = true, camera = true }",
    )
}

fn assert_snapshot(file: &str, made: &str) {
    let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(file);
    if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
        std::fs::write(&path, made).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == made,
        "{file} is out of date. Run: UPDATE_SNAPSHOTS=1 cargo test snapshots"
    );
}

#[test]
fn the_openapi_file_is_what_any_daemon_serves() {
    for booth in [
        with_every_tool(),
        Booth::with("tools.disabled = ['search']"),
    ] {
        assert_snapshot(
            "openapi/api.json",
            &format!(
                "{:#}\n",
                Client::new(&booth.url, "").get("/openapi/api.json").body()
            ),
        );
    }
}

fn cell(text: &Value) -> String {
    text.as_str()
        .unwrap_or_default()
        .replace('|', "\\|")
        .replace('\n', " ")
        .replace('*', "\\*")
}

/// A row for each field, and for the fields of those that hold objects.
fn field_rows(page: &mut String, schema: &Value, prefix: &str) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let kind = field["type"]
            .as_array()
            .map_or(&field["type"], |kinds| &kinds[0])
            .as_str()
            .unwrap_or("any");
        let is_required = schema["required"]
            .as_array()
            .is_some_and(|required| required.contains(&json!(name)));
        writeln!(
            page,
            "| `{prefix}{name}` | {kind}{} | {} |",
            if is_required { "" } else { ", optional" },
            cell(&field["description"])
        )
        .unwrap();
        field_rows(page, field, &format!("{prefix}{name}."));
        field_rows(page, &field["items"], &format!("{prefix}{name}[]."));
    }
}

#[test]
fn the_tool_reference_is_what_the_registry_declares() {
    let booth = with_every_tool();
    let tools: Vec<_> = booth
        .agent
        .tool_names()
        .iter()
        .map(|name| booth.agent.get(&format!("/v1/tools/{name}")).body())
        .collect();
    let mut page = String::from(
        "# Tools\n\n<!-- Made from the registry by `UPDATE_SNAPSHOTS=1 cargo test snapshots`. -->\n\n\
         Call a tool with `POST /v1/tools/NAME/call`, and its arguments as the body. Paths are relative to the working\n\
         directory, and an absolute path inside the workspace works too. [The API](api.md) has the errors that any call can give.\n\n\
         | Tool | Category | Permissions | Asks |\n|---|---|---|---|\n",
    );
    for tool in &tools {
        let (name, permissions) = (
            cell(&tool["name"]),
            texts(&tool["permissions"], "").join(", "),
        );
        writeln!(
            page,
            "| [`{name}`](#{name}) | {} | {permissions} | {} |",
            cell(&tool["category"]),
            cell(&tool["approval"])
        )
        .unwrap();
    }
    for tool in &tools {
        writeln!(
            page,
            "\n## {}\n\n{}\n\n```json\n{}\n```",
            cell(&tool["name"]),
            cell(&tool["description"]),
            tool["examples"][0]
        )
        .unwrap();
        for (title, schema) in [
            ("Argument", &tool["input_schema"]),
            ("Output", &tool["output_schema"]),
        ] {
            if schema["properties"]
                .as_object()
                .is_some_and(|fields| !fields.is_empty())
            {
                writeln!(page, "\n| {title} | Type | |\n|---|---|---|").unwrap();
                field_rows(&mut page, schema, "");
            }
        }
        for (index, error) in tool["errors"].as_array().unwrap().iter().enumerate() {
            let head = if index == 0 {
                "\n| Error | When |\n|---|---|\n"
            } else {
                ""
            };
            writeln!(
                page,
                "{head}| `{}` | {} |",
                cell(&error["code"]),
                cell(&error["when"])
            )
            .unwrap();
        }
        assert_ne!(
            tool["security"], "",
            "{} has no security note",
            tool["name"]
        );
        writeln!(page, "\n**Security.** {}", cell(&tool["security"])).unwrap();
    }
    assert_snapshot("docs/tools.md", &page);
}

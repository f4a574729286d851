use crate::support::*;

#[test]
fn a_tool_that_the_settings_rule_out_is_neither_listed_nor_called() {
    let (booth, agent) = Booth::trusting("[tools]\ndisabled = ['search']\npermissions = ['read']");
    for tool in ["search", "write_file"] {
        assert!(!agent.tool_names().contains(&tool.to_owned()));
        agent.call(tool, json!({})).refused(403, "tool_not_allowed");
        agent
            .get(&format!("/v1/tools/{tool}"))
            .refused(403, "tool_not_allowed");
    }
    assert_has(
        booth
            .agent
            .call("comfyui_get_queue", json!({}))
            .refused(404, "unknown_tool"),
        "comfyui.url",
    );
    assert_has(
        booth
            .agent
            .call("read_files", json!({}))
            .refused(404, "unknown_tool"),
        "Did you mean read_file?",
    );
}

#[track_caller]
pub fn assert_fits_profile(schema: &Value) {
    for (keyword, value) in schema.as_object().unwrap() {
        match keyword.as_str() {
            "type" | "description" => assert!(value.is_string(), "{schema}"),
            "enum" | "required" => assert!(!texts(value, "").is_empty()),
            "items" => assert_fits_profile(value),
            "properties" => value
                .as_object()
                .unwrap()
                .values()
                .for_each(assert_fits_profile),
            other => panic!("{other} in {schema}"),
        }
    }
    let kind = schema["type"].as_str().unwrap();
    assert_eq!(
        (kind == "array", kind == "object"),
        (
            schema.get("items").is_some(),
            schema.get("properties").is_some()
        )
    );
}

#[test]
fn every_tool_fits_the_schema_profile_and_its_examples_fit_it() {
    let booth = crate::snapshots::with_every_tool();
    for name in booth.agent.tool_names() {
        let tool = booth.agent.get(&format!("/v1/tools/{name}")).body();
        assert_fits_profile(&tool["input_schema"]);
        assert!(
            tool["input_schema"]["properties"]
                .as_object()
                .unwrap()
                .values()
                .all(|field| field["description"].is_string()),
            "{name}"
        );
        assert!(
            jsonschema::is_valid(&tool["input_schema"], &tool["examples"][0]),
            "{name}"
        );
        assert!(jsonschema::meta::is_valid(&tool["output_schema"]), "{name}");
    }
}

#[test]
fn definitions_come_in_each_providers_shape() {
    let booth = Booth::start();
    let agent = booth.agent.header("Toolbooth-Allowed-Tools", "edit_file");
    let first = |query: &str| agent.get(&format!("/v1/tools?{query}")).body()["tools"][0].take();
    let (name, description, parameters) = (
        "edit_file",
        &first("")["description"],
        &first("")["input_schema"],
    );
    let function = json!({"name": name, "description": description, "parameters": parameters, "strict": false});
    assert_eq!(
        first("format=openai"),
        json!({"type": "function", "function": function})
    );
    assert_eq!(first("format=openai-responses")["strict"], false);
    assert_eq!(
        first("format=anthropic"),
        json!({"name": name, "description": description, "input_schema": parameters})
    );
    assert_eq!(
        first("format=gemini")["functionDeclarations"][0]["parametersJsonSchema"],
        *parameters
    );

    let strict = &first("format=openai&strict=true")["function"]["parameters"];
    let edit = &strict["properties"]["edits"]["items"];
    assert_eq!(
        (&edit["additionalProperties"], &edit["required"]),
        (
            &json!(false),
            &json!(["old_text", "new_text", "replace_all"])
        )
    );
    assert_eq!(
        strict["properties"]["dry_run"]["type"],
        json!(["boolean", "null"])
    );
}

#[test]
fn the_frontend_document_has_the_tokens_tools_and_nothing_else() {
    let booth = Booth::start();
    for client in [
        &booth.operator,
        &booth.token(json!({"name": "few", "allowed_tools": ["search", "read_file"]})),
    ] {
        let document = client.get("/openapi.json").body();
        let paths = document["paths"].as_object().unwrap();
        assert_eq!(
            paths
                .values()
                .map(|item| item["post"]["operationId"].as_str().unwrap())
                .collect::<Vec<_>>(),
            client.tool_names()
        );
        assert_eq!(
            paths["/v1/tools/search/call"]["post"]["requestBody"]["content"]["application/json"]["schema"]
                ["required"],
            json!(["query"])
        );
    }
}

#[test]
fn open_webuis_backend_headers_name_the_chat_and_the_user() {
    let booth = Booth::start();
    booth
        .agent
        .header("X-OpenWebUI-Chat-Id", "c1")
        .header("X-OpenWebUI-User-Name", "Zo%C3%AB K")
        .run("list_files", json!({}));
    assert_eq!(texts(&booth.calls("session=c1"), "username"), ["Zoë K"]);
}

//! Converting the editor's format, seen in the prompt that ComfyUI gets.

use crate::support::comfyui::*;
use crate::support::*;

fn subgraph(id: &str, mut graph: Value, inputs: Value, output_from: i64) -> Value {
    graph["links"]
        .as_array_mut()
        .unwrap()
        .push(json!({"id": 999, "origin_id": output_from, "origin_slot": 0, "target_id": -20}));
    json!({"id": id, "nodes": graph["nodes"], "links": graph["links"], "inputs": inputs, "outputs": [{"type": "IMAGE", "linkIds": [999]}]})
}

#[test]
fn what_only_the_editor_knows_is_resolved() {
    let comfy = FakeComfy::start();
    let (_booth, agent) = Booth::trusting(&comfy.settings());
    let mut graph = editor_graph(&[
        (
            1,
            "PrimitiveNode",
            json!(["a {red|red} \\{fox\\} // note\n/* more */here"]),
            &[],
        ),
        (2, "Text", json!(["stale"]), &[("text", 1)]),
        (3, "Text", json!(["muted"]), &[]),
        (
            4,
            "Sampler",
            json!([5, "fixed", 7]),
            &[("positive", 2), ("negative", 3)],
        ),
        (5, "Reroute", json!([]), &[("", 4)]),
        (6, "Resize", json!(["factor", 2.0, false]), &[("image", 5)]),
        (7, "SetNode", json!(["picture"]), &[("IMAGE", 6)]),
        (8, "GetNode", json!(["picture"]), &[]),
        (9, "Resize", json!(["size", 30, 40, true]), &[("image", 8)]),
        (
            10,
            "SaveImage",
            json!(["%date:yyyy%-%Main.steps%-%width%"]),
            &[("images", 9)],
        ),
        (11, "MarkdownNote", json!(["hello"]), &[]),
    ]);
    (
        graph["nodes"][2]["mode"],
        graph["nodes"][5]["mode"],
        graph["nodes"][3]["title"],
    ) = (json!(2), json!(4), json!("Main"));
    agent.run("comfyui_queue_prompt", json!({"prompt": graph}));
    let prompt = comfy.last_prompt();
    assert_eq!(prompt.as_object().unwrap().len(), 4);
    assert_eq!(prompt["2"]["inputs"], json!({"text": "a red {fox} \nhere"}));
    assert_eq!(
        prompt["4"]["inputs"],
        json!({"positive": ["2", 0], "seed": 5, "steps": 7, "method": "euler"})
    );
    assert_eq!(
        prompt["9"]["inputs"],
        json!({"image": ["4", 0], "by": "size", "by.width": 30, "by.height": 40, "sharpen": true})
    );
    assert!(
        regex::Regex::new(r"^\d{4}-7-%width%$")
            .unwrap()
            .is_match(prompt["10"]["inputs"]["filename_prefix"].as_str().unwrap())
    );
}

#[test]
fn each_use_of_a_nested_subgraph_has_its_own_nodes_and_values() {
    let comfy = FakeComfy::start();
    let (_booth, agent) = Booth::trusting(&comfy.settings());
    let port = |link: i64| json!([{"name": "steps", "type": "INT", "linkIds": [link]}]);
    let inner = subgraph(
        "inner",
        editor_graph(&[(7, "Sampler", json!([1, "fixed", 3]), &[("steps", -10)])]),
        port(70),
        7,
    );
    let outer = subgraph(
        "outer",
        editor_graph(&[(5, "inner", json!([]), &[("steps", -10)])]),
        port(50),
        5,
    );
    let mut graph = editor_graph(&[
        (1, "outer", json!([11]), &[]),
        (2, "outer", json!([]), &[]),
        (3, "SaveImage", json!(["x"]), &[("images", 1)]),
    ]);
    graph["definitions"] = json!({"subgraphs": [outer, inner]});
    agent.run("comfyui_queue_prompt", json!({"prompt": graph}));
    let prompt = comfy.last_prompt();
    assert_eq!(
        ["1:5:7", "2:5:7"].map(|id| &prompt[id]["inputs"]["steps"]),
        [11, 3]
    );
    assert_eq!(prompt["3"]["inputs"]["images"], json!(["1:5:7", 0]));
}

#[test]
fn missing_nodes_cycles_and_runaway_nesting_are_refused() {
    let comfy = FakeComfy::start();
    let (_booth, agent) = Booth::trusting(&comfy.settings());
    let nested = |uses: i64, next: fn(usize) -> usize| {
        let level = |at: usize| {
            let class = next(at).to_string();
            subgraph(
                &at.to_string(),
                editor_graph(&Vec::from_iter(
                    (0..uses).map(|id| (id, &*class, json!([]), &[][..])),
                )),
                json!([]),
                0,
            )
        };
        json!({"nodes": [{"id": 1, "type": "0"}], "definitions": {"subgraphs": Vec::from_iter((0..30).map(level))}})
    };
    let feeding = |class| {
        editor_graph(&[
            (1, class, json!([]), &[("image", 2)]),
            (2, class, json!([]), &[("image", 1)]),
            (3, "SaveImage", json!([]), &[("images", 1)]),
        ])
    };
    for (graph, cause) in [
        (
            editor_graph(&[(1, "FaceDetailer", json!([]), &[])]),
            "lacks these node classes: FaceDetailer",
        ),
        (feeding("Resize"), "cycle, among the nodes 1, 2"),
        (feeding("Reroute"), "cycle"),
        (nested(1, |at| at), "holds itself"),
        (nested(10, |at| at + 1), "over 20000 nodes"),
        (json!({"nodes": [{"id": 1}]}), "damaged"),
    ] {
        assert_has(
            agent
                .call("comfyui_queue_prompt", json!({"prompt": graph}))
                .refused(422, "invalid_arguments"),
            cause,
        );
    }
}

#[test]
#[ignore = "needs the official workflows and their prompts in COMFYUI_FIXTURES"]
fn official_workflows_convert_to_what_the_editor_makes_of_them() {
    let (comfy, schemas) = (FakeComfy::start(), fixture("object_info.json"));
    comfy.state().schemas = schemas.clone();
    let (_booth, agent) = Booth::trusting(&comfy.settings());
    let files = |folder: &str| {
        std::fs::read_dir(fixtures().join(folder))
            .unwrap()
            .map(|entry| entry.unwrap().path())
    };
    let pairs: Vec<_> = files("conversions")
        .chain(files("recorded").filter(|path| path.to_str().unwrap().contains("/convert_")))
        .collect();
    assert_eq!(pairs.len(), 55 + 10);
    let (date, mut without_prompt) = (regex::Regex::new(r"\d{4}-\d\d-\d\d").unwrap(), Vec::new());
    for path in pairs {
        let pair = fixture(&path);
        let comparable = |mut prompt: Value| {
            for node in prompt.as_object_mut().unwrap().values_mut() {
                let declared = &schemas[node["class_type"].as_str().unwrap()]["input"];
                node.as_object_mut().unwrap().remove("_meta");
                node["inputs"].as_object_mut().unwrap().retain(|name, _| {
                    ["required", "optional"]
                        .iter()
                        .any(|group| declared[group].get(name).is_some())
                });
            }
            serde_json::from_str::<Value>(&date.replace_all(&prompt.to_string(), "DATE")).unwrap()
        };
        agent.run("comfyui_queue_prompt", json!({"prompt": pair["workflow"]}));
        assert_eq!(
            comparable(comfy.last_prompt()),
            comparable(pair["prompt"].clone()),
            "{path:?}"
        );

        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        comfy.save(&format!("{name}.json"), &pair["workflow"]);
        if !name.starts_with("convert_")
            && agent
                .call(
                    "comfyui_generate",
                    json!({"workflow": name, "prompt": "a fox"}),
                )
                .status
                != 200
        {
            without_prompt.push(name);
        }
    }
    without_prompt.sort();
    // The last has eight different prompts, and the others have none.
    let expected = [
        "3d_hunyuan3d-v2.1",
        "3d_hunyuan3d_image_to_model",
        "3d_hunyuan3d_multiview_to_model_turbo",
        "image_lotus_depth_v1_1",
        "templates-1_click_multiple_scene_angles-v1.0",
    ];
    assert_eq!(without_prompt, expected);
}

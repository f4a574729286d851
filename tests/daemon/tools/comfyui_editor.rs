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
fn each_kind_of_widget_takes_its_own_positions() {
    let comfy = FakeComfy::start();
    let (_booth, agent) = Booth::trusting(&comfy.settings());
    let region = json!({"x": 1, "y": 2, "width": 3, "height": 4});
    let curve = json!({"points": [[0, 0], [1, 1]]});
    let nested = json!({"options": [{"key": "on", "inputs": {"required": {"seed": ["INT", {}]}}}]});
    for (declared, saved, sent) in [
        (
            json!(["IMAGECOMPARE", {}]),
            json!([]),
            json!({"__value__": ["", ""]}),
        ),
        (json!(["COLOR", {}]), json!(["#ff0000"]), json!("#ff0000")),
        (
            json!(["STRING", {"widgetType": "PAINTER", "image_upload": true}]),
            json!(["m.png"]),
            json!("m.png"),
        ),
        (
            json!(["BOUNDING_BOX", {}]),
            json!([region, 1, 2, 3, 4]),
            region.clone(),
        ),
        (
            json!(["BOUNDING_BOX", {"forceInput": true}]),
            json!([]),
            Value::Null,
        ),
        (
            json!(["CURVE", {}]),
            json!([curve]),
            json!({"__type__": "CURVE", "__value__": curve}),
        ),
        (
            json!(["COLORS", {}]),
            json!([["#000000"]]),
            json!({"__value__": ["#000000"]}),
        ),
        (json!(["LOAD_3D", {}]), json!([""]), json!("")),
        (
            json!(["COMFY_DYNAMICCOMBO_V3", nested]),
            json!(["on", 5]),
            json!("on"),
        ),
    ] {
        comfy.declare("Probe", json!({"it": declared, "last": ["INT", {}]}), None);
        let mut values = saved.as_array().unwrap().clone();
        values.push(7.into());
        let graph = editor_graph(&[(1, "Probe", values.into(), &[])]);
        agent.run("comfyui_queue_prompt", json!({"prompt": graph}));
        let inputs = &comfy.last_prompt()["1"]["inputs"];
        assert_eq!(
            [&inputs["it"], &inputs["last"]],
            [&sent, &json!(7)],
            "{declared}"
        );
    }
}

#[test]
fn a_custom_combos_index_follows_its_choice() {
    let comfy = FakeComfy::start();
    comfy.declare(
        "CustomCombo",
        json!({"choice": ["COMBO", {"options": []}]}),
        None,
    );
    let saved = json!(["b", 0, "a", "b", "c", ""]);
    comfy.save("a.json", &editor_graph(&[(1, "CustomCombo", saved, &[])]));
    let (_booth, agent) = Booth::trusting(&comfy.settings());
    let choose = |choice| {
        let inputs = json!([{"name": "1.choice", "value": choice}]);
        agent.call(
            "comfyui_generate",
            json!({"workflow": "a", "inputs": inputs}),
        )
    };
    agent.run("comfyui_generate", json!({"workflow": "a"}));
    assert_eq!(comfy.last_prompt()["1"]["inputs"]["index"], 1);
    choose("c").body();
    assert_eq!(comfy.last_prompt()["1"]["inputs"]["index"], 2);
    assert_has(
        choose("d").refused(422, "invalid_arguments"),
        r#""a", "b", "c""#,
    );
}

#[test]
fn a_workflow_that_needs_a_newer_comfyui_says_so() {
    let comfy = FakeComfy::start();
    let (_booth, agent) = Booth::trusting(&comfy.settings());
    let from = |package: &str| {
        let mut graph = editor_graph(&[(1, "Novel", json!([]), &[])]);
        graph["nodes"][0]["properties"] = json!({"cnr_id": package});
        graph
    };
    let new_choice = editor_graph(&[(1, "Resize", json!(["area", 9, true]), &[])]);
    for (graph, cause) in [
        (
            from("comfy-core"),
            "Novel. Ask the user to update ComfyUI, since",
        ),
        (
            from("some-pack"),
            "Novel. Ask the user to install the custom nodes",
        ),
        (
            new_choice,
            "no choice \"area\" for 1.by (Resize). Ask the user to update ComfyUI",
        ),
    ] {
        let answer = agent.call("comfyui_queue_prompt", json!({"prompt": graph}));
        assert_has(answer.refused(422, "invalid_arguments"), cause);
    }
}

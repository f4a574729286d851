//! ComfyUI's official templates, against the prompts that its own editor makes of them.

use std::path::PathBuf;

use crate::support::comfyui::*;
use crate::support::*;

fn files(folder: &str, is_wanted: fn(&str) -> bool) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(fixtures().join(folder)).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|it| it == "json"));
    paths.retain(|path| is_wanted(path.file_stem().unwrap().to_str().unwrap()));
    paths.sort();
    paths
}

fn with_schemas(file: &str) -> (FakeComfy, Booth, Client) {
    let comfy = FakeComfy::start();
    comfy.state().schemas = fixture(file);
    let (booth, agent) = Booth::trusting(&comfy.settings());
    (comfy, booth, agent)
}

/// Without what the server ignores, what only a browser can render, and today's date.
fn comparable(mut prompt: Value, schemas: &Value) -> Value {
    for node in prompt.as_object_mut().unwrap().values_mut() {
        let class = node["class_type"].as_str().unwrap().to_owned();
        let declared = &schemas[&class]["input"];
        node.as_object_mut().unwrap().remove("_meta");
        node["inputs"].as_object_mut().unwrap().retain(|name, _| {
            let root = name.split('.').next().unwrap();
            let spec = declared["required"]
                .get(root)
                .or(declared["optional"].get(root));
            spec.is_some_and(|spec| spec[0] != "LOAD_3D")
                || class == "CustomCombo" && name == "index"
        });
    }
    let date = regex::Regex::new(r"\d{4}-\d\d-\d\d").unwrap();
    serde_json::from_str(&date.replace_all(&prompt.to_string(), "DATE")).unwrap()
}

fn assert_all_convert(pairs: &[PathBuf], schemas_file: &str) {
    let (comfy, _booth, agent) = with_schemas(schemas_file);
    let schemas = fixture(schemas_file);
    for path in pairs {
        let mut pair = fixture(path);
        agent.run("comfyui_queue_prompt", json!({"prompt": pair["workflow"]}));
        assert_eq!(
            comparable(comfy.last_prompt(), &schemas),
            comparable(pair["prompt"].take(), &schemas),
            "{path:?}"
        );
    }
}

#[test]
#[ignore = "needs the official workflows and their prompts in COMFYUI_FIXTURES"]
fn older_workflows_convert_to_what_the_editor_makes_of_them() {
    let mut pairs = files("conversions", |_| true);
    pairs.extend(files("recorded", |name| name.starts_with("convert_")));
    assert_eq!(pairs.len(), 55 + 10);
    assert_all_convert(&pairs, "object_info.json");
}

#[test]
#[ignore = "needs the official workflows and their prompts in COMFYUI_FIXTURES"]
fn newer_workflows_convert_to_what_the_editor_makes_of_them() {
    let pairs = files("newer", |name| name != "object_info");
    assert!(pairs.len() >= 21);
    assert_all_convert(&pairs, "newer/object_info.json");
}

#[test]
#[ignore = "needs the official workflows in COMFYUI_FIXTURES"]
fn each_workflow_with_one_prompt_takes_it() {
    let (comfy, _booth, agent) = with_schemas("object_info.json");
    let mut without_prompt = Vec::new();
    for path in files("conversions", |_| true) {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        comfy.save(&format!("{name}.json"), &fixture(&path)["workflow"]);
        let arguments = json!({"workflow": name, "prompt": "a fox"});
        if agent.call("comfyui_generate", arguments).status != 200 {
            without_prompt.push(name);
        }
    }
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

#[test]
#[ignore = "needs the official workflows in COMFYUI_FIXTURES"]
fn only_the_persons_own_texts_are_replaced_in_either_format() {
    let (comfy, _booth, agent) = with_schemas("object_info.json");
    for (name, positive, negative) in [
        ("hidream_e1_1", "6", "7"),
        ("image_netayume_lumina_t2i", "48:51", "48:35:42"),
    ] {
        for format in ["workflow", "prompt"] {
            comfy.save(
                "a.json",
                &fixture(format!("conversions/{name}.json"))[format],
            );
            let arguments =
                json!({"workflow": "a", "prompt": "WANTED", "negative_prompt": "AVOIDED"});
            agent.run("comfyui_generate", arguments);
            let prompt = comfy.last_prompt();
            let holders = |text: &str| -> Vec<_> {
                let nodes = prompt.as_object().unwrap().iter();
                let nodes = nodes.filter(|(_, node)| node.to_string().contains(text));
                nodes.map(|(id, _)| id.as_str()).collect()
            };
            assert_eq!(holders("WANTED"), [positive], "{name} {format}");
            assert_eq!(holders("AVOIDED"), [negative], "{name} {format}");
        }
    }
}

//! What `comfyui_generate` does with seeds, sizes and prompts, and what else it sends.

use crate::support::comfyui::*;
use crate::support::*;

fn with_seed(seed: u64, mode: Value) -> Value {
    editor_graph(&[
        (3, "Sampler", json!([seed, mode, 20, "euler"]), &[]),
        (9, "SaveImage", json!(["x"]), &[("images", 3)]),
    ])
}

fn seeds_of(agent: &Client, arguments: Value) -> Vec<u64> {
    let jobs = agent.run("comfyui_generate", arguments)["jobs"].take();
    let jobs = jobs.as_array().unwrap().iter();
    jobs.map(|job| job["seed"].as_u64().unwrap()).collect()
}

#[test]
fn the_old_spelling_of_randomize_draws_a_new_seed_within_the_inputs_range() {
    let comfy = FakeComfy::start();
    comfy.state().schemas["Sampler"]["input"]["required"]["seed"][1] =
        json!({"min": 10, "max": 99});
    comfy.save("stock.json", &with_seed(5, true.into()));
    let (_booth, agent) = Booth::trusting(&comfy.settings());
    let mut seeds = seeds_of(&agent, json!({"workflow": "stock", "count": 16}));
    assert!(
        seeds.iter().all(|seed| (10..=99).contains(seed)),
        "{seeds:?}"
    );
    seeds.sort_unstable();
    assert!(
        !seeds.windows(2).all(|pair| pair[1] - pair[0] <= 1),
        "{seeds:?}"
    );
}

#[test]
fn a_counting_seed_goes_on_across_calls_and_restarts_until_another_is_saved() {
    let comfy = FakeComfy::start();
    comfy.save("up.json", &with_seed(5, "increment".into()));
    comfy.save("down.json", &with_seed(2, "decrement".into()));
    let (booth, agent) = Booth::trusting(&comfy.settings());
    let twice = |name| json!({"workflow": name, "count": 2});
    assert_eq!(seeds_of(&agent, twice("up")), [5, 6]);
    assert_eq!(seeds_of(&agent, twice("down")), [2, 1]);
    assert_eq!(
        seeds_of(&agent, json!({"workflow": "up", "seed": 50})),
        [50]
    );
    let booth = booth.restart();
    let agent = agent.at(&booth.url);
    assert_eq!(seeds_of(&agent, twice("up")), [7, 8]);
    assert_eq!(seeds_of(&agent, twice("down")), [0, 0]);
    comfy.save("up.json", &with_seed(100, "increment".into()));
    assert_eq!(seeds_of(&agent, twice("up")), [100, 101]);
    comfy.save("up.json", &with_seed(5, "increment".into()));
    assert_eq!(seeds_of(&agent, twice("up")), [5, 6]);
}

fn with_sized_classes() -> (FakeComfy, Booth, Client) {
    let comfy = FakeComfy::start();
    let side = json!(["INT", {"min": 16, "max": 4096}]);
    let size = json!({"width": side, "height": side});
    comfy.declare("Canvas", size.clone(), Some("LATENT"));
    comfy.declare("Schedule", size, Some("SIGMAS"));
    let scale = json!({"image": ["IMAGE"], "width": side, "height": side});
    comfy.declare("Scale", scale, Some("IMAGE"));
    comfy.declare("Number", json!({"value": ["INT", {}]}), Some("INT"));
    comfy.declare(
        "Half",
        json!({"a": ["INT", {"forceInput": true}]}),
        Some("INT"),
    );
    comfy.declare("Ratio", json!({"ratio": ["STRING", {}]}), Some("INT"));
    comfy.declare("End", json!({"a": ["*"], "b": ["*"], "c": ["*"]}), None);
    let (booth, agent) = Booth::trusting(&comfy.settings());
    (comfy, booth, agent)
}

#[test]
fn a_size_goes_to_the_canvas_and_its_schedule_and_leaves_other_pictures_alone() {
    let (comfy, _booth, agent) = with_sized_classes();
    let graph = editor_graph(&[
        (1, "Canvas", json!([512, 512]), &[("width", 5)]),
        (2, "Schedule", json!([1024, 1024]), &[]),
        (3, "Scale", json!([64, 64]), &[]),
        (4, "End", json!([]), &[("a", 1), ("b", 2), ("c", 3)]),
        (5, "Ratio", json!(["1:1"]), &[]),
    ]);
    comfy.save("a.json", &graph);
    agent.run(
        "comfyui_generate",
        json!({"workflow": "a", "width": 800, "height": 600}),
    );
    let prompt = comfy.last_prompt();
    let asked = json!({"width": 800, "height": 600});
    assert_eq!(prompt["1"]["inputs"], asked);
    assert_eq!(prompt["2"]["inputs"], asked);
    assert_eq!(prompt["3"]["inputs"], json!({"width": 64, "height": 64}));
    // The saved file would open with the link that has given way.
    assert_eq!(comfy.state().extra_data, json!({}));
}

#[test]
fn a_reply_says_so_if_a_later_node_has_a_size_of_its_own() {
    let (comfy, _booth, agent) = with_sized_classes();
    let graph = editor_graph(&[
        (1, "Canvas", json!([512, 512]), &[]),
        (2, "Scale", json!([64, 64]), &[("image", 1)]),
        (3, "End", json!([]), &[("a", 2)]),
    ]);
    comfy.save("a.json", &graph);
    let output = agent.run("comfyui_generate", json!({"workflow": "a", "width": 800}));
    assert_has(&output["note"], "Node 2 then scales");
}

#[test]
fn a_seed_that_is_worked_out_from_a_text_leaves_that_text_alone() {
    let comfy = FakeComfy::start();
    comfy.declare("Words", json!({"value": ["STRING", {}]}), Some("STRING"));
    comfy.declare("Length", json!({"text": ["STRING", {}]}), Some("INT"));
    let graph = editor_graph(&[
        (1, "Words", json!(["a cat"]), &[]),
        (2, "Length", json!([""]), &[("text", 1)]),
        (3, "Sampler", json!([1, "fixed"]), &[("seed", 2)]),
        (9, "SaveImage", json!(["x"]), &[("images", 3)]),
    ]);
    comfy.save("a.json", &graph);
    let (_booth, agent) = Booth::trusting(&comfy.settings());
    let answer = agent.call("comfyui_generate", json!({"workflow": "a", "seed": 7}));
    assert_has(answer.refused(422, "invalid_arguments"), "has no seed");
}

#[test]
fn a_size_goes_to_the_number_that_the_canvas_is_worked_out_from() {
    let (comfy, _booth, agent) = with_sized_classes();
    let graph = editor_graph(&[
        (1, "Number", json!([1280]), &[]),
        (2, "Half", json!([]), &[("a", 1)]),
        (3, "Canvas", json!([640, 360]), &[("width", 2)]),
        (4, "End", json!([]), &[("a", 3)]),
    ]);
    comfy.save("a.json", &graph);
    agent.run("comfyui_generate", json!({"workflow": "a", "width": 1920}));
    let prompt = comfy.last_prompt();
    assert_eq!(prompt["1"]["inputs"]["value"], 1920);
    assert_eq!(
        prompt["3"]["inputs"],
        json!({"width": ["2", 0], "height": 360})
    );
}

#[test]
fn a_size_with_no_place_or_several_or_out_of_range_is_refused() {
    let (comfy, _booth, agent) = with_sized_classes();
    let two_sizes = editor_graph(&[
        (1, "Canvas", json!([512, 512]), &[]),
        (2, "Canvas", json!([1024, 1024]), &[]),
        (3, "End", json!([]), &[("a", 1), ("b", 2)]),
    ]);
    comfy.save("two.json", &two_sizes);
    comfy.save("none.json", &portrait("fixed", "x"));
    for (workflow, width, cause) in [
        ("none", 800, "no place for width"),
        ("two", 800, "1.width (now 512), 2.width (now 1024)"),
        ("two", 9000, "width must be at most 4096"),
    ] {
        let answer = agent.call(
            "comfyui_generate",
            json!({"workflow": workflow, "width": width}),
        );
        assert_has(answer.refused(422, "invalid_arguments"), cause);
    }
}

#[test]
fn a_prompt_leaves_the_fixed_text_that_it_is_joined_to() {
    let comfy = FakeComfy::start();
    let prose = json!(["STRING", {"multiline": true}]);
    comfy.declare("Words", json!({"value": prose}), Some("STRING"));
    comfy.declare(
        "Join",
        json!({"a": prose, "b": prose, "c": prose}),
        Some("STRING"),
    );
    let graph = editor_graph(&[
        (1, "Words", json!(["You are a painter."]), &[]),
        (2, "Words", json!(["a cat"]), &[]),
        (3, "Join", json!(["", "", "in oils"]), &[("a", 1), ("b", 2)]),
        (4, "Text", json!([""]), &[("text", 3)]),
        (5, "Sampler", json!([1, "fixed"]), &[("positive", 4)]),
        (9, "SaveImage", json!(["x"]), &[("images", 5)]),
    ]);
    comfy.save("a.json", &graph);
    let (_booth, agent) = Booth::trusting(&comfy.settings());
    agent.run(
        "comfyui_generate",
        json!({"workflow": "a", "prompt": "a fox"}),
    );
    let prompt = comfy.last_prompt();
    assert_eq!(prompt["1"]["inputs"]["value"], "You are a painter.");
    assert_eq!(prompt["2"]["inputs"]["value"], "a fox");
    assert_eq!(prompt["3"]["inputs"]["c"], "in oils");
}

#[test]
fn a_job_that_still_runs_tells_how_far_it_is_in_each_reply() {
    let comfy = FakeComfy::start();
    comfy.save("slow.json", &portrait("fixed", "slow"));
    let (_booth, agent) = Booth::trusting(&comfy.settings());
    let agent = agent.header("Prefer", "wait=2");
    let progress = json!({"node": "3", "step": 4, "steps": 20});
    let queued = agent.run("comfyui_generate", json!({"workflow": "slow"}));
    assert_eq!(queued["jobs"][0]["progress"], progress);
    let ids = json!({"prompt_ids": ["job-0"]});
    assert_eq!(
        agent.run("comfyui_get_result", ids.clone())["jobs"][0]["progress"],
        progress
    );
    assert_eq!(
        agent.run("comfyui_cancel", ids)["jobs"][0].get("progress"),
        None
    );
}

#[test]
fn comfyui_gets_the_user_the_key_and_the_workflow_as_it_was_run() {
    let comfy = FakeComfy::start();
    let mut saved = portrait("fixed", "fox");
    saved["nodes"][1]["widgets_values_named"] = json!({"text": "a cat"});
    comfy.save("a.json", &saved);
    let settings = comfy.settings() + "comfyui.user = 'ann_1'\ncomfyui.api_key_env = 'KEY'";
    let booth = Setup::new(&settings)
        .env("KEY", "comfyui-0123456789")
        .start();
    let arguments = json!({"workflow": "a", "prompt": "a fox", "seed": 7});
    booth.trusted().run("comfyui_generate", arguments);
    saved["nodes"][1]["widgets_values"][0] = "a fox".into();
    saved["nodes"][1]["widgets_values_named"]["text"] = "a fox".into();
    saved["nodes"][2]["widgets_values"][0] = 7.into();
    assert_eq!(
        comfy.state().extra_data,
        json!({"extra_pnginfo": {"workflow": saved}, "api_key_comfy_org": "comfyui-0123456789"})
    );
    assert_eq!(comfy.state().user.as_deref(), Some("ann_1"));
    assert_lacks(booth.operator.get("/v1/audit").text, "0123456789");
}

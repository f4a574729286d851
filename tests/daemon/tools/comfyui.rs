use crate::support::comfyui::*;
use crate::support::*;

fn studio() -> (FakeComfy, Booth, Client) {
    let comfy = FakeComfy::start();
    comfy.save("people/100% café.json", &portrait("fixed", "fox"));
    comfy.save("slow.json", &portrait("fixed", "slow"));
    let (booth, agent) = Booth::trusting(&comfy.settings());
    (comfy, booth, agent)
}

#[test]
fn workflows_models_and_the_queue_are_listed() {
    let comfy = FakeComfy::start();
    let setup = Setup::new(&(comfy.settings() + "comfyui.workflows_dir = 'flows'"));
    setup.write("../flows/notes.txt", "");
    let booth = setup.start();
    assert_eq!(
        booth.agent.run("comfyui_list_workflows", json!({}))["workflows"],
        json!([])
    );
    comfy.save("b.json", &json!({}));
    booth.write(
        "../flows/sub/a.json",
        format!("\u{feff}{:#}", portrait("fixed", "x")).replace('\n', "\r\n"),
    );
    assert_eq!(
        texts(
            &booth.agent.run("comfyui_list_workflows", json!({}))["workflows"],
            "name"
        ),
        ["b.json", "sub/a.json"]
    );

    let inputs = booth
        .agent
        .run("comfyui_describe_workflow", json!({"workflow": "A"}))["inputs"]
        .take();
    assert_eq!(
        texts(&inputs, "name")[..4],
        ["1.text", "2.text", "3.seed", "4.image"]
    );
    assert_eq!(
        (&inputs[1]["role"], &inputs[5]["choices"]),
        (&json!("prompt"), &json!(["euler", "heun"]))
    );
    booth
        .agent
        .call(
            "comfyui_describe_workflow",
            json!({"workflow": "../comfy.settings.json"}),
        )
        .refused(404, "not_found");
    assert_has(
        booth
            .agent
            .call("comfyui_describe_workflow", json!({"workflow": "b"}))
            .refused(422, "invalid_arguments"),
        "no ComfyUI graph",
    );

    assert_eq!(
        booth.agent.run("comfyui_list_models", json!({}))["models"],
        json!([{"kind": "loras", "name": "loras.safetensors"}])
    );
    assert_has(
        booth
            .agent
            .call("comfyui_list_models", json!({"kind": "custom_nodes"}))
            .refused(422, "invalid_arguments"),
        "loras",
    );
    comfy.state().queue = ["a", "b", "c"].map(str::to_owned).to_vec();
    let queue = booth.agent.run("comfyui_get_queue", json!({}));
    assert_eq!(texts(&queue["pending"], "prompt_id"), ["b", "c"]);
    assert_lacks(queue, "SECRET");
}

#[test]
fn an_unreachable_comfyui_is_an_error_that_says_so() {
    let (comfy, _booth, agent) = studio();
    drop(comfy);
    assert_has(
        agent
            .call("comfyui_list_workflows", json!({}))
            .refused(502, "upstream_error"),
        "unreachable",
    );
}

#[test]
fn a_saved_workflow_runs_with_its_arguments_and_gives_a_picture() {
    let (comfy, booth, agent) = studio();
    booth.write("in.png", png());
    let answer = agent.call(
        "comfyui_generate",
        json!({
            "workflow": "100% Cafe\u{301}", "prompt": "a {red|blue} fox // near http://a", "negative_prompt": "dull", "image": "in.png",
            "count": 2, "inputs": [{"name": "3.steps", "value": "8"}, {"name": "Sampler.method", "value": "heun"}],
        }),
    );
    let (id, output) = (answer.call_id(), answer.body()["output"].take());
    let prompt = comfy.last_prompt();
    assert_eq!(
        ["1", "2"].map(|id| &prompt[id]["inputs"]["text"]),
        ["dull", "a {red|blue} fox // near http://a"]
    );
    assert_eq!(
        ["seed", "steps", "method"].map(|name| prompt["3"]["inputs"][name].clone()),
        [json!(u64::MAX), json!(8), json!("heun")]
    );
    assert_eq!(
        (&prompt["4"]["inputs"]["image"], &comfy.state().uploads),
        (&json!("renamed (1).png"), &vec![png()])
    );
    assert_eq!(output["jobs"][0]["seed"], u64::MAX - 1);
    assert_eq!(texts(&output["jobs"], "status"), ["completed"; 2]);
    let paths = texts(&output["media"], "path");
    assert_eq!(paths.len(), 2);
    assert!(paths[0] != paths[1]);
    assert!(
        paths
            .iter()
            .all(|path| path.starts_with("generated/") && booth.bytes(path) == png())
    );
    assert_eq!(
        Client::new(output["media"][0]["url"].as_str().unwrap(), "")
            .get("")
            .bytes,
        png()
    );
    agent.run("undo_change", json!({"call_id": id}));
    assert!(!booth.has("generated"));
}

#[test]
fn an_input_that_names_a_workspace_file_gets_it_uploaded_and_long_choices_are_named() {
    let (comfy, booth, agent) = studio();
    booth.write("in.png", png());
    let fault = json!({"type": "value_not_in_list", "message": "Value not in list", "details": "not in (list of length 42)", "extra_info": {"input_name": "method"}});
    comfy.state().node_errors = Some(json!({"3": {"class_type": "Sampler", "errors": [fault]}}));
    for (value, sent) in [("in.png", "renamed (1).png"), ("theirs.png", "theirs.png")] {
        let output = agent.run(
            "comfyui_generate",
            json!({"workflow": "100% café", "inputs": [{"name": "4.image", "value": value}]}),
        );
        assert_eq!(comfy.last_prompt()["4"]["inputs"]["image"], sent);
        assert_has(&output["jobs"][0]["warnings"], "heun");
    }
}

#[test]
fn randomize_gives_new_seeds_and_reports_them() {
    let (comfy, _booth, agent) = studio();
    comfy.save("random.json", &portrait("randomize", "fox"));
    let jobs = agent.run(
        "comfyui_generate",
        json!({"workflow": "random", "count": 2}),
    )["jobs"]
        .take();
    assert!(jobs[0]["seed"] != jobs[1]["seed"]);
    assert_eq!(jobs[1]["seed"], comfy.last_prompt()["3"]["inputs"]["seed"]);
    assert!(jobs[0]["seed"] != u64::MAX - 1);
    agent.run(
        "comfyui_generate",
        json!({"workflow": "random", "seed": "18446744073709551613"}),
    );
    assert_eq!(comfy.last_prompt()["3"]["inputs"]["seed"], u64::MAX - 2);
}

#[test]
fn arguments_with_no_place_or_several_are_refused_before_anything_runs() {
    let (comfy, _booth, agent) = studio();
    let two_prompts = editor_graph(&[
        (1, "Text", json!(["a cat"]), &[]),
        (2, "Text", json!(["a dog"]), &[]),
        (3, "ConditioningZeroOut", json!([]), &[("conditioning", 1)]),
        (
            4,
            "Sampler",
            json!([1, "fixed"]),
            &[("positive", 1), ("negative", 3)],
        ),
        (
            5,
            "Sampler",
            json!([1, "fixed"]),
            &[("positive", 2), ("negative", 3), ("image", 4)],
        ),
        (9, "SaveImage", json!(["x"]), &[("images", 5)]),
    ]);
    comfy.save("two.json", &two_prompts);
    let set = |name: &str, value: Value| json!([{"name": name, "value": value}]);
    for (argument, value, cause) in [
        (
            "prompt",
            json!("x"),
            r#"1.text (now "a cat"), 2.text (now "a dog")"#,
        ),
        (
            "negative_prompt",
            json!("x"),
            "no place for negative_prompt",
        ),
        (
            "inputs",
            set("4.stps", json!(1)),
            "4.seed, 4.steps, 4.method",
        ),
        ("inputs", set("Sampler.steps", json!(1)), "4.steps, 5.steps"),
        ("inputs", set("4.steps", json!(2.5)), "a whole number"),
        ("inputs", set("4.steps", json!(101)), "at most 100"),
        (
            "inputs",
            set("4.method", json!("ddim")),
            r#""euler", "heun""#,
        ),
    ] {
        assert_has(
            agent
                .call(
                    "comfyui_generate",
                    json!({"workflow": "two", argument: value}),
                )
                .refused(422, "invalid_arguments"),
            cause,
        );
    }
    assert!(comfy.state().prompts.is_empty());
}

#[test]
fn the_graph_that_was_previewed_is_the_one_that_runs() {
    let (comfy, booth, _) = studio();
    comfy.save("a.json", &portrait("randomize", "%date:hhmmss%"));
    let ask = || {
        let id = booth
            .agent
            .call("comfyui_generate", json!({"workflow": "a", "count": 3}))
            .approval_id();
        assert_has(
            &booth.pending()["preview"]["summary"],
            "3 times, with the nodes LoadImage, Sampler, SaveImage, Text",
        );
        booth.approve(&id);
        json!({"approval_id": id})
    };
    assert_eq!(
        booth.agent.run("resume_call", ask())["media"]
            .as_array()
            .unwrap()
            .len(),
        3
    );
    let approved = ask();
    comfy.save("a.json", &portrait("randomize", "elsewhere"));
    booth
        .agent
        .call("resume_call", approved)
        .refused(409, "conflict");
    assert_eq!(comfy.state().prompts.len(), 3);
}

#[test]
fn a_job_that_outlasts_the_wait_is_fetched_later_by_its_own_token_only() {
    let (comfy, booth, agent) = studio();
    let mut events = agent.events();
    let output = agent
        .header("Prefer", "wait=1")
        .run("comfyui_generate", json!({"workflow": "slow", "seed": 7}));
    assert_eq!(output["jobs"][0]["status"], "running");
    assert!(events.any(|(_, event)| event["message"] == "Node 3: step 4 of 20"));

    let booth = booth.restart();
    let (agent, ids) = (agent.at(&booth.url), json!({"prompt_ids": ["job-0"]}));
    for tool in ["comfyui_get_result", "comfyui_cancel"] {
        booth
            .agent
            .call(tool, ids.clone())
            .refused(404, "not_found");
    }
    comfy
        .state()
        .history
        .insert("job-0".to_owned(), success("late.png"));
    comfy.state().queue.clear();
    let first = agent.run("comfyui_get_result", ids.clone());
    assert_eq!(
        (&first["jobs"][0]["status"], &first["jobs"][0]["seed"]),
        (&json!("completed"), &json!(7))
    );
    comfy.state().history.clear();
    assert_eq!(
        agent.run("comfyui_get_result", ids)["media"][0]["path"],
        first["media"][0]["path"]
    );
}

#[test]
fn a_pause_ends_the_wait_and_leaves_the_job_in_the_queue() {
    let (comfy, booth, agent) = studio();
    std::thread::scope(|threads| {
        threads.spawn(|| agent.call("comfyui_generate", json!({"workflow": "slow"})));
        wait_until("the job is queued", || !comfy.state().queue.is_empty());
        booth.cli(&["pause"]);
    });
    assert_eq!(comfy.state().queue, ["job-0"]);
}

#[test]
fn cancelling_stops_only_the_jobs_that_are_named() {
    let (comfy, _booth, agent) = studio();
    agent.header("Prefer", "wait=0").run(
        "comfyui_generate",
        json!({"workflow": "slow", "count": 3, "seed": 1}),
    );
    for (id, left) in [
        ("job-1", &["job-0", "job-2"][..]),
        ("job-0", &["job-2"]),
        ("job-0", &["job-2"]),
    ] {
        assert_eq!(
            agent.run("comfyui_cancel", json!({"prompt_ids": [id]}))["jobs"][0]["status"],
            "cancelled"
        );
        assert_eq!(comfy.state().queue, left);
    }
}

#[test]
fn every_way_that_a_job_can_end_gives_a_true_answer() {
    let (comfy, _booth, agent) = studio();
    let fault = json!({"node_id": "4", "node_type": "LoadImage", "exception_type": "OSError", "exception_message": "bad file '/srv/comfy/input/a.png'\n"});
    comfy.state().node_errors = Some(
        json!({"7": {"class_type": "SaveImage", "errors": [{"type": "required_input_missing", "message": "Required input is missing"}]}}),
    );
    for (ending, status, cause) in [
        (
            Some(failure("execution_error", fault)),
            "failed",
            "Node 4 (LoadImage) failed with OSError: bad file '…/a.png'",
        ),
        (
            Some(failure("execution_interrupted", json!({}))),
            "cancelled",
            "interrupted",
        ),
        (Some(success("gone.png")), "completed", "no longer has"),
        (None, "lost", "restarted"),
    ] {
        let job = std::thread::scope(|threads| {
            let waiting =
                threads.spawn(|| agent.run("comfyui_generate", json!({"workflow": "slow"})));
            eventually("it is queued", || {
                let mut state = comfy.state();
                let id = state.queue.pop()?;
                state
                    .history
                    .extend(ending.clone().map(|ending| (id, ending)));
                Some(())
            });
            waiting.join().unwrap()["jobs"][0].take()
        });
        assert_eq!(job["status"], status);
        assert_has(&job, cause);
        assert_has(
            &job["warnings"],
            "An output was dropped. Node 7 (SaveImage)",
        );
    }
}

#[test]
fn a_comfyui_that_goes_away_during_the_wait_leaves_the_ids_with_the_agent() {
    let (comfy, _booth, agent) = studio();
    let mut events = agent.events();
    let waiting = std::thread::spawn(move || {
        agent
            .header("Prefer", "wait=5")
            .run("comfyui_generate", json!({"workflow": "slow"}))
    });
    assert!(events.any(|(_, event)| event["message"] == "Node 3: step 4 of 20"));
    drop(comfy);
    let job = waiting.join().unwrap()["jobs"][0].take();
    assert_eq!(
        (&job["prompt_id"], &job["status"]),
        (&json!("job-0"), &json!("unknown"))
    );
}

#[test]
fn a_proxy_with_a_prefix_credentials_and_no_websocket_works() {
    let guard = async |request: axum::extract::Request, next: axum::middleware::Next| match request
        .headers()
        .get("authorization")
    {
        Some(given) if given == "Basic c2VjcmV0" => Ok(next.run(request).await),
        _ => Err(axum::http::StatusCode::UNAUTHORIZED),
    };
    let comfy = FakeComfy::behind(|router| {
        axum::Router::new()
            .nest("/comfy", router)
            .layer(axum::middleware::from_fn(guard))
    });
    comfy.save("a.json", &portrait("fixed", "fox"));
    let booth = Setup::new(&format!(
        "comfyui = {{ url = '{}/comfy/', authorization_env = 'KEY' }}",
        comfy.server.url
    ))
    .env("KEY", "Basic c2VjcmV0")
    .start();
    booth.write("mine/deep/a", "");
    let bound = booth
        .token(json!({"name": "bound", "root": "mine", "interactive": true}))
        .header("Toolbooth-Working-Directory", "deep");
    assert_has(
        &bound.run("comfyui_generate", json!({"workflow": "a"}))["media"][0]["path"],
        "\"../generated/",
    );
    assert!(booth.has("mine/generated"));
    assert!(!booth.has("generated"));
}

#[test]
#[ignore = "needs ComfyUI's recorded answers in COMFYUI_FIXTURES"]
fn a_real_servers_answers_are_understood() {
    let answers = std::sync::Arc::new(std::sync::Mutex::new(std::collections::HashMap::<
        String,
        Value,
    >::new()));
    let served = answers.clone();
    let server = FakeServer::start(axum::Router::new().fallback(
        async move |uri: axum::http::Uri| {
            let answer = served
                .lock()
                .unwrap()
                .get(uri.path())
                .cloned()
                .unwrap_or(json!({"status": 404, "body": ""}));
            (
                axum::http::StatusCode::from_u16(answer["status"].as_u64().unwrap() as u16)
                    .unwrap(),
                answer["body"]
                    .as_str()
                    .map_or(answer["body"].to_string(), str::to_owned),
            )
        },
    ));
    let replay = |name: &str| {
        let exchange = fixture(format!("recorded/{name}.json"));
        answers.lock().unwrap().insert(
            exchange["request"]["path"]
                .as_str()
                .unwrap()
                .split('?')
                .next()
                .unwrap()
                .to_owned(),
            exchange["response"].clone(),
        );
        exchange
    };
    let (_booth, agent) = Booth::trusting(&format!("comfyui.url = '{}'", server.url));
    replay("queue_busy");
    assert_eq!(
        agent.run("comfyui_get_queue", json!({}))["pending"]
            .as_array()
            .unwrap()
            .iter()
            .map(|job| &job["number"])
            .collect::<Vec<_>>(),
        [-40, 37, 38, 39]
    );
    for (name, workflows) in [
        ("userdata_list_missing_dir", &[][..]),
        (
            "userdata_list_full",
            &["invert.json", "invert_api.json", "portraits/café v2.json"],
        ),
    ] {
        replay(name);
        assert_eq!(
            texts(
                &agent.run("comfyui_list_workflows", json!({}))["workflows"],
                "name"
            ),
            workflows
        );
    }
    let queue = |name: &str| {
        agent.call(
            "comfyui_queue_prompt",
            json!({"prompt": replay(name)["request"]["body"]["prompt"]}),
        )
    };
    for (name, cause) in [
        (
            "prompt_error_missing_checkpoint",
            "Node 4 (CheckpointLoaderSimple), input ckpt_name: Value not in list (ckpt_name: 'absent.safetensors' not in ['example",
        ),
        ("prompt_error_dangling_link", "not in the graph"),
        ("prompt_error_no_outputs", "no outputs"),
        ("prompt_error_unknown_node", "does not exist"),
        ("prompt_error_value_range", "min"),
    ] {
        let detail = queue(name).refused(422, "invalid_arguments");
        assert_has(&detail, cause);
        assert_lacks(detail, "/opt/");
    }
    assert_eq!(
        queue("prompt_partial_node_errors").body()["output"]["node_errors"]["4"]["errors"][0]["input"],
        "images"
    );

    replay("queue_empty");
    answers
        .lock()
        .unwrap()
        .insert("/view".to_owned(), json!({"status": 200, "body": "bytes"}));
    for (name, status, files) in [
        ("history_error", "failed", 0),
        ("history_interrupted", "cancelled", 0),
        ("history_mixed_outputs", "completed", 3),
        ("history_unknown", "lost", 0),
    ] {
        let id = replay(name)["request"]["path"]
            .as_str()
            .unwrap()
            .replace("/history/", "");
        let prompt = replay("prompt_success")["request"]["body"]["prompt"].take();
        answers.lock().unwrap().get_mut("/prompt").unwrap()["body"]["prompt_id"] =
            id.as_str().into();
        agent.run(
            "comfyui_queue_prompt",
            json!({"prompt": prompt.to_string()}),
        );
        let output = agent.run("comfyui_get_result", json!({"prompt_ids": [id]}));
        assert_eq!(
            (
                &output["jobs"][0]["status"],
                output["media"].as_array().unwrap().len()
            ),
            (&json!(status), files)
        );
        assert_lacks(output, "/opt/");
    }
}

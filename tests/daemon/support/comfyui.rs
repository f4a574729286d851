//! A ComfyUI with a few node classes. A job ends at once, unless its file name prefix is `slow`.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::extract::{Multipart, Path, Query, State, WebSocketUpgrade};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use axum::{Json, Router};

use super::{FakeServer, Value, json, png};

#[derive(Default)]
pub struct Inner {
    pub schemas: Value,
    pub workflows: HashMap<String, Vec<u8>>,
    pub prompts: Vec<Value>,
    /// Of the last submission.
    pub extra_data: Value,
    pub user: Option<String>,
    /// The first one runs.
    pub queue: Vec<String>,
    pub history: HashMap<String, Value>,
    pub uploads: Vec<Vec<u8>>,
    pub node_errors: Option<Value>,
}

type Shared = Arc<Mutex<Inner>>;

pub struct FakeComfy {
    pub server: FakeServer,
    inner: Shared,
}

fn schemas() -> Value {
    let class = |required: Value, output: Value| json!({"input": {"required": required}, "output": output, "output_name": output, "output_node": output == json!([])});
    let int = |default: u64| json!(["INT", {"default": default, "min": 1, "max": 100}]);
    json!({
        "Text": class(json!({"text": ["STRING", {"multiline": true, "dynamicPrompts": true}]}), json!(["CONDITIONING"])),
        "ConditioningZeroOut": class(json!({"conditioning": ["CONDITIONING"]}), json!(["CONDITIONING"])),
        "Sampler": class(
            json!({
                "positive": ["CONDITIONING"], "negative": ["CONDITIONING"], "image": ["IMAGE"],
                "seed": ["INT", {"min": 0, "max": u64::MAX}], "steps": int(20), "method": [["euler", "heun"]],
            }),
            json!(["IMAGE"]),
        ),
        "LoadImage": class(json!({"image": [["old.png"], {"image_upload": true}]}), json!(["IMAGE"])),
        "Resize": class(
            json!({"image": ["IMAGE"], "by": ["COMFY_DYNAMICCOMBO_V3", {"options": [
                {"key": "factor", "inputs": {"required": {"factor": ["FLOAT", {}]}}},
                {"key": "size", "inputs": {"required": {"width": int(1), "height": int(1)}}},
            ]}], "sharpen": ["BOOLEAN", {}]}),
            json!(["IMAGE"]),
        ),
        "SaveImage": class(json!({"images": ["IMAGE"], "filename_prefix": ["STRING", {}]}), json!([])),
    })
}

pub fn success(filename: &str) -> Value {
    let outputs = json!({
        "8": {"images": [{"filename": "preview.png", "subfolder": "", "type": "temp"}]},
        "9": {"images": [{"filename": filename, "subfolder": "", "type": "output"}], "animated": [false]},
    });
    json!({"outputs": outputs, "status": {"status_str": "success", "completed": true, "messages": []}})
}

pub fn failure(message: &str, data: Value) -> Value {
    json!({"outputs": {}, "status": {"status_str": "error", "completed": false, "messages": [[message, data]]}})
}

async fn submit(
    State(inner): State<Shared>,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Json<Value> {
    let mut inner = inner.lock().unwrap();
    inner.extra_data = body["extra_data"].clone();
    inner.user = headers
        .get("comfy-user")
        .map(|user| user.to_str().unwrap().to_owned());
    let (id, number) = (format!("job-{}", inner.prompts.len()), inner.prompts.len());
    match body["prompt"]
        .to_string()
        .contains(r#""filename_prefix":"slow""#)
    {
        true => inner.queue.push(id.clone()),
        false => drop(
            inner
                .history
                .insert(id.clone(), success("../../fox_00001_.png")),
        ),
    }
    inner.prompts.push(body["prompt"].clone());
    Json(
        json!({"prompt_id": id, "number": number, "node_errors": inner.node_errors.clone().unwrap_or(json!({}))}),
    )
}

async fn queue(State(inner): State<Shared>) -> Json<Value> {
    let inner = inner.lock().unwrap();
    let mut items = inner
        .queue
        .iter()
        .enumerate()
        .map(|(number, id)| json!([number, id, {}, {"api_key_comfy_org": "SECRET"}, []]));
    Json(
        json!({"queue_running": Vec::from_iter(items.next()), "queue_pending": Vec::from_iter(items.rev())}),
    )
}

async fn delete(State(inner): State<Shared>, Json(body): Json<Value>) {
    let queue = &mut inner.lock().unwrap().queue;
    let running = queue.first().cloned();
    queue.retain(|id| {
        Some(id) == running.as_ref() || !body["delete"].as_array().unwrap().contains(&json!(id))
    });
}

async fn interrupt(State(inner): State<Shared>, Json(body): Json<Value>) {
    let mut inner = inner.lock().unwrap();
    // As in older releases, it stops whatever runs.
    assert!(body["prompt_id"].is_string());
    let id = inner.queue.remove(0);
    inner
        .history
        .insert(id, failure("execution_interrupted", json!({})));
}

async fn upload(State(inner): State<Shared>, mut form: Multipart) -> Json<Value> {
    let field = form
        .next_field()
        .await
        .unwrap()
        .filter(|field| field.name() == Some("image"))
        .unwrap();
    let bytes = field.bytes().await.unwrap().to_vec();
    inner.lock().unwrap().uploads.push(bytes);
    Json(json!({"name": "renamed (1).png", "subfolder": "", "type": "input"}))
}

async fn list(State(inner): State<Shared>) -> Result<Json<Value>, StatusCode> {
    let saved: Vec<_> = inner
        .lock()
        .unwrap()
        .workflows
        .keys()
        .map(|path| json!({"path": path, "size": 1}))
        .collect();
    if saved.is_empty() {
        Err(StatusCode::NOT_FOUND)
    } else {
        Ok(Json(saved.into()))
    }
}

async fn read(
    State(inner): State<Shared>,
    Path(path): Path<String>,
) -> Result<Vec<u8>, StatusCode> {
    let path = percent_encoding::percent_decode_str(&path)
        .decode_utf8()
        .unwrap();
    inner
        .lock()
        .unwrap()
        .workflows
        .get(path.strip_prefix("workflows/").unwrap())
        .cloned()
        .ok_or(StatusCode::NOT_FOUND)
}

async fn socket(upgrade: WebSocketUpgrade) -> axum::response::Response {
    upgrade.on_upgrade(async |mut socket| {
        drop(socket.send(vec![0, 0, 0, 1].into()).await);
        drop(
            socket
                .send(
                    json!({"type": "progress", "data": {"node": "3", "value": 4, "max": 20}})
                        .to_string()
                        .into(),
                )
                .await,
        );
        socket.recv().await;
    })
}

impl FakeComfy {
    pub fn start() -> Self {
        Self::behind(|router| router.route("/ws", get(socket)))
    }

    pub fn behind(proxy: impl FnOnce(Router) -> Router) -> Self {
        let inner = Shared::new(
            Inner {
                schemas: schemas(),
                ..Inner::default()
            }
            .into(),
        );
        let history = async |State(inner): State<Shared>, Path(id): Path<String>| {
            Json(
                inner
                    .lock()
                    .unwrap()
                    .history
                    .get(&id)
                    .map_or(json!({}), |entry| json!({id: entry})),
            )
        };
        let view = async |Query(query): Query<HashMap<String, String>>| {
            if query["filename"] == "gone.png" {
                Err(StatusCode::NOT_FOUND)
            } else {
                Ok(png())
            }
        };
        let router = Router::new()
            .route(
                "/object_info",
                get(async |State(inner): State<Shared>| {
                    Json(inner.lock().unwrap().schemas.clone())
                }),
            )
            .route("/userdata", get(list))
            .route("/userdata/{path}", get(read))
            .route("/prompt", post(submit))
            .route("/queue", get(queue).post(delete))
            .route("/interrupt", post(interrupt))
            .route("/history/{id}", get(history))
            .route("/view", get(view))
            .route("/upload/image", post(upload))
            .route(
                "/models",
                get(async || Json(json!(["loras", "custom_nodes"]))),
            )
            .route(
                "/models/{kind}",
                get(async |Path(kind): Path<String>| Json(json!([format!("{kind}.safetensors")]))),
            );
        Self {
            server: FakeServer::start(proxy(router.with_state(Arc::clone(&inner)))),
            inner,
        }
    }

    pub fn settings(&self) -> String {
        format!("comfyui.url = '{}'\n", self.server.url)
    }

    pub fn state(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().unwrap()
    }

    pub fn save(&self, name: &str, workflow: &Value) {
        self.state()
            .workflows
            .insert(name.to_owned(), workflow.to_string().into());
    }

    /// A class with these required inputs and one output. With no output, it is an output node.
    pub fn declare(&self, class: &str, required: Value, output: Option<&str>) {
        let outputs = Vec::from_iter(output);
        self.state().schemas[class] = json!({
            "input": {"required": required}, "output": outputs, "output_name": outputs, "output_node": output.is_none(),
        });
    }

    pub fn last_prompt(&self) -> Value {
        self.state().prompts.last().unwrap().clone()
    }
}

/// A node's id, class and saved values, and for each linked input the node that feeds it.
pub type Sketch<'a> = (i64, &'a str, Value, &'a [(&'a str, i64)]);

/// A graph in the editor's format. A link's id is its node's times 10, plus the input's position.
pub fn editor_graph(sketches: &[Sketch<'_>]) -> Value {
    let (mut nodes, mut links) = (Vec::new(), Vec::new());
    for (id, class, values, inputs) in sketches {
        let inputs = inputs.iter().zip(0..).map(|((name, from), position)| {
            links.push(json!([id * 10 + position, from, 0, id, position, "*"]));
            json!({"name": name, "link": id * 10 + position})
        });
        nodes.push(
            json!({"id": id, "type": class, "mode": 0, "widgets_values": values, "inputs": Vec::from_iter(inputs)}),
        );
    }
    json!({"nodes": nodes, "links": links, "version": 0.4})
}

pub fn portrait(mode: &str, prefix: &str) -> Value {
    editor_graph(&[
        (1, "Text", json!(["blurry"]), &[]),
        (2, "Text", json!(["a cat"]), &[]),
        (
            3,
            "Sampler",
            json!([u64::MAX - 1, mode, 20, "euler"]),
            &[("negative", 1), ("positive", 2), ("image", 4)],
        ),
        (4, "LoadImage", json!(["old.png", "image"]), &[]),
        (9, "SaveImage", json!([prefix]), &[("images", 3)]),
    ])
}

/// A file of recorded answers or converted workflows.
pub fn fixture(path: impl AsRef<std::path::Path>) -> Value {
    serde_json::from_slice(&std::fs::read(fixtures().join(path)).unwrap()).unwrap()
}

pub fn fixtures() -> std::path::PathBuf {
    std::env::var_os("COMFYUI_FIXTURES")
        .expect("COMFYUI_FIXTURES names the folder of ComfyUI's recordings")
        .into()
}

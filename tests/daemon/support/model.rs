//! A model server that gives its scripted answers in turn.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use axum::response::{IntoResponse, Response};

use super::{FakeServer, Value, json};

pub struct FakeModel {
    pub server: FakeServer,
    requests: Arc<Mutex<Vec<Value>>>,
}

impl FakeModel {
    pub fn start(script: impl IntoIterator<Item = Response>) -> Self {
        let (script, requests) = (
            Arc::new(Mutex::new(VecDeque::from_iter(script))),
            Arc::<Mutex<Vec<Value>>>::default(),
        );
        let seen = Arc::clone(&requests);
        let answer = async move |body: axum::Json<Value>| {
            seen.lock().unwrap().push(body.0);
            script
                .lock()
                .unwrap()
                .pop_front()
                .expect("the script has an answer left")
        };
        Self {
            server: FakeServer::start(
                axum::Router::new().route("/v1/chat/completions", axum::routing::post(answer)),
            ),
            requests,
        }
    }

    pub fn settings(&self) -> String {
        format!(
            "model.url = '{}'\nmodel.name = 'scripted'\n",
            self.server.url
        )
    }

    pub fn requests(&self) -> Vec<Value> {
        self.requests.lock().unwrap().clone()
    }
}

pub fn says(text: &str) -> Response {
    axum::Json(json!({"choices": [{"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}]}))
        .into_response()
}

/// A streamed turn, with the text and each call's arguments split into pieces of three characters.
pub fn streams(text: &str, calls: &[(&str, &str)], finish_reason: Option<&str>) -> Response {
    let pieces = |text: &str| {
        text.chars()
            .collect::<Vec<_>>()
            .chunks(3)
            .map(String::from_iter)
            .collect::<Vec<_>>()
    };
    let mut deltas: Vec<_> = pieces(text)
        .into_iter()
        .map(|piece| json!({"content": piece}))
        .collect();
    for (index, (name, arguments)) in calls.iter().enumerate() {
        deltas.push(json!({"tool_calls": [{"index": index, "id": format!("{name}-{index}"), "function": {"name": name, "arguments": ""}}]}));
        deltas.extend(pieces(arguments).into_iter().map(
            |piece| json!({"tool_calls": [{"index": index, "function": {"arguments": piece}}]}),
        ));
    }
    let mut body: String = deltas
        .iter()
        .map(|delta| format!("data: {}\n\n", json!({"choices": [{"delta": delta}]})))
        .collect();
    body.extend(finish_reason.map(|reason| {
        format!(
            "data: {}\n\ndata: [DONE]\n\n",
            json!({"choices": [{"delta": {}, "finish_reason": reason}]})
        )
    }));
    // The network splits the stream anywhere, inside a character too.
    let chunks: Vec<_> = body
        .as_bytes()
        .chunks(7)
        .map(|chunk| std::io::Result::Ok(chunk.to_vec()))
        .collect();
    (
        [("content-type", "text/event-stream")],
        axum::body::Body::from_stream(futures_util::stream::iter(chunks)),
    )
        .into_response()
}

pub fn calls(calls: &[(&str, &str)]) -> Response {
    streams("", calls, Some("tool_calls"))
}

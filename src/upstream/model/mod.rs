//! A model behind OpenAI's Chat Completions API.

mod cause;
mod fragments;
mod turn;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use eventsource_stream::Eventsource;
use futures_util::StreamExt;
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use reqwest::{Method, Response, StatusCode};
use serde_json::{Value, json};
pub(crate) use turn::Turn;

use self::cause::{cause_in, error_in};
use super::retry::Retries;
use super::{Service, read_up_to};
use crate::config::{HttpUrl, ModelSettings};
use crate::contract::json::items_of;
use crate::contract::{Result, ToolError, text};

/// A stream takes some hundred bytes for each token.
const MAX_STREAM_BYTES: usize = 128 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;
const MAX_CAUSE_BYTES: usize = 1000;

/// OpenAI's reasoning models take only this name for `max_tokens`, and other servers refuse or
/// ignore it.
const NEWER_LIMIT: &str = "max_completion_tokens";

pub(crate) struct Model {
    pub service: Service,
    pub settings: ModelSettings,
    /// Set once the server has asked for [`NEWER_LIMIT`].
    wants_newer_limit: AtomicBool,
}

impl Model {
    pub(crate) fn new(settings: &ModelSettings, authorization: Option<HeaderValue>) -> Self {
        let mut url = settings.url.clone();
        // Every such server has its API under `/v1`.
        if let Some(HttpUrl(url)) = &mut url
            && url.path() == "/"
        {
            url.set_path("/v1");
        }
        Self {
            service: Service::new("The model", "model.url", url.as_ref(), authorization),
            settings: settings.clone(),
            wants_newer_limit: AtomicBool::new(false),
        }
    }

    pub(crate) async fn names(&self) -> Result<Vec<String>> {
        let request = self.service.request(Method::GET, &["models"])?;
        let list: Value = self.service.json(request).await?;
        Ok(items_of(&list["data"])
            .iter()
            .filter_map(|model| model["id"].as_str())
            .map(str::to_owned)
            .collect())
    }

    pub(crate) async fn look_at(&self, image_url: String, question: &str) -> Result<String> {
        let content = json!([
            {"type": "text", "text": question},
            {"type": "image_url", "image_url": {"url": image_url}},
        ]);
        let name = self
            .settings
            .vision_name
            .as_ref()
            .unwrap_or(&self.settings.name);
        let body = json!({"model": name, "messages": [{"role": "user", "content": content}]});
        let turn = self.complete(body, |_| {}).await?;
        if turn.is_cut() {
            return Ok(turn.text + "\n[The model ran out of tokens here.]");
        }
        Ok(turn.text)
    }

    /// `on_text` gets the text as it comes.
    pub(crate) async fn chat(
        &self,
        messages: &[Value],
        tools: &[Value],
        on_text: impl FnMut(&str),
    ) -> Result<Turn> {
        let mut body = json!({"model": self.settings.name, "messages": messages, "stream": true});
        if !tools.is_empty() {
            body["tools"] = tools.into();
        }
        self.complete(body, on_text).await
    }

    /// Gives only an answer that finished, or that ran out of tokens.
    async fn complete(&self, body: Value, on_text: impl FnMut(&str)) -> Result<Turn> {
        let follows_results = items_of(&body["messages"])
            .last()
            .is_some_and(|last| last["role"] == "tool");
        let response = self.send(body).await?;
        let turn = if has_content_type(&response, b"text/event-stream") {
            self.read_stream(response, on_text).await?
        } else {
            self.read_whole(response, on_text).await?
        };
        if let Some(refusal) = turn.refusal() {
            let refusal = text::shortened(refusal, MAX_CAUSE_BYTES);
            return Err(self.service.error(format_args!("refused: {refusal}")));
        }
        // A model may have nothing to add to its tools' results, but it must answer a person.
        let may_be_empty = turn.is_cut() || (follows_results && turn.finish_reason.is_some());
        match turn.failure() {
            Some("content_filter") => Err(self.service.error(
                "had its answer withheld by its provider's filter. Word the task differently.",
            )),
            Some(reason) => Err(self.service.error(format_args!(
                "did not finish its answer, and gave the finish_reason {}. Try again.",
                text::quoted(reason)
            ))),
            None if turn.is_empty() && !may_be_empty => {
                Err(self.service.error("gave an empty answer. Try again."))
            }
            None => Ok(turn),
        }
    }

    fn failed(&self, what: impl std::fmt::Display, error: &Value) -> ToolError {
        let cause = cause_in(error).unwrap_or_else(|| "it gave no cause".to_owned());
        let cause = self.service.without_credential(&cause);
        self.service.error(format_args!(
            "{what}: {}. The operator can check [model] in the settings.",
            text::shortened(cause.trim_end_matches('.'), MAX_CAUSE_BYTES)
        ))
    }

    fn add_settings(&self, body: &mut Value) {
        let extra_body = &self.settings.extra_body.0;
        if let Some(limit) = self.settings.max_tokens {
            let is_newer = self.wants_newer_limit.load(Ordering::Relaxed)
                || extra_body.contains_key(NEWER_LIMIT);
            let name = if is_newer { NEWER_LIMIT } else { "max_tokens" };
            body[name] = limit.get().into();
        }
        for (name, value) in extra_body {
            // OpenAI refuses these where what they are about is missing.
            let fits = match name.as_str() {
                "tool_choice" | "parallel_tool_calls" => body.get("tools").is_some(),
                "stream_options" => body.get("stream").is_some(),
                _ => true,
            };
            if fits {
                body[name] = value.clone();
            }
        }
    }

    /// Renames `max_tokens` if the error asks for [`NEWER_LIMIT`]. Says whether it did, and so
    /// whether the request is worth sending again.
    fn rename_limit(&self, body: &mut Value, error: &Value) -> bool {
        let is_asked = cause_in(error).is_some_and(|cause| cause.contains(NEWER_LIMIT));
        if !is_asked {
            return false;
        }
        let fields = body.as_object_mut();
        let Some(limit) = fields.and_then(|fields| fields.remove("max_tokens")) else {
            return false;
        };
        body[NEWER_LIMIT] = limit;
        true
    }

    async fn send(&self, mut body: Value) -> Result<Response> {
        self.add_settings(&mut body);
        let time_limit = Duration::from_secs(self.settings.timeout_secs.get().into());
        let mut retries = Retries::default();
        loop {
            let request = self
                .service
                .request(Method::POST, &["chat", "completions"])?;
            let request = request.json(&body).timeout(time_limit);
            let response = self.service.send(request).await?;
            let status = response.status();
            if status.is_success() {
                let has_newer_limit = body.get(NEWER_LIMIT).is_some();
                self.wants_newer_limit
                    .store(has_newer_limit, Ordering::Relaxed);
                return Ok(response);
            }
            // Such an answer may quote a part of the key.
            if status == StatusCode::UNAUTHORIZED {
                return Err(self.service.refusal(status));
            }
            let pause = retries.pause_after(&response);
            let error = error_body(response).await;
            if status == StatusCode::BAD_REQUEST {
                let is_renamed = self.rename_limit(&mut body, &error);
                if is_renamed {
                    continue;
                }
            }
            match pause {
                // An empty account has the status of a rate limit, and no wait mends it.
                Some(pause) if error["error"]["code"] != "insufficient_quota" => {
                    tokio::time::sleep(pause).await;
                }
                _ => return Err(self.failed(format_args!("answered {status}"), &error)),
            }
        }
    }

    async fn read_whole(&self, response: Response, mut on_text: impl FnMut(&str)) -> Result<Turn> {
        let answer: Value = self.service.parse(response).await?;
        if let Some(error) = error_in(&answer) {
            return Err(self.failed("gave no answer", error));
        }
        if !answer["choices"][0].is_object() {
            return Err(self.failed("gave no answer", &answer));
        }
        let mut turn = Turn::default();
        on_text(turn.absorb(&answer));
        Ok(turn)
    }

    async fn read_stream(&self, response: Response, mut on_text: impl FnMut(&str)) -> Result<Turn> {
        let mut bytes = 0;
        let chunks = response.bytes_stream().take_while(move |chunk| {
            bytes += chunk.as_ref().map_or(0, |chunk| chunk.len());
            std::future::ready(bytes < MAX_STREAM_BYTES)
        });
        let mut events = chunks.eventsource();
        let mut turn = Turn::default();
        while let Some(Ok(event)) = events.next().await {
            match event.data.trim() {
                "[DONE]" => return Ok(turn),
                "" => continue,
                _ => {}
            }
            let piece = serde_json::from_str(&event.data).unwrap_or(Value::String(event.data));
            let is_error = event.event == "error" || !piece.is_object();
            let inner_error = error_in(&piece);
            if is_error || inner_error.is_some() {
                let error = inner_error.unwrap_or(&piece);
                return Err(self.failed("failed in the middle of its answer", error));
            }
            on_text(turn.absorb(&piece));
        }
        if turn.finish_reason.is_none() {
            return Err(self.service.error(
                "broke off in the middle of its answer, or outlasted model.timeout_secs. \
                 Try again.",
            ));
        }
        Ok(turn)
    }
}

fn has_content_type(response: &Response, media_type: &[u8]) -> bool {
    let header = response.headers().get(CONTENT_TYPE);
    header.is_some_and(|header| header.as_bytes().starts_with(media_type))
}

/// Plain text counts as a message. A proxy's error page says no more than its status.
async fn error_body(response: Response) -> Value {
    let is_text = has_content_type(&response, b"text/plain");
    let body = read_up_to(response, MAX_ERROR_BYTES).await;
    let body = body.unwrap_or_default().bytes;
    match serde_json::from_slice(&body) {
        Ok(error) => error,
        Err(_) if is_text => String::from_utf8_lossy(&body).into(),
        Err(_) => Value::Null,
    }
}

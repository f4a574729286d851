//! A model behind OpenAI's Chat Completions API.

use std::time::Duration;

use eventsource_stream::Eventsource;
use futures_util::StreamExt;
use reqwest::header::{CONTENT_TYPE, HeaderValue, RETRY_AFTER};
use reqwest::{Method, Response};
use serde_json::{Value, json};

use super::{Service, read_up_to};
use crate::config::ModelSettings;
use crate::contract::{Result, ToolError, random_id, text};

const ATTEMPTS: u32 = 5;
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A stream takes some hundred bytes for each token.
const MAX_STREAM_BYTES: usize = 128 << 20;

pub(crate) struct Model {
    pub service: Service,
    pub settings: ModelSettings,
}

/// What the model said in one turn.
#[derive(Debug, Default)]
pub(crate) struct Turn {
    pub text: String,
    pub calls: Vec<ModelCall>,
    finish_reason: Option<String>,
}

#[derive(Debug, Default)]
pub(crate) struct ModelCall {
    index: Option<u64>,
    pub id: String,
    pub name: String,
    pub arguments: String,
    /// What some providers want back with the call, such as a signature of the model's thoughts.
    pub extra_content: Value,
}

impl Turn {
    /// The model ran out of tokens.
    pub(crate) fn is_cut(&self) -> bool {
        self.finish_reason.as_deref() == Some("length")
    }

    /// Takes in a whole answer or one piece of a stream, and gives its text.
    fn absorb<'a>(&mut self, piece: &'a Value) -> &'a str {
        let choice = &piece["choices"][0];
        let message = choice.get("delta").unwrap_or(&choice["message"]);
        self.finish_reason = choice["finish_reason"]
            .as_str()
            .map(str::to_owned)
            .or(self.finish_reason.take());
        for part in message["tool_calls"].as_array().into_iter().flatten() {
            let (index, id) = (
                part["index"].as_u64(),
                part["id"].as_str().unwrap_or_default(),
            );
            let name = part["function"]["name"].as_str().unwrap_or_default();
            // Some servers number every call 0, or not at all, so a new id or a second name starts a new call too.
            let goes_on = |call: &ModelCall| {
                call.index == index
                    && if id.is_empty() {
                        name.is_empty() || index.is_some() && call.arguments.is_empty()
                    } else {
                        id == call.id
                    }
            };
            let position = self
                .calls
                .iter()
                .rposition(goes_on)
                .unwrap_or(self.calls.len());
            if position == self.calls.len() {
                self.calls.push(ModelCall {
                    index,
                    id: if id.is_empty() {
                        random_id("call")
                    } else {
                        id.to_owned()
                    },
                    ..ModelCall::default()
                });
            }
            let call = &mut self.calls[position];
            if call.name != name {
                call.name += name;
            }
            match &part["function"]["arguments"] {
                Value::Null => {}
                Value::String(text) => call.arguments += text,
                object => call.arguments = object.to_string(),
            }
            part.get("extra_content")
                .into_iter()
                .for_each(|extra| call.extra_content = extra.clone());
        }
        let text = message["content"].as_str().unwrap_or_default();
        self.text += text;
        text
    }
}

impl Model {
    pub(crate) fn new(settings: &ModelSettings, authorization: Option<HeaderValue>) -> Self {
        let mut url = settings.url.clone();
        // Every such server has its API there.
        url.iter_mut()
            .filter(|url| url.0.path() == "/")
            .for_each(|url| url.0.set_path("/v1"));
        Self {
            service: Service::new("The model", "model.url", url.as_ref(), authorization),
            settings: settings.clone(),
        }
    }

    pub(crate) async fn names(&self) -> Result<Vec<String>> {
        let list: Value = self
            .service
            .json(self.service.request(Method::GET, &["models"])?)
            .await?;
        Ok(list["data"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|model| model["id"].as_str())
            .map(str::to_owned)
            .collect())
    }

    pub(crate) async fn look_at(&self, image_url: String, question: &str) -> Result<String> {
        let content = json!([{"type": "text", "text": question}, {"type": "image_url", "image_url": {"url": image_url}}]);
        let name = self
            .settings
            .vision_name
            .as_ref()
            .unwrap_or(&self.settings.name);
        Ok(self
            .complete(
                json!({"model": name, "messages": [{"role": "user", "content": content}]}),
                |_| {},
            )
            .await?
            .text)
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
        let turn = self.complete(body, on_text).await?;
        match turn.finish_reason.as_deref() {
            Some("content_filter") => Err(self.service.error(
                "had its answer withheld by its provider's filter. Word the task differently.",
            )),
            None if turn.text.is_empty() && turn.calls.is_empty() => {
                Err(self.service.error("gave an empty answer. Try again."))
            }
            _ => Ok(turn),
        }
    }

    fn said(&self, what: impl std::fmt::Display, answer: &Value) -> ToolError {
        let answer = answer.get(0).unwrap_or(answer);
        let message = [
            &answer["error"]["message"],
            &answer["error"],
            &answer["message"],
        ]
        .into_iter()
        .find_map(Value::as_str);
        self.service.error(format_args!(
            "{what}: {}. The operator can check [model] in the settings.",
            text::shortened(
                message.unwrap_or("it gave no cause").trim_end_matches('.'),
                600
            )
        ))
    }

    async fn send(&self, body: &Value) -> Result<Response> {
        let mut attempt = 1;
        loop {
            let request = self
                .service
                .request(Method::POST, &["chat", "completions"])?
                .json(body);
            let response = self
                .service
                .send(request.timeout(Duration::from_secs(self.settings.timeout_secs.get().into())))
                .await?;
            let status = response.status();
            let asked = response
                .headers()
                .get(RETRY_AFTER)
                .and_then(|secs| secs.to_str().ok()?.parse().ok())
                .map(Duration::from_secs);
            let jitter =
                Duration::from_millis(u8::from_le_bytes(crate::contract::random_bytes()).into());
            let pause = asked.unwrap_or(Duration::from_millis(250 << attempt) + jitter);
            match status.as_u16() {
                200..300 => return Ok(response),
                429 | 500.. if attempt < ATTEMPTS && pause <= LONGEST_PAUSE => {
                    tokio::time::sleep(pause).await
                }
                // Such an answer may quote the key.
                401 | 403 => return Err(self.service.refusal(status)),
                _ => {
                    let (body, _) = read_up_to(response, 64 << 10).await.unwrap_or_default();
                    return Err(self.said(
                        format_args!("answered {status}"),
                        &serde_json::from_slice(&body).unwrap_or_default(),
                    ));
                }
            }
            attempt += 1;
        }
    }

    async fn complete(&self, mut body: Value, mut on_text: impl FnMut(&str)) -> Result<Turn> {
        self.settings
            .max_tokens
            .iter()
            .for_each(|limit| body["max_tokens"] = limit.get().into());
        let (response, mut turn) = (self.send(&body).await?, Turn::default());
        if !response
            .headers()
            .get(CONTENT_TYPE)
            .is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
        {
            let answer: Value = self.service.parse(response).await?;
            on_text(turn.absorb(&answer));
            return if answer["choices"][0].is_object() {
                Ok(turn)
            } else {
                Err(self.said("gave no answer", &answer))
            };
        }
        let mut bytes = 0;
        let chunks = response.bytes_stream().take_while(move |chunk| {
            bytes += chunk.as_ref().map_or(0, |chunk| chunk.len());
            std::future::ready(bytes < MAX_STREAM_BYTES)
        });
        let mut events = chunks.eventsource();
        while let Some(Ok(event)) = events.next().await {
            if event.data.trim() == "[DONE]" {
                return Ok(turn);
            }
            match serde_json::from_str::<Value>(&event.data) {
                Ok(piece) if piece["error"].is_null() => on_text(turn.absorb(&piece)),
                _ if event.data.trim().is_empty() => {}
                piece => {
                    return Err(self.said(
                        "failed in the middle of its answer",
                        &piece.unwrap_or_default(),
                    ));
                }
            }
        }
        match turn.finish_reason {
            Some(_) => Ok(turn),
            None => Err(self
                .service
                .error("broke off in the middle of its answer, or outlasted model.timeout_secs. Try again.")),
        }
    }
}

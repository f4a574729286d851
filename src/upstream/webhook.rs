//! Posting the notice of a waiting call, in the shape that each service reads.

use std::sync::LazyLock;

use regex::Regex;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use super::Service;
use super::retry::Retries;
use crate::config::{HttpUrl, NotifyService};
use crate::contract::{Result, text};

/// Discord takes 2,000 characters in all. Mattermost would split a long post inside its code block.
const MAX_DETAILS_BYTES: usize = 1400;
const LINK_WORDS: &str = "Approve or deny";
/// The lowest at which Gotify's app makes a sound.
const GOTIFY_PRIORITY: u8 = 4;

/// No field has a control character.
pub(crate) struct Notice {
    pub approval_id: String,
    /// Of the call's card in the console.
    pub url: String,
    pub tool: String,
    pub token: String,
    /// The summary and the warnings quote the agent.
    pub summary: String,
    pub warnings: Vec<String>,
}

pub(crate) struct Webhook {
    hook: Service,
    service: NotifyService,
}

impl Notice {
    /// Chat services read `text` as markup, so nothing in it comes from the agent.
    pub(crate) fn to_json(&self) -> Value {
        json!({
            "type": "approval_requested",
            "text": format!("{}: {}", self.title(), self.url),
            "url": self.url,
            "approval_id": self.approval_id,
            "tool": self.tool,
            "token": self.token,
            "summary": self.summary,
        })
    }

    fn title(&self) -> String {
        format!("{} asks to run {}", self.token, self.tool)
    }

    /// The text is cut after `escape`, which can make it longer.
    fn details(&self, escape: fn(&str) -> String) -> String {
        let mut details = self.summary.clone();
        for warning in &self.warnings {
            details += &format!("\nWarning: {warning}");
        }
        text::shortened(&escape(&details), MAX_DETAILS_BYTES).into_owned()
    }

    fn as_plain_text(&self) -> String {
        let details = self.details(str::to_owned);
        format!("{details}\n\n{LINK_WORDS}: {}", self.url)
    }

    /// In a code block, nothing is markup and nobody is mentioned.
    fn as_markdown(&self, escape: fn(&str) -> String) -> String {
        let Self {
            token, tool, url, ..
        } = self;
        let details = self.details(escape);
        format!("`{token}` asks to run `{tool}`\n```\n{details}\n```\n{LINK_WORDS}: {url}")
    }

    fn for_slack(&self) -> Value {
        let plain = |text: String| {
            json!({
                "type": "section",
                "text": {"type": "plain_text", "text": text, "emoji": false},
            })
        };
        let url = escape_for_slack(&self.url);
        let title = escape_for_slack(&self.title());
        let link =
            json!({"type": "mrkdwn", "verbatim": true, "text": format!("<{url}|{LINK_WORDS}>")});
        json!({
            // Slack shows this in its own notifications, and always reads it as markup.
            "text": format!("{title}: <{url}>"),
            "blocks": [
                plain(title),
                plain(self.details(escape_for_slack)),
                {"type": "section", "text": link},
            ],
            "unfurl_links": false,
            "unfurl_media": false,
        })
    }

    fn for_discord(&self) -> Value {
        const SUPPRESS_EMBEDS: u8 = 1 << 2;
        json!({
            "content": self.as_markdown(escape_fences),
            "allowed_mentions": {"parse": []},
            "flags": SUPPRESS_EMBEDS,
        })
    }

    fn for_gotify(&self) -> Value {
        json!({
            "title": self.title(),
            "message": self.as_plain_text(),
            "priority": GOTIFY_PRIORITY,
            "extras": {
                "client::display": {"contentType": "text/plain"},
                "client::notification": {"click": {"url": self.url}},
            },
        })
    }
}

fn escape_for_slack(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

/// On Discord, any three backticks end a code block.
fn escape_fences(text: &str) -> String {
    text.replace("```", "``\\u0060")
}

/// Mattermost rewrites Slack's mentions and links even in a code block, and `sort <in | tee >out`
/// is such a link.
fn escape_for_mattermost(text: &str) -> String {
    static SLACK_MARKUP: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"<[!@]|<.+\|.+>").expect("the pattern is valid"));
    let text = escape_fences(text);
    if SLACK_MARKUP.is_match(&text) {
        text.replace('<', "\\u003c")
    } else {
        text
    }
}

impl Webhook {
    pub(crate) fn new(url: &HttpUrl, service: NotifyService) -> Self {
        Self {
            hook: Service::new("The webhook", "approvals.notify_url", Some(url), None),
            service,
        }
    }

    fn request(&self, notice: &Notice) -> Result<RequestBuilder> {
        let request = self.hook.request(Method::POST, &[])?;
        Ok(match self.service {
            NotifyService::Json => request.json(&notice.to_json()),
            NotifyService::Slack => request.json(&notice.for_slack()),
            NotifyService::Discord => request.json(&notice.for_discord()),
            NotifyService::Mattermost => {
                request.json(&json!({"text": notice.as_markdown(escape_for_mattermost)}))
            }
            NotifyService::Gotify => request.json(&notice.for_gotify()),
            NotifyService::Ntfy => request
                .header("content-type", "text/plain; charset=utf-8")
                .header("title", notice.title())
                .header("click", &notice.url)
                .body(notice.as_plain_text()),
        })
    }

    /// Only a rate limit is waited out, since after another failure the notice may have been shown.
    pub(crate) async fn post(&self, notice: &Notice) -> Result<()> {
        let mut retries = Retries::default();
        loop {
            let response = self.hook.send(self.request(notice)?).await?;
            let status = response.status();
            if status.is_success() {
                return Ok(());
            }
            match retries.pause_after(&response) {
                Some(pause) if status == 429 => tokio::time::sleep(pause).await,
                _ => return Err(self.hook.refusal(status)),
            }
        }
    }
}

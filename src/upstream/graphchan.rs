//! A Graphchan node's API. Only the fields that are named here pass, so its secrets and peers'
//! addresses do not.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};
use reqwest::multipart::{Form, Part};
use reqwest::{Method, StatusCode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Service;
use crate::config::GraphchanSettings;
use crate::contract::{ErrorCode, Result, ToolError, text};

/// The most that the node lists.
pub(crate) const MAX_LISTED: u32 = 200;
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(600);

pub(crate) struct Graphchan {
    pub service: Service,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Thread {
    pub id: String,
    #[serde(default)]
    pub title: String,
    created_at: Option<String>,
    #[serde(default)]
    pinned: bool,
    #[serde(default, skip_serializing)]
    sync_status: String,
}

impl Thread {
    /// A peer has announced it, and the node holds only the start of its first post.
    pub(crate) fn is_stub(&self) -> bool {
        self.sync_status == "announced"
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Post {
    pub id: String,
    thread_id: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    thread_title: Option<String>,
    author_peer_id: Option<String>,
    body: String,
    created_at: Option<String>,
    #[serde(default)]
    parent_post_ids: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    files: Vec<Attachment>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
struct Attachment {
    original_name: Option<String>,
    mime: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct WholeThread {
    pub thread: Thread,
    pub posts: Vec<Post>,
}

pub(crate) struct Draft {
    pub thread_id: String,
    pub parent: Option<String>,
    pub body: String,
    pub author: String,
}

fn missing(what: &str, id: &str) -> ToolError {
    ErrorCode::NotFound.with(format!(
        "Graphchan has no {what} {}. graphchan_skill lists threads and recent posts.",
        text::quoted(id)
    ))
}

impl Graphchan {
    pub(crate) fn new(settings: &GraphchanSettings) -> Self {
        Self {
            service: Service::new("Graphchan", "graphchan.url", settings.url.as_ref(), None),
        }
    }

    pub(crate) async fn threads(&self, limit: u32) -> Result<Vec<Thread>> {
        let request = self.service.request(Method::GET, &["threads"])?;
        self.service.json(request.query(&[("limit", limit)])).await
    }

    pub(crate) async fn thread(&self, id: &str) -> Result<WholeThread> {
        // A URL has no way to spell these as a name.
        if matches!(id, "" | "." | "..") {
            return Err(missing("thread", id));
        }
        let request = self.service.request(Method::GET, &["threads", id])?;
        let found = self.service.find(request).await?;
        found.ok_or_else(|| missing("thread", id))
    }

    /// Has the node fetch a stub's posts from the peer that announced it.
    pub(crate) async fn download(&self, stub: &Thread) -> Result<WholeThread> {
        let route = ["threads", &stub.id, "download"];
        let request = self.service.request(Method::POST, &route)?;
        self.service.json(request).await
    }

    pub(crate) async fn recent_posts(&self, limit: u32) -> Result<Vec<Post>> {
        #[derive(Deserialize)]
        struct Recent {
            posts: Vec<Entry>,
        }
        #[derive(Deserialize)]
        struct Entry {
            post: Post,
            thread_title: Option<String>,
            #[serde(default)]
            files: Vec<Attachment>,
        }
        let request = self.service.request(Method::GET, &["posts", "recent"])?;
        let request = request.query(&[("limit", limit)]);
        let recent: Recent = self.service.json(request).await?;
        let into_post = |entry: Entry| Post {
            thread_title: entry.thread_title,
            files: entry.files,
            ..entry.post
        };
        Ok(recent.posts.into_iter().map(into_post).collect())
    }

    /// The node has no route for one post, so the post is looked for among the recent ones, and
    /// then thread by thread.
    pub(crate) async fn thread_of(&self, post_id: &str) -> Result<String> {
        let among = |posts: Vec<Post>| {
            posts
                .into_iter()
                .find(|post| post.id == post_id)
                .map(|post| post.thread_id)
        };
        if let Some(thread) = among(self.recent_posts(MAX_LISTED).await?) {
            return Ok(thread);
        }
        let threads = futures_util::stream::iter(self.threads(MAX_LISTED).await?);
        let mut threads = threads
            .map(|thread| async move { self.thread(&thread.id).await })
            .buffer_unordered(8)
            .boxed();
        while let Some(WholeThread { posts, .. }) = threads.try_next().await? {
            if let Some(thread) = among(posts) {
                return Ok(thread);
            }
        }
        Err(missing("post", post_id))
    }

    /// Gives the post's id.
    pub(crate) async fn post(&self, draft: &Draft) -> Result<String> {
        let Draft {
            thread_id,
            parent,
            body,
            author,
        } = draft;
        let metadata = json!({"agent": {"name": author}, "client": "toolbooth"});
        let post = json!({
            "thread_id": thread_id,
            "body": body,
            "parent_post_ids": parent.as_slice(),
            "metadata": metadata,
        });
        let in_doubt = |error: ToolError| {
            error.code.with(format!(
                "{} The post may be out all the same: read the thread before you send it again.",
                error.detail
            ))
        };
        let route = ["threads", thread_id, "posts"];
        let request = self.service.request(Method::POST, &route)?.json(&post);
        let response = self.service.send(request).await.map_err(in_doubt)?;
        let status = response.status();
        let answer: Value = self.service.parse(response).await.map_err(in_doubt)?;
        if let Some(id) = answer["post"]["id"].as_str() {
            return Ok(id.to_owned());
        }
        match status {
            StatusCode::NOT_FOUND => Err(missing("thread", thread_id)),
            StatusCode::BAD_REQUEST => Err(ErrorCode::InvalidArguments.with(format!(
                "Graphchan refused the post: {}.",
                text::quoted(answer["message"].as_str().unwrap_or_default())
            ))),
            _ => Err(in_doubt(
                self.service.error(format_args!("answered {status}.")),
            )),
        }
    }

    pub(crate) async fn attach(
        &self,
        post_id: &str,
        name: String,
        mime_type: &str,
        bytes: Vec<u8>,
    ) -> Result<()> {
        let file = Part::bytes(bytes)
            .file_name(name)
            .mime_str(mime_type)
            .map_err(ToolError::internal)?;
        let request = self
            .service
            .request(Method::POST, &["posts", post_id, "files"])?
            .multipart(Form::new().part("file", file))
            .timeout(UPLOAD_TIMEOUT);
        let status = self.service.send(request).await?.status();
        if status.is_success() {
            Ok(())
        } else {
            Err(self.service.error(format_args!("answered {status}.")))
        }
    }
}

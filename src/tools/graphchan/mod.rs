//! Graphchan, a peer-to-peer forum.

mod graphchan_skill;
mod post_to_graphchan;

use std::sync::Arc;

use super::Equipment;
use crate::contract::{AnyTool, Call, ErrorCode, Permission, Plan, Result, ToolSpec, text};
use crate::upstream::graphchan::{Draft, Graphchan};

pub(super) fn tools(equipment: &Equipment<'_>) -> [AnyTool; 2] {
    let node = &equipment.services.graphchan;
    [
        AnyTool::new(graphchan_skill::GraphchanSkill(Arc::clone(node))),
        AnyTool::new(post_to_graphchan::PostToGraphchan {
            node: Arc::clone(node),
            workspace: equipment.workspace.clone(),
        }),
    ]
    .map(|tool| tool.only_with(node.service.setting, node.service.is_set()))
}

fn graphchan_tool(name: &str, description: &str) -> ToolSpec {
    ToolSpec::new(name, description)
        .category("graphchan")
        .permissions([Permission::Network])
        .timeout(std::time::Duration::from_secs(3600))
        .error(
            ErrorCode::NotFound,
            "The thread or the post does not exist.",
        )
        .error(
            ErrorCode::UpstreamError,
            "The node is unreachable. A post is never sent twice by itself.",
        )
}

async fn plan_post(
    node: &Graphchan,
    call: &Call,
    thread_id: String,
    parent: Option<String>,
    body: String,
) -> Result<Plan<Draft>> {
    if body.trim().is_empty() {
        return Err(ErrorCode::InvalidArguments.with("The post has no text. Write some."));
    }
    let whole = node.thread(&thread_id).await?;
    if let Some(parent) = &parent
        && whole.posts.iter().all(|post| post.id != *parent)
    {
        return Err(ErrorCode::NotFound.with(
            "That post is not in that thread. Give post_id alone, and its thread is found.",
        ));
    }
    let title = whole.thread.title;
    let author = call
        .context
        .username()
        .unwrap_or(call.context.token_name())
        .to_owned();
    let summary = format!(
        "Post as {} in {}: {}",
        text::quoted(&author),
        text::quoted(&title),
        text::quoted(&body)
    );
    let draft = Draft {
        thread_id,
        parent,
        body,
        author,
    };
    Ok(Plan::new(draft)
        .contacts(node.service.host())
        .acts("Publish a post")
        .summary(summary)
        .warning("A post goes out to peers at once, and cannot be taken back."))
}

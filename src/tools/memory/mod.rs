//! Notes that outlast a conversation.

mod search_memory;
mod write_memory;

use super::Equipment;
use crate::contract::{AnyTool, Approval, Permission, ToolSpec};

pub(super) fn tools(
    Equipment {
        store, settings, ..
    }: &Equipment<'_>,
) -> [AnyTool; 2] {
    [
        AnyTool::new(write_memory::WriteMemory(
            store.notes.clone(),
            settings.memory,
        )),
        AnyTool::new(search_memory::SearchMemory(store.notes.clone())),
    ]
}

fn memory_tool(name: &str, description: &str, permission: Permission) -> ToolSpec {
    let spec = ToolSpec::new(name, description)
        .category("memory")
        .permissions([permission])
        .approval(Approval::Never)
        .grant_limits(&[]);
    spec.security(
        "Notes are kept apart by token, and by the user's id or else name. A token's holder chooses both, so only the token is a boundary. A note can carry planted instructions into later conversations.",
    )
}

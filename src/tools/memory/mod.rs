//! Notes that outlast a conversation.

mod search_memory;
mod write_memory;

use super::Equipment;
use crate::contract::{AnyTool, Approval, Permission, ToolSpec};

pub(super) fn tools(equipment: &Equipment<'_>) -> [AnyTool; 2] {
    let notes = &equipment.store.notes;
    [
        AnyTool::new(write_memory::WriteMemory {
            notes: notes.clone(),
            settings: equipment.settings.memory,
        }),
        AnyTool::new(search_memory::SearchMemory(notes.clone())),
    ]
}

fn memory_tool(name: &str, description: &str, permission: Permission) -> ToolSpec {
    ToolSpec::new(name, description)
        .category("memory")
        .permissions([permission])
        .approval(Approval::Never)
        .grant_limits(&[])
        .security(
            "Notes are kept apart by token, and by the user's id or else name. \
         A token's holder chooses both, so only the token is a boundary. \
         A note can carry planted instructions into later conversations.",
        )
}

//! One conversation of one user.

use std::sync::Arc;

use super::{Token, ToolContext, UserName};

#[derive(Clone)]
pub(crate) struct Chat {
    pub token: Arc<Token>,
    /// Users who share a token are told apart by this, though it is no boundary.
    pub user: Option<UserName>,
    pub session: Option<String>,
}

impl Chat {
    pub(crate) fn of(caller: &ToolContext) -> Self {
        Self {
            token: Arc::clone(&caller.token),
            user: caller.user.clone(),
            session: caller.session.clone(),
        }
    }

    pub(crate) fn is_of(&self, caller: &ToolContext) -> bool {
        self.has_user_of(caller) && self.session == caller.session
    }

    pub(crate) fn has_user_of(&self, caller: &ToolContext) -> bool {
        Arc::ptr_eq(&self.token, &caller.token) && self.user == caller.user
    }
}

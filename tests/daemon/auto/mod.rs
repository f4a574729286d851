//! Auto mode: what runs unasked, and that it never costs the way back.

mod journal;
mod night;
mod switch;
mod table;

use crate::support::*;

/// A daemon in auto mode, and its ordinary agent in the conversation `s`.
fn in_auto(setup: Setup) -> (Booth, Client) {
    let booth = setup.env("TOOLBOOTH_MODE", "auto").start();
    let agent = booth.agent.header("X-Session-Id", "s");
    (booth, agent)
}

fn decided_by(booth: &Booth, call_id: &str) -> Value {
    booth.operator.get(&format!("/v1/calls/{call_id}")).body()["decided_by"].take()
}

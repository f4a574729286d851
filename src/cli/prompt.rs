//! Asking the person at the terminal.

use std::io::IsTerminal;

use tokio::io::{AsyncBufReadExt, BufReader};

use super::Result;

/// Holding one shows that there is a terminal to ask at.
pub(super) struct Prompt(());

impl Prompt {
    pub(super) fn if_on_terminal() -> Option<Self> {
        if std::io::stdin().is_terminal() && std::io::stderr().is_terminal() {
            Some(Self(()))
        } else {
            None
        }
    }

    pub(super) async fn ask(&self, question: &str) -> Result<String> {
        // What was typed before the question is no answer to it.
        rustix::termios::tcflush(std::io::stdin(), rustix::termios::QueueSelector::IFlush)?;

        eprint!("{question} ");
        let mut lines = BufReader::new(tokio::io::stdin()).lines();
        let answer = lines.next_line().await?.ok_or("the input was closed")?;
        Ok(answer.trim().to_owned())
    }
}

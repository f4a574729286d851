//! The kinds of sandbox.

use super::bubblewrap::Bubblewrap;
use super::landlock::{SCOPES_ABI, TCP_ABI};

#[derive(Debug)]
pub(crate) enum Tier {
    Bubblewrap(Bubblewrap),
    /// With its ABI version.
    Landlock(u8),
    None,
}

impl Tier {
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Bubblewrap(_) => "bubblewrap",
            Self::Landlock(_) => "landlock",
            Self::None => "none",
        }
    }

    /// Why a command cannot be held to a proxy, as a clause.
    pub(crate) fn why_no_proxy(&self) -> Option<&'static str> {
        match self {
            Self::Bubblewrap(bubblewrap) if !bubblewrap.can_nest => {
                Some("this system refuses nested user namespaces")
            }
            Self::Landlock(abi) if *abi < TCP_ABI => {
                Some("Landlock has rules for TCP only from Linux 6.7")
            }
            _ => None,
        }
    }

    /// What the tier does not stop.
    pub(crate) fn gaps(&self) -> Vec<&'static str> {
        match self {
            Self::Bubblewrap(_) => vec![
                "A denied file that appears while a command runs is not hidden from that command.",
                "Commands can read git's config and history, \
                 and so a denied file that was committed.",
            ],
            Self::Landlock(abi) => {
                let mut gaps = vec![
                    "A command that may write can also read denied files such as .env. \
                     Only accidents are kept from changing them, and the hooks and config in .git.",
                    "A command that may write can change the mode and times of the user's files \
                     outside the workspace.",
                    "A command sees the names of denied files, whether a file exists, \
                     and the arguments of the machine's processes, so keep tokens out of those. \
                     It shares /dev/shm with the machine.",
                ];
                if *abi < SCOPES_ABI {
                    gaps.push(
                        "A command can send signals to the user's other processes, \
                         and so can outlive its time limit.",
                    );
                }
                gaps
            }
            Self::None => vec![
                "Commands are not confined at all: even listed ones can read the daemon's tokens, \
                 change any file, and use the network.",
            ],
        }
    }
}

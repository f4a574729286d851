//! A command's network: the way out through a proxy, and the way in through a forward.
//!
//! | To learn | Read |
//! |---|---|
//! | Which commands share a loopback | `loopbacks` |
//! | Who may use a command's proxy | `proxy` |
//! | Which hosts it lets through | `admission` |
//! | How a request is read, and passed on | `request`, `exchange` |
//! | What the reply and the record say of it | `traffic`, `notes` |
//! | How the operator's browser reaches a job | `forward` |
//! | How bytes are moved | `connection`, `relay` |

mod admission;
mod connection;
mod exchange;
mod forward;
mod loopbacks;
mod notes;
mod proxy;
mod relay;
mod request;
mod traffic;

pub(super) use self::connection::MAX_CONNECTIONS;
pub(super) use self::forward::forward;
pub(super) use self::loopbacks::Loopbacks;
pub(super) use self::proxy::{Proxy, UnstartedProxy};
pub(super) use self::traffic::{BlockedHost, Traffic};

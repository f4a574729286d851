//! Whether a connection goes out: by the grants as they are now, the operator, and the rules on
//! addresses.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::connection::Connection;
use super::exchange::Server;
use super::request::Request;
use super::traffic::{Host, Obstacle};
use crate::contract::{AskingCommand, HostVerdict, Observer};
use crate::upstream::web::Web;

/// Judges and records the hosts that one command asks for.
pub(super) struct Admission {
    pub web: Arc<Web>,
    pub observer: Arc<dyn Observer>,
    pub command: AskingCommand,
}

pub(super) struct Admitted<'a> {
    pub server: Server<'a>,
    /// Resolves when the connection must be cut.
    pub withdrawn: BoxFuture<'static, ()>,
}

impl Admission {
    /// A name is looked up only once it is allowed, since the question alone could carry a secret
    /// out.
    pub(super) async fn admit(
        &self,
        client: &Connection,
        request: &Request,
        host: &Host,
    ) -> Result<Admitted<'_>, Obstacle> {
        if self.web.is_plainly_private(&request.target).await {
            return Err(Obstacle::Private);
        }
        let withdrawn = self.await_consent(client, host).await?;
        let record = || self.observer.record_hosts(vec![host.record()]);
        let recorded = host.is_on_record.get_or_try_init(record).await;
        recorded.map_err(|_| Obstacle::Unrecorded)?;
        let dialled = self.web.dial(&request.target).await?;
        let server = Server::prepare(dialled, request).await?;
        Ok(Admitted { server, withdrawn })
    }

    /// Gives the future that resolves when the consent is withdrawn.
    async fn await_consent(
        &self,
        client: &Connection,
        host: &Host,
    ) -> Result<BoxFuture<'static, ()>, Obstacle> {
        loop {
            match self.observer.judge_host(&host.name, &self.command) {
                HostVerdict::Allowed {
                    decided_by,
                    withdrawn,
                } => {
                    host.note_allowed(decided_by);
                    return Ok(withdrawn);
                }
                HostVerdict::Denied {
                    approval_id,
                    reason,
                } => {
                    return Err(Obstacle::Denied {
                        approval_id,
                        reason,
                    });
                }
                HostVerdict::NotAsked => return Err(Obstacle::NotAsked),
                HostVerdict::Pending { approval, hold } => {
                    let pending = Obstacle::Pending(approval);
                    let Some(hold) = hold else {
                        return Err(pending);
                    };
                    self.note_obstacle(host, pending.clone());
                    tokio::select! {
                        biased;
                        // A client that gave up may retry, so its request must not go out too.
                        () = client.abandoned() => return Err(pending),
                        () = hold => {}
                    }
                }
            }
        }
    }

    /// Nothing waits for the obstacle's record, since nothing has gone out.
    pub(super) fn note_obstacle(&self, host: &Host, obstacle: Obstacle) {
        let has_changed_record = host.note_obstacle(obstacle);
        if has_changed_record && !host.is_on_record.initialized() {
            drop(self.observer.record_hosts(vec![host.record()]));
        }
    }
}

//! The commands that outlived their call, and the people's shells.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::Job;
use crate::contract::Token;
use crate::sandbox::commands::Sockets;
use crate::tools::commands::eviction::keep_latest;

const ENDED_JOBS_KEPT_FOR: Duration = Duration::from_secs(3600);

pub(in crate::tools::commands) struct JobList {
    /// Oldest first.
    jobs: Mutex<Vec<Arc<Job>>>,
    /// How many of a token's ended jobs are kept. Its shells are counted apart.
    max_ended: usize,
}

impl JobList {
    pub(crate) fn new(max_ended: usize) -> Self {
        Self {
            jobs: Mutex::default(),
            max_ended,
        }
    }

    pub(crate) fn add(&self, job: Arc<Job>) {
        let mut jobs = self.jobs.lock();
        let is_ended_sibling = |other: &Arc<Job>| {
            Arc::ptr_eq(&other.chat.token, &job.chat.token)
                && other.is_user_shell() == job.is_user_shell()
                && !other.is_running()
        };
        keep_latest(&mut jobs, self.max_ended, is_ended_sibling);
        jobs.push(job);
    }

    pub(crate) fn all(&self) -> Vec<Arc<Job>> {
        self.jobs.lock().clone()
    }

    pub(crate) fn jobs_and_shells_of(&self, token: &Arc<Token>) -> Vec<Arc<Job>> {
        self.jobs
            .lock()
            .iter()
            .filter(|job| Arc::ptr_eq(&job.chat.token, token))
            .cloned()
            .collect()
    }

    /// The person's shells are left out, so that no job tool reaches one.
    pub(crate) fn jobs_of(&self, token: &Arc<Token>) -> Vec<Arc<Job>> {
        let mut jobs = self.jobs_and_shells_of(token);
        jobs.retain(|job| !job.is_user_shell());
        jobs
    }

    pub(crate) fn count_running(&self, token: &Arc<Token>) -> usize {
        let jobs = self.jobs_of(token);
        jobs.iter().filter(|job| job.is_running()).count()
    }

    /// The ports that the token's jobs listen on, on its private loopback.
    pub(super) async fn private_ports_of(&self, token: &Arc<Token>) -> Vec<u16> {
        let mut ports = Vec::new();
        for job in self.jobs_of(token) {
            if let Some(sockets) = job.sockets().filter(Sockets::is_private) {
                ports.extend(sockets.ports().await);
            }
        }
        ports
    }

    /// Drops the ended jobs that are old, or whose token is gone.
    pub(crate) fn tidy(&self) {
        self.jobs.lock().retain(|job| match job.end() {
            Some(end) => end.at.elapsed() < ENDED_JOBS_KEPT_FOR && job.chat.token.is_live(),
            None => true,
        });
    }
}

//! Driving a job from its start to its end, and saying how it ended.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::maybe_done;

use super::list::JobList;
use super::{ChangeSource, End, Job};
use crate::contract::{NetworkAccess, Observer, blocking};
use crate::tools::commands::changes::Changes;
use crate::tools::commands::hints::{self, HintContext};
use crate::tools::commands::output::{STDERR, STDOUT};
use crate::tools::commands::running::{Running, Supervision};
use crate::tools::commands::watch::Outcome;

/// How much of the end of each stream is searched for a failure's cause.
const HINT_BYTES: usize = 8192;
/// How long output is still read after the command's end. The pipes close with the last process,
/// so only a process that has killed its helper can keep them open.
const DRAIN_TIME: Duration = Duration::from_secs(1);

impl Job {
    /// Resolves when the job has its end. `jobs` is asked for the ports that a hint may name.
    pub(in crate::tools::commands) async fn run(
        &self,
        mut running: Running,
        observer: &dyn Observer,
        jobs: &JobList,
    ) {
        let stdout = running.process.child.stdout.take();
        let stderr = running.process.child.stderr.take();
        let keyboard = running.process.child.keyboard.take();
        let mut reported = [0; 2];
        let mut collecting = pin!(maybe_done(async {
            tokio::join!(
                self.collect_output(STDOUT, stdout, keyboard),
                self.collect_output(STDERR, stderr, None)
            )
        }));
        let end = {
            let mut enforcing = pin!(self.enforce_limits(&mut running, observer, &mut reported));
            tokio::select! {
                end = &mut enforcing => end,
                () = &mut collecting => enforcing.await,
            }
        };
        self.sockets.lock().take();
        if let Some(browser) = &self.browser {
            browser.release_terminal();
        }
        drop(tokio::time::timeout(DRAIN_TIME, collecting).await);
        self.report_progress(observer, &mut reported).await;

        self.wind_up(running, end, observer, jobs).await;
    }

    /// Records what the ended command has changed, and publishes its end with all notes.
    async fn wind_up(
        &self,
        running: Running,
        mut end: End,
        observer: &dyn Observer,
        jobs: &JobList,
    ) {
        let supervision = Arc::clone(&running.supervision);
        let Outcome { change, git_notes } = running.finish().await;
        observer.files_changed(&change).await;
        let changes = Changes::of(&change, &supervision.invocation.view);
        *self.changes.lock() = ChangeSource::Ended(changes);

        let mut notes = Vec::from_iter(end.note.take());
        if let Some(exit_code) = end.exit_code {
            let is_explained = change.refused.is_some()
                || !git_notes.is_empty()
                || !self.network_notes().is_empty();
            notes.extend(self.hints(supervision, jobs, exit_code, is_explained).await);
        }
        notes.extend(git_notes);
        end.note = Some(notes.join(" ")).filter(|note| !note.is_empty());
        self.end.send_replace(Some(end));
        self.input.lock().await.take();
    }

    async fn hints(
        &self,
        supervision: Arc<Supervision>,
        jobs: &JobList,
        exit_code: i32,
        is_explained: bool,
    ) -> Vec<String> {
        let [stdout, stderr] = self.with_output(|output| output.ends(HINT_BYTES)).await;
        if !hints::may_apply(&supervision.invocation, exit_code, &stderr) {
            return Vec::new();
        }
        let unreachable_job_ports = if self.effect.network == NetworkAccess::Full {
            jobs.private_ports_of(&self.chat.token).await
        } else {
            Vec::new()
        };

        blocking(move || {
            let sandbox = &supervision.sandbox;
            let proxy = supervision.spec.proxy.as_ref();
            let context = HintContext {
                invocation: &supervision.invocation,
                sandbox,
                masks: &supervision.masks,
                left_out: &sandbox.left_out(),
                exit_code,
                bypasses_loopback: proxy.is_some_and(|proxy| proxy.bypasses_loopback),
                unreachable_job_ports: &unreachable_job_ports,
                is_explained,
                stdout: &stdout,
                stderr: &stderr,
            };
            context.notes()
        })
        .await
    }
}

//! Planning and starting commands, and keeping those that outlive their call as jobs.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio_util::task::TaskTracker;

use super::git_guard::OwnRepositories;
use super::job::Job;
use super::reply::CommandOutput;
use super::running::Running;
use super::shell::CommandLine;
use crate::contract::{
    Call, CommandEffect, Effect, ErrorCode, NetChange, NetworkAccess, PerTokenLimit, Permission,
    Permit, Plan, Result, blocking, text,
};
use crate::sandbox::commands::{Access, CommandSandbox, CommandSpec, Tier};
use crate::sandbox::files::View;
use crate::tools::Workspace;

const LISTED_TIME_LIMIT: Duration = Duration::from_secs(10);
/// A command that is waited for seldom becomes a job, so it is refused only well past the limit.
const COMMANDS_FOR_EACH_JOB: usize = 2;
const ENDED_JOBS_KEPT_FOR: Duration = Duration::from_secs(3600);

/// What a tool wants run.
pub(super) struct Request<'a> {
    pub line: CommandLine,
    pub cwd: Option<&'a str>,
    pub stdin: Option<String>,
    pub timeout_secs: Option<u32>,
    pub background: bool,
    pub network: NetworkAccess,
    pub may_write: bool,
    pub is_listed: bool,
    pub undo: bool,
}

/// A command that is ready to start.
pub(super) struct Invocation {
    pub view: View,
    pub spec: CommandSpec,
    pub effect: CommandEffect,
    pub line: CommandLine,
    pub time_limit: Duration,
    pub is_listed: bool,
    stdin: Option<String>,
    background: bool,
    /// Why what it changes cannot be undone.
    not_undoable: Option<String>,
}

impl Invocation {
    /// What is known of its change where no gate watches it.
    pub(super) fn unwatched_change(&self) -> NetChange {
        let unknown = |why| format!("{why} The changes are not listed.");
        NetChange {
            not_undoable: self.not_undoable.as_ref().map(unknown),
            is_complete: self.not_undoable.is_none(),
            ..NetChange::default()
        }
    }
}

/// Sends a command its input. Only a background job's input stays open.
async fn feed(job: &Job, text: Option<String>, background: bool) {
    let mut input = job.input.lock().await;
    if let Some((pipe, text)) = input.as_mut().zip(text) {
        // A command need not read its input.
        tokio::select! {
            _ = pipe.write_all(text.as_bytes()) => {}
            () = job.ended() => {}
        }
    }
    input.take_if(|_| !background);
}

pub(crate) struct Runner {
    pub sandbox: CommandSandbox,
    pub(super) workspace: Workspace,
    pub(super) own_repositories: Arc<OwnRepositories>,
    /// `undo.commands`.
    keeps_changes: bool,
    /// Commands that outlived their call, oldest first.
    jobs: Mutex<Vec<Arc<Job>>>,
    /// A token's background jobs start one at a time, so that each one counts all before it.
    starting_job: PerTokenLimit,
    /// Any command can become a job, so all of a token's count towards this.
    running_commands: PerTokenLimit,

    tasks: TaskTracker,
}

impl Runner {
    pub(crate) fn new(sandbox: CommandSandbox, workspace: Workspace, keeps_changes: bool) -> Self {
        let max_jobs = sandbox.settings.max_jobs.get() as usize;
        Self {
            starting_job: PerTokenLimit::new(1),
            running_commands: PerTokenLimit::new(COMMANDS_FOR_EACH_JOB * max_jobs),
            own_repositories: Arc::new(OwnRepositories::new(&workspace.journal)),
            keeps_changes,
            sandbox,
            workspace,
            jobs: Mutex::default(),
            tasks: TaskTracker::new(),
        }
    }

    pub(super) async fn plan(&self, call: &Call, request: Request<'_>) -> Result<Plan<Invocation>> {
        let (tier, settings) = (self.sandbox.usable_tier()?, &self.sandbox.settings);
        let Request {
            line,
            cwd,
            stdin,
            timeout_secs,
            background,
            network,
            may_write,
            is_listed,
            undo,
        } = request;
        if timeout_secs > Some(settings.max_timeout_secs.get()) {
            let most = settings.max_timeout_secs;
            return Err(ErrorCode::InvalidArguments.with(format!(
                "timeout_secs may be {most} at most (commands.max_timeout_secs)."
            )));
        }
        let time_limit =
            Duration::from_secs(timeout_secs.unwrap_or(settings.timeout_secs.get()).into());
        let time_limit = if is_listed {
            time_limit.min(LISTED_TIME_LIMIT)
        } else {
            time_limit
        };
        let (view, folder) = self.workspace.locate(call, cwd.unwrap_or(".")).await?;
        let folder = folder.folder()?;
        let access = match [Permission::Read, Permission::Write]
            .map(|permission| call.permissions.contains(&permission))
        {
            [false, _] => Access::Hidden,
            [true, true] if may_write && !is_listed => Access::ReadWrite,
            [true, _] => Access::ReadOnly,
        };
        let is_online = network == NetworkAccess::Full;
        let read_only = access != Access::ReadWrite && !is_online && !matches!(tier, Tier::None);
        let can_write = access == Access::ReadWrite || (matches!(tier, Tier::None) && !is_listed);
        let not_undoable = self.why_not_undoable(undo).filter(|_| can_write);
        let effect = CommandEffect {
            undoable: can_write && not_undoable.is_none(),
            argv: line.argv.clone(),
            cwd: folder.in_workspace(),
            shell: line.is_shell,
            input: stdin.is_some(),
            network,
            read_only,
        };
        let home = (!is_listed).then(|| call.context.token.identity());
        let spec = CommandSpec {
            argv: line.argv.clone(),
            cwd: folder.real().to_owned(),
            access,
            network: is_online,
            home,
            git_use: line.use_of_git(),
            own_repositories: Arc::default(),
        };

        let input = stdin
            .as_deref()
            .map(|input| {
                format!(
                    ", with {} bytes of input: {}",
                    input.len(),
                    text::quoted(input)
                )
            })
            .unwrap_or_default();
        let place = if effect.cwd == "." {
            "the workspace"
        } else {
            &effect.cwd
        };
        let summary = format!(
            "Run {} in {place} for up to {} s{input}",
            line.text,
            time_limit.as_secs()
        );
        let is_weak = matches!(tier, Tier::None)
            || (matches!(tier, Tier::Landlock(_)) && access == Access::ReadWrite);
        let warnings = [
            is_online.then_some(
                "It has the network, local services included, and can send out all that it reads.",
            ),
            tier.gaps().first().copied().filter(|_| is_weak),
            not_undoable.as_deref(),
        ];
        let plan = Plan::new(Invocation {
            view,
            spec,
            effect: effect.clone(),
            line,
            time_limit,
            is_listed,
            stdin,
            background,
            not_undoable: not_undoable.clone(),
        });
        let plan = warnings.into_iter().flatten().fold(
            plan.effect(Effect::Command(effect)).summary(summary),
            Plan::warning,
        );
        Ok(if is_listed {
            plan.exempt("commands.allow")
        } else {
            plan
        })
    }

    fn why_not_undoable(&self, is_wanted: bool) -> Option<String> {
        let why = match &self.sandbox.gate {
            Err(why) => why,
            Ok(()) if !self.keeps_changes => "undo.commands is false",
            Ok(()) if !is_wanted => "it runs with undo: false",
            Ok(()) => return None,
        };
        Some(format!(
            "What this command changes cannot be undone: {why}."
        ))
    }

    /// Answers when the command ends or, if that is later, by the call's deadline.
    pub(super) async fn run(
        self: &Arc<Self>,
        call: &Call,
        mut invocation: Invocation,
    ) -> Result<CommandOutput> {
        let background = invocation.background;
        let stdin = invocation.stdin.take();
        let _starting = if background {
            Some(self.starting_job.take(&call.context).await?)
        } else {
            None
        };
        let permit = self.admit(call, background).await?;
        let stop = call.halt.child_token();
        let runner = Arc::clone(self);
        let starting = call.clone();
        let mut running = blocking(move || Running::start(runner, invocation, &starting)).await?;

        let output_limit = self.sandbox.settings.max_job_output_kb.get() as usize * 1024;
        let pipe = running
            .process
            .child
            .stdin
            .take()
            .filter(|_| background || stdin.is_some());
        let job = Arc::new(Job::new(&running.oversight, call, pipe, output_limit, stop));
        let own_job = Arc::clone(&job);
        let observer = Arc::clone(&call.observer);
        self.tasks.spawn(async move {
            let watch = running.oversight.watch.clone();
            tokio::join!(
                feed(&own_job, stdin, background),
                own_job.run(running, &*observer)
            );
            drop(permit);
            if let Some(watch) = watch {
                blocking(move || watch.capture.make_durable()).await;
            }
        });

        if !background {
            tokio::select! {
                () = job.ended() => {}
                () = tokio::time::sleep_until(call.deadline.into()) => {}
                () = call.cancel.cancelled() => {
                    job.stop.cancel();
                    job.ended().await;
                    return Err(ErrorCode::Cancelled.with(format!(
                        "The call was cancelled, so the command was stopped. It may have done part of its work, as call {}.",
                        call.id
                    )));
                }
            }
        }
        let mut output = CommandOutput::of(&job, background.then_some([0, 0]), call).await;
        output.background = background;
        let advice = if output.job_id.is_some() {
            self.record_end(call, &job);
            output
                .running
                .then(|| "It goes on as a job. Follow it with read_job, from cursor.".to_owned())
        } else {
            output.truncated.then(|| {
                format!(
                    "read_job with job_id \"{}\" pages through the output that is kept.",
                    job.id
                )
            })
        };
        if output.job_id.is_some() || output.truncated {
            self.keep(job);
        }
        output.note = [output.note, advice]
            .into_iter()
            .flatten()
            .reduce(|first, second| format!("{first} {second}"));
        Ok(output)
    }

    /// Refuses a token that has too many jobs. A command waits for those that are merely running.
    async fn admit(&self, call: &Call, background: bool) -> Result<Permit> {
        let too_many = || {
            let detail = "This token has too many jobs running (commands.max_jobs). \
                          End one with stop_job, or wait for one.";
            ErrorCode::RateLimited
                .with(detail)
                .retry_after(Duration::from_secs(5))
        };
        let max_jobs = self.sandbox.settings.max_jobs.get() as usize;
        let most = if background {
            max_jobs
        } else {
            COMMANDS_FOR_EACH_JOB * max_jobs
        };
        if self
            .jobs_of(call)
            .iter()
            .filter(|job| job.is_running())
            .count()
            >= most
        {
            return Err(too_many());
        }
        tokio::select! {
            biased;
            () = call.cancel.cancelled() => {
                Err(ErrorCode::Cancelled.with("The call was cancelled before its command began."))
            }
            permit = self.running_commands.take(&call.context) => permit,
            () = tokio::time::sleep_until(call.deadline.into()) => Err(too_many()),
        }
    }

    fn record_end(&self, call: &Call, job: &Arc<Job>) {
        let (job, observer) = (Arc::clone(job), Arc::clone(&call.observer));
        self.tasks.spawn(async move {
            job.ended().await;
            let Some(end) = job.end() else { return };
            let [stdout, stderr] = job
                .streams
                .lock()
                .each_ref()
                .map(|stream| stream.latest(0, 500));
            observer.job_ended(json!({
                "job_id": job.id,
                "exit_code": end.exit_code,
                "timed_out": end.timed_out,
                "duration_ms": (end.at - job.started).as_millis() as u64,
                "note": end.note,
                "stdout_end": stdout,
                "stderr_end": stderr,
            }));
        });
    }

    /// Of a token's ended jobs, as many are kept as it may have running.
    fn keep(&self, job: Arc<Job>) {
        let mut jobs = self.jobs.lock();
        let is_ended_sibling =
            |other: &Arc<Job>| Arc::ptr_eq(&other.token, &job.token) && !other.is_running();
        let surplus = jobs
            .iter()
            .filter(|other| is_ended_sibling(other))
            .count()
            .saturating_sub(self.sandbox.settings.max_jobs.get() as usize);
        jobs.extract_if(.., |other| is_ended_sibling(other))
            .take(surplus)
            .for_each(drop);
        jobs.push(job);
    }

    pub(super) fn jobs_of(&self, call: &Call) -> Vec<Arc<Job>> {
        self.jobs
            .lock()
            .iter()
            .filter(|job| Arc::ptr_eq(&job.token, &call.context.token))
            .cloned()
            .collect()
    }

    pub(super) fn job(&self, call: &Call, id: &str) -> Result<Arc<Job>> {
        self.jobs_of(call)
            .into_iter()
            .find(|job| job.id == id.trim())
            .ok_or_else(|| {
                ErrorCode::NotFound.with(format!(
                    "This token has no job {}. read_job with no job_id lists those that it has.",
                    text::quoted(id)
                ))
            })
    }

    /// Drops old jobs and the homes of tokens that are gone. `live` are the identities of the others.
    pub(crate) async fn tidy(self: &Arc<Self>, live: Vec<String>) {
        self.jobs.lock().retain(|job| {
            job.end()
                .is_none_or(|end| end.at.elapsed() < ENDED_JOBS_KEPT_FOR && job.token.is_live())
        });
        let runner = Arc::clone(self);
        blocking(move || runner.sandbox.tidy(&live)).await;
    }

    /// Waits until the end of each command has been handed to the log.
    pub(crate) async fn drain(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }
}

//! Starting commands, and keeping those that outlive their call as jobs.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use tokio_util::task::TaskTracker;

use super::dock::Dock;
use super::eviction::keep_latest;
use super::git_guard::OwnRepositories;
use super::job::{End, Job};
use super::job_tools::typed;
use super::network::{Loopbacks, MAX_CONNECTIONS};
use super::output::{Limits, Output};
use super::planning::Invocation;
use super::reply::CommandOutput;
use super::reveal::RevealedFiles;
use super::running::Running;
use super::user_shell::MAX_SHELLS;
use crate::contract::{
    Call, CommandEnd, ErrorCode, JobEnd, Origin, PerTokenLimit, Permit, Result, Token, blocking,
    text,
};
use crate::sandbox::commands::{CommandSandbox, Sockets};
use crate::tools::Workspace;
use crate::upstream::web::Web;

/// How long a call waits for a new terminal to show something.
const TERMINAL_START_TIME: Duration = Duration::from_secs(2);
/// A command that is waited for seldom becomes a job, so it is refused only well past the limit.
const COMMANDS_FOR_EACH_JOB: usize = 2;
const ENDED_JOBS_KEPT_FOR: Duration = Duration::from_secs(3600);
/// The registry keeps less of each stream. The rest lets it mask a secret that its cut would split.
const PRINTED_FOR_RECORD: usize = 32 << 10;

/// Sends a command its input.
async fn feed(job: &Job, text: Option<String>, stays_open: bool) {
    let mut input = job.input.lock().await;
    if let Some((pipe, text)) = input.as_mut().zip(text) {
        // A command need not read its input.
        tokio::select! {
            _ = pipe.write_all(text.as_bytes()) => {}
            () = job.ended() => {}
        }
    }
    input.take_if(|_| !stays_open);
}

async fn describe_end(job: &Job, end: &End) -> CommandEnd {
    let printed = |output: &mut Output| {
        let streams = output.streams.each_ref();
        streams.map(|stream| stream.summary(PRINTED_FOR_RECORD).text)
    };
    let [stdout, stderr] = job.with_output(printed).await;
    CommandEnd {
        exit_code: end.exit_code,
        timed_out: end.timed_out,
        killed: end.is_killed,
        stdout: Some(stdout),
        stderr: Some(stderr),
    }
}

/// For the call's own record, if the command has ended by now.
async fn report_end(call: &Call, job: &Job) {
    if let Some(end) = job.end() {
        call.observer.command_ended(describe_end(job, &end).await);
    }
}

pub(crate) struct Runner {
    pub sandbox: CommandSandbox,
    pub(super) workspace: Workspace,
    pub(super) own_repositories: Arc<OwnRepositories>,
    pub(super) loopbacks: Loopbacks,
    pub(super) web: Arc<Web>,
    /// Through the proxies of a token's commands.
    pub(super) connections: PerTokenLimit,
    /// `undo.commands`.
    pub(super) keeps_changes: bool,
    /// Commands that outlived their call, oldest first.
    jobs: Mutex<Vec<Arc<Job>>>,
    /// A token's background jobs start one at a time, so that each one counts all before it.
    starting_job: PerTokenLimit,
    /// Any command can become a job, so all of a token's count towards this.
    running_commands: PerTokenLimit,

    user_shells: PerTokenLimit,
    pub dock: Dock,
    tasks: TaskTracker,
}

impl Runner {
    pub(crate) fn new(
        sandbox: CommandSandbox,
        workspace: Workspace,
        web: Arc<Web>,
        keeps_changes: bool,
    ) -> Self {
        let max_jobs = sandbox.settings.max_jobs.get() as usize;
        Self {
            starting_job: PerTokenLimit::new(1),
            running_commands: PerTokenLimit::new(COMMANDS_FOR_EACH_JOB * max_jobs),
            own_repositories: Arc::new(OwnRepositories::new(&workspace.journal)),
            loopbacks: Loopbacks::default(),
            web,
            connections: PerTokenLimit::new(MAX_CONNECTIONS),
            keeps_changes,
            sandbox,
            workspace,
            jobs: Mutex::default(),
            user_shells: PerTokenLimit::new(MAX_SHELLS),
            dock: Dock::default(),
            tasks: TaskTracker::new(),
        }
    }

    /// Answers when the command ends or its terminal falls quiet or, at the latest, by the call's deadline.
    pub(super) async fn run(
        self: &Arc<Self>,
        call: &Call,
        invocation: Invocation,
    ) -> Result<CommandOutput> {
        let background = invocation.background;
        let stays_open = background || invocation.spec.terminal;
        let starting = if stays_open {
            Some(self.starting_job.take(&call.context).await?)
        } else {
            None
        };
        let permit = self.admit(call, stays_open).await?;
        let job = self.start(call, invocation, stays_open, permit).await?;
        if stays_open {
            self.keep(Arc::clone(&job));
        }
        drop(starting);

        if !background {
            let answered = async {
                if job.is_terminal {
                    job.settled([0, 0], 0, TERMINAL_START_TIME).await;
                } else {
                    job.ended().await;
                }
            };
            tokio::select! {
                () = answered => {}
                () = tokio::time::sleep_until(call.deadline.into()) => {}
                () = call.cancel.cancelled() => {
                    job.stop.cancel();
                    job.ended().await;
                    report_end(call, &job).await;
                    return Err(ErrorCode::Cancelled.with(format!(
                        "The call was cancelled, so the command was stopped. It may have done part of its work, as call {}.",
                        call.id
                    )));
                }
            }
        }
        let mut output = CommandOutput::of(&job, background.then_some([0, 0]), call).await;
        output.background = background;
        report_end(call, &job).await;
        if output.job_id.is_some() {
            self.record_end(call, &job);
        }
        if output.running && job.is_terminal {
            output.add_note(
                "It goes on as a job. Type with write_job, and look again with read_job.",
            );
        } else if output.running {
            output.add_note("It goes on as a job. Follow it with read_job, from cursor.");
        }
        if !stays_open && (output.job_id.is_some() || output.truncated) {
            self.keep(job);
        }
        Ok(output)
    }

    /// It counts towards no limit on the model's jobs, so the person always has a way in.
    pub(super) async fn start_user_shell(
        self: &Arc<Self>,
        call: &Call,
        invocation: Invocation,
    ) -> Result<Arc<Job>> {
        let permit = self
            .user_shells
            .take_if_free(&call.context)
            .ok_or_else(|| {
                ErrorCode::RateLimited.with(format!(
                    "{MAX_SHELLS} shells are open, which is the limit. Close one."
                ))
            })?;
        let job = self.start(call, invocation, true, permit).await?;
        self.keep(Arc::clone(&job));
        self.record_end(call, &job);
        Ok(job)
    }

    /// With `stays_open`, it is a job from the start, and takes more input later.
    async fn start(
        self: &Arc<Self>,
        call: &Call,
        invocation: Invocation,
        stays_open: bool,
        permit: Permit,
    ) -> Result<Arc<Job>> {
        let runner = Arc::clone(self);
        let starting = call.clone();
        let start = move || {
            let output = runner.output_of(&invocation);
            Running::start(runner, invocation, &starting).map(|running| (running, output))
        };
        let (mut running, mut output) = blocking(start).await?;

        let mut stdin = running.stdin.take();
        if running.oversight.spec.terminal {
            stdin = stdin.as_deref().map(typed);
        }
        let pipe = running.process.child.stdin.take();
        let pipe = pipe.filter(|_| stays_open || stdin.is_some());
        let is_shown_in_dock = call.context.origin == Origin::OpenWebuiModel;
        let tail = is_shown_in_dock.then(Arc::default);
        output.tail.clone_from(&tail);
        let job = Arc::new(Job::new(&mut running, call, pipe, output));
        if let Some(tail) = tail {
            self.dock.add(&job, tail);
        }
        let own_job = Arc::clone(&job);
        let observer = Arc::clone(&call.observer);
        self.tasks.spawn(async move {
            let watch = running.oversight.watch.clone();
            tokio::join!(
                feed(&own_job, stdin, stays_open),
                own_job.run(running, &*observer)
            );
            drop(permit);
            if let Some(watch) = watch {
                blocking(move || watch.capture.make_durable()).await;
            }
        });
        Ok(job)
    }

    /// This blocks.
    fn output_of(&self, invocation: &Invocation) -> Output {
        let limits = Limits {
            memory_bytes: self.sandbox.settings.max_job_output_kb.get() as usize * 1024,
            folder: self.sandbox.scratch_folder().to_owned(),
        };
        let revealed = RevealedFiles::read(&invocation.view.root, &invocation.spec.revealed);
        Output::new(&limits, invocation.spec.terminal, revealed)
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
            observer.job_ended(JobEnd {
                job_id: job.id.clone(),
                duration_ms: (end.at - job.started).as_millis() as u64,
                command: describe_end(&job, &end).await,
                note: end.note,
            });
        });
    }

    /// Of a token's ended jobs, as many are kept as it may have running.
    fn keep(&self, job: Arc<Job>) {
        let mut jobs = self.jobs.lock();
        let is_ended_sibling = |other: &Arc<Job>| {
            Arc::ptr_eq(&other.chat.token, &job.chat.token)
                && other.is_user_shell() == job.is_user_shell()
                && !other.is_running()
        };
        let max_jobs = self.sandbox.settings.max_jobs.get() as usize;
        keep_latest(&mut jobs, max_jobs, is_ended_sibling);
        jobs.push(job);
    }

    pub(super) fn jobs_of(&self, call: &Call) -> Vec<Arc<Job>> {
        self.jobs_of_token(&call.context.token)
    }

    /// The person's shells are not among them, so no job tool reaches one.
    fn jobs_of_token(&self, token: &Arc<Token>) -> Vec<Arc<Job>> {
        let mut jobs = self.jobs_and_shells_of(token);
        jobs.retain(|job| !job.is_user_shell());
        jobs
    }

    pub(super) fn jobs_and_shells_of(&self, token: &Arc<Token>) -> Vec<Arc<Job>> {
        self.jobs
            .lock()
            .iter()
            .filter(|job| Arc::ptr_eq(&job.chat.token, token))
            .cloned()
            .collect()
    }

    pub(super) fn all_jobs(&self) -> Vec<Arc<Job>> {
        self.jobs.lock().clone()
    }

    /// The sockets of the token's running jobs, if one of them listens on this port. Otherwise none.
    pub(crate) async fn jobs_behind(&self, call: &Call, port: u16) -> Vec<Sockets> {
        let jobs = self.jobs_of(call);
        for job in &jobs {
            if job.ports().await.contains(&port) {
                return jobs.iter().filter_map(|job| job.sockets()).collect();
            }
        }
        Vec::new()
    }

    /// The ports that the token's jobs listen on, on its private loopback.
    pub(super) async fn private_ports_of(&self, token: &Arc<Token>) -> Vec<u16> {
        let mut ports = Vec::new();
        for job in self.jobs_of_token(token) {
            if let Some(sockets) = job.sockets().filter(Sockets::is_private) {
                ports.extend(sockets.ports().await);
            }
        }
        ports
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
            job.end().is_none_or(|end| {
                end.at.elapsed() < ENDED_JOBS_KEPT_FOR && job.chat.token.is_live()
            })
        });
        self.dock.tidy();
        let runner = Arc::clone(self);
        blocking(move || runner.sandbox.tidy(&live)).await;
    }

    /// Waits until the end of each command has been handed to the log.
    pub(crate) async fn drain(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }
}

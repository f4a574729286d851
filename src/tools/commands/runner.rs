//! Starting commands, and keeping those that outlive their call as jobs.

use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio_util::task::TaskTracker;

use super::dock::Dock;
use super::invocation::Invocation;
use super::job::{End, Job, JobList};
use super::keys::typed;
use super::output::{Limits, Output};
use super::reply::CommandOutput;
use super::reveal::RevealedFiles;
use super::running::Launcher;
use crate::contract::{
    Call, CommandEnd, ErrorCode, JobEnd, Origin, PerTokenLimit, Permit, Result, blocking, text,
};
use crate::sandbox::commands::{CommandSandbox, Sockets};
use crate::tools::Workspace;
use crate::upstream::web::Web;

/// How long a call waits for a new terminal to show something.
const TERMINAL_START_TIME: Duration = Duration::from_secs(2);
/// A command that is waited for seldom becomes a job, so it is refused only well past the limit.
const COMMANDS_FOR_EACH_JOB: usize = 2;
/// The open shells of one token, or of one user of a `per_user` token.
const MAX_SHELLS: usize = 16;
/// More of each stream than the registry keeps, so that it can mask a secret that its cut splits.
const PRINTED_FOR_RECORD: usize = 32 << 10;

/// Sends a command its input.
async fn feed(job: &Job, text: Option<String>, stays_open: bool) {
    let mut input = job.input.lock().await;
    if let Some(pipe) = input.as_mut()
        && let Some(text) = text
    {
        // A command need not read its input.
        tokio::select! {
            _ = pipe.write_all(text.as_bytes()) => {}
            () = job.ended() => {}
        }
    }
    if !stays_open {
        *input = None;
    }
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

/// Waits until there is an answer to give, or the call's deadline. A cancelled call stops the job.
async fn await_answer(call: &Call, job: &Job) -> Result<()> {
    let answered = async {
        if job.is_terminal {
            job.settled([0, 0], 0, TERMINAL_START_TIME).await;
        } else {
            job.ended().await;
        }
    };
    tokio::select! {
        () = answered => return Ok(()),
        () = tokio::time::sleep_until(call.deadline.into()) => return Ok(()),
        () = call.cancel.cancelled() => {}
    }
    job.stop.cancel();
    job.ended().await;
    report_end(call, job).await;
    Err(ErrorCode::Cancelled.with(format!(
        "The call was cancelled, so the command was stopped. It may have done part of its work, \
         as call {}.",
        call.id
    )))
}

pub(crate) struct Runner {
    pub sandbox: Arc<CommandSandbox>,
    launcher: Launcher,
    pub(super) workspace: Workspace,
    /// `undo.commands`.
    pub(super) keeps_changes: bool,
    pub(super) jobs: JobList,
    /// A token's background jobs start one at a time, so that each one counts all before it.
    starting_job: PerTokenLimit,
    /// Any command can become a job, so all of a token's commands count towards this limit.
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
        let sandbox = Arc::new(sandbox);
        Self {
            launcher: Launcher::new(Arc::clone(&sandbox), workspace.clone(), web),
            sandbox,
            workspace,
            keeps_changes,
            jobs: JobList::new(max_jobs),
            starting_job: PerTokenLimit::new(1),
            running_commands: PerTokenLimit::new(COMMANDS_FOR_EACH_JOB * max_jobs),
            user_shells: PerTokenLimit::new(MAX_SHELLS),
            dock: Dock::default(),
            tasks: TaskTracker::new(),
        }
    }

    /// Answers when the command ends or its terminal falls quiet or, at the latest, by the call's
    /// deadline.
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
            self.jobs.add(Arc::clone(&job));
        }
        drop(starting);

        if !background {
            await_answer(call, &job).await?;
        }
        let from = background.then_some([0, 0]);
        let mut output = CommandOutput::of(&job, from, call).await;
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
            self.jobs.add(job);
        }
        Ok(output)
    }

    /// A shell counts towards no limit on the model's jobs, so the person always has a way in.
    pub(super) async fn start_user_shell(
        self: &Arc<Self>,
        call: &Call,
        invocation: Invocation,
    ) -> Result<Arc<Job>> {
        let Some(permit) = self.user_shells.take_if_free(&call.context) else {
            return Err(ErrorCode::RateLimited.with(format!(
                "{MAX_SHELLS} shells are open, which is the limit. Close one."
            )));
        };
        let job = self.start(call, invocation, true, permit).await?;
        self.jobs.add(Arc::clone(&job));
        self.record_end(call, &job);
        Ok(job)
    }

    /// With `stays_open`, the command is a job from the start, and takes more input later.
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
            let started = runner.launcher.start(invocation, &starting);
            started.map(|running| (running, output))
        };
        let (mut running, mut output) = blocking(start).await?;

        let mut stdin = running.stdin.take();
        if running.supervision.spec.terminal {
            stdin = stdin.as_deref().map(typed);
        }
        let mut pipe = running.process.child.stdin.take();
        if !stays_open && stdin.is_none() {
            // Closing the pipe tells the command that no input will come.
            pipe = None;
        }
        let is_shown_in_dock = call.context.origin == Origin::OpenWebuiModel;
        let tail = is_shown_in_dock.then(Arc::default);
        output.tail.clone_from(&tail);
        let job = Arc::new(Job::new(&mut running, call, pipe, output));
        if let Some(tail) = tail {
            self.dock.add(&job, tail);
        }
        let runner = Arc::clone(self);
        let own_job = Arc::clone(&job);
        let observer = Arc::clone(&call.observer);
        self.tasks.spawn(async move {
            let watch = running.supervision.watch.clone();
            tokio::join!(
                feed(&own_job, stdin, stays_open),
                own_job.run(running, &*observer, &runner.jobs)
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
            let detail = "This token has too many jobs running (commands.max_jobs). End one with \
                stop_job, or wait for one.";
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
        if self.jobs.count_running(&call.context.token) >= most {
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

    /// Tells the log of the job's end, whenever that comes.
    fn record_end(&self, call: &Call, job: &Arc<Job>) {
        let job = Arc::clone(job);
        let observer = Arc::clone(&call.observer);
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

    /// The sockets of the token's running jobs, if one of them listens on this port.
    /// Otherwise none.
    pub(crate) async fn jobs_behind(&self, call: &Call, port: u16) -> Vec<Sockets> {
        let jobs = self.jobs.jobs_of(&call.context.token);
        for job in &jobs {
            if job.ports().await.contains(&port) {
                return jobs.iter().filter_map(|job| job.sockets()).collect();
            }
        }
        Vec::new()
    }

    pub(super) fn job(&self, call: &Call, id: &str) -> Result<Arc<Job>> {
        let jobs = self.jobs.jobs_of(&call.context.token);
        let found = jobs.into_iter().find(|job| job.id == id.trim());
        found.ok_or_else(|| {
            ErrorCode::NotFound.with(format!(
                "This token has no job {}. read_job with no job_id lists those that it has.",
                text::quoted(id)
            ))
        })
    }

    /// Drops old jobs and the homes of tokens that are gone.
    /// `live` are the identities of the others.
    pub(crate) async fn tidy(self: &Arc<Self>, live: Vec<String>) {
        self.jobs.tidy();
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

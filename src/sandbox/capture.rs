//! Taking a picture with the desktop's own programs, since libraries for that would tie the daemon
//! to a desktop.

use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use super::host;
use crate::config::HostCommand;
use crate::contract::text;

const TIME_LIMIT: Duration = Duration::from_secs(20);
/// Stands for the file to write. A command without it gives the picture on its standard output.
const OUTPUT: &str = "{output}";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Source {
    Screen,
    Camera,
}

impl Source {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Screen => "screen",
            Self::Camera => "camera",
        }
    }

    /// Under Wayland the programs for X11 give a black picture, so they come last.
    fn usual_commands(self) -> &'static [&'static str] {
        match self {
            Self::Screen => &[
                "grim {output}",
                "spectacle --background --nonotify --output {output}",
                "gnome-screenshot --file {output}",
                "maim {output}",
                "scrot {output}",
                "import -window root {output}",
                "ffmpeg -loglevel error -f x11grab -i {display} -frames:v 1 {output}",
            ],
            // A camera's first frames are dark.
            Self::Camera => &[
                "ffmpeg -loglevel error -f v4l2 -i /dev/video0 -ss 1 -frames:v 1 {output}",
                "fswebcam --quiet --no-banner --skip 20 --png 6 {output}",
            ],
        }
    }

    pub(crate) fn usual_programs(self) -> Vec<&'static str> {
        self.usual_commands()
            .iter()
            .filter_map(|command| command.split(' ').next())
            .collect()
    }
}

/// Gives the picture's bytes, or what went wrong.
pub(crate) async fn take(
    source: Source,
    named: Option<&HostCommand>,
    workspace: &Path,
) -> Result<Vec<u8>, String> {
    if let Some(command) = named {
        return run(command, workspace).await;
    }
    let display = std::env::var("DISPLAY").unwrap_or_default();
    let mut failures = Vec::new();
    for line in source.usual_commands() {
        let command = HostCommand::Argv(
            line.split(' ')
                .map(|word| word.replace("{display}", &display))
                .collect(),
        );
        let (program, _) = command.parts();
        if host::find_in(host::trusted_path(workspace), program).is_none() {
            continue;
        }
        match run(&command, workspace).await {
            Ok(picture) => return Ok(picture),
            Err(failure) => failures.push(failure),
        }
    }
    if failures.is_empty() {
        let programs = source.usual_programs().join(", ");
        return Err(format!("none of {programs} is installed"));
    }
    Err(failures.join("; "))
}

/// The error names the program.
async fn run(command: &HostCommand, workspace: &Path) -> Result<Vec<u8>, String> {
    picture_from(command, workspace).await.map_err(|error| {
        let (program, _) = command.parts();
        let name = program.rsplit('/').next().unwrap_or_default();
        format!("{name} failed ({error})")
    })
}

async fn picture_from(command: &HostCommand, workspace: &Path) -> io::Result<Vec<u8>> {
    let (program, arguments) = command.parts();
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("picture.png");
    let path = file.display().to_string();
    let place = if matches!(command, HostCommand::Line(_)) {
        shlex::try_quote(&path).map_err(io::Error::other)?
    } else {
        path.as_str().into()
    };
    let filled: Vec<_> = arguments
        .iter()
        .map(|word| word.replace(OUTPUT, &place))
        .collect();
    let mut child = host::command(workspace, program, &filled)?;
    child
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true);
    let output = tokio::time::timeout(TIME_LIMIT, child.output()).await??;
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        tracing::warn!(program, stderr = ?text::shortened(&stderr, 1000), "no picture was taken");
        return Err(io::Error::other(output.status.to_string()));
    }
    if arguments.iter().any(|word| word.contains(OUTPUT)) {
        tokio::fs::read(file).await
    } else {
        Ok(output.stdout)
    }
}

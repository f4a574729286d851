//! `toolbooth doctor`

use serde_json::json;

use super::settings::DaemonArgs;
use super::{Remote, Result, output};
use crate::daemon::checkup::{self, Finding, Verdict};

pub(super) async fn doctor(remote: &Remote, args: &DaemonArgs) -> Result {
    let spinner = output::spinner("Checking");
    let findings = match remote.settings.load(args) {
        Ok(settings) => checkup::examine(settings).await,
        Err(fault) => {
            vec![Finding {
                subject: "Settings".to_owned(),
                verdict: Verdict::Fault,
                detail: fault.to_string(),
            }]
        }
    };
    drop(spinner);
    let width = findings
        .iter()
        .map(|finding| finding.subject.len())
        .max()
        .unwrap_or_default();
    let describe = |Finding {
                        subject,
                        verdict,
                        detail,
                    }: &Finding| {
        let mark = match verdict {
            Verdict::Ok => "ok",
            Verdict::Warning => "note",
            Verdict::Fault => "FAULT",
        };
        format!(
            "{mark:5}  {subject:width$}  {}",
            detail.replace('\n', &format!("\n{}", " ".repeat(width + 9)))
        )
    };
    remote.show(&json!({"findings": findings}), |_| {
        findings.iter().map(describe).collect::<Vec<_>>().join("\n")
    })?;
    match findings
        .iter()
        .filter(|finding| finding.verdict == Verdict::Fault)
        .count()
    {
        0 => Ok(()),
        faults => Err(format!("{faults} of {} checks failed", findings.len()).into()),
    }
}

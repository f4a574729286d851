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
    remote.show(&json!({"findings": findings}), |_| describe(&findings))?;
    let is_fault = |finding: &&Finding| finding.verdict == Verdict::Fault;
    let faults = findings.iter().filter(is_fault).count();
    if faults > 0 {
        return Err(format!("{faults} of {} checks failed", findings.len()).into());
    }
    Ok(())
}

fn describe(findings: &[Finding]) -> String {
    /// The mark's column, and the two gaps.
    const BESIDE_SUBJECT: usize = 5 + 2 + 2;
    let subject_widths = findings.iter().map(|finding| finding.subject.len());
    let width = subject_widths.max().unwrap_or_default();
    let indented_break = format!("\n{}", " ".repeat(width + BESIDE_SUBJECT));
    let row = |finding: &Finding| {
        let mark = match finding.verdict {
            Verdict::Ok => "ok",
            Verdict::Warning => "note",
            Verdict::Fault => "FAULT",
        };
        let subject = &finding.subject;
        let detail = finding.detail.replace('\n', &indented_break);
        format!("{mark:5}  {subject:width$}  {detail}")
    };
    findings.iter().map(row).collect::<Vec<_>>().join("\n")
}

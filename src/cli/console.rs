//! `toolbooth console`

use qrcode::render::unicode::Dense1x2;
use serde_json::json;

use super::{Remote, Result, output};
use crate::config::is_loopback;
use crate::sandbox::host;
use crate::server::routes::pairings::Pairing;

#[derive(clap::Args)]
pub(super) struct ConsoleArgs {
    /// Print a link and a QR code for a phone, instead of opening a browser
    #[arg(long)]
    pair: bool,
}

pub(super) async fn console(remote: &Remote, ConsoleArgs { pair }: ConsoleArgs) -> Result {
    let daemon = remote.operator()?;
    let mut pairing: Pairing = daemon.post(&["v1", "pairings"], &json!({})).await?;
    // The daemon may not know the address by which it was reached.
    if remote.url.is_some() && (!pair || is_loopback(&pairing.url.parse()?)) {
        pairing.url = format!("{}/#pair={}", daemon.url(), pairing.code);
    }
    remote.show(&pairing, |pairing| {
        format!(
            "This link signs one browser in as the operator, within five minutes:\n\n  {}\n",
            pairing.url
        )
    })?;
    if remote.json {
        return Ok(());
    }
    if pair {
        print_qr_code(&pairing.url)?;
    } else {
        open_in_browser(remote, &pairing.url).await;
    }
    Ok(())
}

fn print_qr_code(url: &str) -> Result {
    // Most terminals are dark, and a scanner wants dark modules on light.
    let picture = qrcode::QrCode::new(url)?
        .render()
        .dark_color(Dense1x2::Light)
        .light_color(Dense1x2::Dark)
        .build();
    output::line(&picture)?;
    if is_loopback(&url.parse()?) {
        eprintln!(
            "A phone cannot reach this address. \
             Set server.public_url to one that it can, with TLS or through a VPN."
        );
    }
    Ok(())
}

pub(super) async fn open_in_browser(remote: &Remote, url: &str) {
    if let Err(error) = host::open_on_desktop(&remote.workspace(), url.as_ref()).await {
        eprintln!("No browser could be opened ({error}), so open the link yourself.");
    }
}

//! The steps for Open WebUI.

use super::Facts;
use crate::cli::Result;

pub(super) fn steps(Facts { url, token, .. }: &Facts) -> Result<String> {
    let port = url
        .parse::<url::Url>()?
        .port_or_known_default()
        .unwrap_or_default();
    Ok(format!(
        "1. Make a key. With --pane, your own clicks and shell act unasked, \
and the model's tools still ask.

     toolbooth token create open-webui --pane --inline-media

   Add --per-user to give each user of Open WebUI a folder of their own.

2. In Open WebUI, open Settings > Admin > Integrations, \
and under Open Terminal choose Add Connection:

     Name           toolbooth
     URL            {url}/open-webui
     Chat Uploads   Filesystem
     Auth           Bearer, with that key as the API Key

   Choose Verify Connection, and Save. It is saved switched off, so switch it on.
   Other users get it once you name them under Access, in the same form.

3. In a chat, choose toolbooth with the Terminal button beside the message box.

If Open WebUI runs in Docker, it cannot reach this machine's loopback. Start its container with
--add-host=host.docker.internal:host-gateway, \
use the URL http://host.docker.internal:{port}/open-webui,
and let toolbooth listen on Docker's bridge:

  [server]
  listen = \"172.17.0.1:{port}\"

A connection under Settings > Personal > Integrations takes the same values, \
but has no previews and no --per-user.
The admin must switch on Direct Integrations. It calls from the browser, \
so toolbooth needs Open WebUI's address:

  [server]
  allowed_origins = [\"http://localhost:3000\"]

For the tools alone, with no sidebar, add a connection under External Tool Servers, \
and give it a Name:

  URL    {url}
  Auth   Bearer, with the key {token}

Switch it on in a chat, under Integrations > Tools. \
Start Open WebUI with ENABLE_FORWARD_USER_INFO_HEADERS=true,
so that each chat is a conversation of its own."
    ))
}

use std::process::{Command, Stdio};

use base64::Engine;

use crate::support::model::{FakeModel, says};
use crate::support::*;

fn publish(agent: &Client, path: &str) -> Value {
    agent.run(
        "publish_media_to_chat",
        json!({"paths": [path], "caption": "a](x) <b>"}),
    )["media"][0]
        .take()
}

/// The link's path, which stays the same when the daemon's port does not.
fn link(media: &Value) -> String {
    media["url"]
        .as_str()
        .unwrap()
        .parse::<url::Url>()
        .unwrap()
        .path()
        .to_owned()
}

#[test]
fn a_link_gives_the_file_as_it_was_and_outlives_a_restart_but_not_its_token() {
    let (booth, agent) = Booth::trusting("");
    booth.write("a.png", png());
    let media = publish(&agent, "a.png");
    assert_eq!(
        media["markdown"],
        format!("![a\\](x) \\<b\\>]({})", media["url"].as_str().unwrap())
    );
    booth.write("a.png", "changed");
    let booth = booth.restart();
    let (stranger, link) = (Client::new(&booth.url, ""), link(&media));
    let whole = stranger.get(&link);
    assert_eq!(
        (whole.bytes, whole.headers["content-type"].to_str().unwrap()),
        (png(), "image/png")
    );
    let part = stranger.header("Range", "bytes=1-3").get(&link);
    assert_eq!((part.status, part.text.as_str()), (206, "PNG"));
    for forged in [
        link.replacen("~1", "~2", 1),
        link.replace(".png", ".html"),
        "/v1/media/..%2Ftoolbooth.db".to_owned(),
    ] {
        stranger.get(&forged).refused(404, "not_found");
    }
    booth.operator.delete("/v1/tokens/trusted").body();
    stranger.get(&link).refused(404, "not_found");
}

#[test]
fn a_published_file_keeps_its_name() {
    let booth = Booth::start();
    booth.write("budget.xlsx", "cells");
    let link_to_budget = link(&publish(&booth.agent, "budget.xlsx"));
    assert!(link_to_budget.ends_with("/budget.xlsx"));
    let stranger = Client::new(&booth.url, "");
    assert_eq!(
        stranger.get(&link_to_budget).headers["content-disposition"],
        "attachment; filename=\"budget.xlsx\""
    );
    for renamed in ["/setup.exe", "%2Fbudget.xlsx", ""] {
        let forged = link_to_budget.replace("/budget.xlsx", renamed);
        stranger.get(&forged).refused(404, "not_found");
    }

    booth.write("图 (1).png", png());
    let picture = stranger.get(&link(&publish(&booth.agent, "图 (1).png")));
    assert_eq!(
        picture.headers["content-disposition"],
        "inline; filename=\"_ (1).png\"; filename*=UTF-8''%E5%9B%BE%20%281%29.png"
    );
}

#[test]
fn a_link_of_format_1_has_no_name_and_still_works() {
    let booth = Booth::start();
    booth.write("a.png", png());
    let named = link(&publish(&booth.agent, "a.png"));
    let id = named.split('/').nth(3).unwrap();
    let [owner, expiry, _, copy] = id.split('~').collect::<Vec<_>>().try_into().unwrap();

    let secret = std::fs::read_to_string(booth.data.join("media.key")).unwrap();
    let key = blake3::derive_key("toolbooth media links", secret.trim().as_bytes());
    let signature = blake3::keyed_hash(&key, format!("{owner}/{expiry}/{copy}").as_bytes());
    let signature = &signature.to_hex()[..32];
    let old = format!("/v1/media/{owner}~{expiry}~{signature}~{copy}");
    assert_eq!(Client::new(&booth.url, "").get(&old).bytes, png());
}

#[test]
fn links_expire_and_copies_are_bounded() {
    let booth = Booth::with("media = { link_ttl_secs = 1, max_size_mb = 1 }");
    let (stranger, size) = (Client::new(&booth.url, ""), 600 << 10);
    let links = [1, 2].map(|byte| {
        booth.write("a", vec![byte; size]);
        link(&publish(&booth.agent, "a"))
    });
    stranger.get(&links[0]).refused(404, "not_found");
    eventually("the link expires", || {
        (stranger.get(&links[1]).status == 404).then_some(())
    });
    booth.write("a", vec![0; 2 * size]);
    booth
        .agent
        .call("publish_media_to_chat", json!({"paths": ["a"]}))
        .refused(413, "too_large");
}

#[test]
fn nothing_that_is_published_can_run_script_or_is_denied() {
    let booth = Booth::start();
    for (name, served_as) in [
        ("a.html", "application/octet-stream"),
        ("a.png", "application/octet-stream"),
        ("a.svg", "image/svg+xml"),
    ] {
        booth.write(
            name,
            "<svg xmlns='http://www.w3.org/2000/svg'><script>alert(1)</script></svg>",
        );
        let headers = booth.agent.get(&link(&publish(&booth.agent, name))).headers;
        assert_eq!(
            [&headers["content-type"], &headers["x-content-type-options"]],
            [served_as, "nosniff"]
        );
        assert!(
            headers["content-security-policy"]
                .as_bytes()
                .starts_with(b"sandbox; default-src 'none'")
        );
    }
    booth.write(".env", "SECRET");
    booth
        .agent
        .call("publish_media_to_chat", json!({"paths": [".env"]}))
        .refused(403, "access_denied");
}

#[test]
fn a_large_image_is_scaled_for_the_model_and_a_huge_one_is_not_decoded() {
    let model = FakeModel::start([says("a wide strip")]);
    let (booth, agent) = Booth::trusting(&(model.settings() + "model.vision_name = 'eyes'"));
    image::GrayImage::new(4096, 64)
        .save(booth.path("wide.png"))
        .unwrap();
    let output = agent.run(
        "evaluate_local_image",
        json!({"path": "wide.png", "question": "What is it?"}),
    );
    assert_eq!(
        (&output["answer"], &output["media"][0]["path"]),
        (&json!("a wide strip"), &json!("wide.png"))
    );
    let request = &model.requests()[0];
    let sent = request["messages"][0]["content"][1]["image_url"]["url"]
        .as_str()
        .unwrap()
        .strip_prefix("data:image/jpeg;base64,")
        .unwrap();
    let sent =
        image::load_from_memory(&base64::prelude::BASE64_STANDARD.decode(sent).unwrap()).unwrap();
    assert_eq!(
        (&request["model"], sent.width(), sent.height()),
        (&json!("eyes"), 2048, 32)
    );

    booth.write(
        "huge.gif",
        b"GIF89a\xff\xff\xff\xff\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;",
    );
    agent
        .call("evaluate_local_image", json!({"path": "huge.gif"}))
        .refused(413, "too_large");
    booth.write("cut.png", &png()[..20]);
    assert_has(
        agent
            .call("evaluate_local_image", json!({"path": "cut.png"}))
            .refused(422, "invalid_arguments"),
        "damaged",
    );
}

fn capture(booth: &Booth, tool: &str) -> Answer {
    let id = booth.agent.call(tool, json!({})).approval_id();
    booth.approve(&id);
    booth.agent.call("resume_call", json!({"approval_id": id}))
}

#[test]
fn capturing_is_off_until_enabled_always_asks_and_tells_of_a_failure() {
    Booth::start()
        .agent
        .call("capture_screen", json!({}))
        .refused(404, "unknown_tool");
    let booth = Booth::with(
        "[desktop]\nscreen = true\ncamera = true\nscreen_command = 'cp \"$HOME/shot\" {output}'\ncamera_command = ['false']",
    );
    booth.write("../shot", png());
    booth
        .trusted()
        .call("capture_camera_snapshot", json!({}))
        .approval_id();
    assert_eq!(
        booth.bytes(
            capture(&booth, "capture_screen").body()["output"]["media"][0]["path"]
                .as_str()
                .unwrap()
        ),
        png()
    );
    assert_has(
        capture(&booth, "capture_camera_snapshot").refused(422, "tool_failed"),
        "desktop.camera_command",
    );
}

#[test]
#[ignore = "needs Xvfb and ffmpeg"]
fn real_programs_give_real_pictures() {
    let options = [
        "-displayfd",
        "1",
        "-screen",
        "0",
        "320x200x24",
        "-wr",
        "-nolisten",
        "tcp",
    ];
    let (mut screen, mut display) = (
        Process(
            Command::new("Xvfb")
                .args(options)
                .stdout(Stdio::piped())
                .spawn()
                .unwrap(),
        ),
        String::new(),
    );
    std::io::BufRead::read_line(
        &mut std::io::BufReader::new(screen.0.stdout.take().unwrap()),
        &mut display,
    )
    .unwrap();
    let camera = "'ffmpeg -f lavfi -i testsrc=size=160x120 -frames:v 1 -f image2pipe -'";
    let booth = Setup::new(&format!(
        "[desktop]\nscreen = true\ncamera = true\ncamera_command = {camera}"
    ))
    .env("DISPLAY", &format!(":{}", display.trim()))
    .start();
    for (tool, size) in [
        ("capture_screen", (320, 200)),
        ("capture_camera_snapshot", (160, 120)),
    ] {
        let picture = image::open(
            booth.path(
                capture(&booth, tool).body()["output"]["media"][0]["path"]
                    .as_str()
                    .unwrap(),
            ),
        )
        .unwrap()
        .into_rgb8();
        assert_eq!(picture.dimensions(), size, "{tool}");
        assert!(picture.iter().any(|level| *level > 200), "{tool}");
    }
}

#[test]
fn a_saved_capture_can_be_undone() {
    let booth =
        Booth::with("[desktop]\nscreen = true\nscreen_command = 'cp \"$HOME/shot\" {output}'");
    booth.write("../shot", png());
    let before = snapshot(&booth.path(""));
    let id = capture(&booth, "capture_screen").call_id();
    assert_ne!(names_below(&booth.path("")), Vec::<String>::new());
    booth.cli(&["undo", &id]);
    assert_eq!(snapshot(&booth.path("")), before);
}

//! Where `stacktick view` puts its page, and how it finds a browser.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use stacktick_testkit::{run, text};

use crate::{Recorder, Scene, assert_line};

/// Its `xdg-open` notes its arguments in `opened`.
fn scene() -> Scene {
    let scene = Scene::new();
    scene.write("profile.tick", Recorder::new().add("main;parse", 3).finish());
    let opener = scene.write("../my bin/xdg-open", "#!/bin/sh\nprintf '%s|' \"$@\" >opened\n");
    fs::set_permissions(opener, Permissions::from_mode(0o700)).unwrap();
    scene
}

/// The standard error of a `view` that must succeed, and what it opened.
fn view(scene: &Scene, arguments: &str, settings: &[(&str, &str)]) -> (String, Option<String>) {
    let mut command = scene.command(arguments);
    let output = run(command.env("PATH", scene.path("../my bin")).envs(settings.iter().copied()));
    let opened = fs::read_to_string(scene.path("opened")).ok();
    let _ = fs::remove_file(scene.path("opened"));
    (text(&output.stderr), opened)
}

fn page(scene: &Scene) -> String {
    fs::canonicalize(scene.path("profile.tick.html")).unwrap().display().to_string()
}

#[test]
fn without_a_display_the_page_is_written_and_its_path_printed() {
    let scene = scene();
    scene.write("profile.html", "the project's own");
    let (message, opened) = view(&scene, "view", &[]);
    assert_line(&message, "there is no display, and $BROWSER is not set; open this page in any");
    assert_eq!(opened, None);
    assert_eq!(scene.output("view"), page(&scene) + "\n");
    assert!(scene.read("profile.tick.html").starts_with("<!doctype html>"));
    assert_eq!(scene.read("profile.html"), "the project's own");
}

#[test]
fn the_desktop_opens_the_page_unless_told_not_to() {
    let scene = scene();
    for display in [("DISPLAY", ":none"), ("WAYLAND_DISPLAY", "none")] {
        assert_eq!(view(&scene, "view", &[display]), ("".into(), Some(page(&scene) + "|")));
        assert_eq!(view(&scene, "view --no-open", &[display]), ("".into(), None));
    }
}

#[test]
fn the_first_command_in_browser_that_works_gets_the_page() {
    let scene = scene();
    let cases = [
        ("xdg-open", "PAGE|"),
        ("../my bin/xdg-open", "PAGE|"),
        ("xdg-open --new-window", "--new-window|PAGE|"),
        ("missing:/bin/false::xdg-open %s --last", "PAGE|--last|"),
    ];
    for (browser, expected) in cases {
        let (_, opened) = view(&scene, "view", &[("BROWSER", browser)]);
        assert_eq!(opened, Some(expected.replace("PAGE", &page(&scene))), "{browser}");
    }
}

#[test]
fn a_browser_that_is_missing_or_fails_is_named() {
    let scene = scene();
    for (browser, reason) in [("missing", "cannot start missing"), ("/bin/false", "false failed")] {
        assert_line(&view(&scene, "view", &[("BROWSER", browser)]).0, reason);
    }
}

#[test]
fn an_error_writes_no_page() {
    let scene = scene();
    assert_line(&scene.error("view -o flame.svg"), "end the name after -o in .html");
    assert_line(&scene.error("view --include nothing"), "no samples match --include");
    assert_line(&scene.error("view missing.tick"), "there is no such file");
    assert_eq!(scene.file_names(), ["profile.tick"]);
}

//! Reading, merging and writing files, and refusing to.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, symlink};

use stacktick_testkit::text;

use crate::{Recorder, Scene, assert_line};

const FOLDED: &str = "main;parse 3\nmain;print 1\n";

fn scene() -> Scene {
    let scene = Scene::new();
    scene.write("profile.tick", Recorder::new().add("main;parse", 3).add("main;print", 1).finish());
    scene
}

#[test]
fn the_extension_chooses_the_format() {
    let scene = scene();
    let signs = [
        ("a.txt", "Samples"),
        ("a.FOLDED", FOLDED),
        ("a.svg", "<svg"),
        ("a.html", "<script"),
        ("a.speedscope.json", "speedscope.app"),
        ("a.firefox.json", "preprocessedProfileVersion"),
        ("a.json", "\"parse\""),
        ("a.jfr", "FLR\0"),
    ];
    for (name, sign) in signs {
        assert_eq!(scene.output(&format!("report -o {name}")), "");
        assert!(scene.read(name).contains(sign), "{name}: {}", scene.read(name));
    }
    scene.output("report -o a.svg --format folded");
    assert_eq!(scene.read("a.svg"), FOLDED);
}

#[test]
fn a_format_is_recognised_by_content_whatever_the_name() {
    let scene = scene();
    for format in ["folded", "pprof", "jfr"] {
        scene.output(&format!("report --format {format} -o converted"));
        assert_eq!(scene.output("report converted --format folded"), FOLDED, "{format}");
        let mut piped = scene.command("report - --format folded");
        piped.stdin(File::open(scene.path("converted")).unwrap());
        assert_eq!(text(&piped.output().unwrap().stdout), FOLDED, "{format}");
    }
}

#[test]
fn several_files_are_added_up() {
    let scene = scene();
    scene.write("more.tick", Recorder::new().add("main;parse", 2).finish());
    let merged = scene.output("report profile.tick more.tick --format folded");
    assert_eq!(merged, "main;parse 5\nmain;print 1\n");
}

#[test]
fn an_error_names_its_cure_and_leaves_the_old_output_alone() {
    let scene = scene();
    scene.write("empty", "");
    scene.write("bad.folded", "main 1\nmain;parse\n");
    scene.write("old.svg", "precious");
    let names = scene.file_names();
    let cases = [
        ("report missing.tick -o old.svg", "missing.tick: there is no such file"),
        ("report empty -o old.svg", "the file is empty"),
        ("report bad.folded -o old.svg", "line 2"),
        ("report . -o old.svg", "it is a folder"),
        ("report --include nothing -o old.svg", "no samples match --include"),
        ("report --from 9s -o new.svg", "choose a range between 0.000s and 0.030s"),
        ("report --from 2s --to 1s", "--from must be earlier than --to"),
        ("report --from 2", "write a time such as 2s"),
        ("report --include (", "unclosed group"),
        ("report --label route", "KEY=VALUE"),
        ("report --debug-dir nowhere", "--debug-dir nowhere is not a folder"),
        ("report -o new.png", "give --format, or end it in one of .txt"),
        ("report -o nowhere/new.svg", "a folder that you can write to"),
        ("report --source parse -o new.svg", "--source writes text"),
        ("report --format text -o ./profile.tick", "is also an input"),
        ("report --format text -o /dev/full", "No space left on device"),
    ];
    for (arguments, message) in cases {
        assert_line(&scene.error(arguments), message);
    }
    assert_eq!((scene.file_names(), scene.read("old.svg")), (names, "precious".into()));
}

#[test]
fn a_write_that_fails_halfway_leaves_no_file() {
    let scene = scene();
    let limited = "trap '' XFSZ; ulimit -f 1; exec \"$0\" report -o big.html";
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", limited, env!("CARGO_BIN_EXE_stacktick")]).current_dir(scene.path(""));
    assert_line(&text(&shell.output().unwrap().stderr), "cannot write big.html: File too large");
    assert_eq!(scene.file_names(), ["profile.tick"]);
}

#[test]
fn an_output_that_is_a_link_is_written_through() {
    let scene = scene();
    scene.write("target", "old");
    symlink("target", scene.path("link.folded")).unwrap();
    scene.output("report -o link.folded");
    assert_eq!(scene.read("target"), FOLDED);
    assert_eq!(scene.output("report --format folded -o /dev/stdout"), FOLDED);
}

#[test]
fn files_are_readable_by_their_owner_alone() {
    let scene = scene();
    scene.write("old.html", "readable by all");
    for command in ["view -o new.html", "view -o old.html", "report -o new.svg"] {
        scene.output(command);
        let file = fs::metadata(scene.path(command.rsplit(' ').next().unwrap())).unwrap();
        assert_eq!(format!("{:o}", file.mode() & 0o777), "600", "{command}");
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let scene = scene();
    let formats =
        ["text", "folded", "pprof", "svg", "html", "jfr", "speedscope", "firefox", "json"];
    let reports = formats.map(|format| format!("report --format {format}"));
    for arguments in reports.iter().map(String::as_str).chain(["completions bash"]) {
        let (_, pipe) = std::io::pipe().unwrap();
        let output = scene.command(arguments).stdout(pipe).output().unwrap();
        assert_eq!(
            (output.status.code(), text(&output.stderr)),
            (Some(0), String::new()),
            "{arguments}"
        );
    }
}

#[test]
fn a_damaged_recording_warns_even_where_the_format_has_no_place_for_it() {
    let scene = scene();
    let mut bytes = fs::read(scene.path("profile.tick")).unwrap();
    bytes.extend_from_within(..20);
    scene.write("profile.tick", bytes);
    let output = scene.run("report --format folded");
    assert_eq!(text(&output.stdout), FOLDED);
    assert_line(&text(&output.stderr), "warning: the recording is cut or damaged");
}

#[test]
fn bash_completes_options_and_help_has_examples() {
    let scene = scene();
    scene.write("complete.bash", scene.output("completions bash"));
    let script = ". ./complete.bash; COMP_WORDS=(stacktick diff --fail); COMP_CWORD=2; \
                  _stacktick stacktick --fail diff; echo $COMPREPLY";
    let mut bash = std::process::Command::new("bash");
    let output = stacktick_testkit::run(bash.args(["-c", script]).current_dir(scene.path("")));
    assert_eq!(text(&output.stdout), "--fail-above\n");
    for command in ["report", "view", "diff"] {
        assert!(
            scene
                .output(&format!("{command} --help"))
                .contains(&format!("Examples:\n  stacktick {command}"))
        );
    }
}

//! Finding sources, and not being talked into showing other files.

use std::os::unix::fs::symlink;
use std::process::Command;

use object::{Object, ObjectSymbol};
use stacktick_profile::recording::FunctionName;
use stacktick_profile::{Frame, FrameKind, Module, NativeAddress};
use stacktick_testkit::{Jdk, compile_c, run, text};

use crate::{Recorder, Scene, assert_line};

const TABLE_C: &str =
    "int parse(int rows) {\r\n\treturn rows * 7;\r\n}\r\nint main(void) { return 0; }\r\n";
const CART_JAVA: &str = "package com.shop;\nclass Cart {\n  int total() { return 42; }\n}\n";

fn record(scene: &Scene, frames: &str) {
    scene.write("profile.tick", Recorder::new().add(frames, 3).add("idle", 1).finish());
}

#[test]
fn samples_stand_beside_the_lines_of_a_file_in_the_project() {
    let scene = Scene::new();
    record(&scene, &format!("parse@{}:2", scene.write("src/table.c", TABLE_C)));
    let listing = scene.output("report --source parse");
    assert_line(&listing, "parse: self 75.0% ±33.8, total 75.0% ±33.8 of 4 samples");
    assert_line(&listing, "75.0% ±33.8 3 75.0% ±33.8 3 2 return rows * 7;");
    assert_line(&listing, "1 int parse(int rows) {");
    assert!(!listing.contains(r"\r") && !listing.contains("changed"), "{listing}");
}

#[test]
fn a_file_that_changed_since_the_recording_is_pointed_out() {
    let scene = Scene::new();
    let mut recorder = Recorder::new();
    (recorder.start_us, recorder.unix_us) = (1, 2);
    recorder.add(&format!("parse@{}:99", scene.write("table.c", TABLE_C)), 1);
    scene.write("profile.tick", recorder.finish());
    let listing = scene.output("report --source parse");
    assert_line(&listing, "The file was changed after the recording");
    assert_line(&listing, "99 (past the end");
}

#[test]
fn a_file_outside_the_project_is_shown_while_the_binary_that_names_it_is_here() {
    let scene = Scene::new();
    let (source, binary) =
        (scene.write("../elsewhere/table.c", TABLE_C), scene.write("../app", ""));
    compile_c(source.as_ref(), binary.as_ref(), &["-Wl,--build-id"]);
    let bytes = std::fs::read(&binary).unwrap();
    let elf = object::File::parse(&*bytes).unwrap();
    let build_id = elf.build_id().unwrap().unwrap().to_vec();
    let offset = elf.symbol_by_name("parse").unwrap().address();
    let record_claiming = |file: &str| {
        let mut recorder = Recorder::new();
        let writer = &mut recorder.writer;
        let module = Module { path: binary.clone(), build_id: build_id.clone(), file_stamp: None };
        let address = NativeAddress { module: writer.module(&module, 0), offset };
        let function = writer.function(FunctionName { name: "parse", file, ..Default::default() });
        let location = writer.location(Some(address), &[Frame::new(function, FrameKind::Native)]);
        let stack = writer.node(None, location);
        scene.write("profile.tick", recorder.add_stack(stack, 1).finish());
    };
    record_claiming("");
    assert_line(&scene.output("report --source parse"), "1 2 return rows * 7;");

    // A pprof file keeps addresses and files, and can claim anything of them.
    let secret = scene.write("../elsewhere/other.c", "int parse(void);\n// hunter2\n");
    scene.output("report -o honest.pprof");
    assert_line(&scene.output("report honest.pprof --source parse"), "return rows * 7;");
    let mut profile =
        stacktick_formats::read(std::fs::File::open(scene.path("honest.pprof")).unwrap()).unwrap();
    let parse = profile.functions.iter().find(|(_, function)| function.file == source).unwrap().0;
    profile.functions[parse].file = secret;
    let forged = std::fs::File::create(scene.path("forged.pprof")).unwrap();
    stacktick_formats::write_pprof(&profile, forged).unwrap();
    assert_line(&scene.error("report forged.pprof --source parse"), "give --source-path");
}

#[test]
fn a_recording_cannot_name_files_that_the_user_did_not_open_to_it() {
    let scene = Scene::new();
    let secret = "package x;\nint parse(); // hunter2\n";
    let outside = scene.write("../home/private/secret.c", secret);
    scene.write("../home/private/Secret.java", secret);
    symlink(&outside, scene.path("link.c")).unwrap();
    symlink(scene.write("passwords.txt", secret), scene.path("disguised.c")).unwrap();
    run(Command::new("mkfifo").arg(scene.path("pipe.c")));
    let hidden = scene.write(".config/secret.c", secret);
    let files = [&outside, "../home/private/secret.c", "../home/private/Secret.java", &hidden];
    for file in files.into_iter().chain(["link.c", "passwords.txt", "disguised.c", "pipe.c"]) {
        record(&scene, &format!("x.Secret.parse@{file}:2"));
        assert_line(
            &scene.error("report --source parse"),
            "cannot find the source of x.Secret.parse",
        );
    }

    record(&scene, &format!("parse@{outside}:2"));
    let mut at_home = scene.command("report ../project/profile.tick --source parse");
    assert_line(
        &text(&at_home.current_dir(scene.path("../home")).output().unwrap().stderr),
        "cannot find",
    );
    assert_line(&scene.output("report --source parse --source-path ../home"), "hunter2");
}

#[test]
fn a_program_built_elsewhere_finds_its_own_files_and_not_their_namesakes() {
    let scene = Scene::new();
    scene.write("../checkout/src/lib.rs", "// ours\nfn push() {}\n");
    record(
        &scene,
        "app::Stack<T>::push::{{closure}}@/ci/build/src/lib.rs:2;serde::visit@/deps/serde/src/lib.rs:1",
    );
    assert_line(&scene.output("report --source push --source-path ../checkout"), "2 fn push() {}");
    assert_line(&scene.error("report --source visit --source-path ../checkout"), "cannot find");
}

#[test]
fn java_sources_are_told_apart_by_package_in_folders_and_jars() {
    let scene = Scene::new();
    record(&scene, "com.shop.Cart$Inner.total@Cart.java:3");
    scene.write("Cart.java", CART_JAVA.replace("shop", "golf").replace("42", "18"));
    scene.write("../shop/core/src/main/java/com/shop/Cart.java", CART_JAVA);
    assert_line(&scene.error("report --source total"), "give --source-path");
    let jar = scene.write("../repository/shop/shop-1.0-sources.jar", "");
    let mut pack = Command::new(Jdk::new(17).bin("jar"));
    run(pack.args(["cf", &jar, "com"]).current_dir(scene.path("../shop/core/src/main/java")));
    for path in ["../shop", &jar, "../repository"] {
        let listing = scene.output(&format!("report --source Inner.total --source-path {path}"));
        assert_line(&listing, "3 int total() { return 42; }");
    }
    assert_line(
        &scene.error("report --source total --source-path Cart.java"),
        "a folder, a jar or a zip",
    );
}

#[test]
fn the_jdk_that_ran_supplies_its_own_sources_and_another_does_not() {
    for (version, library) in [(8, "jre/lib/amd64/server/libjvm.so"), (25, "lib/server/libjvm.so")]
    {
        let scene = Scene::new();
        let path = Jdk::new(version).home.join(library).display().to_string();
        let record_with = |build_id: &[u8]| {
            let mut recorder = Recorder::new();
            recorder.writer.module(
                &Module { path: path.clone(), build_id: build_id.into(), file_stamp: None },
                0,
            );
            scene.write(
                "profile.tick",
                recorder.add("java.util.HashMap.get@HashMap.java:26", 1).finish(),
            );
        };
        record_with(&[]);
        let listing = scene.output("report --source HashMap.get");
        assert_line(&listing, "java/util/HashMap.java");
        assert_line(&listing, "26 package java.util;");
        record_with(b"another build");
        assert_line(&scene.error("report --source HashMap.get"), "cannot find the source");
        let mut named = scene.command("report --source HashMap.get --source-path");
        let listing = stacktick_testkit::run(named.arg(Jdk::new(version).home)).stdout;
        assert_line(&stacktick_testkit::text(&listing), "26 package java.util;");
    }
}

#[test]
fn a_function_that_is_missing_or_has_no_debug_information_is_explained() {
    let scene = Scene::new();
    record(&scene, "main;parse");
    assert_line(
        &scene.error("report --source prase"),
        "no sampled function is called prase; the hottest are parse",
    );
    assert_line(&scene.error("report --source parse"), "build it with debug information");
}

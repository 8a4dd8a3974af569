//! `report --asm`. The JVM's tests record real JIT code.

use std::fs;
use std::process::Command;

use object::{Object, ObjectSymbol};
use stacktick_profile::recording::{FunctionName, WrittenCompilation};
use stacktick_profile::{Frame, FrameKind, Line, Module, NativeAddress, Process};
use stacktick_testkit::{run, text, workload};

use crate::listing::{Instruction, instructions};
use crate::{Recorder, Scene, assert_line};

const TOOLS: [&str; 2] = ["x86_64-linux-gnu", "aarch64-linux-gnu"];

/// Builds `dividing.c` as `app`.
fn build(scene: &Scene, tools: &str, flags: &[&str]) {
    let mut gcc = Command::new(format!("{tools}-gcc"));
    gcc.args(["-O2", "-g", "-pthread", "-Wl,--build-id", "-o"]).arg(scene.path("app"));
    run(gcc.arg(workload("dividing.c")).args(flags));
}

/// The address and the words of each instruction, by GNU's disassembler.
fn objdump(scene: &Scene, tools: &str, function: &str) -> Vec<(u64, Vec<String>)> {
    let mut objdump = Command::new(format!("{tools}-objdump"));
    objdump.arg(format!("--disassemble={function}")).arg("--no-show-raw-insn");
    let listing = text(&run(objdump.arg(scene.path("app"))).stdout);
    let parse = |line: &str| {
        let (address, rest) = line.trim().split_once(":\t")?;
        let words = rest.split_whitespace().map(str::to_owned).collect();
        Some((u64::from_str_radix(address, 16).ok()?, words))
    };
    listing.lines().filter_map(parse).collect()
}

/// Makes `app`, and a recording of it with 30 samples on the division and 10 at the start of `churn`.
/// The recording says that it ran as `binary`.
fn write_planted(scene: &Scene, tools: &str, binary: &str, name: &str) {
    build(scene, tools, &[]);
    let bytes = fs::read(scene.path("app")).unwrap();
    let elf = object::File::parse(&*bytes).unwrap();
    let (path, build_id) = (scene.path(binary), elf.build_id().unwrap().unwrap().to_vec());
    let module = Module { path: path.display().to_string(), build_id, file_stamp: None };
    let address_of = |function, word: &str| {
        let all = objdump(scene, tools, function);
        all.iter().find(|it| it.1.iter().any(|other| other.contains(word))).unwrap().0
    };
    let mut recorder = Recorder::new();
    let writer = &mut recorder.writer;
    let module = writer.module(&module, 0);
    let mut node = |caller, name, offset| {
        let function = writer.function(FunctionName { name, ..Default::default() });
        let frame = Frame::new(function, FrameKind::Native);
        let location = writer.location(Some(NativeAddress { module, offset }), &[frame]);
        writer.node(caller, location)
    };
    // A caller's address is within its call, and not at the start.
    let caller = Some(node(None, "case_divide", address_of("case_divide", "<churn>") + 3));
    let division = node(caller, "churn", address_of("churn", "div"));
    let entry = node(caller, "churn", elf.symbol_by_name("churn").unwrap().address());
    scene.write(name, recorder.add_stack(division, 30).add_stack(entry, 10).finish());
}

/// One method whose name is markup, compiled twice. The code that was kept calls itself.
fn write_jit(scene: &Scene, file: &str, name: &str) {
    let mut recorder =
        Recorder::of(Process { architecture: "x86_64".into(), ..Process::default() });
    let writer = &mut recorder.writer;
    let method = writer.function(FunctionName { name, file: "<b>.java", ..Default::default() });
    let mut node = |caller, compilation, offset, line| {
        let frame = Frame { line: Line::Number(line), ..Frame::new(method, FrameKind::C2) };
        let location = writer.compiled_location(compilation, offset, &[frame]);
        writer.node(caller, location)
    };
    let outer = node(None, 1, 9, 4);
    let inner = node(Some(outer), 1, 9, 4);
    let (kept, cold) = (node(Some(inner), 1, 0, 3), node(None, 2, 0, 3));
    // mov eax, ?; call 0; ret
    let (code, (scopes, described)) =
        (b"\xb8????\xe8\xf6\xff\xff\xff\xc3".into(), Default::default());
    writer.compilation(WrittenCompilation { number: 1, code, method, scopes, described });
    scene.write(file, recorder.add_stack(kept, 9).add_stack(cold, 2).finish());
}

/// For the viewer's tests.
pub fn write_recordings(scene: &Scene) {
    for (cpu, tools) in ["x86_64", "aarch64"].into_iter().zip(TOOLS) {
        write_planted(scene, tools, cpu, &format!("{cpu}.tick"));
        fs::rename(scene.path("app"), scene.path(cpu)).unwrap();
    }
    write_jit(scene, "jit.tick", crate::browser::HOSTILE);
}

fn planted(tools: &str) -> Scene {
    let scene = Scene::new();
    write_planted(&scene, tools, "app", "profile.tick");
    scene
}

fn hottest(listing: &str) -> Instruction {
    instructions(listing).into_iter().max_by_key(|it| it.own).expect(listing)
}

#[test]
fn the_samples_of_a_real_run_stand_beside_the_slow_instruction() {
    let scene = Scene::new();
    build(&scene, &format!("{}-linux-gnu", std::env::consts::ARCH), &[]);
    scene.output("record -- ./app divide");
    let listing = scene.output("report --asm divide");
    assert_line(&listing, "churn in app:");
    let (hottest, all) = (hottest(&listing), instructions(&listing));
    assert!(
        hottest.text.contains("div ") && hottest.scopes == "dividing.c:9 > divide:5",
        "{listing}"
    );
    assert!(2 * hottest.own > all.iter().map(|it| it.own).sum() && hottest.own > 20, "{listing}");
}

#[test]
fn instructions_and_their_targets_agree_with_objdump_on_both_cpus() {
    for tools in TOOLS {
        let scene = planted(tools);
        for function in ["churn", "case_divide"] {
            let listing = scene.output(&format!("report --asm {function} --top 0"));
            let (ours, theirs) = (instructions(&listing), objdump(&scene, tools, function));
            let addresses = Vec::from_iter(ours.iter().map(|it| it.address));
            assert_eq!(addresses, Vec::from_iter(theirs.iter().map(|it| it.0)), "{listing}");
            assert!(!listing.contains("unknown"), "{listing}");
            for (ours, (_, words)) in ours.iter().zip(&theirs) {
                // objdump writes a target as `1234 <name>`, and an address of data after a `#`.
                if let [.., target, name] = &words[..]
                    && name.starts_with('<')
                    && !words.contains(&"#".into())
                {
                    assert!(ours.text.contains(&format!(" 0x{target}")), "{words:?}\n{listing}");
                    let is_named = ours.text.ends_with(name.as_str());
                    assert!(is_named || !name.ends_with("@plt>"), "{words:?}\n{listing}");
                }
            }
        }
    }
}

#[test]
fn an_instruction_has_its_samples_and_its_inlined_scopes_on_both_cpus() {
    for tools in TOOLS {
        let scene = planted(tools);
        let listing = scene.output("report --asm churn");
        assert_line(&listing, "churn: self 25.0% ±13.2, total 100.0% ±6.1 of 40 samples");
        let division = hottest(&listing);
        assert!(division.text.contains("div "), "{listing}");
        assert_eq!((division.own, &*division.scopes), (30, "dividing.c:9 > divide:5"), "{listing}");
        let is_return = |it: &Instruction| it.text == "ret" && it.total == 0;
        assert!(instructions(&listing).iter().any(is_return), "{listing}");
        assert_line(&listing, "dividing.c:11");

        let listing = scene.output("report --asm case_divide");
        let calls = Vec::from_iter(instructions(&listing).into_iter().filter(|it| it.total > 0));
        let [call] = &calls[..] else { panic!("{listing}") };
        assert!(call.text.ends_with("<churn>") && (call.own, call.total) == (0, 40), "{listing}");
    }
}

#[test]
fn a_stripped_function_ends_where_its_unwind_table_says() {
    for tools in TOOLS {
        let scene = planted(tools);
        let whole = objdump(&scene, tools, "churn");
        run(Command::new(format!("{tools}-strip")).arg(scene.path("app")));
        let listing = scene.output("report --asm churn");
        assert_eq!((instructions(&listing).len(), hottest(&listing).own), (whole.len(), 30));
    }
}

#[test]
fn a_binary_that_is_gone_or_rebuilt_is_refused_until_a_copy_is_given() {
    let scene = planted(TOOLS[0]);
    let expected = scene.output("report --asm churn");
    fs::create_dir(scene.path("kept")).unwrap();
    fs::rename(scene.path("app"), scene.path("kept/renamed")).unwrap();
    assert_line(&scene.error("report --asm churn"), "app is missing; give --debug-dir");
    build(&scene, TOOLS[0], &["-O1"]);
    assert_line(&scene.error("report --asm churn"), "app is not the build that ran; give");
    assert_eq!(scene.output("report --asm churn --debug-dir kept"), expected);

    // A split debug file has the build id and the symbols, but no code.
    run(Command::new("objcopy").arg("--only-keep-debug").arg(scene.path("kept/renamed")));
    let error = scene.error("report --asm churn --debug-dir kept");
    assert_line(&error, "cannot show the machine code of churn:");
    assert_line(&error, "app is not the build that ran");
}

#[test]
fn jit_code_has_its_names_as_text_and_accounts_for_what_was_not_kept() {
    let scene = Scene::new();
    write_jit(&scene, "profile.tick", "Slow.\x1b[31mred");
    let listing = scene.output("report --asm red");
    assert!(!listing.contains('\x1b'), "{listing}");
    let rows = instructions(&listing).into_iter().map(|it| (it.own, it.total, it.text));
    let expected =
        [(9, 9, "mov eax, ?"), (0, 9, r"call 0x0 <seen in Slow.\u{1b}[31mred>"), (0, 0, "ret")];
    assert!(rows.eq(expected.map(|it| (it.0, it.1, it.2.to_owned()))), "{listing}");
    assert_line(&listing, "compiled by C2: 18.2%");
    assert_line(&listing, "Not shown: its JIT code was not kept");
}

/// `Dividing.java` on an emulated JDK 25, with its paths shortened.
#[test]
fn a_stored_recording_of_aarch64_jit_code_reads_as_it_always_has() {
    let scene = Scene::new();
    scene.write(
        "profile.tick",
        include_bytes!("../../../profile/tests/fixtures/version-1-jit.tick"),
    );
    let listing = scene.output("report --asm Dividing.look");
    for expected in [
        "Dividing.churn, compiled by C2 as #40",
        "15 8c ldr w0, [x0, #0x10] Dividing.java:21 > Dividing.look:14",
        "a0 and w16, w15, w2 Dividing.java:21 > Dividing.look:14",
        "60 movk w17, #?, lsl #16",
        "a8 b.lt 0x80",
        "... 20 instructions; --top 0 lists all",
    ] {
        assert_line(&listing, expected);
    }
}

#[test]
fn a_name_must_stand_for_one_function_that_has_code() {
    let scene = Scene::new();
    let mut recorder = Recorder::new();
    recorder.add("main;Cart.total", 3).add("main;Order.total", 2).add("[lost]", 1);
    recorder.kind = FrameKind::Vm;
    recorder.add("compiling Cart.total", 1);
    recorder.kind = FrameKind::Interpreted;
    scene.write("profile.tick", recorder.add("Slow.\x1b[31mred", 1).finish());
    for (arguments, expected) in [
        ("--asm absent", "no sampled function is called absent"),
        ("--asm total", "2 functions match total; give the whole name of one"),
        ("--asm total", "Order.total"),
        ("--asm Cart.total", "the profile has no addresses for it; see its lines with --source"),
        ("--asm red", r"Slow.\u{1b}[31mred: it was interpreted"),
        ("--asm [lost]", "it is not a function"),
        ("--asm main -o a.svg", "--asm writes text"),
        ("--asm main --source main", "cannot be used with"),
    ] {
        assert_line(&scene.error(&format!("report {arguments}")), expected);
    }
}

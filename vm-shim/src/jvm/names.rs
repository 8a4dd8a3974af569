//! How Java methods and threads are shown, whichever walker found them.

use stacktick_profile::recording::{FunctionName, StreamWriter};
use stacktick_profile::{Frame, FrameKind, Function, Id, Line, ThreadRole};
use stacktick_sys::with_std::*;

const LAMBDA: &str = "$$Lambda";

pub struct MethodName {
    pub class: String,
    pub name: String,
    signature: String,
    file: String,
}

impl MethodName {
    /// Each part is in the VM's own spelling and encoding.
    pub fn new(class: &[u8], name: &[u8], signature: &[u8], file: &[u8]) -> Option<Self> {
        let [class, name, signature, file] = [class, name, signature, file]
            .map(|text| cesu8::from_java_cesu8(text).ok().map(String::from));
        Some(Self {
            class: stable_class_name(&class?),
            name: name?,
            signature: signature?,
            file: file.unwrap_or_default(),
        })
    }

    /// Lambda forms, and the classes behind lambdas and reflection.
    pub fn is_plumbing(&self) -> bool {
        let within = |package: &str| self.class.strip_prefix(package);
        let is_invoker = within("java.lang.invoke.").is_some_and(|class| {
            let is_linker = class == "MethodHandle"
                && (self.name.starts_with("linkTo") || self.name == "invokeBasic");
            class.starts_with("LambdaForm$") || class.ends_with("$Holder") || is_linker
        });
        let reflector = within("jdk.internal.reflect.").or(within("sun.reflect."));
        is_invoker
            || self.class.ends_with(LAMBDA)
            || reflector.is_some_and(|class| {
                class.contains("Accessor")
                    && !class.contains("Generator")
                    && !class.contains("Factory")
            })
    }

    pub fn write(&self, writer: &mut StreamWriter) -> Id<Function> {
        let Self { class, name, signature, file } = self;
        writer.function(FunctionName { scope: class, name, file, signature })
    }
}

/// As Java source spells it, from a signature such as `[Ljava/lang/String;`.
pub fn class_name(signature: &[u8]) -> String {
    let lossy = |_| String::from_utf8_lossy(signature);
    let signature = cesu8::from_java_cesu8(signature).unwrap_or_else(lossy);
    let element = signature.trim_start_matches('[');
    let name = match element {
        "Z" => "boolean",
        "B" => "byte",
        "C" => "char",
        "S" => "short",
        "I" => "int",
        "J" => "long",
        "F" => "float",
        "D" => "double",
        _ => &stable_class_name(element.strip_prefix('L').unwrap_or(element).trim_end_matches(';')),
    };
    name.to_owned() + &"[]".repeat(signature.len() - element.len())
}

/// Drops the counters and addresses that differ from run to run.
fn stable_class_name(internal: &str) -> String {
    let is_serial =
        |suffix: &str| suffix.starts_with("0x") || suffix.bytes().all(|byte| byte.is_ascii_digit());
    let name = internal
        .rsplit_once(['+', '/', '.'])
        .filter(|parts| is_serial(parts.1))
        .map_or(internal, |parts| parts.0);
    let name = name
        .rsplit_once('$')
        .filter(|parts| parts.0.ends_with(LAMBDA) && is_serial(parts.1))
        .map_or(name, |parts| parts.0);
    name.replace('/', ".")
}

/// `lines` are pairs of a bytecode index and the line that starts there, in any order. Without an
/// index the method is being entered or left, and has its first line.
pub fn frame(
    function: Id<Function>,
    kind: FrameKind,
    is_native: bool,
    index: Option<u32>,
    lines: impl Iterator<Item = (i64, i32)>,
) -> Frame {
    if is_native {
        return Frame { line: Line::NativeMethod, ..Frame::new(function, FrameKind::Java) };
    }
    let line = lines.filter(|line| line.0 <= index.unwrap_or(0).into()).max_by_key(|line| line.0);
    let line = line.map_or(Line::Unknown, |line| Line::from_code(line.1.max(0).into()));
    Frame { line, bytecode_index: index, ..Frame::new(function, kind) }
}

/// By the start of the thread's name, of which the kernel keeps 15 bytes.
pub fn role_of(name: &str) -> ThreadRole {
    const JIT: [&str; 5] = [
        "C1 CompilerThre",
        "C2 CompilerThre",
        "JVMCI CompilerT",
        "JVMCI-native Co",
        "Sweeper thread",
    ];
    const GC: [&str; 22] = [
        "GC Thread#",
        "GC task thread#",
        "Gang worker#",
        "G1 Conc",
        "G1 Main ",
        "G1 Refine",
        "G1 Service",
        "G1 Young RemSet",
        "ParGC Thread",
        "CMS Thread",
        "CMS Main Thread",
        "Concurrent Mark",
        "Shenandoah ",
        "StringDedupThre",
        "ZWorker",
        "ZDriver",
        "ZDirector",
        "ZUncommitter",
        "XWorker",
        "XDriver",
        "XDirector",
        "RuntimeWorker#",
    ];
    const VM: [&str; 9] = [
        "VM Thread",
        "VM Periodic Tas",
        "Service Thread",
        "Monitor Deflati",
        "Signal Dispatch",
        "Notification Th",
        "Attach Listener",
        "ZStat",
        "XStat",
    ];
    let roles = [(&JIT[..], ThreadRole::Jit), (&GC, ThreadRole::Gc), (&VM, ThreadRole::Vm)];
    // Later releases give the kernel a long name without its middle.
    let head = name
        .split_once("..")
        .map(|parts| parts.0)
        .filter(|head| head.len() == 7 && name.len() == 15);
    let is_it =
        |start: &&str| name.starts_with(start) || head.is_some_and(|it| start.starts_with(it));
    let role = roles.into_iter().find(|role| role.0.iter().any(is_it));
    role.map_or(ThreadRole::Application, |role| role.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_was_shortened_for_the_kernel_keeps_its_role() {
        let roles = ["C2 Comp..hread0", "G1 Refi..ontrol", "ForkJoi..rker-1"].map(role_of);
        assert_eq!(roles, [ThreadRole::Jit, ThreadRole::Gc, ThreadRole::Application]);
    }

    #[test]
    fn generated_classes_have_one_name_in_every_release() {
        for internal in [
            "a/B$$Lambda$1",
            "a/B$$Lambda$14/123456",
            "a/B$$Lambda$14+0x0000000800c03000",
            "a/B$$Lambda.0x00007f",
        ] {
            assert_eq!(stable_class_name(internal), "a.B$$Lambda");
        }
        assert_eq!(
            stable_class_name("java/lang/invoke/LambdaForm$MH+0x0000000800c0"),
            "java.lang.invoke.LambdaForm$MH"
        );
        assert_eq!(stable_class_name("a/B$1"), "a.B$1");
    }
}

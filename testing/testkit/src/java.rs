//! JDKs, and the Java programs that tests and benchmarks share.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{is_emulated, run, text, tool};

/// The JDKs that `.ci/setup` installs.
pub const JDKS: [u32; 10] = [8, 11, 17, 21, 25, 22, 23, 24, 26, 27];

pub struct Jdk {
    pub version: u32,
    pub home: PathBuf,
}

impl Jdk {
    pub fn new(version: u32) -> Self {
        let prefix = tool(&format!("jdk{version}"));
        Self { version, home: if version == 8 { prefix } else { prefix.join("lib/jvm") } }
    }

    /// The one for the CPU under test.
    pub fn under_test(version: u32) -> Self {
        let emulated = || Self { version, home: tool(&format!("jdk{version}-aarch64/lib/jvm")) };
        if is_emulated() { emulated() } else { Self::new(version) }
    }

    /// The one that the system's packages offer.
    pub fn of_system() -> Self {
        let home = tool("jdk").join("lib/jvm");
        let release = fs::read_to_string(home.join("release")).expect("a JDK has this file");
        let version = release.lines().find_map(|line| line.strip_prefix("JAVA_VERSION=\""));
        let version = version.and_then(|text| text.split(['.', '"']).next()?.parse().ok());
        Self { version: version.expect("the file gives its version"), home }
    }

    /// A copy in `folder` whose tables lack a field that our walker needs, as a later one's may.
    pub fn with_changed_tables(&self, folder: &Path) -> Self {
        let home = folder.join("jdk");
        run(Command::new("cp").arg("-rs").arg(self.home.join(".")).arg(&home));
        // Each finds the rest by its own path.
        for file in ["bin/java", "lib/server/libjvm.so"] {
            fs::remove_file(home.join(file)).expect("the link was made");
            fs::copy(self.home.join(file), home.join(file)).expect("a JDK has this file");
        }
        let rename = r"s/\x00_scopes_pcs_offset\x00/\x00_scopes_pcs_unseen\x00/";
        run(Command::new("sed").args(["-i", rename]).arg(home.join("lib/server/libjvm.so")));
        Self { home, version: self.version }
    }

    /// The path of `java`, `javac`, `jfr` and so on.
    pub fn bin(&self, program: &str) -> PathBuf {
        self.home.join("bin").join(program)
    }

    /// Compiles with every lint as an error.
    pub fn compile(&self, sources: &[PathBuf], classes: &Path) {
        fs::create_dir_all(classes).expect("the folder can be made");
        run(Command::new(self.bin("javac"))
            .args(["-Xlint:all", "-Werror", "-d"])
            .arg(classes)
            .args(sources));
    }

    /// What gcc needs for a JNI library.
    pub fn library_flags(&self) -> Vec<String> {
        let include = self.home.join("include").display().to_string();
        vec![format!("-I{include}"), format!("-I{include}/linux"), "-shared".into(), "-fPIC".into()]
    }

    /// javac on this JDK's own `java.util.regex` and, unless it is emulated, `java.util.stream`. They
    /// are unpacked in `folder`.
    pub fn javac_workload(&self, folder: &Path) -> Command {
        let (sources, classes) = (folder.join("sources"), folder.join("classes"));
        fs::create_dir_all(&classes).expect("the folder can be made");
        let archive = self.home.join(if self.version == 8 { "src.zip" } else { "lib/src.zip" });
        let all = ["*java/util/regex/*.java", "*java/util/stream/*.java"];
        let packages = if is_emulated() { &all[..1] } else { &all };
        run(Command::new("unzip").arg("-qo").arg(&archive).args(packages).arg("-d").arg(&sources));
        let names =
            text(&run(Command::new("unzip").arg("-Z1").arg(&archive).args(packages)).stdout);
        let mut javac = Command::new(self.bin("javac"));
        if self.version > 8 {
            javac.arg("--patch-module").arg(format!("java.base={}/java.base", sources.display()));
        }
        javac.args(["-implicit:none", "-XDignore.symbol.file", "-nowarn", "-d"]).arg(classes);
        javac.args(names.lines().map(|name| sources.join(name)));
        javac
    }
}

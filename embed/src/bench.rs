//! Profiles of criterion's benchmarks.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use crate::Profiler;

/// For [`criterion::Criterion::with_profiler`]. Under `cargo bench -- --profile-time SECONDS` it
/// writes `flamegraph.svg` and `profile.pb.gz` to `target/criterion/BENCHMARK/profile`.
#[derive(Debug, Default)]
pub struct CriterionProfiler(Option<Profiler>);

impl criterion::profiler::Profiler for CriterionProfiler {
    fn start_profiling(&mut self, benchmark: &str, _: &Path) {
        self.0 = Profiler::start().inspect_err(|error| complain(benchmark, error)).ok();
    }

    fn stop_profiling(&mut self, benchmark: &str, folder: &Path) {
        if let Some(Err(error)) = self.0.take().map(|profiler| save(profiler, folder)) {
            complain(benchmark, &error);
        }
    }
}

fn save(profiler: Profiler, folder: &Path) -> io::Result<()> {
    let profile = profiler.stop()?;
    profile.warnings().iter().for_each(|warning| eprintln!("stacktick: {warning}"));
    fs::create_dir_all(folder)?;
    profile.write_pprof(File::create(folder.join("profile.pb.gz"))?)?;
    profile.write_flamegraph(File::create(folder.join("flamegraph.svg"))?)
}

fn complain(benchmark: &str, error: &io::Error) {
    eprintln!("stacktick: no profile of {benchmark}: {error}");
}

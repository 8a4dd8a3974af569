//! The time that a profile lacks or cannot name, with the causes.

use std::collections::BTreeMap;

use stacktick_profile::{Escape, Event, FrameKind, Profile};

use crate::frames::fold_stacks;
use crate::words::{count, counted, percent, time};

const MOST_ESCAPES: usize = 8;
/// A smaller share of the CPU time is worth no line.
const NOTABLE: f64 = 0.02;
const NODE_FLAGS: &str =
    "run node with --perf-basic-prof --interpreted-frames-native-stack --no-short-builtin-calls";

/// A line for each cause. `sampled` is the event's total weight.
pub fn missing_time(profile: &Profile, event: &Event, sampled: u64) -> Vec<String> {
    let account = profile.cpu_account();
    let amount = |part: f64| match event.name.as_str() {
        "cpu" => format!("{} ({})", time(part), percent(part / account.used)),
        _ => format!("{} of CPU time", time(part)),
    };
    let stated: f64 = profile.audit.escapes.iter().map(|escape| escape.cpu_ns as f64).sum();
    let cost = |escape: &Escape| escape.cpu_ns as f64 * account.escaped / stated.max(1.0);
    let is_notable =
        |escape: &&Escape| sampled == 0 || cost(escape) >= account.used * NOTABLE / 4.0;
    let escapes = Vec::from_iter(profile.audit.escapes.iter().filter(is_notable));
    let mut lines = Vec::from_iter(escapes.iter().take(MOST_ESCAPES).map(|escape| {
        let Escape { program, cause, processes, .. } = escape;
        let runs =
            if *processes > 1 { format!(" ({} runs)", count(*processes)) } else { String::new() };
        match escape.cpu_ns {
            0 => format!("all of {program}{runs}, as {cause}"),
            _ => format!("{} in {program}{runs}, as {cause}", amount(cost(escape))),
        }
    }));
    if let Some(rest) = escapes.get(MOST_ESCAPES..).filter(|rest| !rest.is_empty()) {
        let (sum, programs) =
            (rest.iter().map(|it| cost(it)).sum(), counted(rest.len() as u64, "more program"));
        lines.push(format!("{} in {programs} that ran without stacktick", amount(sum)));
    }
    // The kernel counts the time of a process that still runs in hundredths of a second.
    let least = (account.used * NOTABLE).max(30e6);
    let mut others =
        vec![(account.unexplained, "in processes that stacktick never reached".to_owned())];
    if event.name == "cpu" {
        let (period, programs) =
            (event.period as f64, counted(profile.processes.len() as u64, "program"));
        let expected = account.in_sampled_processes;
        let gap = expected - sampled as f64 * period;
        let is_chance = gap < 4.0 * period * (expected / period).sqrt().max(1.0);
        let thread =
            "in threads and processes too short for the kernel's timers, or that block all signals";
        others.push((if is_chance { 0.0 } else { gap }, thread.into()));
        let place = format!("in the kernel and the loader, as {programs} started and ended");
        others.push((account.start_and_exit, place));
    }
    let notable = others.into_iter().filter(|(part, _)| *part >= least);
    lines.extend(notable.map(|(part, place)| format!("{} {place}", amount(part))));
    lines
}

/// Why an event has no samples, to follow those words. The first line has the likeliest cause.
pub fn why_empty(profile: &Profile, event: Option<&Event>) -> String {
    let any = Event { name: String::new(), unit: stacktick_profile::Unit::Count, period: 1 };
    let event = event.unwrap_or(&any);
    let missing = missing_time(profile, event, 0).into_iter();
    let mut known = Vec::from_iter(missing.map(|line| format!("Not sampled: {line}")));
    known.extend(unseen_memory(profile).filter(|_| event.unit == stacktick_profile::Unit::Bytes));
    known.extend(profile.warnings_about(std::slice::from_ref(event)).cloned());
    let is_java = profile.processes.rows().iter().any(|process| process.is_jvm());
    let has_allocations = profile.samples.iter().any(|it| profile.events[it.event].name == "alloc");
    let is_warned = profile.warned_events.values().any(|events| events.contains(&event.name));
    let guess = match event.name.as_str() {
        "live" | "nativemem-live" if is_warned => "",
        "live" if has_allocations && is_java => {
            "no sampled object survived a collection, or none ran; see --event alloc"
        }
        "live" if has_allocations => "every sampled allocation was freed; see --event alloc",
        "nativemem-live" if known.is_empty() => {
            "no sampled block or mapping was left; see --event nativemem"
        }
        "retained" if known.is_empty() && is_java => {
            "the JVM was killed or halted before the recording ended"
        }
        "retained" if known.is_empty() => "only a JVM's heap is walked",
        // A guess would send the user the wrong way.
        _ if !known.is_empty() => "",
        "alloc" | "live" if is_java => {
            "too little was allocated; run longer, or lower --alloc-interval"
        }
        "alloc" | "live" => {
            "too little came from malloc; run longer or lower --alloc-interval, unless the program \
             has its own allocator linked in, which -e nativemem shows"
        }
        "nativemem" => {
            "too little came from malloc and mmap; run longer, or lower --alloc-interval"
        }
        "lock" => "no thread was seen to wait for a lock; -e wall shows other waits",
        "pause" if is_java => "the JVM made no pause",
        "pause" => "only a JVM has pauses",
        "wall" => "it was shorter than an interval; run longer, or lower --interval",
        "cpu" => "too little CPU time was used; run longer, or lower --interval",
        _ => "the agent did not run; `stacktick doctor` may say why",
    };
    let first = if guess.is_empty() { ":".into() } else { format!(", as {guess}") };
    let footprint = crate::Footprint::of(profile, &(0..u64::MAX))
        .filter(|_| event.unit == stacktick_profile::Unit::Bytes);
    known.extend(footprint.map(|it| format!("Memory: {}", it.line())));
    known.iter().fold(first, |text, line| format!("{text}\n  {}", line.replace('\n', " ")))
}

/// What to do about generated code that has no names, if there is much of it.
pub fn unnamed_code(profile: &Profile, event: &Event) -> Option<String> {
    let is_unnamed = |name: &str, kind| {
        name == "[unknown]" && kind == FrameKind::Stub
            || name.ends_with("InterpreterEntryTrampoline")
    };
    let of_location = Vec::from_iter(profile.locations.rows().iter().map(|location| {
        location.frames.iter().any(|it| is_unnamed(&profile.functions[it.function].name, it.kind))
    }));
    if !of_location.contains(&true) {
        return None;
    }
    let has_unnamed = fold_stacks(profile, |above: bool, at| above || of_location[at.index()]);
    let (mut all, mut unnamed, mut in_node) = (0.0, 0.0, 0.0);
    for sample in profile.samples.iter().filter(|sample| profile.events[sample.event] == *event) {
        let process = profile.process_of(sample);
        let is_node = process.name.starts_with("node");
        let has_flag = |flag: &str| process.command.iter().any(|word| word.starts_with(flag));
        // Even with both flags, the functions that Node starts with stay unnamed.
        let is_cured = is_node && has_flag("--perf-basic-prof") && has_flag("--interpreted-frames");
        all += sample.weight as f64;
        if has_unnamed[sample.stack.index()] && !is_cured {
            unnamed += sample.weight as f64;
            in_node += if is_node { sample.weight as f64 } else { 0.0 };
        }
    }
    let cure = match in_node * 2.0 > unnamed {
        true => NODE_FLAGS,
        false => "have its JIT compiler write /tmp/perf-PID.map",
    };
    (unnamed > all * NOTABLE).then(|| {
        format!(
            "{} of the samples have generated code without names; {cure}",
            percent(unnamed / all)
        )
    })
}

/// What to do about a stripped binary, if much of the time is in its unnamed functions.
pub fn stripped_code(profile: &Profile, event: &Event) -> Option<String> {
    const MUCH: f64 = 0.2;
    let is_event = Vec::from_iter(profile.events.rows().iter().map(|other| other == event));
    let mut weights = vec![0.0; profile.locations.len()];
    for sample in profile.samples.iter().filter(|sample| is_event[sample.event.index()]) {
        weights[profile.stacks[sample.stack].location.index()] += sample.weight as f64;
    }
    let (all, mut by_module) = (weights.iter().sum::<f64>(), BTreeMap::<_, f64>::new());
    for (location, weight) in profile.locations.rows().iter().zip(weights) {
        let Some((address, frame)) = location.address.zip(location.frames.first()) else {
            continue;
        };
        let name = &profile.functions[frame.function].name;
        if profile.modules[address.module].unnamed_start(name).is_some() {
            *by_module.entry(address.module).or_default() += weight;
        }
    }
    let (module, weight) = by_module.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
    (weight > all * MUCH).then(|| {
        format!(
            "{} of the samples are in unnamed functions of {}; install its debug package, or give \
             --debug-dir a folder with the unstripped build",
            percent(weight / all),
            profile.modules[module].file_name()
        )
    })
}

/// Says so if the processes grew by far more than the allocations that were seen.
pub fn unseen_memory(profile: &Profile) -> Option<String> {
    const NOTABLE_GROWTH: f64 = (16 << 20) as f64;
    let mut allocated = vec![0.0; profile.processes.len()];
    let is_counted = |name: &str| matches!(name, "alloc" | "nativemem");
    for sample in profile.samples.iter().filter(|it| is_counted(&profile.events[it.event].name)) {
        allocated[profile.threads[sample.thread].process.index()] += sample.weight as f64;
    }
    let unseen = profile.processes.rows().iter().zip(allocated).filter_map(|(process, seen)| {
        let growth = process.memory_growth as f64;
        (growth > NOTABLE_GROWTH + 2.0 * seen).then_some((process, growth - seen))
    });
    let (process, bytes) = unseen.max_by(|a, b| a.1.total_cmp(&b.1))?;
    let source = match process.is_jvm() {
        true => "outside the Java heap, such as direct buffers, JNI libraries and the JVM's own",
        false => "from mmap, or from an allocator that is linked into it, such as jemalloc",
    };
    let amount = crate::words::amount(bytes, stacktick_profile::Unit::Bytes);
    let cause = match profile.events.rows().iter().any(|event| event.name == "nativemem") {
        true => "see the account of its memory".into(),
        false => format!("memory {source}; add --live or -e nativemem"),
    };
    Some(format!("{} gained {amount} that no sample shows: {cause}", process.name))
}

//! The lines of `perf script`. `-F` can leave out any field, and a thread's name may hold anything.

/// `java 41/42 [003] 12.345678: 250000 cycles:u:`, which starts a sample.
#[derive(Debug, Default, PartialEq)]
pub struct Heading<'a> {
    pub thread: &'a str,
    pub pid: u32,
    pub tid: u64,
    pub time_ns: Option<u64>,
    pub period: Option<u64>,
    pub event: &'a str,
    /// The one frame of a sample without a call chain, or a tracepoint's fields.
    pub rest: &'a str,
}

/// `7f3a12 parse+0x1c (/srv/app)`.
#[derive(Debug, PartialEq)]
pub struct Call<'a> {
    pub address: u64,
    /// Empty if it is unknown, as may be the binary.
    pub symbol: &'a str,
    pub binary: &'a str,
    pub inlined: bool,
}

fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim_start();
    text.split_at(text.find(char::is_whitespace).unwrap_or(text.len()))
}

fn last_word(text: &str) -> (&str, &str) {
    let text = text.trim_end();
    text.rsplit_once(char::is_whitespace).unwrap_or(("", text))
}

fn time(word: &str) -> Option<u64> {
    let (seconds, fraction) = word.strip_suffix(':')?.split_once('.')?;
    let scale = 10u64.pow(9usize.checked_sub(fraction.len())? as u32);
    let fraction = fraction.parse::<u64>().ok()? * scale;
    seconds.parse::<u64>().ok()?.checked_mul(1_000_000_000)?.checked_add(fraction)
}

/// A thread's id, with its process's if that is given. perf writes -1 for one that it does not know.
fn ids(word: &str) -> Option<(u32, u64)> {
    let id = |text: &str| if text == "-1" { Some(0) } else { text.parse::<u32>().ok() };
    let (pid, tid) = word.split_once('/').unwrap_or(("0", word));
    Some((id(pid)?, id(tid)?.into()))
}

pub fn heading(line: &str) -> Option<Heading<'_>> {
    // The time is the surest landmark. Without one it is the event, which also ends in a colon.
    let words = || line.split_whitespace();
    let landmark = match words().find(|word| time(word).is_some()) {
        Some(time) => time,
        None if line.starts_with('\t') => return None,
        None => words().skip(1).find(|word| word.ends_with(':') && !word.ends_with("::"))?,
    };
    let (mut before, mut after) =
        line.split_at(landmark.as_ptr() as usize - line.as_ptr() as usize);
    let mut heading = Heading { time_ns: time(landmark), ..Heading::default() };
    if heading.time_ns.is_some() {
        after = first_word(after).1;
        let (word, rest) = first_word(after);
        let is_before_event = first_word(rest).0.ends_with(':') || rest.trim().is_empty();
        if let Some(period) = word.parse().ok().filter(|_| is_before_event) {
            (heading.period, after) = (Some(period), rest);
        }
    } else {
        let (rest, word) = last_word(before);
        let previous = last_word(rest).1;
        if let Some(period) =
            word.parse().ok().filter(|_| ids(previous).is_some() || previous.ends_with(']'))
        {
            (heading.period, before) = (Some(period), rest);
        }
    }
    if let (Some(event), rest) = (first_word(after).0.strip_suffix(':'), first_word(after).1) {
        (heading.event, after) = (event, rest);
    }
    let is_cpu = |word: &str| {
        word.strip_prefix('[').and_then(|it| it.strip_suffix(']')).and_then(ids).is_some()
    };
    if is_cpu(last_word(before).1) {
        before = last_word(before).0;
    }
    match ids(last_word(before).1) {
        Some(ids) => ((heading.pid, heading.tid), before) = (ids, last_word(before).0),
        None if heading.time_ns.is_none() => return None,
        None => {}
    }
    Some(Heading { thread: before.trim(), rest: after.trim(), ..heading })
}

pub fn call(line: &str) -> Option<Call<'_>> {
    let (address, rest) = first_word(line);
    let address = u64::from_str_radix(address, 16).ok()?;
    let rest = rest.trim();
    let plain = rest.strip_suffix(" (deleted))").or(rest.strip_suffix(')'));
    // Parameters are in brackets too, but follow their function without a space.
    let starts =
        |text: &str| text.rfind(" (").map(|at| at + 1).or(text.starts_with('(').then_some(0));
    let parts = plain.and_then(|text| Some((text, starts(text)?)));
    let (symbol, binary) =
        parts.map_or((rest, ""), |(text, at)| (text[..at].trim(), &text[at + 1..]));
    let is_offset = |(_, offset): &(&str, &str)| u64::from_str_radix(offset, 16).is_ok();
    let symbol = symbol.rsplit_once("+0x").filter(is_offset).map_or(symbol, |(name, _)| name);
    let known = |text| if matches!(text, "[unknown]" | "inlined") { "" } else { text };
    Some(Call {
        address,
        symbol: known(symbol),
        binary: known(binary),
        inlined: binary == "inlined",
    })
}

/// `table.c:88`, which `-F +srcline` puts below a frame, and whether it is marked as inlined.
pub fn source_line(line: &str) -> Option<(&str, i64, bool)> {
    let line = line.trim();
    let plain = line.strip_suffix("(inlined)").map(str::trim_end);
    let text = plain.unwrap_or(line);
    let (file, number) =
        match text.rsplit_once(':').and_then(|(file, n)| Some((file, n.parse().ok()?))) {
            Some(("??", _)) => ("", 0),
            Some(place) => place,
            // Without debug information it is `libc.so.6[27249]`.
            None if text.ends_with(']') || text.is_empty() => ("", 0),
            None => return None,
        };
    Some((file, number, plain.is_some()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_heading_is_read_with_any_fields_and_any_thread_name() {
        let time_ns = Some(12_500_000_000);
        let whole = || Heading {
            thread: "GC Thread 1",
            pid: 4,
            tid: 5,
            time_ns,
            period: Some(9),
            event: "cycles:u",
            rest: "",
        };
        for (line, expected) in [
            ("GC Thread 1 4/5 [003] 12.500000:  9 cycles:u: ", whole()),
            (
                "  GC Thread 1  5 12.500000000: cycles:u: ff f (a)",
                Heading { pid: 0, period: None, rest: "ff f (a)", ..whole() },
            ),
            ("GC Thread 1 4/5 9 cycles:u:", Heading { time_ns: None, ..whole() }),
            ("dd 12.5:", Heading { thread: "dd", time_ns, ..Heading::default() }),
        ] {
            assert_eq!(heading(line), Some(expected), "{line}");
        }
        for line in ["main;parse 12", "\t  12 f(a, b: c) (x)", "   4011 std::sort (a)", "note: 12"]
        {
            assert_eq!(heading(line), None, "{line}");
        }
    }

    #[test]
    fn a_call_keeps_its_parameters_and_loses_its_offset() {
        for (line, symbol, binary) in [
            ("\t 1f f(int, char)+0x1c (/my app/a (deleted))", "f(int, char)", "/my app/a"),
            ("1f operator() (/a)", "operator()", "/a"),
            ("1f f(int)", "f(int)", ""),
            ("1f [unknown] ([unknown])", "", ""),
            ("1f (/a)", "", "/a"),
        ] {
            assert_eq!(call(line), Some(Call { address: 0x1f, symbol, binary, inlined: false }));
        }
    }
}

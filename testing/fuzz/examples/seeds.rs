//! Writes a first corpus for each target, into `corpus/` of the current folder.

use std::error::Error;
use std::fs;
use std::io::Read;
use std::process::Command;

use stacktick_formats as formats;
use stacktick_profile::query::Selection;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const RECORDING: &[u8] = include_bytes!("../../../profile/tests/fixtures/version-1.tick");
const LIBRARY: &str = "
int puts(const char *);
namespace shop { template <class T> struct Cart { T sum; void add(T x) { sum += puts(\"\") * x; } }; }
int total(int n) { shop::Cart<int> cart{}; while (n--) cart.add(n); return cart.sum; }
";

fn main() -> Result {
    save("recording", "whole", RECORDING)?;
    save("recording", "messages", &messages()?)?;
    save("folded", "text", "\u{feff}# a\r\nmain;a b_[j];[c] 12.0\n\nmain;a b_[j]\t3".as_bytes())?;
    save("folded", "utf16", b"\xff\xfea\0;\0b\0 \x001\0")?;

    let profile = stacktick_profile::recording::read(RECORDING)?;
    let (mut packed, mut pprof) = (Vec::new(), Vec::new());
    formats::write_pprof(&profile, &mut packed)?;
    flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut pprof)?;
    save("folded", "gzip", &packed)?;
    save("pprof", "ours", &pprof[..])?;
    for (index, event) in profile.events.rows().iter().enumerate() {
        let selection = Selection { event: Some(event.name.clone()), ..Selection::default() };
        let mut jfr = Vec::new();
        formats::write_jfr(&selection.apply(&profile)?, &mut jfr)?;
        save("jfr", &format!("ours-{index}"), &jfr[4..])?;
        jfr[8..16].fill(0);
        save("jfr", &format!("unsized-{index}"), &jfr[4..])?;
    }
    libraries()
}

fn save(target: &str, name: &str, bytes: &[u8]) -> Result {
    fs::create_dir_all(format!("corpus/{target}"))?;
    Ok(fs::write(format!("corpus/{target}/{name}"), bytes)?)
}

/// The recording's messages as its target takes them. profile/FORMAT.md gives the offsets.
fn messages() -> Result<Vec<u8>> {
    let (mut rest, mut messages) = (&RECORDING[24..], Vec::new());
    while let Some((header, tail)) = rest.split_first_chunk::<20>() {
        let len = u32::from_le_bytes([header[9], header[10], header[11], 0]) as usize;
        let message =
            lz4_flex::decompress_size_prepended(&tail[..len]).map_err(|e| e.to_string())?;
        messages.push(header[12]);
        messages.extend((message.len() as u16).to_le_bytes());
        messages.extend(message);
        rest = &tail[len..];
    }
    Ok(messages)
}

fn libraries() -> Result {
    fs::create_dir_all("corpus/elf")?;
    fs::write("target/seed.cc", LIBRARY)?;
    let script = r#"
        build() { g++ -O2 -shared -fPIC -nostdlib -Wl,-z,noseparate-code,-z,norelro target/seed.cc "$@"; }
        out=corpus/elf
        build -gdwarf-5 -o $out/dwarf5
        build -gdwarf-4 -fcf-protection -Wl,-z,ibtplt -o $out/dwarf4
        for method in zlib zlib-gnu zstd; do
            objcopy --compress-debug-sections=$method $out/dwarf5 $out/$method
        done
        objcopy --strip-debug $out/dwarf5 target/seed.mini
        xz -f --check=none target/seed.mini
        objcopy --strip-all --add-gnu-debuglink=$out/dwarf5 \
            --add-section .gnu_debugdata=target/seed.mini.xz $out/dwarf5 $out/stripped
        objcopy -O binary -j .eh_frame_hdr -j .eh_frame $out/dwarf5 target/seed.cfi
    "#;
    if !Command::new("sh").args(["-ec", script]).status()?.success() {
        return Err("cannot build the ELF seeds: run .ci/setup".into());
    }
    let sections = fs::read("target/seed.cfi")?;
    (8..=128i16).step_by(24).try_for_each(|distance| {
        save("cfi", &distance.to_string(), &[&distance.to_le_bytes()[..], &sections].concat())
    })
}

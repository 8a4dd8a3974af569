//! The analyses, on AArch64 code: that of the C library, and some that is written out here.

use std::hint::black_box;
use std::process::Command;

use stacktick_sys::replay::{self, Sparse};

use crate::arch::{Context, Register, decode};
use crate::code::*;
use crate::eh_frame::{Cfa, Saved};
use crate::{Cursor, modules, rule};

fn c_library() -> &'static modules::Module {
    assert!(modules::initialize());
    modules::containing(libc::qsort as *const () as usize).unwrap().module
}

fn written_by(effect: Effect) -> Vec<Register> {
    match effect {
        Effect::Transfer(transfer) => transfer.parts().into_iter().flat_map(written_by).collect(),
        Effect::Clobber(to)
        | Effect::Address(to, _)
        | Effect::Load(to, _)
        | Effect::Mask(to, ..) => vec![to],
        _ => Vec::new(),
    }
}

/// The general registers that an instruction writes, by its text.
fn written_in(mnemonic: &str, operands: &str) -> Vec<Register> {
    let register = |name: &str| match name.trim_matches([' ', '[', ']']) {
        "sp" | "wsp" => Some(Register::SP),
        name => name.strip_prefix(['x', 'w'])?.parse().ok().map(Register),
    };
    let starts = |prefixes: &str| prefixes.split(' ').any(|prefix| mnemonic.starts_with(prefix));
    let is_branch = ["b", "bl", "br", "blr", "ret"].contains(&mnemonic) || starts("cb tb");
    let results = match () {
        () if starts("stx stlx") => 0..1,
        () if is_branch || starts("st cmp cmn tst ccm") => 0..0,
        () if starts("ldp ldnp") => 0..2,
        () if starts("swp ldadd ldset ldclr ldeor") => 1..2,
        () => 0..1,
    };
    let mut found: Vec<_> =
        operands.split(',').take(results.end).skip(results.start).filter_map(register).collect();
    if operands.ends_with("]!") || operands.contains("], ") && !operands.contains("}[") {
        found.extend(
            operands.rsplit_once('[').and_then(|it| register(it.1.split([',', ']']).next()?)),
        );
    }
    found
}

#[test]
fn effects_agree_with_objdump_over_the_c_library() {
    let path = Command::new("aarch64-linux-gnu-gcc").arg("-print-file-name=libc.so.6").output();
    let path = String::from_utf8(path.unwrap().stdout).unwrap();
    let listing = Command::new("aarch64-linux-gnu-objdump").args(["-dw", path.trim()]).output();
    let (listing, mut seen) =
        (String::from_utf8(listing.unwrap().stdout).unwrap(), std::collections::HashSet::new());
    for line in listing.lines() {
        let [_, hex, mnemonic, operands, ..] = line.split('\t').collect::<Vec<_>>()[..] else {
            continue;
        };
        let word = u32::from_str_radix(hex.trim(), 16).unwrap();
        // Memory tags are left to the kernel's and the allocator's own code.
        let is_other = ["svc", ".inst", "ldg", "stg", "st2g", "stzg", "stz2g"].contains(&mnemonic);
        if is_other || !seen.insert(word) {
            continue;
        }
        let code = black_box([0, 0, 0, 0, word]);
        let (effect, _) = decode(&raw const code[4] as usize).unwrap();
        assert_eq!(effect == Effect::Call, ["bl", "blr"].contains(&mnemonic), "{line}");
        let sorted = |registers: Vec<Register>| {
            registers.iter().map(|it| it.0).collect::<std::collections::BTreeSet<_>>()
        };
        let operands = operands.split("//").next().unwrap().trim();
        assert_eq!(sorted(written_by(effect)), sorted(written_in(mnemonic, operands)), "{line}");
    }
    assert!(seen.len() > 50_000, "only {} instructions", seen.len());
}

#[test]
fn inferred_rules_agree_with_the_c_librarys_own() {
    let (library, stack) = (c_library(), black_box(vec![0usize; 1 << 16]));
    let (mut tried, mut agreed, mut wrong) = (0, 0, Vec::new());
    for pc in library.range().step_by(4 * 37) {
        let Some(own) = rule::row_in(library, pc).map(|found| found.row) else { continue };
        let is_usual = matches!(own.return_address, Saved::Unchanged | Saved::At(_));
        if !is_usual
            || !matches!(own.cfa, Cfa::Register(Register::SP, _))
            || crate::arch::is_padding(pc)
        {
            continue;
        }
        let context = Context::of_frame(pc, &raw const stack[1 << 15] as usize, 1);
        tried += 1;
        if let Some(Inference::Row(row)) =
            infer(&Cursor::at_signal(black_box(&context)), &library.range())
        {
            // Just after a store or a load, the register and its slot are both right.
            let is_either = [row, own].iter().any(|it| it.return_address == Saved::Unchanged);
            match row.cfa == own.cfa && (is_either || row.return_address == own.return_address) {
                true => agreed += 1,
                false => wrong.push((pc - library.bias, row, own)),
            }
        }
    }
    println!("{agreed} of {tried} agree, and {} do not", wrong.len());
    assert!(wrong.is_empty() && agreed > 5000 && agreed * 100 > tried * 95, "{wrong:#x?}");
}

const CODE: usize = 0x10_0000;
const CALL: u32 = 0x9400_0000;

fn with_code<T>(code: &[u32], work: impl FnOnce() -> T) -> T {
    let bytes = code.iter().flat_map(|word| word.to_le_bytes()).collect();
    replay::with(Box::leak(Box::new(Sparse(vec![(CODE, bytes)]))), work)
}

#[test]
fn a_long_way_is_read_from_the_instructions_before_its_jump() {
    const BR_X8: u32 = 0xd61f_0100;
    let effect =
        |code: &[u32], index: usize| with_code(code, || decode(CODE + 4 * index).unwrap().0);
    // adrp x8, . + 0x2000; add x8, x8, #0x10
    assert_eq!(effect(&[0xd000_0008, 0x9100_4108, BR_X8], 2), Effect::Jump(CODE + 0x2010));
    // ldr x8, . + 8
    assert_eq!(effect(&[0x5800_0048, BR_X8, 0x1234, 0x7f], 1), Effect::Jump(0x7f_0000_1234));
    // mov x8, #1; movk x8, #2, lsl 16; movk x8, #3, lsl 32
    assert_eq!(
        effect(&[0xd280_0028, 0xf2a0_0048, 0xf2c0_0068, BR_X8], 3),
        Effect::Jump(0x3_0002_0001)
    );
    // ldr x8, [x12]
    assert_eq!(effect(&[0xf940_0188, BR_X8], 1), Effect::JumpToRegister(Register(8)));
}

/// The variable is in the stack's second word at a call that follows `code`.
fn traced(code: &[u32]) -> Option<Home> {
    let end = CODE + 4 * (code.len() + 1);
    let ask = |pc| if pc == end { AtCall::In(Home::Stack(8)) } else { AtCall::Absent };
    with_code(&[code, &[CALL]].concat(), || trace_variable(CODE, CODE..end, ask))
}

#[test]
fn copies_are_undone() {
    // mov w10, w9; str w10, [sp, #8]
    assert_eq!(traced(&[0x2a09_03ea, 0xb900_0bea]), Some(Home::Register(9)));
    // ldp x1, x2, [sp, #32]; stp x1, x2, [sp]
    assert_eq!(traced(&[0xa942_0be1, 0xa900_0be1]), Some(Home::Stack(40)));
    // fmov x1, d17; str x1, [sp, #8]
    assert_eq!(traced(&[0x9e66_0221, 0xf900_07e1]), Some(Home::Vector(17)));
}

#[test]
fn a_value_that_is_made_on_the_way_is_not_traced() {
    // ldr w1, [x2, #12]; lsl x1, x1, #3; ldp x0, x1, [x2]; sub sp, sp, #16
    for maker in [0xb940_0c41, 0xd37d_f021, 0xa940_0440, 0xd100_43ff] {
        assert_eq!(traced(&[maker, 0xf900_07e1]), None, "{maker:x}");
    }
    // str xzr, [sp, #8]
    assert_eq!(traced(&[0xf900_07ff]), None);
}

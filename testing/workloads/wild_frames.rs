//! A Rust host, so with small signal stacks, whose unwind rules lead to unreadable memory. Given
//! an argument, it overflows its stack afterwards.

use std::hint::black_box;

// The rule says that the frame is where rbp points, and rbp points at nothing.
std::arch::global_asm!(
    ".globl wild_frame",
    ".type wild_frame, @function",
    "wild_frame:",
    ".cfi_startproc",
    "push rbp",
    "movabs rbp, 0x7ffffffff000",
    ".cfi_def_cfa rbp, 16",
    "2: dec rdi",
    "jnz 2b",
    "pop rbp",
    "ret",
    ".cfi_endproc",
    ".size wild_frame, . - wild_frame",
);

unsafe extern "C" {
    safe fn wild_frame(rounds: u64);
    safe fn clock() -> i64;
}

fn overflow(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX { 0 } else { black_box(overflow(depth + 1)) }
}

fn main() {
    let work = || {
        while clock() < 600_000 {
            wild_frame(1_000_000);
        }
    };
    let other = std::thread::spawn(work);
    work();
    other.join().unwrap();
    eprintln!("burn_ms={}", clock() / 1000);
    if std::env::args().len() > 1 {
        overflow(0);
    }
    println!("ok");
}

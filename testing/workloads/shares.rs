//! Three functions that time themselves, and print "NAME=MILLISECONDS".

use std::hint::black_box;

unsafe extern "C" {
    /// The process's CPU time in microseconds.
    safe fn clock() -> i64;
}

#[inline(always)]
fn helper(mut x: u64, rounds: u64) -> u64 {
    let mut left = rounds;
    while left > 0 {
        (x, left) = ((x ^ (x >> 7) ^ left) * 31, left - 1); // the hot line
    }
    x
}

macro_rules! timed {
    ($($name:ident: $most:literal),*) => {$(
        #[inline(never)]
        fn $name(seed: &mut u64) -> i64 {
            let start = clock();
            *seed = black_box(helper(*seed, *seed % $most));
            clock() - start
        }
    )*};
}
// Each call lasts many ticks, for the reason given in shares.c.
timed!(large: 120_000_000, medium: 60_000_000, small: 20_000_000);

fn main() {
    let (mut seed, mut used) = (12345, [0; 3]);
    while clock() < 2_000_000 {
        used[0] += large(&mut seed);
        used[1] += medium(&mut seed);
        used[2] += small(&mut seed);
    }
    println!("large={}\nmedium={}\nsmall={}", used[0] / 1000, used[1] / 1000, used[2] / 1000);
}

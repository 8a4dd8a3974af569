//! loom's types cannot be in a static or in zeroed memory. These can. During a check each stands for
//! one of loom's, which it is given by its address.

use core::cell::{self, RefCell};
use core::sync::atomic as real;
pub use core::sync::atomic::Ordering;

use crate::with_std::*;
use std::rc::Rc;

const PLACES: usize = 160;

/// Its word holds the value's difference from the one that was there before the check.
#[derive(Default)]
struct Place {
    word: loom::sync::atomic::AtomicU64,
    cell: loom::cell::Cell<()>,
}

#[derive(Default)]
struct Execution {
    /// They are made at the start, since loom takes that for a write.
    places: Vec<Rc<Place>>,
    addresses: Vec<usize>,
}

thread_local! {
    /// All of loom's threads run on the test's own.
    static EXECUTION: RefCell<Execution> = RefCell::default();
}

fn place_of<T>(value: &T) -> Option<Rc<Place>> {
    let address = core::ptr::from_ref(value) as usize;
    EXECUTION.with_borrow_mut(|Execution { places, addresses }| {
        if !places.is_empty() && !addresses.contains(&address) {
            addresses.push(address);
            assert!(addresses.len() <= PLACES, "the check uses too many atomics");
        }
        places.get(addresses.iter().position(|&known| known == address)?).cloned()
    })
}

/// Runs `scenario` in every order with at most so many preemptions. Each run starts from the state
/// that the atomics have now.
pub fn check(preemptions: usize, scenario: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    (builder.preemption_bound, builder.max_branches) = (Some(preemptions), 10_000);
    builder.check(move || {
        let places = (0..PLACES).map(|_| Rc::default()).collect();
        EXECUTION.set(Execution { places, addresses: Vec::new() });
        scenario();
        EXECUTION.take();
    });
}

/// Runs both at once, and gives their results.
pub fn race<A: 'static, B: 'static>(
    first: impl FnOnce() -> A + 'static,
    second: impl FnOnce() -> B + 'static,
) -> (A, B) {
    fn start<T: 'static>(work: impl FnOnce() -> T + 'static) -> impl FnOnce() -> T {
        let builder = loom::thread::Builder::new().stack_size(1 << 16);
        let result = Rc::new(RefCell::new(None));
        let job = AssertSend((work, result.clone()));
        let thread = builder.spawn(move || job.run());
        move || {
            assert!(thread.is_ok_and(|thread| thread.join().is_ok()));
            result.take().unwrap_or_else(|| std::process::abort())
        }
    }
    let (first, second) = (start(first), start(second));
    (first(), second())
}

struct AssertSend<T>(T);

// SAFETY: all of loom's threads run on one real thread.
unsafe impl<T> Send for AssertSend<T> {}

impl<T, W: FnOnce() -> T> AssertSend<(W, Rc<RefCell<Option<T>>>)> {
    fn run(self) {
        let (work, result) = self.0;
        let value = work();
        result.replace(Some(value));
    }
}

fn is_checking() -> bool {
    EXECUTION.with_borrow(|execution| !execution.places.is_empty())
}

pub fn fence(order: Ordering) {
    if is_checking() { loom::sync::atomic::fence(order) } else { real::fence(order) }
}

/// In place of a wait in the kernel. Returns whether a check is running.
pub(crate) fn let_others_run() -> bool {
    is_checking().then(loom::thread::yield_now).is_some()
}

/// loom takes such an access for a weaker one, but models the fence. So it gets one between any two.
fn fenced<T>(order: Ordering, access: impl FnOnce() -> T) -> T {
    if order == Ordering::SeqCst {
        fence(order);
    }
    access()
}

/// Memory that one thread at a time may use. A check fails if two uses are not ordered.
#[repr(transparent)]
pub struct UnsafeCell<T>(cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    pub const fn new(value: T) -> Self {
        Self(cell::UnsafeCell::new(value))
    }

    pub fn get(&self) -> *mut T {
        place_of(self).inspect(|place| place.cell.set(()));
        self.0.get()
    }
}

macro_rules! atomic {
    ($name:ident $(<$of:ident>)?, $value:ty, $from_bits:expr) => {
        #[repr(transparent)]
        #[derive(Default)]
        pub struct $name$(<$of>)?(real::$name$(<$of>)?);

        impl$(<$of>)? $name$(<$of>)? {
            pub const fn new(value: $value) -> Self {
                Self(real::$name::new(value))
            }

            pub fn as_ptr(&self) -> *mut $value {
                self.0.as_ptr()
            }

            fn encode(&self, value: $value) -> u64 {
                value as u64 ^ self.0.load(Ordering::Relaxed) as u64
            }

            fn decode(&self, word: u64) -> $value {
                $from_bits(word ^ self.0.load(Ordering::Relaxed) as u64)
            }

            pub fn load(&self, order: Ordering) -> $value {
                let Some(place) = place_of(self) else { return self.0.load(order) };
                self.decode(fenced(order, || place.word.load(order)))
            }

            pub fn store(&self, value: $value, order: Ordering) {
                let Some(place) = place_of(self) else { return self.0.store(value, order) };
                fenced(order, || place.word.store(self.encode(value), order));
            }

            pub fn swap(&self, value: $value, order: Ordering) -> $value {
                let Some(place) = place_of(self) else { return self.0.swap(value, order) };
                self.decode(fenced(order, || place.word.swap(self.encode(value), order)))
            }

            pub fn compare_exchange(
                &self,
                old: $value,
                new: $value,
                success: Ordering,
                failure: Ordering,
            ) -> Result<$value, $value> {
                let Some(place) = place_of(self) else {
                    return self.0.compare_exchange(old, new, success, failure);
                };
                let (old, new) = (self.encode(old), self.encode(new));
                let found = fenced(success, || place.word.compare_exchange(old, new, success, failure));
                found.map(|word| self.decode(word)).map_err(|word| self.decode(word))
            }

            pub fn fetch_update(
                &self,
                success: Ordering,
                failure: Ordering,
                mut change: impl FnMut($value) -> Option<$value>,
            ) -> Result<$value, $value> {
                let mut old = self.load(failure);
                loop {
                    match self.compare_exchange(old, change(old).ok_or(old)?, success, failure) {
                        Err(found) => old = found,
                        done => return done,
                    }
                }
            }
        }
    };
}

macro_rules! integers {
    ($($name:ident: $value:ty),*) => {$(
        atomic!($name, $value, |bits| bits as $value);

        impl $name {
            fn change(&self, order: Ordering, change: impl Fn($value) -> $value) -> $value {
                let changed = self.fetch_update(order, Ordering::Relaxed, |old| Some(change(old)));
                changed.unwrap_or_else(|old| old)
            }

            pub fn fetch_add(&self, amount: $value, order: Ordering) -> $value {
                self.change(order, |old| old.wrapping_add(amount))
            }

            pub fn fetch_sub(&self, amount: $value, order: Ordering) -> $value {
                self.change(order, |old| old.wrapping_sub(amount))
            }

            pub fn fetch_or(&self, bits: $value, order: Ordering) -> $value {
                self.change(order, |old| old | bits)
            }
        }

        impl From<$value> for $name {
            fn from(value: $value) -> Self {
                Self::new(value)
            }
        }
    )*};
}

integers!(AtomicU8: u8, AtomicU16: u16, AtomicI32: i32, AtomicU32: u32, AtomicU64: u64, AtomicUsize: usize);
atomic!(AtomicBool, bool, |bits| bits != 0);
atomic!(AtomicPtr<T>, *mut T, |bits| bits as *mut T);

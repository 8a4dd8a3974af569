//! Waits for the locks of Rust's standard library, and waits for work, which make the same system call.

use std::sync::{Condvar, Mutex, RwLock, mpsc};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

const HOLD: Duration = Duration::from_millis(400);

fn timed<T>(name: &str, wait: impl FnOnce() -> T) {
    let start = Instant::now();
    wait();
    println!("{name}={}", start.elapsed().as_nanos());
}

#[inline(never)]
fn for_mutex(lock: &Mutex<()>) {
    timed("for_mutex", || drop(lock.lock()));
}

#[inline(never)]
fn for_writer(lock: &RwLock<()>) {
    timed("for_writer", || drop(lock.read()));
}

#[inline(never)]
fn for_work(work: &mpsc::Receiver<()>) {
    let lock = Mutex::new(());
    drop(Condvar::new().wait_timeout(lock.lock().unwrap(), HOLD / 2));
    let _ = work.recv();
}

fn main() {
    let (mutex, shared, (sender, work)) = (Mutex::new(()), RwLock::new(()), mpsc::channel());
    scope(|scope| {
        let held = (mutex.lock(), shared.write(), sender);
        scope.spawn(|| for_mutex(&mutex));
        scope.spawn(|| for_writer(&shared));
        scope.spawn(move || for_work(&work));
        sleep(HOLD);
        drop(held);
    });
}

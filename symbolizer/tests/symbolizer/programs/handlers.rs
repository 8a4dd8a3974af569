use std::pin::pin;
use std::task::{Context, Waker};

unsafe extern "C" {
    safe fn mark(name: *const std::ffi::c_char);
}

async fn handler_big() {
    mark(c"big".as_ptr()); // in big
    mark(c"later".as_ptr());
}

async fn handler_small() {
    mark(c"small".as_ptr()); // in small
}

fn main() {
    let mut context = Context::from_waker(Waker::noop());
    let _ = pin!(handler_big()).poll(&mut context);
    let _ = pin!(handler_small()).poll(&mut context);
    (0..1).for_each(|_| mark(c"closure".as_ptr()));
    std::hint::black_box(());
}

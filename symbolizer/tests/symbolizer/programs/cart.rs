unsafe extern "C" {
    safe fn mark(name: *const std::ffi::c_char);
}

trait Total {
    fn total(&self);
}

struct Cart;

#[inline(always)]
fn add() {
    mark(c"method".as_ptr()); // in add
}

impl Total for Cart {
    #[inline(never)]
    fn total(&self) {
        add(); // in total
        std::hint::black_box(());
    }
}

fn main() {
    Cart.total();
}

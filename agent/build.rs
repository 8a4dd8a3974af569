fn main() {
    // Our own uses of a hook's name mean the hook, however the library is loaded.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-Bsymbolic");
    // Signal handlers and thread destructors point into the library for good.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}

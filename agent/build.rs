fn main() {
    // Our own uses of a hook's name mean the hook, however the library is loaded. Plain -Bsymbolic
    // would also make `dlsym` find the hook in place of the real function.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-Bsymbolic-functions");
    // Signal handlers and thread destructors point into the library for good.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}

use jni_sys::JavaVM;
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WalkerChoice {
    #[default]
    Auto,
    Vm,
    Asgct,
}
pub fn before_creation(_library: usize, _choice: WalkerChoice) {}
/// # Safety
pub unsafe fn after_creation(_vm: *mut JavaVM) {}
/// # Safety
pub unsafe fn on_load(_vm: *mut JavaVM, _choice: WalkerChoice) {}

//! Labels go to the agent if it is loaded, and otherwise to the sampler that is linked in.

use std::sync::LazyLock;

use stacktick_sys::symbols::{self, Scope};

/// The start of `stacktick_api` in bindings/c/stacktick.h.
#[repr(C)]
pub(crate) struct Agent {
    push_label: unsafe extern "C" fn(*const u8, usize, *const u8, usize),
    pop_label: extern "C" fn(),
}

pub(crate) static AGENT: LazyLock<Option<&Agent>> = LazyLock::new(|| {
    let api = symbols::find(Scope::Default, c"stacktick_api_v1")?;
    // SAFETY: the agent, which is never unloaded, gives the name this type.
    Some(unsafe { &*(api as *const Agent) })
});

/// Runs `work`, and gives the samples that this thread takes meanwhile the label `key=value`.
///
/// Calls nest. Of two labels with one key the inner counts, and an empty value hides the outer.
/// The texts are copied, and nothing is allocated after a thread's first call.
///
/// ```
/// let total = stacktick_embed::with_label("endpoint", "/cart", || (1..=10).sum::<u32>());
/// assert_eq!(total, 55);
/// ```
#[inline]
pub fn with_label<T>(key: &str, value: &str, work: impl FnOnce() -> T) -> T {
    struct Pop(Option<&'static Agent>);

    impl Drop for Pop {
        #[inline]
        fn drop(&mut self) {
            self.0.map_or_else(stacktick_sampler::pop_label, |agent| (agent.pop_label)());
        }
    }

    let agent = *AGENT;
    match agent {
        // SAFETY: the texts have these sizes, and are copied.
        Some(agent) => unsafe {
            (agent.push_label)(key.as_ptr(), key.len(), value.as_ptr(), value.len());
        },
        None => stacktick_sampler::push_label(key.as_bytes(), value.as_bytes()),
    }
    let _pop = Pop(agent);
    work()
}

//! All instructions have one length, and the decoder needs no shortcut.

pub fn plain_length(_pc: usize) -> Option<usize> {
    None
}

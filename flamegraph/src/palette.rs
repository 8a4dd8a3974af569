//! The colour of each kind of frame, which the SVG and the viewer share.

use stacktick_profile::FrameKind;

pub(crate) struct Swatch {
    pub label: &'static str,
    /// `0xRRGGBB`, under dark text.
    pub light: u32,
    /// Under light text.
    pub dark: u32,
}

const fn swatch(label: &'static str, light: u32, dark: u32) -> Swatch {
    Swatch { label, light, dark }
}

/// As in other profilers, Java is green, a VM's C++ yellow and native code red.
/// The viewer takes the first for its root and its groups.
pub(crate) const PALETTE: [Swatch; 14] = [
    swatch("Not code", 0xd5d9e0, 0x434a58),
    swatch("Java", 0x9bd9a5, 0x2f7046),
    swatch("C2 compiled", 0x6fcb8f, 0x1d7a4c),
    swatch("C1 compiled", 0xc0e08a, 0x55702a),
    swatch("Interpreted", 0xb3cdf5, 0x3b5c94),
    swatch("Inlined Java", 0x8fdcd8, 0x1f7275),
    swatch("VM", 0xf3d57a, 0x806619),
    swatch("VM stub", 0xcdbcf2, 0x61509a),
    swatch("Native", 0xf7a590, 0x9c4737),
    swatch("Inlined native", 0xfbcdb0, 0x8a5a3e),
    swatch("Kernel", 0xf5ab52, 0x9e5512),
    swatch("Unknown kind", 0xf6c089, 0x8f5a2a),
    swatch("Dart", 0x8ccdf7, 0x1c6796),
    swatch("Class", 0xf2b3dc, 0x8f3f74),
];

/// An index into [`PALETTE`].
pub(crate) fn color_of(kind: FrameKind, inlined: bool) -> u8 {
    use FrameKind::*;
    match (kind, inlined) {
        (Marker, _) => 0,
        (Java | C2 | C1 | Interpreted, true) => 5,
        (Java, _) => 1,
        (C2, _) => 2,
        (C1, _) => 3,
        (Interpreted, _) => 4,
        (Vm, _) => 6,
        (Stub, _) => 7,
        (Native, false) => 8,
        (Native, true) => 9,
        (Kernel, _) => 10,
        (Unknown, _) => 11,
        (Dart, _) => 12,
        (Class, _) => 13,
    }
}

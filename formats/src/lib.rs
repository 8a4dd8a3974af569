//! Other tools' profile formats. Writers buffer their own output.

mod folded;
mod numbering;
mod pprof;

pub use folded::write_folded;
pub use pprof::write_pprof;

use stacktick_profile::Unit;

/// pprof, speedscope and our JSON agree on these.
fn unit_name(unit: Unit) -> &'static str {
    match unit {
        Unit::Count => "count",
        Unit::Nanoseconds => "nanoseconds",
        Unit::Bytes => "bytes",
    }
}

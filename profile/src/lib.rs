//! The profile model, the recording format, filters and aggregation.
//!
//! Internal to stacktick: any release may change it.

mod audit;
mod compiled;
mod frame;
mod memory;
mod merge;
mod model;
pub mod query;
pub mod recording;
pub mod secrets;
mod table;
mod timeline;

pub use audit::{Audit, CpuAccount, Escape};
pub use compiled::{Compilation, CompilationId, CompiledAddress, ConstantField, InlinedScope};
pub use frame::{Doubt, Frame, FrameKind, Function, Line, Location, Marker, Module, NativeAddress};
pub use memory::{Account, MemoryPart, MemoryReading};
pub use merge::merge;
pub use model::{
    Event, Freed, Holding, LabelSet, Loss, Process, Profile, Sample, Sighting, StackNode,
};
pub use model::{Thread, ThreadRole, ThreadState, Unit};
pub use table::{Id, Interner, Table};
pub use timeline::{Pause, PauseCoverage, Span, SpanName, ThreadKey, Timeline};

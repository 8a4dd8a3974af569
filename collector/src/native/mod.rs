//! Native frames: their module, and a name from its symbol table, so that a library which is
//! deleted or replaced before the report keeps its names. DWARF is left to the symbolizer.

mod files;
mod loaded;
mod symbols;

use std::path::PathBuf;

use rustc_hash::FxHashMap;
use stacktick_profile::recording::{FunctionName, StreamWriter};
use stacktick_profile::{Frame, FrameKind, Id, Location, Module, NativeAddress};
use stacktick_unwind::NativeFrame;
use stacktick_unwind::modules::{self, ModuleId};
use stacktick_vm_shim::Resolver;

use self::files::Files;
use self::symbols::Symbols;

const UNKNOWN_CODE: &str = "[unknown]";
/// Symbol tables are dropped, to be read again on demand, past either of these.
const MOST_OPEN_TABLES: usize = 128;
const MOST_SYMBOLS: usize = 1 << 20;
/// A VM that has been met at this many addresses runs long enough to repay a digest of its rules.
const WORTH_A_DIGEST: usize = 256;

#[derive(Default)]
pub struct NativeFrames {
    files: Files,
    descriptions: FxHashMap<ModuleId, Module>,
    tables: FxHashMap<ModuleId, Option<Symbols>>,
    locations: FxHashMap<(ModuleId, usize), Id<Location>>,
    has_warned: bool,
    vm_locations: usize,
}

impl NativeFrames {
    pub fn hold(&mut self, path: PathBuf) {
        self.files.hold(path);
    }

    pub fn close_files(&mut self) {
        (self.files, self.tables) = Default::default();
    }

    pub fn forget(&mut self) {
        self.locations.clear();
    }

    pub fn location(
        &mut self,
        frame: NativeFrame,
        vm: Option<&dyn Resolver>,
        writer: &mut StreamWriter,
    ) -> Id<Location> {
        if let Some(&known) = frame.module.and_then(|id| self.locations.get(&(id, frame.address))) {
            return known;
        }
        let Some((id, loaded)) = frame.module.and_then(|id| Some((id, modules::get(id)?))) else {
            if modules::is_full() && !std::mem::replace(&mut self.has_warned, true) {
                let limit = modules::MAX_MODULES;
                writer.warning(&format!(
                    "libraries past the first {limit} are shown as {UNKNOWN_CODE}"
                ));
            }
            return writer.named_location(UNKNOWN_CODE, FrameKind::Stub);
        };
        self.open(id, loaded);
        let (module, offset) =
            (&self.descriptions[&id], frame.address.wrapping_sub(loaded.bias) as u64);
        let name = self.tables[&id].as_ref().and_then(|table| table.name_at(offset));
        let name = name.unwrap_or_else(|| module.unnamed_frame(offset));
        let function = writer.function(FunctionName { name: &name, ..FunctionName::default() });
        let kind =
            if vm.is_some_and(|vm| vm.owns(loaded)) { FrameKind::Vm } else { FrameKind::Native };
        if kind == FrameKind::Vm {
            self.vm_locations += 1;
            if self.vm_locations > WORTH_A_DIGEST {
                stacktick_unwind::digest_rules_near(frame.address);
            }
        }
        let address = NativeAddress { module: writer.module(module, loaded.bias as u64), offset };
        let location = writer.location(Some(address), &[Frame::new(function, kind)]);
        self.locations.insert((id, frame.address), location);
        location
    }

    fn open(&mut self, id: ModuleId, loaded: &'static modules::Module) {
        if self.tables.contains_key(&id) {
            return;
        }
        let symbols: usize = self.tables.values().flatten().map(Symbols::len).sum();
        if self.tables.len() >= MOST_OPEN_TABLES || symbols > MOST_SYMBOLS {
            self.tables.clear();
        }
        let (description, file) = self.files.find(loaded);
        self.descriptions.entry(id).or_insert(description);
        self.tables
            .insert(id, file.and_then(Symbols::of_file).or_else(|| Symbols::of_memory(loaded)));
    }
}

//! Native frames: their module, and a name from its symbol table, so that a library which is
//! deleted or replaced before the report keeps its names. DWARF is left to the symbolizer.

mod debug_frame;
mod files;
mod functions;
mod reader;
mod symbols;

use std::fs::File;
use std::path::PathBuf;

use rustc_hash::FxHashMap;
use stacktick_profile::recording::{FunctionName, StreamWriter};
use stacktick_profile::{Frame, FrameKind, Function, Id, Location, Module, NativeAddress};
use stacktick_sys::{loader, proc};
use stacktick_unwind::NativeFrame;
use stacktick_unwind::arch::{self, Skid};
use stacktick_unwind::modules::{self, ModuleId};
use stacktick_vm_shim::Resolver;
use stacktick_vm_shim::skid::{Running, Skids};

use self::files::Files;
use self::functions::Functions;
use self::symbols::Symbols;

const UNKNOWN_CODE: &str = "[unknown]";
/// Symbol tables are dropped, to be read again on demand, past either of these.
const MOST_OPEN_TABLES: usize = 128;
const MOST_SYMBOLS: usize = 1 << 20;
/// Copies of `.debug_frame` are never freed, as a handler may be reading them.
const MOST_COPIED_RULES: usize = 16 << 20;
/// A VM that has been met at this many addresses runs long enough to repay a digest of its rules.
const WORTH_A_DIGEST: usize = 256;

#[derive(Default)]
pub struct NativeFrames {
    files: Files,
    descriptions: FxHashMap<ModuleId, Module>,
    tables: FxHashMap<ModuleId, Functions>,
    skids: Skids,
    copied_rules: usize,
    locations: FxHashMap<(ModuleId, usize), Id<Location>>,
    /// By the start of their symbol, whose name costs a system call.
    functions: FxHashMap<(ModuleId, u64), Id<Function>>,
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
        self.functions.clear();
    }

    /// Comes before the first sample, since a walk cannot wait for the rules that it needs.
    pub fn prepare_executable(&mut self) {
        let found = loader::executable().and_then(|it| modules::containing(it.start));
        if let Some((found, file)) = found.zip(File::open(proc::own("exe")).ok()) {
            self.copy_rules(found.module, &file);
        }
    }

    /// Moves the innermost frame of a timer's sample to the instruction that was running. `None`
    /// if that was the call in `caller`.
    pub fn blame(
        &mut self,
        top: NativeFrame,
        caller: Option<NativeFrame>,
        skid: Skid,
    ) -> Option<NativeFrame> {
        match self.running(top, skid) {
            Some(Running::At(address)) => Some(NativeFrame { address, ..top }),
            Some(Running::Entry) if caller.is_some_and(|caller| may_call(caller, top)) => None,
            _ => Some(top),
        }
    }

    fn running(&mut self, top: NativeFrame, skid: Skid) -> Option<Running> {
        let id = top.module?;
        let loaded = modules::get(id).filter(|loaded| loaded.is_current())?;
        let offset = top.address.wrapping_sub(loaded.bias) as u64;
        let code = self.open(id, loaded).stated_bounds(offset)?;
        let [start, end] = [code.start, code.end].map(|at| loaded.bias.wrapping_add(at as usize));
        Some(self.skids.running(start..end, id.0.into(), top.address, skid))
    }

    pub fn name(&mut self, frame: NativeFrame) -> Option<String> {
        let (id, loaded) = (frame.module?, modules::get(frame.module?)?);
        self.open(id, loaded).describe(frame.address.wrapping_sub(loaded.bias) as u64).1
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
        let offset = frame.address.wrapping_sub(loaded.bias) as u64;
        let function = self.function(id, loaded, offset, writer);
        let kind =
            if vm.is_some_and(|vm| vm.owns(loaded)) { FrameKind::Vm } else { FrameKind::Native };
        if kind == FrameKind::Vm {
            self.vm_locations += 1;
            if self.vm_locations > WORTH_A_DIGEST {
                stacktick_unwind::digest_rules_near(frame.address);
            }
        }
        let module = writer.module(&self.descriptions[&id], loaded.bias as u64);
        let address = NativeAddress { module, offset };
        let location = writer.location(Some(address), &[Frame::new(function, kind)]);
        self.locations.insert((id, frame.address), location);
        location
    }

    fn function(
        &mut self,
        id: ModuleId,
        loaded: &'static modules::Module,
        offset: u64,
        writer: &mut StreamWriter,
    ) -> Id<Function> {
        let key = self.open(id, loaded).symbol_bounds(offset).map(|code| (id, code.start));
        if let Some(&known) = key.and_then(|key| self.functions.get(&key)) {
            return known;
        }
        let (start, name) = self.open(id, loaded).describe(offset);
        let name = name.unwrap_or_else(|| self.descriptions[&id].unnamed_frame(start));
        let function = writer.function(FunctionName { name: &name, ..FunctionName::default() });
        self.functions.extend(key.map(|key| (key, function)));
        function
    }

    fn open(&mut self, id: ModuleId, loaded: &'static modules::Module) -> &mut Functions {
        if !self.tables.contains_key(&id) {
            let symbols: usize = self.tables.values().map(Functions::len).sum();
            if self.tables.len() >= MOST_OPEN_TABLES || symbols > MOST_SYMBOLS {
                self.tables.clear();
            }
            let (description, file) = self.files.find(loaded);
            self.descriptions.entry(id).or_insert(description);
            file.iter().for_each(|file| self.copy_rules(loaded, file));
            let symbols = file.and_then(Symbols::of_file).or_else(|| Symbols::of_memory(loaded));
            self.tables.insert(id, Functions::new(loaded, symbols.unwrap_or_default()));
        }
        self.tables.get_mut(&id).expect("it is there, or was just put there")
    }

    fn copy_rules(&mut self, loaded: &modules::Module, file: &File) {
        let room = MOST_COPIED_RULES.saturating_sub(self.copied_rules);
        if loaded.debug_frame().is_none()
            && let Some(rules) = debug_frame::rules_of(file, room)
        {
            self.copied_rules += rules.len();
            loaded.set_debug_frame(Box::leak(rules));
        }
    }
}

/// A direct call of anything else has reached the function by a jump, which left no frame.
fn may_call(caller: NativeFrame, function: NativeFrame) -> bool {
    let return_address = caller.address + 1;
    arch::follows_call(return_address)
        && arch::call_target(return_address).is_none_or(|target| target == function.address)
}

//! A chunk's stacks, threads and classes as rows of the profile, each converted once.

use rustc_hash::FxHashMap;
use stacktick_profile::{Frame, FrameKind, Function, Id, LabelSet, Line, Location, Marker};
use stacktick_profile::{Process, StackNode, Thread, ThreadRole};

use super::chunk::{Chunk, Value};
use crate::error::Result;
use crate::import::{Import, UNKNOWN, is_marker};
use crate::jfr::{CLASS_LABEL, NATIVE_DESCRIPTOR, NATIVE_MODIFIER, class_name, frame_type};

/// A frame's method, line, bytecode index and type.
type FrameKey = [u64; 4];

pub struct Constants<'a> {
    chunk: &'a Chunk<'a>,
    process: Id<Process>,
    /// To the JDK, "JIT compiled" is any tier; to async-profiler it is C2.
    compiled: FrameKind,
    stacks: FxHashMap<u64, Option<Id<StackNode>>>,
    frames: FxHashMap<FrameKey, Id<Location>>,
    /// By method and frame type.
    methods: FxHashMap<(u64, u64), Frame>,
    threads: FxHashMap<u64, Id<Thread>>,
    classes: FxHashMap<u64, Option<Id<LabelSet>>>,
}

impl<'a> Constants<'a> {
    pub fn new(chunk: &'a Chunk<'a>, process: Id<Process>, by_async_profiler: bool) -> Self {
        Self {
            chunk,
            process,
            compiled: if by_async_profiler { FrameKind::C2 } else { FrameKind::Java },
            stacks: FxHashMap::default(),
            frames: FxHashMap::default(),
            methods: FxHashMap::default(),
            threads: FxHashMap::default(),
            classes: FxHashMap::default(),
        }
    }

    /// `None` if the chunk should hold the stack and does not.
    pub fn stack(
        &mut self,
        trace: Value<'a>,
        import: &mut Import,
    ) -> Result<Option<Id<StackNode>>> {
        if let Some(&known) = self.stacks.get(&trace.number()) {
            return Ok(known);
        }
        let [truncated, frames] = self.chunk.fields(trace, ["truncated", "frames"])?;
        let mut path = Vec::new();
        for frame in self.chunk.elements(frames) {
            path.push(self.location(frame?, import)?);
        }
        let root = (truncated.number() != 0).then(|| import.marker(Marker::Truncated));
        let is_missing = trace.number() != 0 && matches!(frames, Value::None);
        let stack = import.extend(root, path.into_iter().rev())?;
        let stack = stack.or_else(|| (!is_missing).then(|| import.marker(Marker::NoJavaFrame)));
        self.stacks.insert(trace.number(), stack);
        Ok(stack)
    }

    fn location(&mut self, frame: Value<'a>, import: &mut Import) -> Result<Id<Location>> {
        let fields = self.chunk.fields(frame, ["method", "lineNumber", "bytecodeIndex", "type"])?;
        let key @ [_, line, bytecode_index, _] = fields.map(Value::number);
        if let Some(&known) = self.frames.get(&key) {
            return Ok(known);
        }
        let mut frame = self.method(fields[0], fields[3], import)?;
        if frame.line != Line::NativeMethod {
            frame.line = Line::from_code((line as i32).max(0).into());
            let is_java = !import.builder.profile.functions[frame.function].signature.is_empty();
            frame.bytecode_index = u32::try_from(bytecode_index as i32).ok().filter(|_| is_java);
        }
        let location = import.frame(frame)?;
        self.frames.insert(key, location);
        Ok(location)
    }

    fn method(
        &mut self,
        method: Value<'a>,
        frame_type: Value<'a>,
        import: &mut Import,
    ) -> Result<Frame> {
        let (chunk, key) = (self.chunk, (method.number(), frame_type.number()));
        if let Some(&known) = self.methods.get(&key) {
            return Ok(known);
        }
        let [class, name, descriptor, modifiers, hidden] =
            chunk.fields(method, ["type", "name", "descriptor", "modifiers", "hidden"])?;
        let (name, signature) = (chunk.text(name)?, chunk.text(descriptor)?);
        let frame_type = chunk.text(frame_type)?;
        let kind = match frame_type.as_str() {
            _ if name.is_empty() || is_marker(&name) => FrameKind::Marker,
            frame_type::CPP => FrameKind::Vm,
            frame_type::KERNEL => FrameKind::Kernel,
            _ if signature == NATIVE_DESCRIPTOR || signature.is_empty() => FrameKind::Native,
            frame_type::INTERPRETED => FrameKind::Interpreted,
            frame_type::C1 => FrameKind::C1,
            frame_type::COMPILED => self.compiled,
            _ => FrameKind::Java,
        };
        let frame = match kind {
            FrameKind::Marker if name.is_empty() => import.named(UNKNOWN, kind)?,
            FrameKind::Marker | FrameKind::Kernel | FrameKind::Native => {
                import.named(&name, kind)?
            }
            FrameKind::Vm => {
                // async-profiler says "C++" of any mangled name, whatever its library.
                let is_vm = self.class_name(class)?.starts_with("libjvm");
                import.named(&name, if is_vm { kind } else { FrameKind::Native })?
            }
            _ => {
                let class = self.class_name(class)?;
                let name = if class.is_empty() { name } else { format!("{class}.{name}") };
                let function =
                    import.function(Function { name, file: source_file(&class), signature })?;
                let is_native = modifiers.number() & NATIVE_MODIFIER != 0;
                Frame {
                    line: if is_native { Line::NativeMethod } else { Line::Unknown },
                    inlined: frame_type == frame_type::INLINED,
                    hidden: hidden.number() != 0,
                    ..Frame::new(function, if is_native { FrameKind::Java } else { kind })
                }
            }
        };
        self.methods.insert(key, frame);
        Ok(frame)
    }

    fn class_name(&self, class: Value<'a>) -> Result<String> {
        let [name] = self.chunk.fields(class, ["name"])?;
        Ok(class_name::readable(&self.chunk.text(name)?))
    }

    pub fn class_label(
        &mut self,
        class: Value<'a>,
        import: &mut Import,
    ) -> Result<Option<Id<LabelSet>>> {
        if let Some(&known) = self.classes.get(&class.number()) {
            return Ok(known);
        }
        let name = self.class_name(class)?;
        import.spend_row(name.len())?;
        let labels =
            (!name.is_empty()).then(|| import.builder.labels(vec![(CLASS_LABEL.into(), name)]));
        self.classes.insert(class.number(), labels);
        Ok(labels)
    }

    pub fn thread(&mut self, thread: Value<'a>, import: &mut Import) -> Result<Id<Thread>> {
        if let Some(&known) = self.threads.get(&thread.number()) {
            return Ok(known);
        }
        let [os_name, os_id, java_name, java_id, is_virtual] = self
            .chunk
            .fields(thread, ["osName", "osThreadId", "javaName", "javaThreadId", "virtual"])?;
        let (tid, role) = match is_virtual.number() {
            0 => (os_id.number(), ThreadRole::Application),
            _ => (java_id.number(), ThreadRole::Virtual),
        };
        let mut name = self.chunk.text(java_name)?;
        if name.is_empty() {
            name = self.chunk.text(os_name)?;
        }
        // async-profiler's way of saying that it knows no name.
        if name == format!("[tid={tid}]") {
            name.clear();
        }
        import.spend_row(name.len())?;
        let id = import.builder.thread(Thread { process: self.process, tid, name, role });
        self.threads.insert(thread.number(), id);
        Ok(id)
    }
}

/// JFR stores lines but no file names, so this follows Java's convention.
fn source_file(class: &str) -> String {
    let outer = class.split('$').next().unwrap_or_default();
    match outer.rsplit('.').next() {
        Some(name) if !name.is_empty() => format!("{name}.java"),
        _ => String::new(),
    }
}

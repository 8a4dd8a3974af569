//! The types that we write, and the metadata event that describes them.
//!
//! Names and the order of fields are those that the JDK and async-profiler share, because some
//! readers take the order for granted.

use super::buffer::Buffer;
use crate::jfr::METADATA_EVENT;
use crate::numbering::Numbering;

/// The numbers are the types' ids.
#[derive(Clone, Copy, PartialEq)]
pub enum TypeId {
    Boolean = 4,
    Int,
    Long,
    Text,
    Class = 20,
    ClassLoader,
    Package,
    Thread,
    ThreadState,
    Symbol,
    Method,
    FrameType,
    StackFrame,
    StackTrace,
    ExecutionSample = 101,
    WallClockSample,
    AllocationSample,
    MonitorEnter,
    ActiveSetting,
    ActiveRecording,
    LiveObject,
    ThreadPark,
    Malloc,
    Free,
    Label = 200,
    ContentType,
    Timestamp,
    Timespan,
    DataAmount,
    MemoryAddress,
}

#[derive(Clone, Copy)]
enum Field {
    Plain(&'static str, TypeId),
    Constant(&'static str, TypeId),
    Array(&'static str, TypeId),
    /// A long, with the annotation that gives its unit.
    Measure(&'static str, TypeId, &'static str),
    /// Mission Control passes over a lock whose address is not marked as one.
    Address,
}

#[derive(Clone, Copy)]
enum Role {
    Value,
    /// Readers show its one field in its place.
    Wrapper,
    Event(&'static str),
    Annotation,
    Unit,
}

use Field::{Address, Array, Constant, Measure, Plain};

const START: Field = Measure("startTime", TypeId::Timestamp, "TICKS");
const DURATION: Field = Measure("duration", TypeId::Timespan, "TICKS");
const SAMPLED: Field = Constant("sampledThread", TypeId::Thread);
const THREAD: Field = Constant("eventThread", TypeId::Thread);
const STACK: Field = Constant("stackTrace", TypeId::StackTrace);
const STATE: Field = Constant("state", TypeId::ThreadState);
const SYMBOL: Field = Constant("name", TypeId::Symbol);
const MODIFIERS: Field = Plain("modifiers", TypeId::Int);
const VALUE: Field = Plain("value", TypeId::Text);

#[rustfmt::skip]
const TYPES: &[(TypeId, &str, Role, &[Field])] = &[
    (TypeId::Boolean, "boolean", Role::Value, &[]),
    (TypeId::Int, "int", Role::Value, &[]),
    (TypeId::Long, "long", Role::Value, &[]),
    (TypeId::Text, "java.lang.String", Role::Value, &[]),
    (TypeId::Class, "java.lang.Class", Role::Value,
        &[Constant("classLoader", TypeId::ClassLoader), SYMBOL, Constant("package", TypeId::Package), MODIFIERS]),
    (TypeId::ClassLoader, "jdk.types.ClassLoader", Role::Value, &[Constant("type", TypeId::Class), SYMBOL]),
    (TypeId::Package, "jdk.types.Package", Role::Value, &[SYMBOL]),
    (TypeId::Thread, "java.lang.Thread", Role::Value,
        &[Plain("osName", TypeId::Text), Plain("osThreadId", TypeId::Long), Plain("javaName", TypeId::Text),
          Plain("javaThreadId", TypeId::Long), Plain("virtual", TypeId::Boolean)]),
    (TypeId::ThreadState, "jdk.types.ThreadState", Role::Wrapper, &[Plain("name", TypeId::Text)]),
    (TypeId::Symbol, "jdk.types.Symbol", Role::Wrapper, &[Plain("string", TypeId::Text)]),
    (TypeId::Method, "jdk.types.Method", Role::Value,
        &[Constant("type", TypeId::Class), SYMBOL, Constant("descriptor", TypeId::Symbol), MODIFIERS,
          Plain("hidden", TypeId::Boolean)]),
    (TypeId::FrameType, "jdk.types.FrameType", Role::Wrapper, &[Plain("description", TypeId::Text)]),
    (TypeId::StackFrame, "jdk.types.StackFrame", Role::Value,
        &[Constant("method", TypeId::Method), Plain("lineNumber", TypeId::Int), Plain("bytecodeIndex", TypeId::Int),
          Constant("type", TypeId::FrameType)]),
    (TypeId::StackTrace, "jdk.types.StackTrace", Role::Value,
        &[Plain("truncated", TypeId::Boolean), Array("frames", TypeId::StackFrame)]),
    (TypeId::ExecutionSample, "jdk.ExecutionSample", Role::Event("Method Profiling Sample"),
        &[START, SAMPLED, STACK, STATE]),
    (TypeId::WallClockSample, "profiler.WallClockSample", Role::Event("Wall Clock Sample"),
        &[START, SAMPLED, STACK, STATE, Plain("samples", TypeId::Int)]),
    (TypeId::AllocationSample, "jdk.ObjectAllocationSample", Role::Event("Object Allocation Sample"),
        &[START, THREAD, STACK, Constant("objectClass", TypeId::Class), Measure("weight", TypeId::DataAmount, "BYTES")]),
    (TypeId::LiveObject, "profiler.LiveObject", Role::Event("Live Object"),
        &[START, THREAD, STACK, Constant("objectClass", TypeId::Class),
          Measure("allocationSize", TypeId::DataAmount, "BYTES"), Measure("allocationTime", TypeId::Timestamp, "TICKS")]),
    (TypeId::Malloc, "profiler.Malloc", Role::Event("malloc"),
        &[START, THREAD, STACK, Address, Measure("size", TypeId::DataAmount, "BYTES")]),
    (TypeId::Free, "profiler.Free", Role::Event("free"), &[START, THREAD, STACK, Address]),
    (TypeId::MonitorEnter, "jdk.JavaMonitorEnter", Role::Event("Java Monitor Blocked"),
        &[START, DURATION, THREAD, STACK, Constant("monitorClass", TypeId::Class),
          Constant("previousOwner", TypeId::Thread), Address]),
    (TypeId::ThreadPark, "jdk.ThreadPark", Role::Event("Java Thread Park"),
        &[START, DURATION, THREAD, STACK, Constant("parkedClass", TypeId::Class),
          Measure("timeout", TypeId::Timespan, "NANOSECONDS"),
          Measure("until", TypeId::Timestamp, "MILLISECONDS_SINCE_EPOCH"), Address]),
    (TypeId::ActiveSetting, "jdk.ActiveSetting", Role::Event("Recording Setting"),
        &[START, Plain("id", TypeId::Long), Plain("name", TypeId::Text), VALUE]),
    (TypeId::ActiveRecording, "jdk.ActiveRecording", Role::Event("Flight Recording"), &[START]),
    (TypeId::Label, "jdk.jfr.Label", Role::Annotation, &[VALUE]),
    (TypeId::ContentType, "jdk.jfr.ContentType", Role::Annotation, &[]),
    (TypeId::Timestamp, "jdk.jfr.Timestamp", Role::Unit, &[VALUE]),
    (TypeId::Timespan, "jdk.jfr.Timespan", Role::Unit, &[VALUE]),
    (TypeId::DataAmount, "jdk.jfr.DataAmount", Role::Unit, &[VALUE]),
    (TypeId::MemoryAddress, "jdk.jfr.MemoryAddress", Role::Unit, &[]),
];

pub fn write_metadata(out: &mut Buffer) {
    let classes = TYPES.iter().map(|&(id, name, role, fields)| class(id, name, role, fields));
    let root = Element::new("root")
        .child(Element { children: classes.collect(), ..Element::new("metadata") })
        .child(Element::new("region").with("locale", "en_US").with("gmtOffset", 0));
    let (mut strings, mut tree) = (Numbering::default(), Buffer::default());
    root.encode(&mut strings, &mut tree);
    out.event(METADATA_EVENT, |out| {
        let (start, duration, id) = (0, 0, 1);
        out.numbers([start, duration, id, strings.values().len() as u64]);
        strings.values().iter().fold(&mut *out, |out, text| out.text(text));
        out.0.extend(tree.0);
    });
}

fn class(id: TypeId, name: &str, role: Role, fields: &[Field]) -> Element {
    let mut class = Element::new("class").with("id", id as u64).with("name", name);
    class.children.extend(fields.iter().copied().map(field));
    let annotation_type = "java.lang.annotation.Annotation";
    match role {
        Role::Value => class,
        Role::Wrapper => class.with("simpleType", true),
        Role::Event(label) => class
            .with("superType", "jdk.jfr.Event")
            .child(annotation(TypeId::Label).with("value", label)),
        Role::Annotation => class.with("superType", annotation_type),
        Role::Unit => {
            class.with("superType", annotation_type).child(annotation(TypeId::ContentType))
        }
    }
}

fn field(field: Field) -> Element {
    let plain =
        |name, of: TypeId| Element::new("field").with("name", name).with("class", of as u64);
    match field {
        Plain(name, of) => plain(name, of),
        Constant(name, of) => plain(name, of).with("constantPool", true),
        Array(name, of) => plain(name, of).with("dimension", 1),
        Measure(name, kind, unit) => {
            plain(name, TypeId::Long).child(annotation(kind).with("value", unit))
        }
        Address => plain("address", TypeId::Long).child(annotation(TypeId::MemoryAddress)),
    }
}

fn annotation(kind: TypeId) -> Element {
    Element::new("annotation").with("class", kind as u64)
}

struct Element {
    name: &'static str,
    attributes: Vec<(&'static str, String)>,
    children: Vec<Element>,
}

impl Element {
    fn new(name: &'static str) -> Self {
        Self { name, attributes: Vec::new(), children: Vec::new() }
    }

    fn with(mut self, key: &'static str, value: impl ToString) -> Self {
        self.attributes.push((key, value.to_string()));
        self
    }

    fn child(mut self, child: Self) -> Self {
        self.children.push(child);
        self
    }

    fn encode<'a>(&'a self, strings: &mut Numbering<&'a str>, out: &mut Buffer) {
        out.numbers([strings.number(self.name), self.attributes.len() as u64]);
        for (key, value) in &self.attributes {
            out.numbers([strings.number(key), strings.number(value)]);
        }
        out.number(self.children.len() as u64);
        self.children.iter().for_each(|child| child.encode(strings, out));
    }
}

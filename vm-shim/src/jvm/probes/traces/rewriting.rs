//! Has a method note the time as it starts, and report it however it ends.
//!
//! What is put in has a length that four divides, so a `switch` keeps its padding.

use stacktick_sys::with_std::*;

use super::class_file::{ClassFile, METHOD, Method, NewConstants, Reader, put, put_sized};
use super::opcodes::{self, ATHROW, INVOKESTATIC, LDC_W, LLOAD, LSTORE, NOP, WIDE, is_return};
use super::stack_maps::{self, Frame, Type};
use super::tracer::{END, NANO_TIME};

const ENTRY_LENGTH: usize = 8;
/// HotSpot compiles no longer method.
const LONGEST_COMPILED: usize = 8000;
const STACK_MAPS: &[u8] = b"StackMapTable";

/// The code and the constants that it takes, for one method.
struct Additions {
    entry: Vec<u8>,
    exit: Vec<u8>,
    /// The variable that holds the start.
    slot: u16,
}

impl Additions {
    fn new(slot: u16, name: &[u8], constants: &mut NewConstants) -> Option<Self> {
        let [clock, end] = [constants.member(METHOD, NANO_TIME)?, constants.member(METHOD, END)?]
            .map(u16::to_be_bytes);
        let (name, at) = (constants.string(name)?.to_be_bytes(), slot.to_be_bytes());
        let entry = [&[INVOKESTATIC][..], &clock, &[WIDE, LSTORE], &at, &[NOP]].concat();
        let exit =
            [&[WIDE, LLOAD][..], &at, &[LDC_W], &name, &[INVOKESTATIC], &end, &[NOP, NOP]].concat();
        Some(Self { entry, exit, slot })
    }
}

/// The new contents of the method's attribute `Code`. `name` is that of its spans. `None` if it would
/// pass a limit of class files or of the compilers, or cannot be read.
pub fn traced(
    class: &ClassFile,
    method: &Method,
    name: &[u8],
    constants: &mut NewConstants,
) -> Option<Vec<u8>> {
    let old = &class.bytes[method.code.clone()];
    let reader = &mut Reader::new(old);
    let (most_stack, most_locals) = (reader.u16()?, reader.u16()?);
    let old_code = reader.i32().and_then(|length| reader.take(length.try_into().ok()?))?;
    let additions = Additions::new(most_locals, name, constants)?;
    let offsets = new_offsets(old_code, additions.exit.len())?;
    let moved = |old: usize| offsets.get(old).copied().flatten();
    let (code, handler) = (new_code(old_code, &additions, moved)?, moved(old_code.len())?);
    let longest =
        if old_code.len() > LONGEST_COMPILED { u16::MAX.into() } else { LONGEST_COMPILED };
    (code.len() <= longest).then_some(())?;

    let mut out = Vec::new();
    // A value that is being returned lies below the start and the name.
    put(&mut out, &[most_stack.max(1).checked_add(3)?, most_locals.checked_add(2)?]);
    put_sized(&mut out, &code);
    let handlers = reader.u16()?;
    put(&mut out, &[handlers.checked_add(1)?]);
    for _ in 0..handlers {
        let [start, end, target] = [(); 3].map(|()| Some(moved(reader.u16()?.into())? as u16));
        put(&mut out, &[start?, end?, target?, reader.u16()?]);
    }
    put(&mut out, &[ENTRY_LENGTH as u16, handler as u16, handler as u16, 0]);

    let (mut attributes, mut frames) = (Vec::new(), Vec::new());
    for (name, contents) in reader.attributes()? {
        let contents = &old[contents];
        match class.text(name)? {
            b"LineNumberTable" => attributes.push((name, moved_table(contents, 4, moved)?)),
            b"LocalVariableTable" | b"LocalVariableTypeTable" => {
                attributes.push((name, moved_table(contents, 10, moved)?))
            }
            STACK_MAPS => {
                frames = stack_maps::read(
                    contents,
                    stack_maps::parameters(method, class.this_class, constants)?,
                )?
            }
            // The VM keeps no others.
            _ => {}
        }
    }
    frames.iter_mut().try_for_each(|frame| frame.relocate(moved))?;
    let thrown = Type::object(constants.class(b"java/lang/Throwable")?);
    frames.push(Frame { offset: handler, locals: Vec::new(), stack: vec![thrown] });
    attributes.push((constants.text(STACK_MAPS)?, stack_maps::write(frames, additions.slot)?));
    put(&mut out, &[attributes.len() as u16]);
    for (name, contents) in attributes {
        put(&mut out, &[name]);
        put_sized(&mut out, &contents);
    }
    Some(out)
}

/// For the start of each instruction, and for the end, where a jump to it now leads.
fn new_offsets(code: &[u8], exit_length: usize) -> Option<Vec<Option<usize>>> {
    let (mut offsets, mut old, mut added) = (vec![None; code.len() + 1], 0, ENTRY_LENGTH);
    while let Some(&opcode) = code.get(old) {
        offsets[old] = Some(old + added);
        added += if is_return(opcode) { exit_length } else { 0 };
        old += opcodes::decode(code, old)?.length;
    }
    *offsets.get_mut(old)? = Some(old + added);
    Some(offsets)
}

fn new_code(
    code: &[u8],
    additions: &Additions,
    moved: impl Fn(usize) -> Option<usize>,
) -> Option<Vec<u8>> {
    let (mut out, mut old) = (additions.entry.clone(), 0);
    while let Some(&opcode) = code.get(old) {
        if is_return(opcode) {
            out.extend(&additions.exit);
        }
        let (instruction, new) = (opcodes::decode(code, old)?, out.len());
        out.extend(code.get(old..old + instruction.length)?);
        for jump in instruction.jumps {
            let field = &mut out[new + jump.start..new + jump.end];
            let distance = field[1..]
                .iter()
                .fold(isize::from(field[0] as i8), |sum, &byte| sum << 8 | isize::from(byte));
            let distance = moved(old.checked_add_signed(distance)?)? as i32 - new as i32;
            match field.len() {
                2 => field.copy_from_slice(&i16::try_from(distance).ok()?.to_be_bytes()),
                _ => field.copy_from_slice(&distance.to_be_bytes()),
            }
        }
        old += instruction.length;
    }
    out.extend(additions.exit.iter().chain(&[ATHROW]));
    Some(out)
}

/// Each row starts with an offset. In those of variables a length follows.
fn moved_table(
    table: &[u8],
    row_length: usize,
    moved: impl Fn(usize) -> Option<usize>,
) -> Option<Vec<u8>> {
    let mut out = table.to_vec();
    for row in out.get_mut(2..)?.chunks_exact_mut(row_length) {
        let reader = &mut Reader::new(row);
        let (start, length) = (usize::from(reader.u16()?), usize::from(reader.u16()?));
        // A line may start inside an instruction.
        let new_start = if start == 0 { 0 } else { (0..=start).rev().find_map(&moved)? };
        row[..2].copy_from_slice(&(new_start as u16).to_be_bytes());
        if row_length > 4 {
            row[2..4].copy_from_slice(&((moved(start + length)? - new_start) as u16).to_be_bytes());
        }
    }
    Some(out)
}

//! AArch64.

use stacktick_profile::ConstantField;
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Opcode, Operand};

use super::{Flow, Instruction, UNKNOWN};

const PAGE: u64 = 4096;

pub fn decode(start: u64, bytes: &[u8], is_jit: bool) -> Vec<Instruction> {
    let words = bytes.chunks(4).enumerate();
    words
        .map(|(index, word)| instruction(start.wrapping_add(4 * index as u64), word, is_jit))
        .collect()
}

fn instruction(address: u64, word: &[u8], is_jit: bool) -> Instruction {
    let length = word.len();
    let Ok(decoded) = InstDecoder::default().decode(&mut U8Reader::new(word)) else {
        let digits: String = word.iter().rev().map(|byte| format!("{byte:02x}")).collect();
        let text = format!("{UNKNOWN} 0x{digits}");
        return Instruction { address, length, text, target: None, flow: Flow::Jump };
    };
    let flow = flow(decoded.opcode);
    let (mut text, mut target) = (decoded.to_string(), None);
    // The disassembler writes a distance, as `$+0x10`.
    let distance = decoded.operands.iter().find_map(|operand| match operand {
        Operand::PCOffset(distance) => Some(*distance),
        _ => None,
    });
    if let Some((distance, at)) = distance.zip(text.find(" $"))
        && (flow != Flow::Next || !is_jit)
    {
        text.truncate(at);
        let base = if decoded.opcode == Opcode::ADRP { address & !(PAGE - 1) } else { address };
        match flow {
            Flow::Next => text += &format!(" {:#x}", base.wrapping_add_signed(distance)),
            _ => target = Some(base.wrapping_add_signed(distance)),
        }
    }
    if is_jit
        && is_blanked(word)
        && let Some((before, constant)) = text.split_once('#')
    {
        text =
            format!("{before}#?{}", constant.find([',', ']']).map_or("", |end| &constant[end..]));
    }
    Instruction { address, length, text, target, flow }
}

fn is_blanked(word: &[u8]) -> bool {
    let word = word.first_chunk().map_or(0, |word| u32::from_le_bytes(*word));
    ConstantField::of(word).is_some_and(|field| field.blank(word) == word)
}

fn flow(opcode: Opcode) -> Flow {
    use Opcode::*;
    match opcode {
        BL | BLR | BLRAA | BLRAAZ | BLRAB | BLRABZ => Flow::Call,
        B | Bcc(_) | BCcc(_) | CBZ | CBNZ | TBZ | TBNZ | BR | BRAA | BRAAZ | BRAB | BRABZ => {
            Flow::Jump
        }
        RET | RETAA | RETAB | BRK | UDF => Flow::Jump,
        _ => Flow::Next,
    }
}

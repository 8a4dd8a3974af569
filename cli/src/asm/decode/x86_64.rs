//! x86-64, in Intel's syntax.

use iced_x86::{ConstantOffsets, Decoder, DecoderOptions, FlowControl, NumberKind, OpKind};
use iced_x86::{Formatter, FormatterOutput, FormatterTextKind, IntelFormatter};
use stacktick_profile::Compilation;

use super::{Flow, Instruction, UNKNOWN};

pub fn decode(start: u64, bytes: &[u8], is_jit: bool) -> Vec<Instruction> {
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_space_after_operand_separator(true);
    options.set_rip_relative_addresses(true);
    options.set_signed_immediate_operands(true);

    let mut decoder = Decoder::with_ip(64, bytes, start, DecoderOptions::NONE);
    let mut describe = |decoded: iced_x86::Instruction, constants: ConstantOffsets| {
        let target = (decoded.op0_kind() == OpKind::NearBranch64).then(|| decoded.near_branch64());
        let own = &bytes[decoded.ip().wrapping_sub(start) as usize..];
        let is_blank = |offset: usize, size: usize| {
            is_jit && size > 0 && own[offset..][..size].iter().all(|&it| it == Compilation::BLANK)
        };
        let mut output = Text {
            text: String::new(),
            hides_displacement: is_blank(
                constants.displacement_offset(),
                constants.displacement_size(),
            ),
            hides_immediate: is_blank(constants.immediate_offset(), constants.immediate_size()),
        };
        match target {
            _ if decoded.is_invalid() => output.text += UNKNOWN,
            Some(_) => formatter.format_mnemonic(&decoded, &mut output),
            None => formatter.format(&decoded, &mut output),
        }
        let text = output.text;
        let flow = match decoded.flow_control() {
            FlowControl::Next => Flow::Next,
            FlowControl::Call | FlowControl::IndirectCall => Flow::Call,
            _ => Flow::Jump,
        };
        Instruction { address: decoded.ip(), length: decoded.len(), text, target, flow }
    };
    let next = || {
        let decoded = decoder.can_decode().then(|| decoder.decode())?;
        let constants = (!decoded.is_invalid()).then(|| decoder.get_constant_offsets(&decoded));
        Some(describe(decoded, constants.unwrap_or_default()))
    };
    std::iter::from_fn(next).collect()
}

/// An instruction's text, with `?` for the constants that were blanked.
struct Text {
    text: String,
    hides_displacement: bool,
    hides_immediate: bool,
}

impl FormatterOutput for Text {
    fn write(&mut self, text: &str, _: FormatterTextKind) {
        self.text += text;
    }

    fn write_number(
        &mut self,
        instruction: &iced_x86::Instruction,
        _: u32,
        operand: Option<u32>,
        text: &str,
        value: u64,
        _: NumberKind,
        _: FormatterTextKind,
    ) {
        const LARGEST_SCALE: u64 = 8;
        let is_hidden = match operand.map(|operand| instruction.op_kind(operand)) {
            Some(OpKind::Memory) => self.hides_displacement && value > LARGEST_SCALE,
            _ => self.hides_immediate,
        };
        self.text += if is_hidden { "?" } else { text };
    }
}

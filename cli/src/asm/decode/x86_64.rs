//! x86-64, in Intel's syntax.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Formatter, IntelFormatter, OpKind};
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

    let blanks =
        [8, 4].map(|size| format!("0x{}", format!("{:x}", Compilation::BLANK).repeat(size)));
    let describe = |decoded: iced_x86::Instruction| {
        let target = (decoded.op0_kind() == OpKind::NearBranch64).then(|| decoded.near_branch64());
        let mut text = String::new();
        match target {
            _ if decoded.is_invalid() => text += UNKNOWN,
            Some(_) => formatter.format_mnemonic(&decoded, &mut text),
            None => formatter.format(&decoded, &mut text),
        }
        if is_jit {
            text = blanks.iter().fold(text, |text, blank| text.replace(blank, "?"));
        }
        let flow = match decoded.flow_control() {
            FlowControl::Next => Flow::Next,
            FlowControl::Call | FlowControl::IndirectCall => Flow::Call,
            _ => Flow::Jump,
        };
        Instruction { address: decoded.ip(), length: decoded.len(), text, target, flow }
    };
    Decoder::with_ip(64, bytes, start, DecoderOptions::NONE).into_iter().map(describe).collect()
}

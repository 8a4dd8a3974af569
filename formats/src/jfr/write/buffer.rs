//! JFR's numbers, strings and events.

use crate::jfr::encoding;

#[derive(Default)]
pub struct Buffer(pub Vec<u8>);

impl Buffer {
    /// Seven bits a byte, lowest first, except that a ninth byte takes all eight.
    pub fn number(&mut self, mut number: u64) -> &mut Self {
        for _ in 0..8 {
            if number < 0x80 {
                break;
            }
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
        self
    }

    pub fn numbers(&mut self, numbers: impl IntoIterator<Item = u64>) -> &mut Self {
        numbers.into_iter().fold(self, Self::number)
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        self.0.push(encoding::UTF8);
        self.number(text.len() as u64).0.extend(text.as_bytes());
        self
    }

    /// Frames what `fill` writes as an event.
    pub fn event(&mut self, type_id: u64, fill: impl FnOnce(&mut Self)) {
        let start = self.0.len();
        self.0.push(0);
        fill(self.number(type_id));
        // The size counts its own bytes, so the widest form is simplest where one will not do.
        let size = self.0.len() - start;
        if size < 0x80 {
            self.0[start] = size as u8;
        } else {
            let size = size + 4;
            let padded = [0, 7, 14, 21].map(|shift| (size >> shift) as u8 | 0x80);
            self.0.splice(start..=start, padded.into_iter().chain([(size >> 28) as u8]));
        }
    }
}

//! Sizes as people type them.

/// A number of bytes, such as `4096`, `1.5gb` or `500 mib`, in lower case.
pub fn parse_size(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let scale: u64 = match unit {
        "" | "b" => 1,
        "k" | "kb" => 1_000,
        "m" | "mb" => 1_000_000,
        "g" | "gb" => 1_000_000_000,
        "tb" => 1_000_000_000_000,
        "ki" | "kib" => 1 << 10,
        "mi" | "mib" => 1 << 20,
        "gi" | "gib" => 1 << 30,
        "ti" | "tib" => 1 << 40,
        _ => return None,
    };
    let bytes = number.trim().parse::<f64>().ok()? * scale as f64;
    (bytes >= 1.0).then_some(bytes as u64)
}

/// How many finished files of a rotating recording stay.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Keep {
    #[default]
    All,
    Files(u64),
    Bytes(u64),
}

impl Keep {
    /// A count such as `60`, or a size with its unit.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        match text.chars().next_back()? {
            // It could as well mean minutes.
            'm' => None,
            '0'..='9' => text.parse().ok().filter(|&count| count > 0).map(Self::Files),
            _ => parse_size(text).map(Self::Bytes),
        }
    }

    pub(crate) fn encode(self) -> Option<String> {
        match self {
            Self::All => None,
            Self::Files(count) => Some(count.to_string()),
            Self::Bytes(size) => Some(format!("{size}b")),
        }
    }
}

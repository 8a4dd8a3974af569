//! The output formats, and which one a file's name asks for.

use std::path::Path;

use anyhow::{Result, bail};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    #[value(alias = "collapsed")]
    Folded,
    Pprof,
    Svg,
    Html,
    Jfr,
    Otlp,
    Speedscope,
    Firefox,
    Json,
}

/// An ending comes before any that is a part of it.
const ENDINGS: [(&str, Format); 13] = [
    (".txt", Format::Text),
    (".folded", Format::Folded),
    (".collapsed", Format::Folded),
    (".pb.gz", Format::Pprof),
    (".pprof", Format::Pprof),
    (".svg", Format::Svg),
    (".html", Format::Html),
    (".htm", Format::Html),
    (".jfr", Format::Jfr),
    (".otlp", Format::Otlp),
    (".speedscope.json", Format::Speedscope),
    (".firefox.json", Format::Firefox),
    (".json", Format::Json),
];

impl Format {
    /// `--format` wins over the name of the output, and standard output gets text.
    pub fn choose(asked: Option<Self>, output: Option<&Path>) -> Result<Self> {
        let (None, Some(path)) = (asked, output) else { return Ok(asked.unwrap_or(Self::Text)) };
        let Some(format) = Self::named_by(path) else {
            let endings = ENDINGS.map(|(ending, _)| ending).join(" ");
            let path = path.display();
            bail!(
                "cannot tell a format from the name {path}; give --format, or end it in one of {endings}"
            );
        };
        Ok(format)
    }

    pub fn named_by(path: &Path) -> Option<Self> {
        let name = path.to_string_lossy().to_lowercase();
        ENDINGS.iter().find(|(ending, _)| name.ends_with(ending)).map(|(_, format)| *format)
    }

    pub fn holds_several_events(self) -> bool {
        matches!(self, Self::Html | Self::Jfr | Self::Otlp | Self::Json)
    }

    pub fn is_binary(self) -> bool {
        matches!(self, Self::Pprof | Self::Jfr | Self::Otlp)
    }
}

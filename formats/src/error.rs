//! Why a file could not be read. Each message follows "cannot read FILE: ".

use std::io;

const KNOWN: &str =
    "a recording, pprof, JFR, perf script, gperftools, .cpuprofile, speedscope or folded text";

/// The text is safe for a terminal.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Io(io::Error),
    #[error("it is not {KNOWN}; make a recording with `stacktick record -- COMMAND`")]
    UnknownFormat,
    #[error("it is not {KNOWN}: line {line} {problem}")]
    NotFolded { line: u64, problem: String },
    #[error("line {line} {problem}")]
    BadLine { line: u64, problem: String },
    #[error("it is a cut or damaged {format} file: {problem}; copy or export it again")]
    Damaged { format: &'static str, problem: String },
    #[error("it {0}")]
    Unsupported(String),
    #[error(
        "it unpacks to far more than any real profile of its size; if you trust it, unpack it with gunzip first"
    )]
    Bomb,
    #[error(
        "it would take far more memory or time than any real profile of its size; export it again"
    )]
    TooLarge,
}

impl Error {
    pub(crate) fn damaged(format: &'static str, problem: impl ToString) -> Self {
        Self::Damaged { format, problem: problem.to_string() }
    }
}

/// Our own errors pass through `Read` inside an `io::Error`.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(Self::Io)
    }
}

pub type Result<T> = std::result::Result<T, Error>;

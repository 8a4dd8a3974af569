//! Why a file could not be used. Each message completes a sentence that starts with its name.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("is missing")]
    Missing,
    #[error("cannot be read ({0})")]
    Io(#[from] std::io::Error),
    #[error("is not a regular file")]
    NotRegular,
    #[error("is not a sound 64-bit ELF file ({0})")]
    Elf(#[from] object::Error),
    #[error("is not the build that ran")]
    OtherBuild,
    #[error("has no code for x86-64 or AArch64")]
    NoCode,
    #[error("has damaged debug information ({0})")]
    Dwarf(#[from] addr2line::gimli::Error),
    #[error("has debug information that needs far more work than its size explains")]
    TooMuchWork,
    #[error("has a damaged compressed section ({0})")]
    Compression(String),
    #[error("has a section that expands past the limit of {} MiB", .0 >> 20)]
    Bomb(u64),
    #[error("needs the shared debug file {0}, which is missing")]
    NoSupplement(String),
    #[error("keeps its inlined functions in {0}, which is missing or of another build")]
    NoSplitUnit(String),
}

pub type Result<T> = std::result::Result<T, Error>;

//! Other tools' profile formats.

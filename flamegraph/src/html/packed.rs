//! Bulk data in a page. In base64 no text can end its element.

use std::io::{self, BufWriter, Write};

use base64::prelude::BASE64_STANDARD;
use base64::write::EncoderWriter;
use flate2::Compression;
use flate2::write::GzEncoder;

/// Adds an element that holds whatever `fill` writes.
pub(super) fn write(
    out: &mut impl Write,
    id: &str,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    write!(out, r#"<script type="application/gzip" id="{id}">"#)?;
    let base64 = EncoderWriter::new(&mut *out, &BASE64_STANDARD);
    let mut gzip = BufWriter::new(GzEncoder::new(base64, Compression::fast()));
    fill(&mut gzip)?;
    gzip.into_inner().map_err(io::IntoInnerError::into_error)?.finish()?.finish()?;
    writeln!(out, "</script>")
}

// `cargo test` runs this, on the pages that cli/tests/report/browser.rs writes into $PAGES.

import "./viewer.test.js";
import "./assembly.test.js";
import "./figures.test.js";
import "./shapes.test.js";
import "./timeline.test.js";

//! `diff -o x.html`: both sides in the viewer, coloured by the verdicts of the tables.

use std::path::Path;

use anyhow::Result;
use stacktick_analysis::{Request, Study};
use stacktick_flamegraph::{Difference, Differences};
use stacktick_profile::query::{Selection, Spelling};
use stacktick_profile::{LabelSet, Profile, merge};

use super::comparison::{Comparison, Row};
use super::statistics::Estimate;
use super::{Args, text};
use crate::report::write_page;

/// The key of the label that tells the sides apart.
const SIDE: &str = "profile";

/// `runs` has the chosen samples of each of the comparison's runs.
pub fn write(
    path: Option<&Path>,
    runs: Vec<Profile>,
    comparison: &Comparison,
    names: &[String; 2],
    spelling: Spelling,
    args: &Args,
) -> Result<()> {
    let later = &comparison.sides()[1][0].event;
    let sides =
        (0..).map(|index| if index < comparison.design.runs[0] { "before" } else { "after" });
    // Under `--shares` the sides may measure different things, which one graph cannot hold.
    let is_alike = |(run, _): &(Profile, _)| {
        run.events.rows().iter().all(|event| (&event.name, event.unit) == (&later.name, later.unit))
    };
    let mut both =
        merge(runs.into_iter().zip(sides).filter(is_alike).map(|(run, side)| label(run, side)));
    let mut options = args.selection.page_options(&both, spelling);
    let selection = Selection { hidden_frames: true, ..Selection::default() };
    let request = Request { selection, frames: args.selection.frames(), ..Request::default() };
    let mut study = Study::new(&mut both, request)?;

    let summary = &mut study.summaries[0];
    summary.measurements = text::header(comparison, names);
    summary.headline = summary
        .measurements
        .iter()
        .map(|(label, text)| (label.to_string(), text.clone()))
        .collect();
    let difference = |estimate: &Estimate| Difference {
        change: comparison.relative(estimate.change()),
        margin: Some(comparison.relative(comparison.judge.margin(estimate)))
            .filter(|_| comparison.design.knows_noise()),
        is_significant: comparison.judge.is_significant(estimate),
    };
    let row = |row: &Row| (row.name.to_owned(), [&row.own, &row.total].map(difference));
    options.comparison = Some(Differences {
        rows: comparison.rows.iter().map(row).collect(),
        legend: if comparison.design.knows_noise() {
            text::legend(comparison)
        } else {
            text::verdict(comparison)
        },
        label: (SIDE.into(), "after".into()),
    });
    write_page(path, &study, &options, &args.sources, &args.loader.debug_dirs)
}

/// Each run starts at 0 on the timeline, however much later it was recorded.
fn label(mut run: Profile, side: &str) -> Profile {
    let old = std::mem::take(&mut run.label_sets);
    let with_side = |labels: &LabelSet| {
        let mut pairs = Vec::from_iter(labels.0.iter().filter(|(key, _)| key != SIDE).cloned());
        pairs.push((SIDE.into(), side.into()));
        pairs.sort();
        run.label_sets.push(LabelSet(pairs))
    };
    let new = Vec::from_iter([&LabelSet::default()].into_iter().chain(old.rows()).map(with_side));
    for sample in &mut run.samples {
        sample.labels = Some(new[sample.labels.map_or(0, |labels| labels.index() + 1)]);
    }
    Profile { start_unix_ns: 0, run: 0, ..run }
}
